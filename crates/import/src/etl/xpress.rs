//! Plain LZ77 of [MS-XCA], with which Windows compresses a trace's buffers.

/// Inflates `input` into `out`, up to `len` bytes.
pub fn inflate(mut input: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
        input.split_off(..N)?.try_into().ok()
    }
    out.clear();
    let (mut flags, mut flags_left, mut spare_nibble) = (0, 0, None);
    while out.len() < len {
        if flags_left == 0 {
            (flags, flags_left) = (u32::from_le_bytes(take(&mut input)?), 32);
        }
        flags_left -= 1;
        if flags >> flags_left & 1 == 0 {
            out.push(*input.split_off_first()?);
            continue;
        }
        let token = usize::from(u16::from_le_bytes(take(&mut input)?));
        // Each field of the length that is full calls for a wider one.
        let mut length = token & 7;
        if length == 7 {
            length += usize::from(match spare_nibble.take() {
                Some(nibble) => nibble,
                None => {
                    input
                        .split_off_first()
                        .inspect(|byte| spare_nibble = Some(*byte >> 4))?
                        & 15
                }
            });
        }
        if length == 7 + 15 {
            length += usize::from(*input.split_off_first()?);
        }
        if length == 7 + 15 + 255 {
            length = match u16::from_le_bytes(take(&mut input)?) {
                0 => u32::from_le_bytes(take(&mut input)?) as usize,
                length => length.into(),
            };
        }
        let (from, end) = (
            out.len().checked_sub((token >> 3) + 1)?,
            len.min(out.len() + length + 3),
        );
        while out.len() < end {
            out.extend_from_within(from..out.len().min(from + end - out.len()));
        }
    }
    Some(())
}
