//! Hands a system call that a stop cut short to the agent, which finishes it.
//! [`ledger::interrupted`] says why.

use super::arch::{self, Returned};
use super::exports::{self, Exports};
use super::maps::{self, Area};
use super::shared::now;
use super::sleep::Sleep;
use super::trace::{self, signal_mask};
use super::{emulator, seccomp};
use ledger::interrupted::{FAULTS, INTERRUPTED, Kind, RESUMPTION_SYMBOL, Resumption};
use nix::unistd::Pid;
use std::cell::OnceCell;
use std::fs::File;

/// More than the agent takes of a thread's stack for that, below what the recorder puts there.
const STACK_NEEDED: u64 = 1024;

/// The agent in a process.
struct Agent {
    memory: File,
    areas: Vec<Area>,
    addresses: Resumption<u64>,
}

impl Agent {
    fn find(pid: u32) -> Option<Self> {
        let thread = trace::live_thread(pid);
        let areas = maps::read(thread).ok()?;
        let index = areas.iter().position(|area| area.is_agent() && area.executable)?;
        let memory = File::options().read(true).write(true).open(format!("/proc/{thread}/mem")).ok()?;
        let symbol = Exports::of(&memory, &areas, index)?.get(RESUMPTION_SYMBOL)?;
        let words: [u64; 4] = bytemuck::try_pod_read_unaligned(&exports::read(&memory, symbol, 32)?).ok()?;
        // They are elsewhere while the library is being loaded. And a guest's agent is not for its emulator.
        let is_usable = words.iter().all(|word| areas[index].range.contains(word));
        let [entry, after_wait, after_stop, way_back] = words;
        let addresses = Resumption { entry, after_wait, after_stop, way_back };
        (is_usable && !emulator::is_at_work(thread)).then_some(Agent { memory, areas, addresses })
    }

    /// Whether the stack goes on far enough below `address`. The first thread's grows by itself.
    fn has_stack_below(&self, address: u64) -> bool {
        let Some(area) = self.areas.iter().find(|area| area.range.contains(&address)) else { return false };
        area.writable && (area.name == b"[stack]" || address - area.range.start >= STACK_NEEDED)
    }
}

/// A call that has returned to a stopped thread, and may have done so early.
pub struct CutShort(Returned);

impl CutShort {
    /// `sleep` is what was seen of the thread before the stop.
    pub fn new(thread: Pid, mut returned: Returned, sleep: Option<&Sleep>) -> Option<Self> {
        let call = &mut returned.call;
        if call.result != INTERRUPTED && !call.may_be_unfinished() {
            return None;
        }
        // A stop does not end a read from a file, and the loader makes those with its lock held.
        let descriptor = format!("/proc/{thread}/fd/{}", call.arguments[0] as i32);
        let is_on_file = || std::fs::metadata(descriptor).is_ok_and(|file| file.is_file());
        if call.result > 0 && matches!(Kind::of(call.number), Some(Kind::Transfer { .. })) && is_on_file() {
            return None;
        }
        let same = sleep.filter(|sleep| sleep.number == call.number && sleep.arguments == call.arguments);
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
        Resumer { pid, agent: OnceCell::new() }
    }

    fn agent(&self) -> Option<&Agent> {
        if self.agent.get().is_none() {
            let _ = self.agent.set(Agent::find(self.pid)?);
        }
        self.agent.get()
    }

    /// Whether a thread at `address` is waiting in the agent for a call of the program's.
    pub fn is_finishing(&self, address: u64) -> bool {
        let places = |agent: &Agent| agent.addresses.after_wait - arch::CALL_LEN..=agent.addresses.after_wait;
        self.agent().is_some_and(|agent| places(agent).contains(&address))
    }

    /// Points a stopped thread at the agent. If that cannot be done, the thread stays as it is.
    pub fn hand_over(&self, thread: Pid, CutShort(returned): &CutShort) -> Option<()> {
        let agent = self.agent()?;
        let mut returned = *returned;
        signal_mask(libc::PTRACE_GETSIGMASK, thread, &mut returned.call.mask).ok()?;
        if returned.address() == agent.addresses.after_wait {
            returned.go_on_at(thread, agent.addresses.after_stop).ok()?;
        } else {
            (returned.call.may_be_unfinished() && seccomp::allows_resuming(self.pid, thread)).then_some(())?;
            returned.enter(thread, &agent.addresses, |address, bytes| {
                use std::os::unix::fs::FileExt;
                agent.has_stack_below(address).then_some(())?;
                agent.memory.write_all_at(bytes, address).ok()
            })?;
        }
        // A handler must not run before the agent can notice it.
        signal_mask(libc::PTRACE_SETSIGMASK, thread, &mut (returned.call.mask | !FAULTS)).ok()
    }
}
