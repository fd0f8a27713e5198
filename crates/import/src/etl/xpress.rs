//! Plain LZ77 of Microsoft's MS-XCA, with which Windows compresses a trace's buffers.
//!
//! Each word of flags says which of the next 32 items are literal bytes, and which repeat earlier
//! output.

use super::fields::Fields;

const SHORTEST_MATCH: usize = 3;

/// Inflates `input` into `out`, up to `len` bytes.
pub fn inflate(input: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    let mut input = Fields::new(input, 4);
    let mut flags = 0;
    let mut flags_left = 0;
    let mut spare_nibble = None;
    out.clear();
    while out.len() < len {
        if flags_left == 0 {
            flags = input.u32()?;
            flags_left = u32::BITS;
        }
        flags_left -= 1;
        let is_literal = flags >> flags_left & 1 == 0;
        if is_literal {
            out.push(input.u8()?);
            continue;
        }
        let token = usize::from(input.u16()?);
        let distance = (token >> 3) + 1;
        let length = match_length(token & 7, &mut input, &mut spare_nibble)? + SHORTEST_MATCH;
        let from = out.len().checked_sub(distance)?;
        let end = len.min(out.len() + length);
        // A match may be longer than its distance, and then repeats what it has just added.
        while out.len() < end {
            let lacking = end - out.len();
            out.extend_from_within(from..out.len().min(from + lacking));
        }
    }
    Some(())
}

/// Each field of the length that is full calls for a wider one. Two matches share a byte for their
/// fields of four bits.
#[inline]
fn match_length(
    mut length: usize,
    input: &mut Fields,
    spare_nibble: &mut Option<u8>,
) -> Option<usize> {
    if length == 7 {
        let nibble = match spare_nibble.take() {
            Some(nibble) => nibble,
            None => {
                let byte = input.u8()?;
                *spare_nibble = Some(byte >> 4);
                byte & 15
            }
        };
        length += usize::from(nibble);
    }
    if length == 7 + 15 {
        length += usize::from(input.u8()?);
    }
    if length == 7 + 15 + 255 {
        length = match input.u16()? {
            0 => input.u32()? as usize,
            whole => whole.into(),
        };
    }
    Some(length)
}
