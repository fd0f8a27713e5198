//! Little-endian fields, one after another.

#[derive(Clone, Copy)]
pub struct Fields<'a> {
    rest: &'a [u8],
    /// 4 or 8.
    pub pointer_size: usize,
}

impl<'a> Fields<'a> {
    pub fn new(rest: &'a [u8], pointer_size: usize) -> Self {
        Fields { rest, pointer_size }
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

    pub fn u8(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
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
        if self.pointer_size == 8 {
            self.u64()
        } else {
            self.u32().map(Into::into)
        }
    }

    /// All the pointers that are left.
    pub fn pointers(mut self) -> impl Iterator<Item = u64> + 'a {
        std::iter::from_fn(move || self.pointer())
    }

    /// UTF-8 up to a zero. A process's name may be in a code page that the trace does not name,
    /// but is only shown for want of its image's path.
    pub fn narrow_text(self) -> String {
        let len = memchr::memchr(0, self.rest).unwrap_or(self.rest.len());
        String::from_utf8_lossy(&self.rest[..len]).into()
    }

    /// UTF-16 up to a zero.
    pub fn wide_text(mut self) -> String {
        let units = std::iter::from_fn(|| self.u16()).take_while(|unit| *unit != 0);
        String::from_utf16_lossy(&units.collect::<Vec<_>>())
    }
}
