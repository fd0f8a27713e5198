//! The mappings as a scan needs them.

use super::{GrantId, Mappings, Origin, Owner, len, within};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A mapping as the program sees it: a reservation with all that is committed in it, or a plain
/// one.
pub struct Mapping {
    /// What is left of it.
    pub ranges: Vec<Range<u64>>,
    pub origin: Origin,
    /// Its size without what is `committed`.
    pub bytes: u64,
    /// Where each usable piece of a reservation comes from, and its size.
    pub committed: Vec<(Origin, u64)>,
}

impl Mappings {
    /// The mappings that are lost if nothing points into them.
    pub fn that_can_be_lost(&self) -> Vec<Mapping> {
        let mut mappings: FxHashMap<GrantId, Mapping> = FxHashMap::default();
        let usable = self.usable.iter();
        let plain = usable.filter(|(range, _)| !self.reserved.overlaps(range));
        for (range, id) in self.reserved.iter().chain(plain) {
            let grant = &self.grants[id];
            if grant.is_pinned || !grant.origin.has_stack() {
                continue;
            }
            let mapping = mappings.entry(*id).or_insert(Mapping {
                ranges: Vec::new(),
                origin: grant.origin,
                bytes: 0,
                committed: Vec::new(),
            });
            mapping.ranges.push(range.clone());
            mapping.bytes += len(range);
            if grant.origin.is_reserved {
                for (piece, inner) in within(&self.usable, range) {
                    let origin = self.grants[&inner].origin;
                    mapping.bytes -= len(&piece);
                    mapping.committed.push((origin, len(&piece)));
                }
            }
        }
        mappings.into_values().collect()
    }

    /// The usable pieces of the program's mappings that have so many bytes, each with its origin.
    pub fn usable_of_at_least(&self, bytes: u64) -> impl Iterator<Item = (Range<u64>, Origin)> {
        self.usable
            .iter()
            .map(|(range, id)| (range.clone(), self.grants[id].origin))
            .filter(move |(range, origin)| origin.has_stack() && len(range) >= bytes)
    }

    /// All that an `owner` has, in rising order.
    pub fn owned_by(&self, owner: Owner) -> impl Iterator<Item = Range<u64>> {
        self.owners
            .iter()
            .filter(move |(_, found)| **found == owner)
            .map(|(range, _)| range.clone())
    }
}
