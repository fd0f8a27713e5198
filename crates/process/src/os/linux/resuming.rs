//! Hands a system call that a stop cut short to the agent, which finishes it.
//! [`ledger::interrupted`] says why.

use super::arch::{self, Returned};
use super::descriptors::{is_on_file, is_timed_terminal};
use super::exports::Exports;
use super::maps::{self, Area};
use super::peek;
use super::seccomp;
use super::shared::now;
use super::sleep::Sleep;
use super::trace::{self, signal_mask};
use ledger::interrupted::{
    FAULTS, INTERRUPTED, Interrupted, Kind, RESUMPTION_SYMBOL, ROOM_LEN, ROOMS, ROOMS_SYMBOL,
    Resumption, Rooms,
};
use nix::unistd::Pid;
use std::cell::OnceCell;
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

/// A run of words that begins `start` bytes below the top of a room.
pub struct Saving {
    pub start: u64,
    pub words: usize,
}

/// Who has had a room.
#[derive(Clone, Copy)]
struct Claim {
    index: u64,
    thread: u32,
    is_in_use: bool,
}

/// The agent in a process.
struct Agent {
    pid: u32,
    memory: File,
    areas: Vec<Area>,
    addresses: Resumption<u64>,
    rooms: u64,
}

impl Agent {
    fn find(pid: u32) -> Option<Self> {
        let thread = trace::live_thread(pid);
        let areas = maps::read(thread).ok()?;
        let index = areas
            .iter()
            .position(|area| area.is_agent() && area.executable)?;
        let memory = File::options()
            .read(true)
            .write(true)
            .open(format!("/proc/{thread}/mem"))
            .ok()?;
        let exports = Exports::of(&memory, &areas, index)?;
        let words: [u64; 4] = peek::words(&memory, exports.get(RESUMPTION_SYMBOL)?, 4)?
            .try_into()
            .ok()?;
        // They are elsewhere while the library is being loaded.
        let is_usable = words.iter().all(|word| areas[index].range.contains(word));
        let [entry, after_wait, after_stop, way_back] = words;
        let addresses = Resumption {
            entry,
            after_wait,
            after_stop,
            way_back,
        };
        let rooms = exports.get(ROOMS_SYMBOL)?;
        is_usable.then_some(Agent {
            pid,
            memory,
            areas,
            addresses,
            rooms,
        })
    }

    fn claims(&self) -> Vec<Claim> {
        let words = peek::words(&self.memory, self.rooms, ROOMS).unwrap_or_default();
        let claim = |(word, index): (u64, u64)| Claim {
            index,
            thread: word as u32,
            is_in_use: word >> 32 != 0,
        };
        words.into_iter().zip(0..).map(claim).collect()
    }

    fn top_of(&self, claim: Claim) -> u64 {
        self.rooms + offset_of!(Rooms, rooms) as u64 + (claim.index + 1) * ROOM_LEN as u64
    }

    fn is_alive(&self, claim: Claim) -> bool {
        std::path::Path::new(&format!("/proc/{}/task/{}", self.pid, claim.thread)).exists()
    }

    /// Gives a room to a thread. Returns its top, and the address of the word that says that it is in use.
    ///
    /// A thread may still be reading a room that it has left, so no other gets that while it lives. One
    /// that is in use may be so by a call that a handler has interrupted.
    fn claim_room(&self, thread: u32) -> Option<(u64, u64)> {
        let claims = self.claims();
        let own = claims
            .iter()
            .find(|claim| claim.thread == thread && !claim.is_in_use);
        let unused = || claims.iter().find(|claim| claim.thread == 0);
        let claim = *own
            .or_else(unused)
            .or_else(|| claims.iter().find(|claim| !self.is_alive(**claim)))?;
        let address = self.rooms + claim.index * 8;
        self.memory
            .write_all_at(bytemuck::bytes_of(&[thread, 1]), address)
            .ok()?;
        Some((self.top_of(claim), address + 4))
    }

    /// Whether a thread's stack has a room's length free below `top`. The first thread's grows by itself.
    fn has_stack_below(&self, top: u64) -> bool {
        let Some(area) = self.areas.iter().find(|area| area.range.contains(&top)) else {
            return false;
        };
        area.writable && (area.name == b"[stack]" || top - area.range.start >= ROOM_LEN as u64)
    }

    /// Whether the code at `address` loads every register anew for each system call.
    fn reloads_registers(&self, address: u64) -> bool {
        let area = self.areas.iter().find(|area| area.range.contains(&address));
        area.is_some_and(|area| area.is_libc() || area.is_libpthread() || area.is_agent())
    }

    /// Points a stopped thread at the entry.
    fn enter(&self, thread: Pid, mut returned: Returned) -> Option<()> {
        let top = match self.claim_room(thread.as_raw() as u32) {
            Some((top, in_use)) => {
                returned.call.in_use = in_use;
                returned.call.waiting_stack = returned.stack_pointer();
                top
            }
            None => {
                let top =
                    Some(returned.stack_in_use() & !15).filter(|top| self.has_stack_below(*top))?;
                // Nothing reads this word.
                returned.call.in_use = top - 8;
                returned.call.waiting_stack = top - ROOM_LEN as u64;
                top
            }
        };
        returned
            .enter(thread, &self.addresses, &self.memory, top)
            .ok()
    }
}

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
        let places = |agent: &Agent| {
            agent.addresses.after_wait - arch::CALL_LEN..=agent.addresses.after_wait
        };
        self.agent()
            .is_some_and(|agent| places(agent).contains(&address))
    }

    /// The registers that the agent keeps for threads whose calls it is finishing, by thread.
    pub fn kept_registers(&self) -> Vec<(u32, Vec<u64>)> {
        let Some(agent) = self.agent() else {
            return Vec::new();
        };
        let Saving { start, words } = arch::SAVED_REGISTERS;
        let kept = |claim: Claim| {
            Some((
                claim.thread,
                peek::words(&agent.memory, agent.top_of(claim) - start, words)?,
            ))
        };
        agent
            .claims()
            .into_iter()
            .filter(|claim| claim.is_in_use)
            .filter_map(kept)
            .collect()
    }

    /// Points a stopped thread at the agent. If that cannot be done, the thread stays as it is.
    pub fn hand_over(&self, thread: Pid, CutShort(returned): &CutShort) -> Option<()> {
        let agent = self.agent()?;
        let mut returned = *returned;
        signal_mask(libc::PTRACE_GETSIGMASK, thread, &mut returned.call.mask).ok()?;
        if returned.restart_overwrites {
            let matters = !agent.reloads_registers(returned.address());
            (matters && seccomp::allows_resuming(self.pid, thread)).then_some(())?;
            returned.take_over_restart(thread)?;
            agent.enter(thread, returned)?;
        } else if returned.address() == agent.addresses.after_wait {
            returned.go_on_at(thread, agent.addresses.after_stop).ok()?;
        } else {
            (returned.call.may_be_unfinished() && seccomp::allows_resuming(self.pid, thread))
                .then_some(())?;
            agent.enter(thread, returned)?;
        }
        // A handler must not run before the agent can notice it.
        signal_mask(
            libc::PTRACE_SETSIGMASK,
            thread,
            &mut (returned.call.mask | !FAULTS),
        )
        .ok()
    }
}
