//! The occasions for a scan: growth, a snapshot, shedding, the exit, and letting go.

use super::{Execution, State, Unscanned};
use crate::blind;
use crate::recorder::When;
use crate::session::context::Context;
use crate::session::observer::Observer;
use crate::session::{listing, scan_schedule};
use recording::{BlindSpot, Entry, Writer};
use std::sync::atomic::Ordering::Relaxed;

impl Execution {
    /// Scans the running process if it can afford that, and the `observer` sees growth.
    pub(super) fn scan_if_growing(&mut self, writer: &mut Writer, observer: &impl Observer) {
        let process = self.recorded(writer);
        let blocks = self.blocks();
        if self.is_tracking() && self.schedule.wants_scan(process, blocks, observer) {
            // If this fails, so will the last scan, which gives the reason.
            let _ = self.recorder.scan(When::Live, writer);
            writer.flush();
        }
    }

    /// Brings the recording up to date, after a scan if `scan` is set. Returns why that failed.
    pub fn catch_up(&mut self, scan: bool, writer: &mut Writer) -> Option<BlindSpot> {
        if !self.is_listed() || self.has_shed() {
            return None;
        }
        let mut failure = None;
        if scan && self.is_tracking() {
            match self.recorder.scan(When::Live, writer) {
                // The scan has ended the tick.
                Ok(()) => return None,
                Err(error) => failure = Some(blind::not_scanned(&error.to_string())),
            }
        }
        self.recorder.end_tick(writer);
        failure
    }

    /// The last chance to prove what the process has lost.
    pub fn scan_before_shedding(&mut self, context: &Context, writer: &mut Writer) {
        self.list(writer);
        if context.options.scan_live && self.is_tracking() {
            // The report says anyway that the rest of the run was not seen.
            let _ = self.recorder.scan(When::Live, writer);
        }
    }

    /// Scans a process that is about to end, if it is worth that.
    pub fn exiting(&mut self, context: &Context, writer: &mut Writer, observer: &impl Observer) {
        if self.state != State::Tracking {
            return;
        }
        self.state = State::Exiting;
        // A signal may have come on the way to an `exec`.
        self.next = None;
        let thread = self.image.header().mailbox.owner.load(Relaxed);
        let is_costly_fork = self
            .inherited()
            .is_some_and(|blocks| scan_schedule::is_costly(blocks, self.since.elapsed()));

        if !self.is_listed() {
            let has_room = listing::has_room(writer);
            let is_only_systems = self.is_routine && !self.recorder.has_own_code();
            if is_only_systems || is_costly_fork && !has_room {
                self.unscanned = Some(Unscanned::Skipped);
                return;
            }
            let trial = When::Exit {
                thread,
                with_holders: false,
            };
            if !has_room && self.recorder.is_clean(trial) {
                return;
            }
            self.list(writer);
        }
        if is_costly_fork && self.recorder.holds_little(writer) {
            let spot = blind::large_fork(self.recorded(writer).name());
            writer.push(Entry::BlindSpot(spot));
            return;
        }

        self.recorder.note_output(writer);
        let options = &context.options;
        let with_holders = options.holders_at_exit
            || options.scan_live && observer.shows_growth(self.recorded(writer));
        let when = When::Exit {
            thread,
            with_holders,
        };
        self.scan_aloud(when, writer, observer);
        observer.exiting(writer);
    }

    /// The scan before a process is let go.
    pub fn scan_last(&mut self, writer: &mut Writer, observer: &impl Observer) {
        if self.is_listed() && self.is_tracking() {
            self.scan_aloud(When::Live, writer, observer);
            self.has_last_scan = self.unscanned.is_none();
        }
    }

    /// A scan that the user is waiting for, and whose failure the report must explain.
    fn scan_aloud(&mut self, when: When, writer: &mut Writer, observer: &impl Observer) {
        // The terminal is still the program's when one of its children ends.
        let has_terminal = !self.is_descendant();
        if has_terminal {
            observer.busy(Some("scanning memory"));
        }
        let outcome = self.recorder.scan(when, writer);
        if has_terminal {
            observer.busy(None);
        }
        self.unscanned = outcome.err().map(Unscanned::Failed);
    }
}
