//! Takes up a process's recording where a recorder that was killed left it.

use super::Recorder;
use recording::{Recording, Totals};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

impl Recorder {
    /// In place of [`Recorder::begin`], for the process with this index. The ledger still has all that the
    /// recording lacks.
    pub fn resume(&mut self, index: usize, recording: &Recording) {
        let ledger = self.shared.ledger();
        let header = ledger.header();
        let process = &recording.processes[index];
        self.process = index;
        self.stacks.process = index;
        self.began = header.succession.time_zero.load(Relaxed);
        // The recorder may have died in a scan.
        header.scan_gate.store(0, Release);
        header.mailbox.hold.store(0, Release);

        let timelines = process.profiles().map(|owner| &owner.timeline);
        let last_ticks = Vec::from_iter(timelines.filter_map(|timeline| timeline.ticks().last()));
        let next_tick = last_ticks
            .iter()
            .map(|tick| tick.number.saturating_add(1))
            .max()
            .unwrap_or(0);
        self.tick = next_tick.max(header.clock.load(Relaxed) as u32);
        let sample_times = process
            .counters
            .iter()
            .filter_map(|series| series.spans().last());
        let times = last_ticks
            .iter()
            .map(|tick| tick.end)
            .chain(sample_times.map(|span| span.end));
        let end = times
            .chain(process.intervals.last().map(|(time, _)| *time))
            .max()
            .unwrap_or(0);
        // Time must not run backwards in a recording, whatever the program wrote into its ledger.
        self.began = self.began.min(process::now().saturating_sub(end));
        self.tick_due = Duration::ZERO;

        let recorded = process.timeline.ticks().last().map(|tick| tick.number);
        self.journals.resume(ledger, recorded);
        if let Some(tick) = recorded {
            self.mappings.resume(ledger, tick);
        }
        self.stacks.resume(ledger, recording);
        self.events.end(ledger);
        self.threads.resume(process);
        let totals: Totals = process.totals().into_iter().sum();
        self.allocations = totals.allocated.blocks;
        self.frees = totals.freed.blocks;
        self.pacing.resume(end, totals.live());
    }
}
