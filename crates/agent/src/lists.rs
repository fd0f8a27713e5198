//! Which items belong to which owner, for owners that free all of theirs at once.

use crate::arena::Arena;
use crate::table::Table;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Relaxed};

/// The link of an owner's oldest item. An item that is in no list has zero.
const LAST: u64 = 1;

/// Owners and items are multiples of eight, as addresses are. An item stays in its first list until that is taken.
#[derive(Clone)]
pub struct Lists {
    /// Each owner's newest item.
    newest: Table,
    /// For each item, the one before it.
    links: Table,
}

impl Lists {
    pub fn new(arena: &Arena) -> Option<Self> {
        Some(Lists {
            newest: Table::new(arena, true)?,
            links: Table::new(arena, true)?,
        })
    }

    /// `None` means that there was no memory for it.
    pub fn add(&self, owner: u64, item: u64, arena: &Arena) -> Option<()> {
        let link = self.links.fine_word(item, arena)?;
        if link.load(Relaxed) == 0 && link.compare_exchange(0, LAST, AcqRel, Relaxed).is_ok() {
            let before = self.newest.fine_word(owner, arena)?.swap(item, AcqRel);
            link.store(before.max(LAST), Relaxed);
        }
        Some(())
    }

    /// Empties an owner's list, as far as its items are asked for.
    pub fn take(&self, owner: u64) -> impl Iterator<Item = u64> {
        let take = |word: Option<&AtomicU64>| {
            word.map(|word| word.swap(0, AcqRel))
                .filter(|next| *next > LAST)
        };
        let first = take(self.newest.existing_fine_word(owner));
        core::iter::successors(first, move |item| {
            take(self.links.existing_fine_word(*item))
        })
    }
}
