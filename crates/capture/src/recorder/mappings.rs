//! Who made each mapping, from the ledger's ring of events.
//!
//! A call that maps or commits is a *grant*, which counts as one block until its last page is gone.
//! A usable page inside a reservation counts for the grant that committed it, and for no other.

use ledger::{Ledger, MAP_EVENTS, MapChange, MapEvent};
use rangemap::{RangeMap, RangeSet};
use recording::{Amount, Totals};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::fence;

/// An allocator starts with fewer events than this. To align one mapping takes it five.
const STARTING_EVENTS: u64 = 16;
/// Calls that are within this many bytes are taken to be in one function.
const ONE_FUNCTION: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// Pointers in its mappings keep blocks alive.
    Program,
    /// Its free memory and metadata point into lost blocks.
    Allocator,
}

/// What the grants of one tally have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub stack: u32,
    pub is_reserved: bool,
    pub born: u32,
}

#[derive(Clone)]
struct Grant {
    origin: Origin,
    whole: Range<u64>,
    left: u64,
    is_pinned: bool,
}

/// A mapping as the program sees it: a reservation with all that is committed in it, or a plain one.
pub struct Unit {
    pub ranges: Vec<Range<u64>>,
    pub origin: Origin,
    pub bytes: u64,
    pub committed: Vec<(Origin, u64)>,
}

#[derive(Clone, Default)]
pub struct Mappings {
    owners: RangeMap<u64, Owner>,
    reserved: RangeMap<u64, u64>,
    usable: RangeMap<u64, u64>,
    /// What was committed in the allocator's reservations from outside it.
    lent: RangeSet<u64>,
    /// By the number of their event.
    grants: FxHashMap<u64, Grant>,
    tallies: FxHashMap<Origin, Totals>,
    next: u64,
    /// The addresses in blocks that the program has excused, and the tick in which it did.
    pub excused: FxHashMap<u64, u32>,
    /// Whether events were overwritten before they were read.
    pub has_gap: bool,
}

fn len(range: &Range<u64>) -> u64 {
    range.end - range.start
}

/// The parts of `range` that are in `map`.
fn within(map: &RangeMap<u64, u64>, range: &Range<u64>) -> Vec<(Range<u64>, u64)> {
    let clip = |(piece, id): (&Range<u64>, &u64)| {
        (piece.start.max(range.start)..piece.end.min(range.end), *id)
    };
    map.overlapping(range).map(clip).collect()
}

impl Mappings {
    /// What a forked child starts with: its parent's mappings, none of which it made.
    pub fn inherit(&self) -> Self {
        Mappings {
            owners: self.owners.clone(),
            ..Mappings::default()
        }
    }

    /// Applies the new events, as made in `tick`.
    pub fn drain(&mut self, ledger: Ledger, tick: u32) {
        self.read(ledger, |event| {
            event.read_in.store(tick.saturating_add(1), Relaxed);
            Some(tick)
        });
    }

    /// Goes on after a recorder that had counted all events up to the end of tick `recorded`.
    pub fn resume(&mut self, ledger: Ledger, recorded: u32) {
        self.read(ledger, |event| {
            event
                .read_in
                .load(Relaxed)
                .checked_sub(1)
                .filter(|tick| *tick <= recorded)
        });
        self.tallies.clear();
    }

    /// Applies the next events, up to the first that has no `tick_of` its own.
    fn read(&mut self, ledger: Ledger, tick_of: impl Fn(&MapEvent) -> Option<u32>) {
        let header = ledger.header();
        let count = header.map_count.load(Acquire);
        if count.wrapping_sub(self.next) > MAP_EVENTS as u64 {
            // Memory without an owner is scanned and never accused, which is the safe side.
            self.unmap(&(0..u64::MAX));
            (self.next, self.has_gap) = (count.saturating_sub(MAP_EVENTS as u64 / 2), true);
        }
        while self.next < count {
            let event = &header.map_events[self.next as usize % MAP_EVENTS];
            let written = || event.number.load(Acquire) == (self.next + 1) as u32;
            let read = || {
                (
                    event.span.get(),
                    event.change.load(Relaxed),
                    event.stack.load(Relaxed),
                )
            };
            let Some((range, change, stack)) = written()
                .then(read)
                .inspect(|_| fence(Acquire))
                .filter(|_| written())
            else {
                return;
            };
            let Some(tick) = tick_of(event) else { return };
            if let Some(change) =
                MapChange::from_number(change).filter(|_| range.start <= range.end)
            {
                self.apply(
                    range,
                    change,
                    Origin {
                        stack,
                        is_reserved: false,
                        born: tick,
                    },
                );
            }
            self.next += 1;
        }
    }

