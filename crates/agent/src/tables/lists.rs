//! Which items belong to which owner, for owners that free all of theirs at once.

use super::blocks::BlockTable;
use crate::memory::Arena;

use core::sync::atomic::Ordering::{AcqRel, Relaxed};

/// The link of an owner's oldest item. An item that is in no list has zero.
const LAST: u64 = 1;

/// Owners and items are multiples of eight, as addresses are. An item stays in its first list until
/// that is taken.
#[derive(Clone)]
pub struct Lists {
    /// Each owner's newest item.
    newest: BlockTable,
    /// For each item, the one before it.
    links: BlockTable,
}

impl Lists {
    pub fn new(arena: &Arena) -> Option<Self> {
        Some(Lists {
            newest: BlockTable::new(arena, true)?,
            links: BlockTable::new(arena, true)?,
        })
    }

    /// `None` means that there was no memory for it.
    pub fn add(&self, owner: u64, item: u64, arena: &Arena) -> Option<()> {
        let link = self.links.fine_word(item, arena)?;
        // Nearly every item is listed already, and a load is much cheaper than the exchange.
        let is_new =
            link.load(Relaxed) == 0 && link.compare_exchange(0, LAST, AcqRel, Relaxed).is_ok();
        if is_new {
            let before = self.newest.fine_word(owner, arena)?.swap(item, AcqRel);
            link.store(before.max(LAST), Relaxed);
        }
        Some(())
    }

    /// Empties an owner's list, as far as its items are asked for.
    pub fn take(&self, owner: u64) -> impl Iterator<Item = u64> {
        let first = unlink(&self.newest, owner);
        core::iter::successors(first, move |item| unlink(&self.links, *item))
    }
}

/// Clears the word for `key`, and returns the item that it led to.
fn unlink(table: &BlockTable, key: u64) -> Option<u64> {
    let next = table.existing_fine_word(key)?.swap(0, AcqRel);
    (next > LAST).then_some(next)
}
