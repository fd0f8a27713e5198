//! Tells a job from a leak.
//!
//! A leak grows while the program repeats itself. A job ends by itself, and works through a finite
//! input, goes through phases, or ends by writing out what it built. How fast it grows says nothing.

use super::cause::Cause;
use super::clock::{Clock, seconds};
use super::series;
use super::survey::Survey;
use crate::model::{Fit, PARAMETERS};
use recording::{End, Origin, Process};

/// A program goes through phases if this share of the stacks of its last third is new,
const NEW_SHARE: f64 = 0.02;
/// and those are at least this many. A server meets a few rare cases, and its shutdown has some.
const NEW_STACKS: usize = 100;
/// What a program builds in memory is at most this many times as large as when it is written,
const UNPACKED: u64 = 8;
/// or this many if it is also compressed.
const PACKED: u64 = 100;

/// Whether the program kept reaching code that it had not run before, as a compiler does.
fn has_phases(process: &Process) -> bool {
    let clock = Clock::new(process, &process.heap, None);
    let outlines = series::outlines(&process.heap, &clock);
    let [_, _, last_third, last] = clock.thirds();
    // The last step may have the beginning of the shutdown.
    let new = outlines
        .iter()
        .filter(|outline| (last_third + 1..last).contains(&outline.first_step))
        .count();
    let active = outlines
        .iter()
        .filter(|outline| outline.recent_allocations > 0)
        .count();
    new >= NEW_STACKS && new as f64 >= NEW_SHARE * active as f64
}

/// Whether the growth moves on with the program, and is not the same thing again and again.
fn follows_the_phases(survey: &Survey, cause: &Cause, fit: &Fit) -> bool {
    let mut late = 0.0;
    let mut from_new_stacks = 0.0;
    for (site, _) in cause.sites() {
        let [_, first, second, third] = survey.outlines[site.index()].live;
        let gain = (third - second).bytes as f64;
        late += gain;
        if second.bytes <= first.bytes {
            from_new_stacks += gain;
        }
    }
    let is_one_phases = fit.onset > survey.clock.thirds()[1];
    // A container rises too seldom to show whether it is still being filled.
    is_one_phases || cause.lead().is_buffer() || 2.0 * from_new_stacks >= late
}

/// Whether the program spent most of the time of the growth working through a file.
fn follows_an_input(survey: &Survey, fit: &Fit) -> bool {
    let began = survey.clock.axis.seconds[fit.onset];
    let ended = began + fit.seconds;
    let overlap =
        |&(from, to): &(u64, u64)| (seconds(to).min(ended) - seconds(from).max(began)).max(0.0);
    2.0 * survey.process.inputs.iter().map(overlap).sum::<f64>() > fit.seconds
}

/// Whether the program ended by writing a result that is large enough to be made of the growth.
fn is_written_out(survey: &Survey, cause: &Cause) -> bool {
    let output = survey.process.output;
    // A test of the user's own often ends with a report, and must not hide its leak by that.
    let is_own = cause.members[0]
        .trace
        .blame()
        .is_some_and(|place| place.origin == Origin::Program);
    let built_per_written = if is_own { UNPACKED } else { PACKED };
    let is_large = output as f64 >= PARAMETERS.stands_out * PARAMETERS.material_bytes;
    is_large && output >= cause.amount().bytes / built_per_written
}

/// Says of each cause whether building it is the program's job.
pub struct Job<'a> {
    survey: &'a Survey<'a>,
    has_phases: bool,
}

impl<'a> Job<'a> {
    /// `None` unless the program ended by itself. Threads and handles are never what a job builds.
    pub fn of(survey: &'a Survey<'a>) -> Option<Self> {
        let is_memory = survey
            .owner
            .resource
            .is_none_or(|resource| resource == recording::Resource::Mapping);
        let has_exited = matches!(survey.process.end, Some(End::Exited(_)));
        (is_memory && has_exited).then(|| Job {
            survey,
            has_phases: has_phases(survey.process),
        })
    }

    pub fn builds(&self, cause: &Cause, fit: &Fit) -> bool {
        follows_an_input(self.survey, fit)
            || is_written_out(self.survey, cause)
            || self.has_phases && follows_the_phases(self.survey, cause, fit)
    }
}
