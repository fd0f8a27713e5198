//! The container: consecutive buffers, each of one processor and maybe compressed.

use super::fields::Fields;
use super::xpress;
use crate::error::{Damage, Problem};
use crate::limits;
use std::io::Read;

/// The size of a buffer's header.
pub const HEADER: usize = 72;
/// The flags for lost events, and for a lost buffer.
const LOSSES: u16 = 0x2 | 0x4;
const COMPRESSED: u16 = 0x40;

/// Why there is no next buffer.
pub enum Stop {
    End,
    /// What came before can still be used.
    Damaged(Damage),
    Refused(Problem),
}

/// Both sizes include the header.
struct Header {
    stored_size: usize,
    /// How much is in use, once it is unpacked.
    filled_size: usize,
    flags: u16,
}

impl Header {
    fn parse(bytes: &[u8; HEADER]) -> Option<Header> {
        let fields = Fields::new(bytes, 4);
        Some(Header {
            stored_size: fields.skip(0)?.u32()? as usize,
            filled_size: fields.skip(0x30)?.u32()? as usize,
            flags: fields.skip(0x34)?.u16()?,
        })
    }
}

#[derive(Default)]
pub struct Buffers {
    /// How many have been read, and how many of those were compressed.
    pub count: u64,
    pub compressed: u64,
    /// Whether one says that events were lost before it.
    pub has_losses: bool,
    stored: Vec<u8>,
    inflated: Vec<u8>,
}

impl Buffers {
    /// The events of the next buffer.
    pub fn next(&mut self, mut input: impl Read) -> Result<&[u8], Stop> {
        self.read_up_to(&mut input, HEADER)?;
        // A file that was made at its full size ends in zeros.
        if self.stored.iter().all(|byte| *byte == 0) {
            return Err(Stop::End);
        }
        let header = self.stored.first_chunk().and_then(Header::parse);
        let header = header.ok_or(Stop::Damaged(Damage::CutOff))?;
        self.check_sizes(&header)?;

        let stored_len = header.stored_size - HEADER;
        let filled_len = header.filled_size - HEADER;
        self.read_up_to(input, stored_len)?;
        if self.stored.len() < stored_len {
            return Err(Stop::Damaged(Damage::CutOff));
        }
        self.has_losses |= header.flags & LOSSES != 0;
        if header.flags & COMPRESSED == 0 {
            self.count += 1;
            return Ok(&self.stored[..filled_len]);
        }
        xpress::inflate(&self.stored, filled_len, &mut self.inflated)
            .ok_or(Stop::Damaged(Damage::BadCompression))?;
        self.count += 1;
        self.compressed += 1;
        Ok(&self.inflated)
    }

    fn read_up_to(&mut self, input: impl Read, len: usize) -> Result<(), Stop> {
        self.stored.clear();
        match input.take(len as u64).read_to_end(&mut self.stored) {
            Ok(_) => Ok(()),
            Err(error) => Err(Stop::Refused(error.into())),
        }
    }

    fn check_sizes(&self, header: &Header) -> Result<(), Stop> {
        let smaller = header.stored_size.min(header.filled_size);
        let larger = header.stored_size.max(header.filled_size);
        let overflows = header.filled_size > header.stored_size && header.flags & COMPRESSED == 0;
        // A trace's buffers have one size, so only the first can really be beyond the limit.
        let is_out_of_line = self.count > 0 && larger > limits::BUFFER.most;
        if smaller < HEADER || overflows || is_out_of_line {
            return Err(Stop::Damaged(Damage::ImpossibleSize));
        }
        limits::BUFFER
            .check(larger)
            .map_err(|excess| Stop::Refused(excess.into()))
    }
}
