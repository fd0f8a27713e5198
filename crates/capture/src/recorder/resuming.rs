//! Takes up a process's recording where a recorder that was killed left it.

use super::Recorder;
use recording::{Process, Recording, Tick, Totals};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

/// The last tick of the heap, and of each other resource.
fn last_ticks(process: &Process) -> impl Iterator<Item = &Tick> {
    let profiles = process.profiles();
    profiles.filter_map(|profile| profile.timeline.ticks().last())
}

/// The latest time in the process's record.
fn last_time(process: &Process) -> u64 {
    let of_ticks = last_ticks(process).map(|tick| tick.end);
    let counters = process.counters.iter();
    let of_samples = counters.filter_map(|series| Some(series.spans().last()?.end));
    let of_interval = process.intervals.last().map(|(time, _)| *time);
    let times = of_ticks.chain(of_samples).chain(of_interval);
    times.max().unwrap_or(0)
}

impl Recorder {
    /// In place of [`Recorder::begin`], for the process with this index. The ledger still has all
    /// that the recording lacks.
    pub fn resume(&mut self, index: usize, recording: &Recording) {
        let ledger = self.shared.ledger();
        let header = ledger.header();
        let process = &recording.processes[index];
        self.process = index;
        self.stacks.process = index;
        let time_zero = header.succession.time_zero.load(Relaxed);
        // The recorder may have died in a scan.
        header.scan_gate.store(0, Release);
        header.mailbox.hold.store(0, Release);

        let last_tick = last_ticks(process).map(|tick| tick.number).max();
        let next_tick = last_tick.map_or(0, |number| number.saturating_add(1));
        self.tick = next_tick.max(header.clock.load(Relaxed) as u32);
        let end = last_time(process);
        // Time must not run backwards in a recording, whatever the program wrote into its ledger.
        self.began = time_zero.min(process::now().saturating_sub(end));
        self.tick_due = Duration::ZERO;

        let recorded = process.heap.timeline.ticks().last().map(|tick| tick.number);
        self.journals.resume(ledger, recorded);
        if let Some(tick) = recorded {
            self.mappings.resume(ledger, tick);
        }
        self.stacks.resume(ledger, recording);
        self.events.end(ledger);
        self.thread_names.resume(process);
        let totals: Totals = process.heap.totals().into_iter().sum();
        self.allocations = totals.allocated.blocks;
        self.frees = totals.freed.blocks;
        self.pacing.resume(end, totals.live());
    }
}
