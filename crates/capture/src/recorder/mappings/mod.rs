//! Who made each mapping, from the ledger's `ring` of events.
//!
//! A call that maps or commits is a *grant*, which counts as one block until its last page is gone.
//! A usable page inside a reservation counts for the grant that committed it, and for no other.
//! A scan shows which mappings are an allocator's `arenas`, and `listing` gives it the rest.

mod arenas;
mod listing;
mod ring;
#[cfg(test)]
mod tests;

pub use listing::Mapping;

use ledger::MapChange;
use rangemap::{RangeMap, RangeSet};
use recording::{Amount, Totals};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The number of the event that made a grant.
type GrantId = u64;

/// Whose a mapping is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// Pointers in its mappings keep blocks alive.
    Program,
    /// Its free memory and metadata point into lost blocks.
    Allocator,
}

/// Where and when a grant was made. Those with one origin are counted together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The ledger's id of the stack, or zero if the event has none.
    pub stack: u32,
    /// Whether the grant is only of addresses.
    pub is_reserved: bool,
    /// The tick.
    pub born: u32,
}

impl Origin {
    /// A grant without a stack is neither counted nor ever called lost.
    fn has_stack(self) -> bool {
        self.stack != 0
    }
}

#[derive(Clone)]
struct Grant {
    origin: Origin,
    /// Its addresses when it was made.
    whole: Range<u64>,
    /// How many of its bytes are still there.
    left: u64,
    /// Whether the program can find it without a pointer.
    is_pinned: bool,
}

/// The mappings of one process.
#[derive(Clone, Default)]
pub struct Mappings {
    owners: RangeMap<u64, Owner>,
    /// The reservations, with their usable pages.
    reserved: RangeMap<u64, GrantId>,
    /// The pages that can be used, inside reservations or not.
    usable: RangeMap<u64, GrantId>,
    /// What was committed in the allocator's reservations from outside it.
    lent: RangeSet<u64>,
    grants: FxHashMap<GrantId, Grant>,
    /// What was mapped and unmapped since these were last taken.
    tallies: FxHashMap<Origin, Totals>,
    /// The number of the event to apply next.
    next_event: u64,
    /// The addresses in blocks that the program has excused, and the tick in which it did.
    pub excused: FxHashMap<u64, u32>,
    /// Whether events were overwritten before they were read.
    pub has_gap: bool,
}

fn len(range: &Range<u64>) -> u64 {
    range.end - range.start
}

