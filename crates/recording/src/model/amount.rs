//! Counts of blocks and bytes.

use std::ops::{Add, AddAssign, Sub};

/// Blocks and their bytes. Arithmetic saturates, because the figures come from files.
// The JSON report has these fields by their names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Amount {
    /// The sum of the sizes that were asked for.
    pub bytes: u64,
    /// The number of blocks.
    pub blocks: u64,
}

impl Amount {
    /// One block.
    pub fn block(bytes: u64) -> Self {
        Amount { bytes, blocks: 1 }
    }

    /// Whether there is nothing.
    pub fn is_zero(self) -> bool {
        self == Amount::default()
    }

    /// The mean size of a block in whole bytes. With no blocks, it is all the bytes.
    pub fn mean_size(self) -> u64 {
        self.bytes / self.blocks.max(1)
    }

    /// The same without rounding.
    pub fn exact_mean_size(self) -> f64 {
        self.bytes as f64 / self.blocks.max(1) as f64
    }
}

impl Add for Amount {
    type Output = Amount;

    #[inline]
    fn add(self, other: Amount) -> Amount {
        Amount {
            bytes: self.bytes.saturating_add(other.bytes),
            blocks: self.blocks.saturating_add(other.blocks),
        }
    }
}

impl Sub for Amount {
    type Output = Amount;

    #[inline]
    fn sub(self, other: Amount) -> Amount {
        Amount {
            bytes: self.bytes.saturating_sub(other.bytes),
            blocks: self.blocks.saturating_sub(other.blocks),
        }
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Amount) {
        *self = *self + other;
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Amount>>(amounts: I) -> Amount {
        amounts.fold(Amount::default(), Add::add)
    }
}

/// What a site did over the whole recording.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    /// All that it allocated.
    pub allocated: Amount,
    /// All of that which was freed.
    pub freed: Amount,
}

impl Totals {
    /// What was not freed.
    pub fn live(self) -> Amount {
        self.allocated - self.freed
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Totals>>(totals: I) -> Totals {
        let add = |a: Totals, b: Totals| Totals {
            allocated: a.allocated + b.allocated,
            freed: a.freed + b.freed,
        };
        totals.fold(Totals::default(), add)
    }
}
