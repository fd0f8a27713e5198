//! Scans the process that a recorder is recording.
//!
//! This file stops the process at a moment when the agent's tables are whole. `examine` then reads
//! the `blocks`, finds the roots, has the `scan` crate classify, and records what that found.

mod blocks;
mod context;
mod examine;
mod stripped_allocators;
mod usage;

use super::Recorder;
use crate::scan_error::ScanError;
use crate::{blind, headroom};
use ledger::{Header, Request};
use process::{Copier, Frozen, Stopped};
use recording::{Entry, Identity, Writer};
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

/// How long a scan waits for threads to come out of `realloc`. One that is still in it makes more
/// memory a root.
const SETTLE_TIME: Duration = Duration::from_secs(2);
/// A thread that is dying of a signal may be in it for good, or hold a lock that another waits for
/// there.
const SETTLE_TIME_AT_DEATH: Duration = Duration::from_millis(50);
/// How often the scan looks meanwhile.
const SETTLE_STEP: Duration = Duration::from_micros(200);

/// The occasion of a scan.
#[derive(Clone, Copy, PartialEq)]
pub enum When {
    /// The process is about to end.
    Exit {
        /// The thread that is waiting to end it.
        thread: u32,
        /// Whether to find what holds the reachable blocks, and not only which are lost.
        with_holders: bool,
    },
    /// The process goes on afterwards.
    Live,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The scan goes into the recording, and ends a tick.
    Record,
    /// It only shows whether there is anything to record, and leaves the ledger's clock alone.
    Trial,
}

/// What the ledger said while the threads were stopped. It goes on changing while a copy is
/// scanned.
struct LedgerAtStop {
    time: u64,
    /// The old addresses of the blocks that were in `realloc`.
    moving: Vec<u64>,
    /// The pointers that the program had given to the kernel.
    holds: Vec<process::Hold>,
}

fn read_hold(hold: &ledger::Hold) -> process::Hold {
    let thread = hold.thread.load(Relaxed);
    process::Hold {
        thread: (thread != 0).then_some(thread),
        pointers: hold.pointers.each_ref().map(|word| word.load(Relaxed)),
    }
}

/// Lets the threads begin a `realloc` again.
fn open_gate(header: &Header) {
    header.scan_gate.store(0, Release);
    process::wake(&header.scan_gate);
}

impl Recorder {
    /// Ends the tick, and adds a scan to the recording.
    pub fn scan(&mut self, when: When, writer: &mut Writer) -> Result<(), ScanError> {
        let result = self.scan_as_tracer(Purpose::Record, when, writer);
        // A program that was paused catches up. In a tick of its own, that would read as a burst
        // after a plateau.
        self.schedule_tick();
        result
    }

    /// Whether a scan finds nothing to report. It leaves no trace, so the process need not have
    /// begun.
    pub fn is_clean(&self, when: When) -> bool {
        let mut scratch = Writer::default();
        let mut trial = Recorder {
            mappings: self.mappings.clone(),
            ..Recorder::new(self.shared.clone(), self.pid, false, None)
        };
        trial.stacks.libraries = self.stacks.libraries.clone();
        trial.begin(Identity::default(), &mut scratch);
        // The trial counts no allocations, and must not take that for a sign of an unseen pool.
        trial.allocations = usage::FEW_ALLOCATIONS;
        let scanned = trial.scan_as_tracer(Purpose::Trial, when, &mut scratch);
        if scanned.is_err() || !trial.blind_spots().is_empty() {
            return false;
        }
        let process = &scratch.recording().processes[trial.process];
        process
            .profiles()
            .all(|profile| profile.losses().is_empty())
    }

    /// Whether a signal is ending the process, which then has not tidied up.
    fn is_dying(&self) -> bool {
        self.header().exit.signal.load(Relaxed) != 0
    }

    fn room_for_pointers(&self, when: When) -> Result<Option<u64>, ScanError> {
        headroom::for_pointers(self.pid, self.live_blocks(), when == When::Live)
    }

    /// However the scan ends, the threads go on and the gate is open afterwards.
    fn scan_as_tracer(
        &mut self,
        purpose: Purpose,
        when: When,
        writer: &mut Writer,
    ) -> Result<(), ScanError> {
        let result = process::as_tracer(|| self.freeze_and_examine(purpose, when, writer));
        open_gate(self.header());
        result?
    }

    fn freeze_and_examine(
        &mut self,
        purpose: Purpose,
        when: When,
        writer: &mut Writer,
    ) -> Result<(), ScanError> {
        let shared = self.shared.clone();
        let header = shared.ledger().header();
        // So that a scan which cannot be afforded pauses nothing.
        self.room_for_pointers(when)?;
        let copier = if when == When::Live {
            // Pages that the copy shares cannot be told from those that were never written.
            self.measure_agent();
            Some(Copier::prepare(self.pid, self.is_child))
        } else {
            None
        };

        // While the gate is shut, no new `realloc` hides a block from the scan.
        header.scan_gate.store(1, SeqCst);
        let stopped = self.stop(when)?;
        if header.counts.sandboxed.load(SeqCst) != 0 {
            return Err(ScanError::Sandboxed);
        }
        if header.limits.shed().is_some() {
            return Err(ScanError::Shed);
        }
        self.drain_mappings();
        let at_stop = LedgerAtStop {
            time: self.now(),
            moving: self.journals.moving(shared.ledger()),
            holds: header.holds.iter().map(read_hold).collect(),
        };
        open_gate(header);

        let frozen = Frozen::new(stopped, copier)?;
        if let Some(why) = &frozen.in_place_because {
            writer.push(Entry::BlindSpot(blind::scanned_in_place(why)));
        } else if when == When::Live {
            // The copy has all that an agent which is shedding would give up.
            header.mailbox.finish(Request::Shedding);
            process::wake(&header.mailbox.request);
        }
        if purpose == Purpose::Record {
            // The time for which the program is paused must not read as a levelling off.
            self.end_tick_at(at_stop.time, writer);
        }
        self.examine(&frozen, when, &at_stop, writer)
    }

    /// Stops the threads at a moment when every block is in the table.
    fn stop(&mut self, when: When) -> Result<Stopped, ScanError> {
        let ledger = self.shared.ledger();
        let start = Instant::now();
        let exiting_thread = match when {
            When::Exit { thread, .. } => Some(thread),
            When::Live => None,
        };
        let patience = if self.is_dying() {
            SETTLE_TIME_AT_DEATH
        } else {
            SETTLE_TIME
        };
        loop {
            let is_late = start.elapsed() >= patience;
            if is_late || self.journals.moving(ledger).is_empty() {
                let stopped = Stopped::new(self.pid, &self.shared, exiting_thread)?;
                // A thread may have gone into `realloc` before it stopped. Then all go on again.
                if is_late || self.journals.moving(ledger).is_empty() {
                    return Ok(stopped);
                }
            }
            std::thread::sleep(SETTLE_STEP);
        }
    }
}
