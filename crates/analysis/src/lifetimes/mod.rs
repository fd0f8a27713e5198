//! Which blocks were allocated and freed inside a range of time, and which outside it.
//!
//! A process's [`History`] is a list of steps. They are its single events if the recording has them
//! all, and otherwise its ticks, in which case a range grows to whole ticks. A process's end frees all
//! that it held.

use recording::{Amount, Change, Process, Recording, SiteId, Totals};
use std::ops::{Add, Range};

/// The blocks that were live at some moment of a range, in WPA's four kinds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lifetimes {
    /// Allocated inside, freed inside.
    pub aifi: Amount,
    /// Allocated inside, freed later or never.
    pub aifo: Amount,
    /// Allocated before, freed inside.
    pub aofi: Amount,
    /// Allocated before, freed later or never.
    pub aofo: Amount,
}

impl Lifetimes {
    /// Each kind with its name and its meaning.
    pub fn kinds(self) -> [(&'static str, &'static str, Amount); 4] {
        [
            ("AIFO", "allocated in the range, still live", self.aifo),
            ("AOFO", "older, still live after the range", self.aofo),
            ("AOFI", "older, freed in the range", self.aofi),
            ("AIFI", "allocated and freed in the range", self.aifi),
        ]
    }

    fn all_freed(self) -> Self {
        Lifetimes {
            aifi: self.aifi + self.aifo,
            aofi: self.aofi + self.aofo,
            ..Lifetimes::default()
        }
    }
}

impl Add for Lifetimes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Lifetimes {
            aifi: self.aifi + other.aifi,
            aifo: self.aifo + other.aifo,
            aofi: self.aofi + other.aofi,
            aofo: self.aofo + other.aofo,
        }
    }
}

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

/// When tracking of `process` began, from the recording's start.
pub fn start(recording: &Recording, process: &Process) -> u64 {
    let began = recording
        .processes
        .iter()
        .map(|process| process.identity.began)
        .filter(|began| *began != 0);
    process
        .identity
        .began
        .saturating_sub(began.min().unwrap_or(0))
}

/// The first moment at which a process that has ended holds nothing, from the recording's start.
pub fn gone(recording: &Recording, process: &Process) -> Option<u64> {
    process.has_ended().then(|| {
        start(recording, process)
            .saturating_add(process.duration())
            .saturating_add(1)
    })
}

/// From the recording's start to its last tick or sample.
pub fn duration(recording: &Recording) -> u64 {
    let end = |process: &Process| start(recording, process).saturating_add(process.duration());
    recording.processes.iter().map(end).max().unwrap_or(0)
}

/// Whether the single events tell all that the ticks tell.
fn has_every_event(process: &Process) -> bool {
    let counted = process.heap.totals().into_iter().sum::<Totals>();
    let is_free = |event: &&recording::Event| matches!(event.change, Change::Freed { .. });
    let (all, frees) = (
        process.events.len() as u64,
        process.events.iter().filter(is_free).count() as u64,
    );
    all > 0 && all - frees >= counted.allocated.blocks && frees >= counted.freed.blocks
}

impl<'a> History<'a> {
    /// The history in single events, if there are all of them and at most `most`, or else in ticks.
    pub fn new(recording: &Recording, process: &'a Process, most: usize) -> Self {
        let (start, exact) = (
            start(recording, process),
            process.events.len() <= most && has_every_event(process),
        );
        let mut time = start;
        let ends = match exact {
            true => (process.events.iter())
                .map(|event| {
                    time = time.saturating_add(event.delay);
                    time
                })
                .collect(),
            false => process
                .heap
                .timeline
                .ticks()
                .iter()
                .map(|tick| start.saturating_add(tick.end))
                .collect(),
        };
        History {
            process,
            start,
            ends,
            exact,
        }
    }

