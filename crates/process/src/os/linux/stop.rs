//! Holds all of a process's threads still.

use super::arch;
use super::guest::Guest;
use super::process::has_ended;
use super::remote::Remote;
use super::shared::SharedLedger;
use super::trace::{self, Stop};
use super::traced::{Traced, Tracer};
use crate::error::FreezeError;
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

impl Stopped {
    /// Stops every thread but the one that is `exiting`, which is waiting already and has left its
    /// context. So a program with one thread is not traced at exit.
    pub fn new(pid: u32, shared: &SharedLedger, exiting: Option<u32>) -> Result<Self, FreezeError> {
        let header = shared.ledger().header();
        let context = &header.exit;
        // A thread in `vfork` stops only after its child's `exec`, which waits for the recorder's answer.
        let child_asks = || {
            header.mailbox.pending().is_some()
                && header.mailbox.process.load(Relaxed) != header.pid.load(Relaxed)
        };
        let waiting = exiting.map(|id| Thread {
            id: super::namespace::outer_thread(pid, id),
            stack_pointer: context.stack_pointer.load(Relaxed),
            thread_pointer: context.thread_pointer.load(Relaxed),
            values: context
                .registers
                .iter()
                .map(|register| register.load(Relaxed))
                .collect(),
        });
        let mut seen: BTreeSet<u32> = waiting.iter().map(|thread| thread.id).collect();
        let ids = || trace::thread_ids(pid).map_err(|error| refused(pid, &error));
        if !ids()?.is_superset(&seen) {
            return Err(FreezeError::NoExitingThread);
        }
        let exiting = waiting.as_ref().map(|thread| thread.id);
        let guest = Guest::of(exiting.unwrap_or(pid), &header.layout);
        let mut stopped = Stopped {
            pid,
            traced: Vec::new(),
            threads: waiting.into_iter().collect(),
            guest,
        };
        if guest
            .zip(exiting)
            .is_some_and(|(guest, id)| guest.is_alone(id))
        {
            return Ok(stopped);
        }
        let mut tracer = Tracer::new(pid);
        // A thread that is not stopped yet may start another.
        loop {
            let new = ids()?.into_iter().filter(|id| seen.insert(*id));
            let new: Vec<_> = new.map(|id| tracer.observe(id)).collect();
            let first = stopped.traced.len();
            if new.is_empty() {
                break;
            }
            let mut failure = None;
            for thread in &new {
                match tracer.seize(thread) {
                    Ok(traced) => stopped.traced.extend(traced),
                    Err(error) => failure = Some(refused(thread.id, &error.desc())),
                }
            }
            // Even after a failure, each stop is seen through, so that it interrupts no system call.
            for traced in &mut stopped.traced[first..] {
                match traced.stopped_unless(child_asks) {
                    Some(Stop::Ended) => {}
                    Some(_) => stopped.threads.extend(arch::inspect(traced.id)),
                    None if child_asks() => failure = Some(FreezeError::StartingProgram),
                    None => failure = Some(FreezeError::StuckThread(traced.id.as_raw() as u32)),
                }
            }
            failure.map_or(Ok(()), Err)?;
        }
        if stopped.threads.is_empty() {
            return Err(refused(pid, &"no thread is left"));
        }
        if !stopped.traced.is_empty() {
            for (id, values) in tracer.resumer.kept_registers() {
                let owner = stopped.threads.iter_mut().find(|thread| thread.id == id);
                owner
                    .into_iter()
                    .for_each(|thread| thread.values.extend(&values));
            }
        }
        Ok(stopped)
    }

    /// A thread that can make system calls for unbury, if possible one whose stack has room to spare.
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
