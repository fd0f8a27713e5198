//! Where things are in the watched process, as far as the scan cannot learn that from outside.

use crate::hash::GOLDEN_RATIO;
use crate::plain::records;
use crate::processor::Processor;
use crate::records::Span;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

/// Marks a ledger, and its layout's version in the last byte.
pub const MAGIC: u64 = u64::from_le_bytes(*b"unburyL\x06");
/// How many regions of private memory the agent may take. They double in size up to a cap.
pub const REGIONS: usize = 4096;
/// How many libraries with a hooked allocator are listed.
pub const HOOKED_LIBRARIES: usize = 32;

records! {
    /// Addresses inside the watched process.
    pub struct Layout {
        /// The roots of the coarse and the fine table of live blocks.
        pub tables: [AtomicU64; 2],
        /// The same for the blocks of the program's own pools, or zeros.
        pub pool_tables: [AtomicU64; 2],
        /// The [table of sampled blocks](crate::samples), or zero if the agent never sampled.
        pub samples: AtomicU64,
        /// The address of the frame that is in every stack through a pool's function, or zero.
        pub pool_call: AtomicU64,
        /// The string of suppressions that the program supplies, or zero.
        pub suppressions: AtomicU64,
        /// In a forked child, a block with a smaller stack id than this is its parent's.
        pub first_stack: AtomicU32,
        /// The agent's own image.
        pub agent: Span,
        /// The ledger itself, as far as it is mapped.
        pub ledger: Span,
        /// The image of the system's lowest library: libc, or ntdll.
        pub libc: Span,
        /// The allocator's image, when that is not the C library.
        pub allocator: Span,
        /// The allocator's thread-local storage, as wrapping offsets from the thread pointer.
        pub allocator_tls: Span,
        /// How far static thread-local storage reaches from the thread pointer.
        pub static_tls: AtomicU64,
        /// What the program is built for.
        pub processor: Processor,
        /// The module id of the allocator.
        pub allocator_module: AtomicU32,
        /// Non-zero when the executable defines `malloc` itself.
        pub own_allocator: AtomicU32,
        /// The libraries whose allocators are hooked in place, up to the first that is empty.
        pub hooked: [Span; HOOKED_LIBRARIES],
        /// An address in a library whose allocator could not be hooked, or zero.
        pub unhooked: AtomicU64,
        /// Non-zero when the program had begun before the agent did, so that some blocks are
        /// unknown.
        pub late: AtomicU32,
        /// For each of the system's ways to disguise a pointer, what it makes of zero and of one.
        pub encodings: [[AtomicU64; 2]; 2],
        /// The number of entries of `regions` that were claimed.
        pub region_count: AtomicU32,
        /// The agent's private memory.
        pub regions: [Span; REGIONS],
        /// A checksum of the fields that never change, or zero before [`Layout::seal`].
        pub checksum: AtomicU64,
    }
}

impl Layout {
    /// The regions of private memory that the agent has taken.
    pub fn taken_regions(&self) -> impl Iterator<Item = &Span> {
        self.regions
            .iter()
            .take(self.region_count.load(Relaxed) as usize)
    }

    /// Whether it is that of a forked child, which numbers its stacks on from its parent's.
    pub fn is_fork(&self) -> bool {
        self.first_stack.load(Relaxed) > crate::records::root::COUNT
    }

    /// Fixes the facts that decide which blocks and roots a scan sees, so that a wild write shows.
    pub fn seal(&self) {
        self.checksum.store(self.sum(), Release);
    }

    pub(crate) fn sum(&self) -> u64 {
        let tables = self.tables.iter().chain(&self.pool_tables);
        let spans = self
            .fixed_spans()
            .into_iter()
            .flat_map(|span| [&span.start, &span.end]);
        let words = tables
            .chain([&self.pool_call, &self.static_tls])
            .chain(spans)
            .chain(self.processor.words());
        let values = words.map(|word| word.load(Relaxed));
        let mut sum = MAGIC;
        for value in values.chain([self.first_stack.load(Relaxed).into()]) {
            // The product mixes only upwards, and the rotation brings its best bits down again.
            sum = (sum ^ value).wrapping_mul(GOLDEN_RATIO).rotate_left(29);
        }
        // Zero means "not sealed".
        sum | 1
    }

    /// The spans that never change.
    fn fixed_spans(&self) -> [&Span; 4] {
        [
            &self.agent,
            &self.libc,
            &self.allocator,
            &self.allocator_tls,
        ]
    }

    /// Copies what a forked child has in common with its `parent`.
    pub fn inherit(&self, parent: &Layout) {
        for (own, theirs) in self.fixed_spans().into_iter().zip(parent.fixed_spans()) {
            own.set(theirs.get());
        }
        for (own, theirs) in self.hooked.iter().zip(&parent.hooked) {
            own.set(theirs.get());
        }
        let facts = self
            .processor
            .words()
            .into_iter()
            .zip(parent.processor.words());
        let words = [
            (&self.pool_call, &parent.pool_call),
            (&self.suppressions, &parent.suppressions),
            (&self.static_tls, &parent.static_tls),
        ];
        for (own, theirs) in facts.chain(words) {
            own.store(theirs.load(Relaxed), Relaxed);
        }
        for (own, theirs) in [
            (&self.own_allocator, &parent.own_allocator),
            (&self.late, &parent.late),
        ] {
            own.store(theirs.load(Relaxed), Relaxed);
        }
    }
}