    fn apply(&mut self, range: Range<u64>, change: MapChange, origin: Origin) {
        let outermost = self
            .reserved
            .get(&range.start)
            .or(self.usable.get(&range.start));
        match change {
            MapChange::Unmapped if range.is_empty() => {
                outermost
                    .map(|id| self.grants[id].whole.clone())
                    .inspect(|whole| self.unmap(whole));
            }
            MapChange::Excused => _ = self.excused.insert(range.start, origin.born),
            _ if range.is_empty() => {}
            MapChange::Unmapped => self.unmap(&range),
            MapChange::Allocator => self.give_to_allocator(range),
            MapChange::Mapped => {
                self.decommit(&range);
                self.commit(vec![range.clone()], origin);
                self.owners.insert(range, Owner::Program);
            }
            MapChange::Reserved if self.reserved.gaps(&range).next().is_none() => {
                self.decommit(&range)
            }
            MapChange::Reserved => {
                self.unmap(&range);
                self.grant(
                    range.clone(),
                    len(&range),
                    Origin {
                        is_reserved: true,
                        ..origin
                    },
                );
                self.reserved.insert(range.clone(), self.next);
                self.owners.insert(range, Owner::Program);
            }
            MapChange::Committed => {
                let reserved = within(&self.reserved, &range);
                let fresh = reserved
                    .iter()
                    .flat_map(|(piece, _)| self.usable.gaps(piece))
                    .collect();
                self.commit(fresh, origin);
                self.lend(range);
            }
            MapChange::Decommitted => within(&self.reserved, &range)
                .iter()
                .for_each(|(piece, _)| self.decommit(piece)),
            MapChange::Pinned => {
                let id = self
                    .usable
                    .get(&range.start)
                    .filter(|id| self.grants[id].whole == range)
                    .or(outermost);
                id.and_then(|id| self.grants.get_mut(id))
                    .into_iter()
                    .for_each(|grant| grant.is_pinned = true);
            }
        }
    }

    fn grant(&mut self, whole: Range<u64>, bytes: u64, origin: Origin) {
        self.grants.insert(
            self.next,
            Grant {
                origin,
                whole,
                left: bytes,
                is_pinned: false,
            },
        );
        self.tallies.entry(origin).or_default().allocated += Amount::block(bytes);
    }

    fn take_back(&mut self, id: u64, bytes: u64) {
        let Some(grant) = self.grants.get_mut(&id) else {
            return;
        };
        grant.left -= bytes;
        self.tallies.entry(grant.origin).or_default().freed += Amount {
            bytes,
            blocks: (grant.left == 0).into(),
        };
        if grant.left == 0 {
            self.grants.remove(&id);
        }
    }

    /// Moves the bytes of `range` into or out of the reservations that it lies in.
    fn shift(&mut self, range: &Range<u64>, side: fn(&mut Totals) -> &mut Amount) {
        for (piece, id) in within(&self.reserved, range) {
            *side(self.tallies.entry(self.grants[&id].origin).or_default()) += Amount {
                bytes: len(&piece),
                blocks: 0,
            };
        }
    }

    fn commit(&mut self, pieces: Vec<Range<u64>>, origin: Origin) {
        let Some((first, last)) = pieces.first().zip(pieces.last()) else {
            return;
        };
        self.grant(first.start..last.end, pieces.iter().map(len).sum(), origin);
        for piece in pieces {
            self.shift(&piece, |totals| &mut totals.freed);
            self.usable.insert(piece, self.next);
        }
    }

