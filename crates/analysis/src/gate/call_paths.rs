//! The functions through which a finding's blocks were allocated, in a form that survives a
//! rebuild.

use crate::finding::{Finding, parts};
use crate::stacks::{Namer, Place, names};
use recording::{Amount, Recording};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A finding has this many paths, the largest, each with this many functions.
const PATHS: usize = 32;
const DEPTH: usize = 6;
/// Two paths are compared by this many functions of one,
const COMPARED: usize = 3;
/// and the other may begin this many earlier.
const TAIL_CALLS: usize = 2;
/// Two counts of blocks are close if they differ by at most one in this many.
const CLOSE_COUNTS: u64 = 10;

/// The blocks of a finding that were allocated through the same functions.
#[derive(Clone, Debug, PartialEq)]
pub struct CallPath {
    /// Their bare names, innermost first, without the runtime's.
    pub functions: Vec<String>,
    /// The blocks, without what they hold.
    pub amount: Amount,
}

/// Code without symbols goes by its module's name.
fn name(place: &Place) -> Option<String> {
    let function = place.short.as_deref().map(names::bare);
    function.or(place.module.as_deref()).map(String::from)
}

/// The paths of a finding, largest first.
pub fn call_paths(recording: &Recording, finding: &Finding) -> Vec<CallPath> {
    let namer = Namer::new(recording);
    let mut amounts = BTreeMap::<Vec<String>, Amount>::new();
    for part in parts::of(&namer, finding) {
        let places = namer.of(finding.stack(recording, part.site));
        let own = places.iter().filter(|place| !place.is_runtime());
        let functions = own.filter_map(name).take(DEPTH).collect();
        *amounts.entry(functions).or_default() += part.direct;
    }
    let path = |(functions, amount)| CallPath { functions, amount };
    let mut paths = Vec::from_iter(amounts.into_iter().map(path));
    paths.sort_by_key(|path| Reverse(path.amount.bytes));
    paths.truncate(PATHS);
    paths
}

/// Whether the mean blocks are equal. An amount without blocks has no such size.
pub fn have_one_block_size(a: Amount, b: Amount) -> bool {
    a.bytes.checked_div(a.blocks) == b.bytes.checked_div(b.blocks)
}

impl CallPath {
    /// Whether it is `whole` with some functions left out.
    fn is_within(&self, whole: &CallPath) -> bool {
        let Some((first, callers)) = self.functions.split_first() else {
            return false;
        };
        let mut innermost = whole.functions.iter().take(TAIL_CALLS + 1);
        let Some(start) = innermost.position(|name| name == first) else {
            return false;
        };
        let mut rest = whole.functions[start + 1..].iter();
        callers
            .iter()
            .take(COMPARED - 1)
            .all(|caller| rest.any(|name| name == caller))
    }

    /// Whether both may be one leak in two builds.
    pub(super) fn is_like(&self, other: &CallPath) -> bool {
        let has_the_same_start = self.functions.first() == other.functions.first();
        // With the innermost function gone, only the figures tell it from a new leak in the caller.
        let blocks = self.amount.blocks;
        let has_a_close_count = blocks.abs_diff(other.amount.blocks) <= blocks / CLOSE_COUNTS;
        have_one_block_size(self.amount, other.amount)
            && (has_the_same_start || has_a_close_count)
            && (self.is_within(other) || other.is_within(self))
    }
}
