//! Lets a process go, and closes its part of the recording.

use super::{Execution, State};
use crate::blind;
use crate::session::context::Context;
use process::DetachError;
use recording::{End, Entry, Update, Writer};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// One of the system's programs that did less than this, or ran for less, is no reason for doubt.
const FEW_ALLOCATIONS: u64 = 10_000;
const BRIEF: Duration = Duration::from_secs(1);

impl Execution {
    /// Whether its heap is still recorded. What it does after the last scan would only show
    /// unbury's own pause.
    fn has_more_ticks(&self) -> bool {
        !self.has_shed() && !self.has_last_scan
    }

    /// Takes the agent's hooks out.
    pub fn let_go(&mut self, writer: &mut Writer) -> Result<(), DetachError> {
        self.notice_shedding(writer);
        if self.is_listed() && self.has_more_ticks() {
            self.recorder.end_tick(writer);
        }
        // No request can be answered from here on, and a thread may be waiting for one.
        self.image.header().abandoned.store(1, Relaxed);
        let outcome = if self.is_tracking() || self.has_shed() {
            process::eject(self.pid)
        } else {
            Ok(())
        };
        if let Err(error) = &outcome
            && self.is_listed()
        {
            writer.push(Entry::BlindSpot(blind::still_hooked(error)));
        } else if !self.has_shed() {
            self.state = State::Detached;
        }
        outcome
    }

    /// Ends the process in a copy of the recording, while it really goes on.
    pub fn end_in(&self, context: &Context, copy: &mut Writer) {
        if self.is_listed() {
            self.recorder.note_blind_spots(copy);
            self.conclude(&End::Running, false, context, copy);
        }
    }

    /// Completes its part of the recording, or only counts it if it ends young. `had_children` is
    /// what the system says, whether they were followed or not.
    pub fn finish(
        mut self,
        end: &End,
        had_children: bool,
        context: &mut Context,
        writer: &mut Writer,
    ) {
        if context.options.pool.is_some() && self.image.agent_started() && !self.is_fork() {
            let status = self.image.functions.pool_status(self.image.header());
            context.listing.note_pool(status);
        }
        self.notice_shedding(writer);

        // One that ended without a word, or had children that nobody saw, needs its blind spots.
        let has_exited = self.state == State::Exiting;
        if !self.is_listed() && (self.is_routine || has_exited) && !self.has_unseen_children() {
            let is_checked = has_exited && self.unscanned.is_none();
            let unchecked = (!is_checked).then(|| self.image.program.name());
            context.listing.pass_over(unchecked);
            return;
        }

        self.list(writer);
        if self.has_more_ticks() {
            self.recorder.end_tick(writer);
        }
        self.recorder.note_blind_spots(writer);
        let mut end = end;
        // An attached process that runs another program has no later image to be judged by.
        if *end == End::Replaced {
            writer.push(Entry::BlindSpot(blind::replaced()));
            end = &End::Running;
        }
        // While it runs, a child that it has forked may yet tell of itself.
        let has_silent_fork = self.image.header().unborn.load(Relaxed) != 0 && *end != End::Running;
        let missed_children = had_children && !self.has_followed || has_silent_fork;
        self.conclude(end, missed_children, context, writer);
    }

    /// Writes its blind spots and its end.
    fn conclude(&self, end: &End, missed_children: bool, context: &Context, writer: &mut Writer) {
        let process = self.recorded(writer);
        let name = process.name();
        let mut spots = self.blind_spots(name, end, process.heap.scan.is_some());
        if self.is_minor_helper() {
            for spot in &mut spots {
                spot.severe = false;
            }
        }
        if missed_children || self.has_unseen_children() {
            let is_wrapper = self.image.program.is_shell;
            spots.push(blind::children(name, is_wrapper, context.options.follow));
        }
        for spot in spots {
            writer.push(Entry::BlindSpot(spot));
        }
        writer.update(self.recorder.process, Update::End(end.clone()));
    }

    /// Whether it is a descendant that runs one of the system's programs, and did little.
    fn is_minor_helper(&self) -> bool {
        let program = &self.image.program;
        let is_worker = self.is_fork() && !program.is_shell;
        let was_brief = self.since.elapsed() < BRIEF;
        let allocated_little =
            self.image.agent_started() && self.recorder.allocations() < FEW_ALLOCATIONS;
        self.is_descendant() && program.is_systems && !is_worker && (was_brief || allocated_little)
    }
}
