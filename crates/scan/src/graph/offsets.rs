//! Where in its block each pointer is, in little more than a byte for each.
//!
//! A block's pointers are found in the order of their addresses, so it is enough to keep the step
//! from one to the next. The first step is from the word in which the block starts.

/// Stands for a step of so many words or more. Those are rare, since each spans a KiB or two.
const LONG: u8 = u8::MAX;

#[derive(Default)]
#[cfg_attr(test, derive(PartialEq))]
pub struct Steps {
    /// For each edge of the blocks, in words.
    short: Vec<u8>,
    /// Each long step after the number of its edge, in rising order.
    long: Vec<(usize, u64)>,
}

impl Steps {
    /// No steps yet. They will be kept in `table`, which is empty.
    pub fn in_table(table: Vec<u8>) -> Self {
        Steps {
            short: table,
            long: Vec::new(),
        }
    }

    /// Adds the step to the next edge.
    #[inline]
    pub fn push(&mut self, words: u64) {
        if words >= LONG.into() {
            self.long.push((self.short.len(), words));
        }
        self.short.push(words.min(LONG.into()) as u8);
    }

    pub fn append(&mut self, other: Steps) {
        for (edge, words) in other.long {
            self.long.push((self.short.len() + edge, words));
        }
        self.short.extend(other.short);
    }

    /// The step to the edge with this number.
    pub fn get(&self, edge: usize) -> u64 {
        if self.short[edge] != LONG {
            return self.short[edge].into();
        }
        let place = self.long.partition_point(|(other, _)| *other < edge);
        self.long[place].1
    }

    /// The bytes that they take.
    pub fn size(&self) -> usize {
        size_of_val(&self.short[..]) + size_of_val(&self.long[..])
    }
}
