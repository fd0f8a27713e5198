//! Stops threads, and lets them go on as if they had not been stopped.

use super::arch::{self, Returned};
use super::process::has_ended;
use super::resuming::{CutShort, Resumer};
use super::seccomp;
use super::sleep::{Clocks, Sleep};
use super::trace::{self, OPTIONS, STOP_TIME, Stop};
use ledger::interrupted::INTERRUPTED;
use nix::sys::ptrace;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use std::rc::Rc;
use std::time::Duration;

/// How long to wait for a thread that may be unable to stop.
const BRIEF_TIME: Duration = Duration::from_millis(50);

/// Traces the threads of one process.
pub struct Tracer {
    pid: u32,
    clocks: Clocks,
    pub resumer: Rc<Resumer>,
}

/// A thread that is about to be stopped. Looking at it takes time, so look at all before stopping
/// any.
pub struct Observed {
    pub id: u32,
    sleep: Option<Sleep>,
}

impl Tracer {
    pub fn new(pid: u32) -> Self {
        Tracer {
            pid,
            clocks: Clocks::default(),
            resumer: Rc::new(Resumer::new(pid)),
        }
    }

    pub fn observe(&mut self, id: u32) -> Observed {
        Observed {
            id,
            sleep: Sleep::observe(id, &mut self.clocks),
        }
    }

    /// Traces a thread and tells it to stop. `Ok(None)` means that it has ended.
    pub fn seize(&self, thread: &Observed) -> nix::Result<Option<Traced>> {
        let id = Pid::from_raw(thread.id as i32);
        match ptrace::seize(id, OPTIONS) {
            Ok(()) => _ = ptrace::interrupt(id),
            Err(_) if has_ended(thread.id) => return Ok(None),
            Err(error) => return Err(error),
        }
        Ok(Some(Traced {
            id,
            pid: self.pid,
            signal: 0,
            sleep: thread.sleep,
            cut_short: None,
            resumer: self.resumer.clone(),
        }))
    }

    /// Both steps, for one thread.
    pub fn seize_one(&mut self, id: u32) -> nix::Result<Option<Traced>> {
        let thread = self.observe(id);
        self.seize(&thread)
    }
}

/// A traced thread, which is let go when this is dropped.
pub struct Traced {
    pub id: Pid,
    pid: u32,
    /// The signal that it was about to get.
    signal: i32,
    sleep: Option<Sleep>,
    cut_short: Option<CutShort>,
    resumer: Rc<Resumer>,
}

impl Traced {
    /// Waits for the stop.
    pub fn stopped(&mut self) -> Option<Stop> {
        self.stopped_unless(|| false)
    }

    /// The same, but only briefly once the thread `may_be_stuck`.
    pub fn stopped_unless(&mut self, may_be_stuck: impl Fn() -> bool) -> Option<Stop> {
        let is_patient = |waited| {
            let patience = if may_be_stuck() {
                BRIEF_TIME
            } else {
                STOP_TIME
            };
            waited < patience
        };
        let stop = trace::wait_while(self.id, is_patient)?;
        self.signal = match stop {
            Stop::Signal(signal) => signal,
            _ => 0,
        };
        // The program never makes that call itself, so its filter need not allow it.
        if arch::awaits_restart(self.id, self.signal) && !seccomp::allows_restart(self.pid, self.id)
        {
            let _ = arch::begin_afresh(self.id);
            return Some(stop);
        }
        // `close` has done its work even if it was interrupted.
        let returned = Returned::read(self.id, self.sleep.as_ref(), self.signal)
            .filter(|returned| returned.call.number != libc::SYS_close as u64);
        if let Some(returned) = returned {
            // This is all that most such calls need, and it holds even if unbury is killed before
            // the release.
            if returned.call.result == INTERRUPTED && !returned.restarts {
                let _ = returned.restart(self.id);
            }
            self.cut_short = CutShort::new(self.id, returned, self.sleep.as_ref());
        }
        Some(stop)
    }

    /// Whether it is stopped for no reason of its own, and so can be borrowed.
    pub fn is_paused(&self) -> bool {
        self.signal == 0
    }

    /// Whether it takes the agent to finish its call.
    pub fn needs_agent(&self) -> bool {
        self.cut_short.as_ref().is_some_and(CutShort::needs_agent)
    }

    /// Whether the agent is finishing a call for it, if it is at `address`.
    pub fn is_finishing(&self, address: u64) -> bool {
        self.resumer.is_finishing(address)
    }

    /// For a thread that is running something else, and will go back to its call by itself.
    pub fn leave_as_it_is(&mut self) {
        self.cut_short = None;
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        let is_leader = self.id.as_raw() as u32 == self.pid;
        let is_handed_over = self
            .cut_short
            .as_ref()
            .is_some_and(|call| self.resumer.hand_over(self.id, call).is_some());
        if !is_handed_over {
            arch::before_release(self.id, is_leader, self.signal);
        }
        let has_died = trace::resume(self.id, libc::PTRACE_DETACH, self.signal).is_err();
        // Its tracer must reap it. The first thread's exit status is wanted elsewhere.
        if has_died && !is_leader {
            let _ = waitpid(self.id, Some(WaitPidFlag::__WALL | WaitPidFlag::WNOHANG));
        }
    }
}
