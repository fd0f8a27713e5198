//! The container: consecutive buffers, each of one processor and maybe compressed.

use super::fields::Fields;
use super::xpress;
use crate::limits;
use std::io::Read;

pub const HEADER: usize = 72;
const EVENTS_LOST: u16 = 0x2 | 0x4;
const COMPRESSED: u16 = 0x40;

pub enum Stop {
    End,
    /// What came before can still be used.
    Damaged(&'static str),
    Refused(String),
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
    fn fill(&mut self, input: impl Read, len: usize) -> Result<bool, Stop> {
        self.stored.clear();
        let read = input.take(len as u64).read_to_end(&mut self.stored);
        Ok(read.map_err(|error| Stop::Refused(error.to_string()))? == len)
    }

    /// The events of the next buffer.
    pub fn next(&mut self, mut input: impl Read) -> Result<&[u8], Stop> {
        let is_whole = self.fill(&mut input, HEADER)?;
        // A file that was made at its full size ends in zeros.
        if self.stored.iter().all(|byte| *byte == 0) {
            return Err(Stop::End);
        }
        let fields = |header: &[u8]| {
            let at = |offset| Fields::new(header, 4).skip(offset);
            Some((
                at(0)?.u32()? as usize,
                at(0x30)?.u32()? as usize,
                at(0x34)?.u16()?,
            ))
        };
        let (size, filled, flags) = fields(&self.stored)
            .filter(|_| is_whole)
            .ok_or(Stop::Damaged("it is cut off"))?;
        let is_compressed = flags & COMPRESSED != 0;
        if size.min(filled) < HEADER
            || filled > size && !is_compressed
            || self.count > 0 && size.max(filled) > limits::BUFFER.most
        {
            return Err(Stop::Damaged("a buffer has an impossible size"));
        }
        limits::BUFFER
            .check(size.max(filled))
            .map_err(Stop::Refused)?;
        if !self.fill(input, size - HEADER)? {
            return Err(Stop::Damaged("it is cut off"));
        }
        self.has_losses |= flags & EVENTS_LOST != 0;
        if is_compressed {
            xpress::inflate(&self.stored, filled - HEADER, &mut self.inflated)
                .ok_or(Stop::Damaged("a buffer does not unpack"))?;
        }
        (self.count, self.compressed) =
            (self.count + 1, self.compressed + u64::from(is_compressed));
        Ok(if is_compressed {
            &self.inflated
        } else {
            &self.stored[..filled - HEADER]
        })
    }
}
