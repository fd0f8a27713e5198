//! A heap's allocations and frees as steps, which are single events or ticks.

use super::times;
use recording::{Amount, Change, Event, Process, Recording, SiteId, Totals};
use std::ops::Range;

/// What one step did to the blocks of one site and one step of birth.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    /// The site.
    pub site: SiteId,
    /// The step in which the blocks were allocated.
    pub born: usize,
    /// The step in which `freed` were freed.
    pub step: usize,
    /// The blocks that were allocated.
    pub allocated: Amount,
    /// The blocks that were freed.
    pub freed: Amount,
}

/// A process's heap over time. Times are nanoseconds from the recording's start.
pub struct History<'a> {
    process: &'a Process,
    /// When the first tick began.
    pub start: u64,
    /// When each step ended.
    pub ends: Vec<u64>,
    /// Whether each step is one event, and so takes no time.
    pub exact: bool,
}

/// Whether the single events tell all that the ticks tell.
fn has_every_event(process: &Process) -> bool {
    let counted: Totals = process.heap.totals().into_iter().sum();
    let is_free = |event: &&Event| matches!(event.change, Change::Freed { .. });
    let events = process.events.len() as u64;
    let frees = process.events.iter().filter(is_free).count() as u64;
    events > 0 && events - frees >= counted.allocated.blocks && frees >= counted.freed.blocks
}

impl<'a> History<'a> {
    /// The history in single events, if there are all of them and at most `most`, or else in ticks.
    pub fn new(recording: &Recording, process: &'a Process, most: usize) -> Self {
        let start = times::start(recording, process);
        let exact = process.events.len() <= most && has_every_event(process);
        let mut ends = Vec::new();
        if exact {
            let mut time = start;
            for event in &process.events {
                time = time.saturating_add(event.delay);
                ends.push(time);
            }
        } else {
            let ticks = process.heap.timeline.ticks();
            ends.extend(ticks.iter().map(|tick| start.saturating_add(tick.end)));
        }
        History {
            process,
            start,
            ends,
            exact,
        }
    }

    /// Visits every flow, in the order of their steps.
    pub fn flows(&self, visit: impl FnMut(Flow)) {
        if self.exact {
            self.flows_of_events(visit);
        } else {
            self.flows_of_ticks(visit);
        }
    }

    fn flows_of_ticks(&self, mut visit: impl FnMut(Flow)) {
        let timeline = &self.process.heap.timeline;
        for (step, tick) in timeline.ticks().iter().enumerate() {
            for row in tick.rows() {
                // Most blocks die in the tick of their birth, which needs no search.
                let born = if row.born == tick.number {
                    step
                } else {
                    timeline.index_of(row.born)
                };
                visit(Flow {
                    site: row.site,
                    born,
                    step,
                    allocated: row.allocated,
                    freed: row.freed,
                });
            }
        }
    }

    fn flows_of_events(&self, mut visit: impl FnMut(Flow)) {
        let events = &self.process.events;
        for (step, event) in events.iter().enumerate() {
            let born = match event.change {
                Change::Allocated { .. } => step,
                Change::Freed { back } => step - back as usize,
            };
            let Change::Allocated { site, size } = events[born].change else {
                continue;
            };
            let mut flow = Flow {
                site,
                born,
                step,
                allocated: Amount::default(),
                freed: Amount::default(),
            };
            if born == step {
                flow.allocated = Amount::block(size);
            } else {
                flow.freed = Amount::block(size);
            }
            visit(flow);
        }
    }

    /// When a step began.
    pub(super) fn start_of(&self, step: usize) -> u64 {
        if self.exact {
            return self.ends[step];
        }
        step.checked_sub(1)
            .map_or(self.start, |before| self.ends[before])
    }

    /// The steps that the time from `from` to `to` touches.
    pub(super) fn steps(&self, from: u64, to: u64) -> Range<usize> {
        let is_before = |step: &usize| self.start_of(*step) < from && self.ends[*step] <= from;
        let is_not_after = |step: &usize| self.start_of(*step) < to || self.ends[*step] <= to;
        let first = (0..self.ends.len()).take_while(is_before).count();
        let end = (0..self.ends.len()).take_while(is_not_after).count();
        first..end.max(first)
    }
}