    fn decommit(&mut self, range: &Range<u64>) {
        for (piece, id) in within(&self.usable, range) {
            self.take_back(id, len(&piece));
            self.shift(&piece, |totals| &mut totals.allocated);
        }
        self.usable.remove(range.clone());
    }

    fn unmap(&mut self, range: &Range<u64>) {
        self.decommit(range);
        within(&self.reserved, range)
            .into_iter()
            .for_each(|(piece, id)| self.take_back(id, len(&piece)));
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
        let shared = self
            .owners
            .overlapping(&range)
            .filter(|(_, owner)| **owner == Owner::Allocator);
        let pieces =
            shared.map(|(piece, _)| piece.start.max(range.start)..piece.end.min(range.end));
        for piece in pieces.collect::<Vec<_>>() {
            self.owners.insert(piece.clone(), Owner::Program);
            self.lent.insert(piece);
        }
    }

    /// What the code that mapped the `arena` had mapped just before. An allocator that starts in its
    /// constructor keeps its records there, which have the address of every large block.
    fn records_of(
        &self,
        arena: &Range<u64>,
        call_site: impl Fn(u32) -> Option<u64>,
    ) -> Vec<Range<u64>> {
        let site_of = |id: u64| call_site(self.grants[&id].origin.stack);
        let Some((id, site)) = self
            .usable
            .get(&arena.start)
            .and_then(|id| Some((*id, site_of(*id)?)))
        else {
            return Vec::new();
        };
        let is_its = |other: u64| {
            (id.saturating_sub(STARTING_EVENTS)..id).contains(&other)
                && site_of(other).is_some_and(|other| other.abs_diff(site) <= ONE_FUNCTION)
        };
        self.usable
            .iter()
            .filter(|(_, other)| is_its(**other))
            .map(|(range, _)| range.clone())
            .collect()
    }

    /// Gives the allocator the mappings that have blocks in them: it made those outside any hook. `call_site`
    /// gives a stack's innermost address, if that is in a module with an allocator.
    pub fn find_arenas(
        &mut self,
        has_blocks: impl Fn(&Range<u64>) -> bool,
        call_site: impl Fn(u32) -> Option<u64>,
    ) {
        let granted = self
            .reserved
            .iter()
            .chain(self.usable.iter())
            .map(|(range, _)| range);
        let arenas: Vec<_> = granted
            .chain(self.lent.iter())
            .filter(|range| has_blocks(range))
            .cloned()
            .collect();
        for arena in arenas {
            self.records_of(&arena, &call_site)
                .into_iter()
                .for_each(|records| self.give_to_allocator(records));
            let committed = within(&self.usable, &arena)
                .into_iter()
                .map(|(piece, _)| piece);
            let others: Vec<_> = committed.filter(|piece| !has_blocks(piece)).collect();
            self.give_to_allocator(arena);
            others.into_iter().for_each(|piece| self.lend(piece));
        }
    }

    /// What was mapped and unmapped since the last call.
    pub fn take_tallies(&mut self) -> impl Iterator<Item = (Origin, Totals)> + use<> {
        std::mem::take(&mut self.tallies)
            .into_iter()
            .filter(|(origin, _)| origin.stack != 0)
    }

    /// The mappings that are lost if nothing points into them.
    pub fn units(&self) -> Vec<Unit> {
        let mut units: FxHashMap<u64, Unit> = FxHashMap::default();
        let plain = self
            .usable
            .iter()
            .filter(|(range, _)| !self.reserved.overlaps(range));
        for (range, id) in self.reserved.iter().chain(plain) {
            let Grant {
                origin, is_pinned, ..
            } = self.grants[id];
            if is_pinned || origin.stack == 0 {
                continue;
            }
            let unit = units.entry(*id).or_insert(Unit {
                ranges: Vec::new(),
                origin,
                bytes: 0,
                committed: Vec::new(),
            });
            unit.ranges.push(range.clone());
            unit.bytes += len(range);
            for (piece, inner) in within(&self.usable, range)
                .into_iter()
                .filter(|_| origin.is_reserved)
            {
                unit.bytes -= len(&piece);
                unit.committed
                    .push((self.grants[&inner].origin, len(&piece)));
            }
        }
        units.into_values().collect()
    }

