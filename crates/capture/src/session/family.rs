//! The loop of a session, which takes turns between its processes.

use super::context::Context;
use super::lingering::{self, Lingering};
use super::member::Member;
use super::observer::Observer;
use super::workers::Workers;
use process::DetachError;
use recording::{End, Writer};
use std::time::{Duration, Instant};

/// The longest that a command from another unbury waits to be noticed.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

/// The process that the user named, and its descendants.
pub struct Family<'a, O> {
    /// The processes that are running. The one that the user named is the first, until it ends.
    pub members: Vec<Member>,
    /// After an attach, until they are all among those.
    pub workers: Option<Workers>,
    pub context: Context,
    pub writer: &'a mut Writer,
    pub observer: &'a O,
}

impl<O: Observer> Family<'_, O> {
    /// Records until the first member has ended and no other is worth waiting for, or until it is
    /// let go. Returns how the first one ended.
    pub fn record(mut self, duration: Option<Duration>) -> End {
        let mut start = Instant::now();
        let mut lingering: Option<Lingering> = None;
        // The client that asked to detach, and how that went.
        let mut detached = None;
        loop {
            // Read first, so that a request which comes during this turn ends the sleep after it.
            let rings = process::rings();
            if let Some(end) = self.attend() {
                lingering = Some(Lingering::after(end, start));
                if !self.members.is_empty() {
                    process::catch_interrupts();
                }
            }
            let is_gathering = self.gather(process::interrupted());
            if is_gathering {
                // Each is watched for as long as the user asked.
                start = Instant::now();
            }
            if self.is_over(lingering.as_mut(), start, duration) {
                self.gather(true);
                if lingering.as_ref().is_some_and(|state| !state.is_announced) {
                    lingering::note_survivors(&self.members, self.writer);
                }
                // A process that keeps its hooks has a blind spot that says so.
                let _ = self.let_go(self.context.options.scan_live);
                break;
            }
            // A first snapshot must have every worker.
            if !is_gathering && let Some(client) = self.serve_commands() {
                detached = Some((client, self.let_go(false)));
                break;
            }
            let rest = self.poll_members();
            self.observer.recorded(self.writer);
            process::sleep(rings, if is_gathering { Duration::ZERO } else { rest });
        }

        // Once `detach` returns, the process must be free for another attach.
        for member in &mut self.members {
            member.server = None;
        }
        if let Some((client, outcome)) = detached {
            client.send_outcome(outcome);
        }
        for member in std::mem::take(&mut self.members) {
            member.finish(&mut self.context, self.writer);
        }
        self.context.listing.conclude(self.writer);
        self.writer.flush();
        lingering.map_or(End::Running, |state| state.end)
    }

    fn is_over(
        &self,
        lingering: Option<&mut Lingering>,
        start: Instant,
        duration: Option<Duration>,
    ) -> bool {
        let is_stopped =
            || process::interrupted() || duration.is_some_and(|limit| start.elapsed() >= limit);
        if let Some(lingering) = lingering {
            let goes_on = lingering.goes_on(&self.members, &self.context.options, self.observer);
            return !goes_on || is_stopped();
        }
        // A program that unbury started is recorded to its end, and so is one that is exiting.
        let is_exiting = || self.members[0].execution.announced_end().is_some();
        self.context.attached && !is_exiting() && is_stopped()
    }

    /// Does each member's routine work, and returns how long that may now wait.
    fn poll_members(&mut self) -> Duration {
        let mut rest = LONGEST_SLEEP;
        for member in &mut self.members {
            rest = rest.min(member.poll(&mut self.context, self.writer, self.observer));
        }
        rest
    }

    /// Answers the agents, takes in new children, and finishes the members that have ended. Returns
    /// the end of the process that the user named, when that comes.
    fn attend(&mut self) -> Option<End> {
        let mut changes = Vec::new();
        for member in &mut self.members {
            changes.push(member.attend(&mut self.context, self.writer, self.observer));
        }
        for change in changes {
            if let Some(pid) = change.cancelled {
                self.cancel(pid);
            }
            self.members.extend(change.born);
        }
        let mut named_end = None;
        for member in self.members.extract_if(.., |member| member.end.is_some()) {
            let is_named = !member.execution.is_descendant();
            let end = member.finish(&mut self.context, self.writer);
            if is_named {
                named_end = Some(end);
            }
        }
        named_end
    }

    /// Gives up on a descendant. One that is not in the recording leaves no trace.
    fn cancel(&mut self, pid: u32) {
        let is_it = |member: &Member| member.pid == pid && member.execution.is_descendant();
        self.members
            .retain(|member| !is_it(member) || member.execution.is_listed());
        if let Some(listed) = self.members.iter_mut().find(|member| is_it(member)) {
            listed.end = Some(End::Vanished);
        }
    }

    /// Takes in the next of the workers that are older than the attach. False once there is none.
    fn gather(&mut self, is_over: bool) -> bool {
        let Some(workers) = &mut self.workers else {
            return false;
        };
        if !is_over && workers.step(&mut self.members, &mut self.context, self.writer) {
            return true;
        }
        if let Some(workers) = self.workers.take() {
            workers.conclude(&self.members, &self.context, self.writer);
        }
        false
    }

    /// Takes the hooks out of all that still run, after a last `scan` if that is set. If that fails
    /// for some, the rest are still let go, and the error is the last one's.
    fn let_go(&mut self, scan: bool) -> Result<(), DetachError> {
        let mut outcome = Ok(());
        for member in &mut self.members {
            if scan {
                member.execution.scan_last(self.writer, self.observer);
            }
            if let Err(error) = member.execution.let_go(self.writer) {
                outcome = Err(error);
            }
        }
        outcome
    }
}
