//! Tells a job from a leak.
//!
//! A leak grows while the program repeats itself. A job ends by itself, and works through a finite
//! input, goes through phases, or ends by writing out what it built. Its speed says nothing.

use super::cause::Cause;
use super::sites::Growth;
use crate::model::{Fit, PARAMETERS};
use crate::series::{Workload, seconds};
use crate::stacks::Place;
use recording::Resource;

/// A program goes through phases if this share of the stacks of its last third is new,
const NEW_SHARE: f64 = 0.02;
/// and those are at least this many. A server meets a few rare cases, and its shutdown has some.
const NEW_STACKS: usize = 100;
/// What a program builds in memory is at most this many times as large as when it is written,
const UNPACKED: u64 = 8;
/// or this many if it is also compressed.
const PACKED: u64 = 100;

/// Whether the program kept reaching code that it had not run before, as a compiler does.
fn has_phases(workload: &Workload) -> bool {
    let [_, _, second_third, last] = workload.heap_clock().thirds();
    // The last step may have the beginning of the shutdown.
    let late_steps = second_third + 1..last;
    let sites = workload.heap_stats();
    let new = sites
        .iter()
        .filter(|site| late_steps.contains(&site.first_step))
        .count();
    let active = sites
        .iter()
        .filter(|site| site.recent_allocations > 0)
        .count();
    new >= NEW_STACKS && new as f64 >= NEW_SHARE * active as f64
}

/// Says of each cause whether building it is the program's job.
pub struct Job<'a> {
    growth: &'a Growth<'a>,
    has_phases: bool,
}

impl<'a> Job<'a> {
    /// `None` unless the program ended by itself. Threads and handles are never what a job builds.
    pub fn of(growth: &'a Growth<'a>) -> Option<Self> {
        let is_memory = matches!(growth.profile.resource, None | Some(Resource::Mapping));
        if !is_memory || !growth.process.has_exited() {
            return None;
        }
        Some(Job {
            growth,
            has_phases: has_phases(growth.workload),
        })
    }

    pub fn builds(&self, cause: &Cause, fit: &Fit) -> bool {
        self.follows_an_input(fit)
            || self.is_written_out(cause)
            || self.has_phases && self.follows_the_phases(cause, fit)
    }

    /// Whether the program spent most of the time of the growth working through a file.
    fn follows_an_input(&self, fit: &Fit) -> bool {
        let began = self.growth.clock.axis.seconds[fit.onset];
        let ended = began + fit.seconds;
        let overlap =
            |&(from, to): &(u64, u64)| (seconds(to).min(ended) - seconds(from).max(began)).max(0.0);
        let seconds_reading: f64 = self.growth.process.inputs.iter().map(overlap).sum();
        2.0 * seconds_reading > fit.seconds
    }

    /// Whether the program ended by writing a result that is large enough to be made of the growth.
    fn is_written_out(&self, cause: &Cause) -> bool {
        let output = self.growth.process.output;
        // A test of the user's own often ends with a report, and must not hide its leak by that.
        let is_own = cause.trace().blame().is_some_and(Place::is_own);
        let built_per_written = if is_own { UNPACKED } else { PACKED };
        let is_large = output as f64 >= PARAMETERS.notable_bytes();
        is_large && output >= cause.amount().bytes / built_per_written
    }

    /// Whether the growth moves on with the program, and is not the same thing again and again.
    fn follows_the_phases(&self, cause: &Cause, fit: &Fit) -> bool {
        let mut late_gain = 0.0;
        let mut from_new_stacks = 0.0;
        for (site, _) in cause.sites() {
            let [middle, last] = self.growth.stats_of(site).gains();
            late_gain += last.bytes as f64;
            if middle.bytes == 0 {
                from_new_stacks += last.bytes as f64;
            }
        }
        let began_late = fit.onset > self.growth.clock.thirds()[1];
        // A container rises too seldom to show whether it is still being filled.
        began_late || cause.lead().is_buffer() || 2.0 * from_new_stacks >= late_gain
    }
}