    /// Visits every flow, in the order of their steps.
    pub fn flows(&self, mut visit: impl FnMut(Flow)) {
        let events = &self.process.events;
        let timeline = &self.process.heap.timeline;
        let none = Amount::default();
        if !self.exact {
            for (step, tick) in timeline.ticks().iter().enumerate() {
                for row in tick.rows() {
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
            return;
        }
        for (step, event) in events.iter().enumerate() {
            let born = if let Change::Freed { back } = event.change {
                step - back as usize
            } else {
                step
            };
            if let Change::Allocated { site, size } = events[born].change {
                let block = Amount::block(size);
                let (allocated, freed) = if born == step {
                    (block, none)
                } else {
                    (none, block)
                };
                visit(Flow {
                    site,
                    born,
                    step,
                    allocated,
                    freed,
                });
            }
        }
    }

    /// When a step began and ended.
    fn span(&self, step: usize) -> (u64, u64) {
        let before = step
            .checked_sub(1)
            .map_or(self.start, |before| self.ends[before]);
        (
            if self.exact { self.ends[step] } else { before },
            self.ends[step],
        )
    }

    /// The steps that the time from `from` to `to` touches.
    fn steps(&self, from: u64, to: u64) -> Range<usize> {
        let spans = || (0..self.ends.len()).map(|step| self.span(step));
        let first = spans()
            .take_while(|(start, end)| *start < from && *end <= from)
            .count();
        first
            ..spans()
                .take_while(|(start, end)| *start < to || *end <= to)
                .count()
                .max(first)
    }

    fn lifetimes(&self, steps: Range<usize>) -> Vec<Lifetimes> {
        // Until the end, `aifo` and `aofo` hold all that was allocated.
        let mut sites =
            vec![(Lifetimes::default(), Amount::default()); self.process.heap.sites.len()];
        self.flows(|flow| {
            let (kinds, freed_before) = &mut sites[flow.site.index()];
            let (allocated, freed) = match flow.born {
                born if born < steps.start => (&mut kinds.aofo, &mut kinds.aofi),
                born if born < steps.end => (&mut kinds.aifo, &mut kinds.aifi),
                _ => return,
            };
            *allocated += flow.allocated;
            if flow.step < steps.end {
                *(if flow.step < steps.start {
                    freed_before
                } else {
                    freed
                }) += flow.freed;
            }
        });
        let settle = |(kinds, freed_before): (Lifetimes, Amount)| Lifetimes {
            aifo: kinds.aifo - kinds.aifi,
            aofo: kinds.aofo - freed_before - kinds.aofi,
            ..kinds
        };
        sites.into_iter().map(settle).collect()
    }
}

/// The lifetimes in one range of time.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    /// The range that was asked for, in nanoseconds from the recording's start.
    pub asked: (u64, u64),
    /// That range, grown to the ticks that were counted.
    pub used: (u64, u64),
    /// Whether single events were counted, and no ticks.
    pub exact: bool,
    /// For each process, the lifetimes of each site.
    pub sites: Vec<Vec<Lifetimes>>,
}

/// Counts the blocks that were live between two times, both included.
pub fn slice(recording: &Recording, from: u64, to: u64) -> Slice {
    let mut slice = Slice {
        asked: (from, to),
        used: (from, to),
        exact: true,
        sites: Vec::new(),
    };
    for process in &recording.processes {
        let history = History::new(recording, process, usize::MAX);
        let steps = history.steps(from, to);
        if !history.exact && !steps.is_empty() && process.end != Some(recording::End::Replaced) {
            let (start, end) = (history.span(steps.start).0, history.span(steps.end - 1).1);
            (slice.used, slice.exact) = ((slice.used.0.min(start), slice.used.1.max(end)), false);
        }
        let mut sites = history.lifetimes(steps);
        match gone(recording, process) {
            Some(gone) if gone <= from => sites.fill(Lifetimes::default()),
            Some(gone) if gone <= to => sites
                .iter_mut()
                .for_each(|kinds| *kinds = kinds.all_freed()),
            _ => {}
        }
        slice.sites.push(sites);
    }
    slice
}

#[cfg(test)]
mod tests;
