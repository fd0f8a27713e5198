//! The one type that the recorder's reader takes from the `recording` crate.

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Amount {
    pub bytes: u64,
    pub blocks: u64,
}

impl std::ops::Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Amount {
            bytes: self.bytes.wrapping_sub(other.bytes),
            blocks: self.blocks.wrapping_sub(other.blocks),
        }
    }
}
