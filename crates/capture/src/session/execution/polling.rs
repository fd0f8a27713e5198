//! The routine work: heeding the program's limits, and recording its ticks.

use super::{Execution, State};
use crate::session::context::Context;
use crate::session::listing;
use crate::session::observer::Observer;
use recording::Writer;
use std::time::Duration;

impl Execution {
    /// Does the routine work, and returns how long that may now wait.
    pub fn poll(
        &mut self,
        context: &mut Context,
        writer: &mut Writer,
        observer: &impl Observer,
    ) -> Duration {
        let rest = self.heed_limits(context, writer);
        match self.state {
            State::Detached | State::Shed(_) => Duration::MAX,
            State::Tracking | State::Exiting => rest.min(self.record(context, writer, observer)),
        }
    }

    /// Returns how long that may now wait.
    fn heed_limits(&mut self, context: &mut Context, writer: &mut Writer) -> Duration {
        self.notice_shedding(writer);
        if !self.is_tracking() {
            return Duration::MAX;
        }
        if let Some(rest) = self.shedding.poll(self.image.header(), &mut context.groups) {
            return rest;
        }
        self.list(writer);
        let begin_tick = || self.recorder.end_tick(writer);
        self.shedding.shed(self.image.header(), begin_tick);
        Duration::ZERO
    }

    /// Ends the record of the heap if the agent has shed its tracking. Later ticks would read as a
    /// levelling off.
    pub(super) fn notice_shedding(&mut self, writer: &mut Writer) {
        if let Some(limit) = self.image.header().limits.shed()
            && self.state == State::Tracking
        {
            self.list(writer);
            self.recorder.end_tick(writer);
            writer.flush();
            self.state = State::Shed(limit);
        }
    }

    /// Returns how long that may now wait.
    fn record(
        &mut self,
        context: &Context,
        writer: &mut Writer,
        observer: &impl Observer,
    ) -> Duration {
        if !self.is_listed() {
            self.recorder.drain_mappings();
            let youth = listing::youth(self.is_routine, writer);
            // A trace's ring must be drained from the start.
            if let Some(rest) = youth.checked_sub(self.since.elapsed())
                && !context.options.trace
            {
                return rest;
            }
            self.list(writer);
        }
        self.recorder.drain_trace(writer);
        let rest = self.recorder.poll(writer);
        if context.options.scan_live {
            self.scan_if_growing(writer, observer);
        }
        rest
    }
}
