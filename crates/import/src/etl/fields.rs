//! Little-endian fields, one after another.

use crate::text;

#[derive(Clone, Copy)]
pub struct Fields<'a> {
    rest: &'a [u8],
    /// The size of a pointer, 4 or 8.
    pub width: usize,
}

impl<'a> Fields<'a> {
    pub fn new(rest: &'a [u8], width: usize) -> Self {
        Fields { rest, width }
    }

    pub fn skip(self, len: usize) -> Option<Self> {
        Some(Fields {
            rest: self.rest.get(len..)?,
            ..self
        })
    }

    pub fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.rest.split_off(..N)?.try_into().ok()
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.bytes().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    pub fn pointer(&mut self) -> Option<u64> {
        if self.width == 8 {
            self.u64()
        } else {
            self.u32().map(Into::into)
        }
    }

    /// All the pointers that are left.
    pub fn pointers(mut self) -> impl Iterator<Item = u64> + 'a {
        std::iter::from_fn(move || self.pointer())
    }

    /// Bytes up to a zero, as text.
    pub fn narrow(&mut self) -> String {
        let text = self
            .rest
            .split(|byte| *byte == 0)
            .next()
            .unwrap_or_default();
        self.rest = self.rest.get(text.len() + 1..).unwrap_or_default();
        text::decode(text).into_owned()
    }

    /// UTF-16 up to a zero.
    pub fn wide(&mut self) -> String {
        String::from_utf16_lossy(&Vec::from_iter(std::iter::from_fn(|| {
            self.u16().filter(|unit| *unit != 0)
        })))
    }
}
