//! The limits that the agent shares with the program, and leaves to it.

use crate::plain::records;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

records! {
    /// Either side writes these, whichever learns of a change first.
    pub struct Limits {
        /// The most bytes of addresses that the process may have, or zero for no limit.
        pub address_space: AtomicU64,
        /// The same for its private, writable memory.
        pub data_size: AtomicU64,
        /// Non-zero once its control group's memory is nearly used up.
        pub is_group_full: AtomicU32,
        /// Non-zero if it had locked memory when the ledger was made, and so may lock all that is
        /// mapped.
        pub locks_memory: AtomicU32,
        /// The [`Limit`] for which tracking has stopped, or zero.
        pub shed_for: AtomicU32,
    }
}

/// A limit that the program needs the whole of.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub enum Limit {
    /// `ulimit -v`.
    AddressSpace = 1,
    /// `ulimit -d`.
    DataSize = 2,
    /// `ulimit -l`.
    LockedMemory = 3,
    /// The memory of its control group.
    ControlGroup = 4,
}

impl Limits {
    /// Takes the limits as the system gives them, where the largest number is none.
    pub fn set(&self, address_space: u64, data_size: u64) {
        let stored = |limit: u64| if limit == u64::MAX { 0 } else { limit.max(1) };
        self.address_space.store(stored(address_space), Relaxed);
        self.data_size.store(stored(data_size), Relaxed);
    }

    /// Whether the agent has anything to heed.
    #[inline(always)]
    pub fn is_any(&self) -> bool {
        let is_group_full = u64::from(self.is_group_full.load(Relaxed));
        self.address_space.load(Relaxed) | self.data_size.load(Relaxed) | is_group_full != 0
    }

    /// The lower of the two sizes, if either is limited.
    pub fn lowest(&self) -> Option<(Limit, u64)> {
        let both = [
            (Limit::AddressSpace, &self.address_space),
            (Limit::DataSize, &self.data_size),
        ];
        let both = both.map(|(kind, bytes)| (kind, bytes.load(Relaxed)));
        both.into_iter()
            .filter(|(_, bytes)| *bytes != 0)
            .min_by_key(|(_, bytes)| *bytes)
    }

    /// The limit for which tracking has stopped.
    pub fn shed(&self) -> Option<Limit> {
        let number = self.shed_for.load(SeqCst);
        let all = [
            Limit::AddressSpace,
            Limit::DataSize,
            Limit::LockedMemory,
            Limit::ControlGroup,
        ];
        all.into_iter().find(|limit| *limit as u32 == number)
    }
}
