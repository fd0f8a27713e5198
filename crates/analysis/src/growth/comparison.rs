//! What snapshots and logs add to the model: somebody chose their moments.
//!
//! Whoever takes them may have done one thing between them on purpose, which is UMDH's recipe. So
//! where the timeline is too short to decide, growth that repeats from one interval to the next is
//! a leak, and so is growth in one interval that stands far above the rest.

use super::cause::Cause;
use super::snapshots::{OF_LARGEST, Snapshots, saturating_sum};
use crate::finding::Caveat;
use crate::model::{self, Axis, Decision, Falls, Fit, PARAMETERS, Series, Shape};
use recording::Amount;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// At most this many growers can stand far above the rest. More are a warm-up.
const FEW_GROWERS: usize = 3;
/// Growth that rose this many times goes on, even if it did not in the last interval.
const REGULAR_RISES: usize = 3;
/// An interval is idle with one in this many of the busiest one's allocations.
const IDLE: u64 = 20;

/// Decides on the causes that the timeline left open.
pub struct Comparison<'a> {
    snapshots: &'a Snapshots,
    /// The least growth that stands far above the rest, if any does.
    least_outstanding: Option<u64>,
}

impl<'a> Comparison<'a> {
    pub fn new(snapshots: &'a Snapshots, causes: &[Cause]) -> Self {
        let growers = causes.iter().flat_map(growers).collect();
        Comparison {
            snapshots,
            least_outstanding: least_outstanding(growers),
        }
    }

    pub fn decide(&self, cause: &Cause, fit: &Fit) -> Decision {
        let sites = Vec::from_iter(cause.sites());
        let history = self.snapshots.history(&sites);
        let live = Vec::from_iter(history.iter().map(|bytes| *bytes as f64));
        let fall = Falls::of(&live).largest.max(fit.fall);
        let decision = if history.len() > 2 {
            self.by_several_intervals(&history, live)
        } else {
            self.by_one_interval(cause)
        };
        if decision == Decision::Leak && !self.snapshots.is_large(&sites, fall) {
            return Decision::Undecided(Caveat::Small);
        }
        decision
    }

    fn by_one_interval(&self, cause: &Cause) -> Decision {
        let largest = growers(cause).max().unwrap_or(0);
        if self.least_outstanding.is_some_and(|least| largest >= least) {
            return Decision::Leak;
        }
        Decision::Undecided(Caveat::OneOfMany)
    }

    /// `live` is the `history` as the model takes it.
    fn by_several_intervals(&self, history: &[u64], live: Vec<f64>) -> Decision {
        let axis = Axis::even((0..history.len()).map(|snapshot| snapshot as f64).collect());
        let fit = model::fit(&Series { live, ages: None }, &axis, 1.0);
        let rose_last_time = history[history.len() - 1] > history[history.len() - 2];
        // With many snapshots, one of them may fall between two rises.
        let goes_on = rose_last_time || fit.rises >= REGULAR_RISES;
        match fit.shape {
            Shape::Slope if goes_on && self.has_slowed(history) => {
                Decision::Undecided(Caveat::Slowing)
            }
            Shape::Slope if goes_on && fit.rises >= 2 => Decision::Leak,
            _ if self.ended_idle() => Decision::Undecided(Caveat::Idle),
            Shape::Slope if goes_on => Decision::Undecided(Caveat::OneStep),
            Shape::Slowing if goes_on => Decision::Undecided(Caveat::Slowing),
            _ => Decision::Bounded,
        }
    }

    /// Snapshots are taken to be the same work apart. But after a far longer wait, the same growth
    /// is slower.
    fn has_slowed(&self, history: &[u64]) -> bool {
        let lengths = &self.snapshots.lengths;
        let pace = |interval: usize| {
            let gain = history[interval + 1].saturating_sub(history[interval]);
            gain as f64 / lengths[interval].max(1) as f64
        };
        let last = lengths.len() - 1;
        let is_far_longer = lengths[last] as f64 > PARAMETERS.stands_out * lengths[last - 1] as f64;
        is_far_longer && PARAMETERS.stands_out * pace(last) < pace(last - 1)
    }

    /// Whether the program did next to nothing in the last interval.
    fn ended_idle(&self) -> bool {
        let allocations = &self.snapshots.allocations;
        let busiest = allocations.iter().copied().max().unwrap_or(0);
        allocations
            .last()
            .is_some_and(|last| *last <= busiest / IDLE)
    }
}

/// The bytes of each grower among a cause's sites. Stacks with one size of block are one grower, as
/// when several callers share a leaking helper. An allocation wrapper's stacks are many.
fn growers(cause: &Cause) -> impl Iterator<Item = u64> + use<> {
    let mut by_size: BTreeMap<u64, Amount> = BTreeMap::new();
    for (_, amount) in cause.sites() {
        *by_size.entry(amount.mean_size()).or_default() += amount;
    }
    by_size.into_values().map(|amount| amount.bytes)
}

/// The least of the bytes of all [`growers`] that stands far above the rest.
fn least_outstanding(mut bytes: Vec<u64>) -> Option<u64> {
    bytes.sort_unstable_by_key(|bytes| Reverse(*bytes));
    let is_above_a_gap = |rank: &usize| {
        let own = bytes[*rank];
        let smaller = &bytes[rank + 1..];
        let next = smaller.first().copied().unwrap_or(0);
        let is_above_the_next = own as f64 >= PARAMETERS.stands_out * next as f64;
        // Many similar growers add up, however the largest of them are spaced.
        let is_above_the_rest = own / 2 >= saturating_sum(smaller.iter().copied());
        is_above_the_next && is_above_the_rest && own >= bytes[0] / OF_LARGEST
    };
    let rank = (0..bytes.len().min(FEW_GROWERS)).rfind(is_above_a_gap)?;
    Some(bytes[rank])
}