fn intersection(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// The parts of `range` that are in `map`.
fn within(map: &RangeMap<u64, GrantId>, range: &Range<u64>) -> Vec<(Range<u64>, GrantId)> {
    map.overlapping(range)
        .map(|(piece, id)| (intersection(piece, range), *id))
        .collect()
}

/// The bytes of a piece, which is no grant of its own.
fn bytes_of(piece: &Range<u64>) -> Amount {
    Amount {
        bytes: len(piece),
        blocks: 0,
    }
}

impl Mappings {
    /// What a forked child starts with: its parent's mappings, none of which it made.
    pub fn inherit(&self) -> Self {
        Mappings {
            owners: self.owners.clone(),
            ..Mappings::default()
        }
    }

    /// What was mapped and unmapped since the last call.
    pub fn take_tallies(&mut self) -> impl Iterator<Item = (Origin, Totals)> + use<> {
        std::mem::take(&mut self.tallies)
            .into_iter()
            .filter(|(origin, _)| origin.has_stack())
    }

    /// Applies the next event, which `stack` made in `tick`.
    fn apply(&mut self, range: Range<u64>, change: MapChange, stack: u32, tick: u32) {
        let origin = Origin {
            stack,
            is_reserved: false,
            born: tick,
        };
        match change {
            MapChange::Excused => {
                self.excused.insert(range.start, tick);
            }
            MapChange::Unmapped if range.is_empty() => self.unmap_whole(range.start),
            _ if range.is_empty() => {}
            MapChange::Unmapped => self.unmap(&range),
            MapChange::Allocator => self.give_to_allocator(range),
            MapChange::Mapped => {
                self.decommit(&range);
                self.commit(vec![range.clone()], origin);
                self.owners.insert(range, Owner::Program);
            }
            MapChange::Reserved => self.reserve(range, origin),
            MapChange::Committed => {
                let fresh = within(&self.reserved, &range)
                    .iter()
                    .flat_map(|(piece, _)| self.usable.gaps(piece))
                    .collect();
                self.commit(fresh, origin);
                self.lend(range);
            }
            MapChange::Decommitted => {
                for (piece, _) in within(&self.reserved, &range) {
                    self.decommit(&piece);
                }
            }
            MapChange::Pinned => self.pin(&range),
        }
    }

    /// The reservation that has this address, or else the plain mapping.
    fn outermost_grant(&self, address: u64) -> Option<GrantId> {
        let reservation = self.reserved.get(&address);
        reservation.or(self.usable.get(&address)).copied()
    }

    fn unmap_whole(&mut self, address: u64) {
        if let Some(id) = self.outermost_grant(address) {
            let whole = self.grants[&id].whole.clone();
            self.unmap(&whole);
        }
    }

    fn reserve(&mut self, range: Range<u64>, origin: Origin) {
        // Reserving again what is reserved already only gives its pages back.
        let is_reserved_already = self.reserved.gaps(&range).next().is_none();
        if is_reserved_already {
            self.decommit(&range);
            return;
        }
        self.unmap(&range);
        let origin = Origin {
            is_reserved: true,
            ..origin
        };
        let id = self.grant(range.clone(), len(&range), origin);
        self.reserved.insert(range.clone(), id);
        self.owners.insert(range, Owner::Program);
    }

    /// Pins the grant of exactly this range, or else the outermost one at its start.
    fn pin(&mut self, range: &Range<u64>) {
        let usable = self.usable.get(&range.start).copied();
        let exact = usable.filter(|id| self.grants[id].whole == *range);
        if let Some(id) = exact.or(self.outermost_grant(range.start))
            && let Some(grant) = self.grants.get_mut(&id)
        {
            grant.is_pinned = true;
        }
    }

    fn tally(&mut self, origin: Origin) -> &mut Totals {
        self.tallies.entry(origin).or_default()
    }

    fn grant(&mut self, whole: Range<u64>, bytes: u64, origin: Origin) -> GrantId {
        let grant = Grant {
            origin,
            whole,
            left: bytes,
            is_pinned: false,
        };
        self.grants.insert(self.next_event, grant);
        self.tally(origin).allocated += Amount::block(bytes);
        self.next_event
    }

    /// Counts some bytes of a grant as freed, and with its last ones, the grant itself.
    fn take_back(&mut self, id: GrantId, bytes: u64) {
        let Some(grant) = self.grants.get_mut(&id) else {
            return;
        };
        grant.left -= bytes;
        let origin = grant.origin;
        let is_gone = grant.left == 0;
        self.tally(origin).freed += Amount {
            bytes,
            blocks: is_gone.into(),
        };
        if is_gone {
            self.grants.remove(&id);
        }
    }

    /// Makes these pieces usable, as one grant. Their bytes leave the reservations around them.
    fn commit(&mut self, pieces: Vec<Range<u64>>, origin: Origin) {
        let Some((first, last)) = pieces.first().zip(pieces.last()) else {
            return;
        };
        let id = self.grant(first.start..last.end, pieces.iter().map(len).sum(), origin);
        for piece in pieces {
            for (part, reservation) in within(&self.reserved, &piece) {
                self.tally(self.grants[&reservation].origin).freed += bytes_of(&part);
            }
            self.usable.insert(piece, id);
        }
    }

    /// Takes back the usable pages of a range. Their bytes return to the reservations around them.
    fn decommit(&mut self, range: &Range<u64>) {
        for (piece, id) in within(&self.usable, range) {
            self.take_back(id, len(&piece));
            for (part, reservation) in within(&self.reserved, &piece) {
                self.tally(self.grants[&reservation].origin).allocated += bytes_of(&part);
            }
        }
        self.usable.remove(range.clone());
    }

    fn unmap(&mut self, range: &Range<u64>) {
        self.decommit(range);
        for (piece, id) in within(&self.reserved, range) {
            self.take_back(id, len(&piece));
        }
        self.reserved.remove(range.clone());
        self.owners.remove(range.clone());
        self.lent.remove(range.clone());
    }

    fn give_to_allocator(&mut self, range: Range<u64>) {
        self.unmap(&range);
        self.owners.insert(range, Owner::Allocator);
    }

    /// Other pools may take their pages from an allocator's reservation. Those hold the program's
    /// pointers, so they are roots, though no grants.
    fn lend(&mut self, range: Range<u64>) {
        let pieces: Vec<_> = self
            .owners
            .overlapping(&range)
            .filter(|(_, owner)| **owner == Owner::Allocator)
            .map(|(piece, _)| intersection(piece, &range))
            .collect();
        for piece in pieces {
            self.owners.insert(piece.clone(), Owner::Program);
            self.lent.insert(piece);
        }
    }
}
