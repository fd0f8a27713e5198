//! Which blocks were allocated and freed inside a range of time, and which outside it.
//!
//! A process's [`History`] is a list of steps. They are its single events if the recording has them
//! all, and otherwise its ticks, in which case a range grows to whole ticks. A process's end frees
//! all that it held.

mod history;
#[cfg(test)]
mod tests;
mod times;

pub use history::{Flow, History};
pub use times::{duration, gone, start};

use recording::{Amount, End, Process, Recording};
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

/// What became of the blocks that a site allocated in one stretch of time.
#[derive(Clone, Copy, Default)]
struct Cohort {
    allocated: Amount,
    freed_before: Amount,
    freed_inside: Amount,
}

impl Cohort {
    fn add(&mut self, flow: Flow, range: &Range<usize>) {
        self.allocated += flow.allocated;
        if flow.step >= range.end {
            return;
        }
        if flow.step < range.start {
            self.freed_before += flow.freed;
        } else {
            self.freed_inside += flow.freed;
        }
    }
}

/// The lifetimes of each of a process's sites in a `range` of the steps of its `history`.
fn lifetimes(process: &Process, history: &History, range: Range<usize>) -> Vec<Lifetimes> {
    let mut older = vec![Cohort::default(); process.heap.sites.len()];
    let mut inside = older.clone();
    history.flows(|flow| {
        if flow.born < range.start {
            older[flow.site.index()].add(flow, &range);
        } else if flow.born < range.end {
            inside[flow.site.index()].add(flow, &range);
        }
    });
    let of_site = |(older, inside): (Cohort, Cohort)| Lifetimes {
        aifi: inside.freed_inside,
        aifo: inside.allocated - inside.freed_inside,
        aofi: older.freed_inside,
        aofo: older.allocated - older.freed_before - older.freed_inside,
    };
    older.into_iter().zip(inside).map(of_site).collect()
}

/// Counts the blocks that were live between two times, both included.
pub fn slice(recording: &Recording, from: u64, to: u64) -> Slice {
    let mut used_from = from;
    let mut used_to = to;
    let mut exact = true;
    let mut all_sites = Vec::new();
    for process in &recording.processes {
        let history = History::new(recording, process, usize::MAX);
        let steps = history.steps(from, to);
        // A report does not list a program that became another.
        if !history.exact && !steps.is_empty() && process.end != Some(End::Replaced) {
            used_from = used_from.min(history.start_of(steps.start));
            used_to = used_to.max(history.ends[steps.end - 1]);
            exact = false;
        }
        let mut sites = lifetimes(process, &history, steps);
        match gone(recording, process) {
            Some(gone) if gone <= from => sites.fill(Lifetimes::default()),
            Some(gone) if gone <= to => {
                for kinds in &mut sites {
                    *kinds = kinds.all_freed();
                }
            }
            _ => {}
        }
        all_sites.push(sites);
    }
    Slice {
        asked: (from, to),
        used: (used_from, used_to),
        exact,
        sites: all_sites,
    }
}