    /// The usable pieces of the program's mappings, each with where it comes from.
    pub fn usable(&self) -> impl Iterator<Item = (Range<u64>, Origin)> + '_ {
        let pieces = self
            .usable
            .iter()
            .map(|(range, id)| (range.clone(), self.grants[id].origin));
        pieces.filter(|(_, origin)| origin.stack != 0)
    }

    pub fn owned_by(&self, owner: Owner) -> impl Iterator<Item = Range<u64>> + '_ {
        self.owners
            .iter()
            .filter(move |(_, found)| **found == owner)
            .map(|(range, _)| range.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    #[test]
    fn what_another_pool_commits_in_the_allocators_reservation_is_the_programs() {
        for first in [MapChange::Allocator, MapChange::Reserved] {
            let mut mappings = Mappings::default();
            for (range, change) in [
                (0..100, first),
                (10..20, MapChange::Committed),
                (30..40, MapChange::Committed),
            ] {
                mappings.apply(
                    range,
                    change,
                    Origin {
                        stack: 3,
                        is_reserved: false,
                        born: 0,
                    },
                );
                mappings.next += 1;
            }
            mappings.find_arenas(|range| range.contains(&35), |_| None);
            assert_eq!(
                Vec::from_iter(mappings.owned_by(Owner::Allocator)),
                [0..10, 20..100]
            );
            assert!(mappings.units().is_empty());
        }
    }

    #[test]
    fn what_an_allocator_mapped_just_before_its_arena_is_its_own() {
        let mut mappings = Mappings::default();
        // The stack's number is its call site. The first is too early, and the third is other code's.
        for (event, start, stack) in [
            (0, 0, 5000),
            (100, 10, 5100),
            (101, 20, 9000),
            (102, 30, 5000),
            (103, 40, 5000),
        ] {
            mappings.next = event;
            mappings.apply(
                start..start + 5,
                MapChange::Mapped,
                Origin {
                    stack,
                    is_reserved: false,
                    born: 0,
                },
            );
        }
        mappings.find_arenas(|range| range.contains(&32), |stack| Some(stack.into()));
        assert_eq!(
            Vec::from_iter(mappings.owned_by(Owner::Allocator)),
            [10..15, 30..35]
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        /// The model knows for each page whether it is reserved and whether it is usable.
        #[test]
        fn tallies_add_up_to_the_pages_that_are_mapped(steps in prop::collection::vec((0..6u32, 0..24u64, 1..9u64), 1..60)) {
            let (mut mappings, mut pages) = (Mappings::default(), [(false, false); 32]);
            for (number, start, count) in steps {
                let (change, touched) = (MapChange::from_number(number).unwrap(), start as usize..(start + count) as usize);
                let was_reserved = pages[touched.clone()].iter().all(|page| page.0);
                for (reserved, usable) in &mut pages[touched] {
                    (*reserved, *usable) = match change {
                        MapChange::Mapped => (*reserved, true),
                        MapChange::Reserved => (true, false),
                        MapChange::Committed => (*reserved, *reserved || *usable),
                        MapChange::Decommitted => (*reserved, !*reserved && *usable),
                        _ => (false, false),
                    };
                }
                let grants = mappings.grants.len();
                mappings.apply(start..start + count, change, Origin { stack: 3, is_reserved: false, born: 0 });
                mappings.next += 1;
                prop_assert!(!(was_reserved && change == MapChange::Reserved) || mappings.grants.len() <= grants);
            }
            let (grants, mut live) = (mappings.grants.len() as u64, [Amount::default(); 2]);
            mappings.take_tallies().for_each(|(origin, totals)| live[usize::from(origin.is_reserved)] += totals.live());
            let count = |wanted: fn(&&(bool, bool)) -> bool| pages.iter().filter(wanted).count() as u64;
            prop_assert_eq!((live[0].bytes, live[1].bytes), (count(|page| page.1), count(|page| page.0 && !page.1)));
            prop_assert_eq!(live[0].blocks + live[1].blocks, grants);
        }
    }
}
