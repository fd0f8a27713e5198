use super::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const STACK: u32 = 3;

fn apply_next(mappings: &mut Mappings, range: Range<u64>, change: MapChange) {
    mappings.apply(range, change, STACK, 0);
    mappings.next_event += 1;
}

#[test]
fn what_another_pool_commits_in_the_allocators_reservation_is_the_programs() {
    for first in [MapChange::Allocator, MapChange::Reserved] {
        let mut mappings = Mappings::default();
        apply_next(&mut mappings, 0..100, first);
        apply_next(&mut mappings, 10..20, MapChange::Committed);
        apply_next(&mut mappings, 30..40, MapChange::Committed);
        mappings.find_arenas(|range| range.contains(&35), |_| None);
        assert_eq!(
            Vec::from_iter(mappings.owned_by(Owner::Allocator)),
            [0..10, 20..100]
        );
        assert!(mappings.that_can_be_lost().is_empty());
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
        mappings.next_event = event;
        mappings.apply(start..start + 5, MapChange::Mapped, stack, 0);
    }
    mappings.find_arenas(|range| range.contains(&32), |stack| Some(stack.into()));
    assert_eq!(
        Vec::from_iter(mappings.owned_by(Owner::Allocator)),
        [10..15, 30..35]
    );
}

/// A page in the model that the mappings are compared with.
#[derive(Clone, Copy, Default)]
struct Page {
    is_reserved: bool,
    is_usable: bool,
}

impl Page {
    fn apply(&mut self, change: MapChange) {
        match change {
            MapChange::Mapped => self.is_usable = true,
            MapChange::Reserved => {
                self.is_reserved = true;
                self.is_usable = false;
            }
            MapChange::Committed => self.is_usable |= self.is_reserved,
            MapChange::Decommitted => self.is_usable &= !self.is_reserved,
            _ => *self = Page::default(),
        }
    }
}

/// Each has the number of a change, a first page and a count of pages.
fn steps() -> impl Strategy<Value = Vec<(u32, u64, u64)>> {
    prop::collection::vec((0..6u32, 0..24u64, 1..9u64), 1..60)
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn tallies_add_up_to_the_pages_that_are_mapped(steps in steps()) {
        let mut mappings = Mappings::default();
        let mut pages = [Page::default(); 32];
        for (number, start, count) in steps {
            let change = MapChange::from_number(number).unwrap();
            let touched = &mut pages[start as usize..(start + count) as usize];
            let was_reserved = touched.iter().all(|page| page.is_reserved);
            for page in touched {
                page.apply(change);
            }
            let grants_before = mappings.grants.len();
            apply_next(&mut mappings, start..start + count, change);
            if was_reserved && change == MapChange::Reserved {
                prop_assert!(mappings.grants.len() <= grants_before);
            }
        }

        let mut usable = Amount::default();
        let mut reserved = Amount::default();
        for (origin, totals) in mappings.take_tallies() {
            if origin.is_reserved {
                reserved += totals.live();
            } else {
                usable += totals.live();
            }
        }
        let usable_pages = pages.iter().filter(|page| page.is_usable);
        let reserved_pages = pages.iter().filter(|page| page.is_reserved && !page.is_usable);
        prop_assert_eq!(usable.bytes, usable_pages.count() as u64);
        prop_assert_eq!(reserved.bytes, reserved_pages.count() as u64);
        prop_assert_eq!(usable.blocks + reserved.blocks, mappings.grants.len() as u64);
    }
}
