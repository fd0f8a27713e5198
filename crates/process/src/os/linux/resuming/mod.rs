//! Hands a system call that a stop cut short to the agent, which finishes it.
//! [`ledger::interrupted`] says why.

mod agent;

pub use agent::Saving;

use super::arch::{self, Returned};
use super::descriptors::{is_on_file, is_timed_terminal};
use super::seccomp;
use super::shared::now;
use super::sleep::Sleep;
use super::trace::signal_mask;
use agent::Agent;
use ledger::interrupted::{FAULTS, INTERRUPTED, Interrupted, Kind};
use nix::unistd::Pid;
use std::cell::OnceCell;

/// Whether the program could tell that the kernel has restarted a call.
fn is_changed_by_restart(thread: Pid, call: &Interrupted) -> bool {
    match Kind::of(call.number) {
        Some(Kind::Masked { .. } | Kind::Events) => call.may_be_unfinished(),
        Some(Kind::Transfer {
            is_sending: false, ..
        }) => is_timed_terminal(thread, call.arguments[0] as i32),
        _ => false,
    }
}

/// A call that has returned to a stopped thread, and may have done so early.
pub struct CutShort(Returned);

impl CutShort {
    /// `sleep` is what was seen of the thread before the stop.
    pub fn new(thread: Pid, mut returned: Returned, sleep: Option<&Sleep>) -> Option<Self> {
        if returned.restart_overwrites {
            return Some(CutShort(returned));
        }
        let call = &mut returned.call;
        if returned.restarts && !is_changed_by_restart(thread, call) {
            return None;
        }
        if call.result != INTERRUPTED && !call.may_be_unfinished() {
            return None;
        }
        // A stop does not end a read from a file, and the loader makes those with its lock held.
        let is_transfer = matches!(Kind::of(call.number), Some(Kind::Transfer { .. }));
        if call.result > 0 && is_transfer && is_on_file(thread, call.arguments[0] as i32) {
            return None;
        }
        let same =
            sleep.filter(|sleep| sleep.number == call.number && sleep.arguments == call.arguments);
        let lasting = same.filter(|sleep| sleep.lasted_until_stop(thread.as_raw() as u32));
        call.control_len = same.map_or(0, |sleep| sleep.control_len);
        call.was_asleep = same.is_some().into();
        call.began = lasting.map_or_else(now, |sleep| sleep.began);
        Some(CutShort(returned))
    }

    /// Whether it takes the agent to finish it. Any other is merely made again.
    pub fn needs_agent(&self) -> bool {
        self.0.call.may_be_unfinished()
    }
}

/// Lets the threads of one process go on.
pub struct Resumer {
    pid: u32,
    /// An attach loads the agent between a stop and the release, so its absence is not remembered.
    agent: OnceCell<Agent>,
}

impl Resumer {
    pub fn new(pid: u32) -> Self {
        Resumer {
            pid,
            agent: OnceCell::new(),
        }
    }

    fn agent(&self) -> Option<&Agent> {
        if self.agent.get().is_none() {
            let _ = self.agent.set(Agent::find(self.pid)?);
        }
        self.agent.get()
    }

    /// Whether a thread at `address` is waiting in the agent for a call of the program's.
    pub fn is_finishing(&self, address: u64) -> bool {
        let Some(agent) = self.agent() else {
            return false;
        };
        // The kernel may have moved it back to the call.
        let after_wait = agent.addresses.after_wait;
        (after_wait - arch::CALL_LEN..=after_wait).contains(&address)
    }

    /// The registers that the agent keeps for threads whose calls it is finishing, by thread.
    pub fn kept_registers(&self) -> Vec<(u32, Vec<u64>)> {
        self.agent().map(Agent::kept_registers).unwrap_or_default()
    }

    /// Points a stopped thread at the agent. If that cannot be done, the thread stays as it is.
    pub fn hand_over(&self, thread: Pid, CutShort(returned): &CutShort) -> Option<()> {
        let agent = self.agent()?;
        let mut returned = *returned;
        signal_mask(libc::PTRACE_GETSIGMASK, thread, &mut returned.call.mask).ok()?;
        if returned.restart_overwrites {
            let matters = !agent.reloads_registers(returned.address());
            if !matters || !seccomp::allows_resuming(self.pid, thread) {
                return None;
            }
            returned.take_over_restart(thread)?;
            agent.enter(thread, returned)?;
        } else if returned.address() == agent.addresses.after_wait {
            // The agent was finishing this call already.
            returned.go_on_at(thread, agent.addresses.after_stop).ok()?;
        } else {
            if !returned.call.may_be_unfinished() || !seccomp::allows_resuming(self.pid, thread) {
                return None;
            }
            agent.enter(thread, returned)?;
        }
        // A handler must not run before the agent can notice it.
        let mut all_but_faults = returned.call.mask | !FAULTS;
        signal_mask(libc::PTRACE_SETSIGMASK, thread, &mut all_but_faults).ok()
    }
}
