//! The agent's tables of live blocks, as a source of blocks for a scan.
//!
//! They are in the process's own memory, where [`ledger::table`] describes them. Blocks that are
//! tracked one by one have `cells` in a radix table, and `samples` are in a hash table.

mod cells;
mod samples;

use crate::scan_error::ScanError;
use ledger::Layout;
use ledger::table::{COARSE_BITS, OWN, Shape};
use recording::SiteId;
use scan::{Block, BlockSource, Host, Target};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// A block or a resource as the agent knows it.
#[derive(Clone, Copy)]
pub struct Allocation {
    pub address: u64,
    pub size: u64,
    /// The ledger's id.
    pub stack: u32,
    /// The tick in which it was made.
    pub born: u32,
    /// How many it stands for, which is more than one for a sample.
    pub weight: u32,
}

/// The tables of the heap, or those of the program's pools.
pub struct Tables<F> {
    /// The addresses of the coarse and the fine table, or zero for one that the agent never made.
    roots: [u64; 2],
    /// The same for the table of samples.
    samples: u64,
    /// The bits to take off a sample's address.
    tags: u64,
    /// About how many blocks there are.
    expected: u64,
    /// Gives the recording's site for one of the ledger's stacks.
    site_of: F,
    /// The threads and handles that were in the tables. They are no blocks.
    pub resources: Vec<Allocation>,
}

/// The bits of a pointer that the program's processor ignores.
pub fn tags(layout: &Layout) -> u64 {
    // No bit of an address is a tag, whatever the program has scribbled there.
    let above_addresses = u64::MAX << OWN.address_bits;
    layout.processor.tags.load(Relaxed) & above_addresses
}

impl<F: FnMut(u32) -> SiteId> Tables<F> {
    /// Those of the heap, which has about `expected` blocks.
    pub fn of_heap(layout: &Layout, expected: u64, site_of: F) -> Self {
        Tables {
            samples: layout.samples.load(Relaxed),
            tags: tags(layout),
            expected,
            ..Self::at(&layout.tables, site_of)
        }
    }

    /// Those of the pools that `--allocator` names.
    pub fn of_pools(layout: &Layout, site_of: F) -> Self {
        Self::at(&layout.pool_tables, site_of)
    }

    fn at(roots: &[AtomicU64; 2], site_of: F) -> Self {
        Tables {
            roots: roots.each_ref().map(|root| root.load(Acquire)),
            samples: 0,
            tags: 0,
            expected: 0,
            site_of,
            resources: Vec::new(),
        }
    }

    #[inline]
    fn block(&mut self, allocation: Allocation) -> Block {
        Block {
            address: allocation.address,
            size: allocation.size,
            site: Some((self.site_of)(allocation.stack)),
            born: Some(allocation.born),
            weight: allocation.weight,
        }
    }
}

impl<F: FnMut(u32) -> SiteId> BlockSource for Tables<F> {
    type Error = ScanError;

    fn expected(&self) -> u64 {
        self.expected
    }

    fn list(
        &mut self,
        target: &impl Target,
        host: &impl Host,
        mut take: impl FnMut(Block),
    ) -> Result<(), ScanError> {
        let shape = Shape::of(target.word_len());
        let first_resource = shape.resources();
        for (root, bits) in self.roots.into_iter().zip([COARSE_BITS, shape.fine_bits]) {
            if root == 0 {
                continue;
            }
            cells::read(target, root, bits, host, |allocation| {
                if allocation.address >= first_resource {
                    self.resources.push(allocation);
                } else {
                    take(self.block(allocation));
                }
            })?;
        }
        for sample in samples::read(target, self.samples, self.tags) {
            take(self.block(sample));
        }
        Ok(())
    }
}
