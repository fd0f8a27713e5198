//! Holds all of a process's threads still.

use super::arch;
use super::guest::Guest;
use super::process::has_ended;
use super::remote::Remote;
use super::shared::SharedLedger;
use super::trace::{self, Stop};
use super::traced::{Observed, Traced, Tracer};
use crate::error::FreezeError;
use ledger::Header;
use nix::unistd::Pid;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

pub struct Thread {
    pub id: u32,
    /// The lowest address of the stack that is in use.
    pub stack_pointer: u64,
    pub thread_pointer: u64,
    /// The registers that may hold pointers.
    pub values: Vec<u64>,
}

impl Thread {
    /// The thread that the process calls `inner`, as it left itself in the ledger before its exit.
    fn exiting(pid: u32, inner: u32, header: &Header) -> Self {
        let context = &header.exit;
        Thread {
            id: super::namespace::outer_thread(pid, inner),
            stack_pointer: context.stack_pointer.load(Relaxed),
            thread_pointer: context.thread_pointer.load(Relaxed),
            values: context
                .registers
                .iter()
                .map(|register| register.load(Relaxed))
                .collect(),
        }
    }
}

/// It may exist only inside [`trace::as_tracer`], which lets the threads go whatever happens.
pub struct Stopped {
    pub(super) pid: u32,
    pub(super) traced: Vec<Traced>,
    pub(super) threads: Vec<Thread>,
    /// Set if the process is an emulator, whose threads these then are.
    pub guest: Option<Guest>,
}

pub fn refused(pid: u32, error: &dyn std::fmt::Display) -> FreezeError {
    if has_ended(pid) {
        FreezeError::Ended
    } else {
        FreezeError::Refused(trace::refusal(pid, error))
    }
}

fn thread_ids(pid: u32) -> Result<BTreeSet<u32>, FreezeError> {
    trace::thread_ids(pid).map_err(|error| refused(pid, &error))
}

/// Whether a child is waiting for the recorder's answer. A thread in `vfork` stops only after its
/// child's `exec`, which waits for that.
fn child_asks(header: &Header) -> bool {
    header.mailbox.pending().is_some()
        && header.mailbox.process.load(Relaxed) != header.pid.load(Relaxed)
}

impl Stopped {
    /// Stops every thread but the one that is `exiting`, which is waiting already and has left its
    /// context. So a program with one thread is not traced at exit.
    pub fn new(pid: u32, shared: &SharedLedger, exiting: Option<u32>) -> Result<Self, FreezeError> {
        let header = shared.ledger().header();
        let waiting = exiting.map(|inner| Thread::exiting(pid, inner, header));
        let exiting = waiting.as_ref().map(|thread| thread.id);
        let mut seen: BTreeSet<u32> = exiting.into_iter().collect();
        if !thread_ids(pid)?.is_superset(&seen) {
            return Err(FreezeError::NoExitingThread);
        }
        let guest = Guest::of(exiting.unwrap_or(pid), &header.layout);
        let mut stopped = Stopped {
            pid,
            traced: Vec::new(),
            threads: waiting.into_iter().collect(),
            guest,
        };
        if let Some(guest) = guest
            && exiting.is_some_and(|id| guest.is_alone(id))
        {
            return Ok(stopped);
        }
        let mut tracer = Tracer::new(pid);
        // A thread that is not stopped yet may start another.
        loop {
            let new = thread_ids(pid)?.into_iter().filter(|id| seen.insert(*id));
            let new: Vec<_> = new.map(|id| tracer.observe(id)).collect();
            if new.is_empty() {
                break;
            }
            stopped.stop_all(&tracer, &new, header)?;
        }
        if stopped.threads.is_empty() {
            return Err(refused(pid, &"no thread is left"));
        }
        if !stopped.traced.is_empty() {
            stopped.add_kept_registers(&tracer);
        }
        Ok(stopped)
    }

    /// Tells each of the `new` threads to stop, and then waits for each.
    fn stop_all(
        &mut self,
        tracer: &Tracer,
        new: &[Observed],
        header: &Header,
    ) -> Result<(), FreezeError> {
        let first = self.traced.len();
        let mut result = Ok(());
        for thread in new {
            match tracer.seize(thread) {
                Ok(traced) => self.traced.extend(traced),
                Err(error) => result = Err(refused(thread.id, &error.desc())),
            }
        }
        // Even after a failure, each stop is seen through, so that it interrupts no system call.
        for traced in &mut self.traced[first..] {
            match traced.stopped_unless(|| child_asks(header)) {
                Some(Stop::Ended) => {}
                Some(_) => self.threads.extend(arch::inspect(traced.id)),
                None if child_asks(header) => result = Err(FreezeError::StartingProgram),
                None => result = Err(FreezeError::StuckThread(traced.id.as_raw() as u32)),
            }
        }
        result
    }

    /// A thread whose call the agent is finishing has the program's registers in the agent.
    fn add_kept_registers(&mut self, tracer: &Tracer) {
        for (id, values) in tracer.resumer.kept_registers() {
            if let Some(thread) = self.threads.iter_mut().find(|thread| thread.id == id) {
                thread.values.extend(values);
            }
        }
    }

    /// A thread that can make system calls for unbury, if possible one with stack to spare.
    pub(super) fn thread_to_borrow(&self, remote: &Remote) -> Option<Pid> {
        let has_far_end = |id: &Pid| {
            arch::position(*id).is_ok_and(|position| remote.far_end(*id, &position).is_some())
        };
        let mut paused = self
            .traced
            .iter()
            .filter(|traced| traced.is_paused())
            .map(|traced| traced.id);
        paused.clone().find(has_far_end).or(paused.next())
    }
}
