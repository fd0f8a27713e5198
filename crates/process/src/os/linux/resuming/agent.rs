//! The part of the agent that finishes calls, as unbury sees it from outside.
//!
//! It has a number of *rooms*: memory of its own, in which one thread at a time keeps its registers
//! and its call.

use crate::os::linux::arch::{self, Returned};
use crate::os::linux::exports::Exports;
use crate::os::linux::maps::{self, Area};
use crate::os::linux::peek;
use crate::os::linux::trace::live_thread;
use ledger::interrupted::{RESUMPTION_SYMBOL, ROOM_LEN, ROOMS, ROOMS_SYMBOL, Resumption, Rooms};
use nix::unistd::Pid;
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// A run of words that begins `start` bytes below the top of a room.
pub struct Saving {
    pub start: u64,
    pub words: usize,
}

/// Who has had a room. The agent has that in one word: the thread, and then whether it is in use.
#[derive(Clone, Copy)]
struct Claim {
    index: u64,
    thread: u32,
    is_in_use: bool,
}

/// A room that a thread was given.
struct Room {
    top: u64,
    /// The address of the flag that says that it is in use.
    in_use: u64,
}

/// The agent in a process.
pub struct Agent {
    pid: u32,
    memory: File,
    areas: Vec<Area>,
    pub addresses: Resumption<u64>,
    rooms: u64,
}

impl Agent {
    pub fn find(pid: u32) -> Option<Self> {
        let thread = live_thread(pid);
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
        let words = peek::words(&memory, exports.get(RESUMPTION_SYMBOL)?, 4)?;
        // They are elsewhere while the library is being loaded.
        if !words.iter().all(|word| areas[index].range.contains(word)) {
            return None;
        }
        let [entry, after_wait, after_stop, way_back] = words.try_into().ok()?;
        Some(Agent {
            pid,
            memory,
            areas,
            addresses: Resumption {
                entry,
                after_wait,
                after_stop,
                way_back,
            },
            rooms: exports.get(ROOMS_SYMBOL)?,
        })
    }

    fn claims(&self) -> Vec<Claim> {
        let words = peek::words(&self.memory, self.rooms, ROOMS).unwrap_or_default();
        let claims = words.into_iter().zip(0..).map(|(word, index)| Claim {
            index,
            thread: word as u32,
            is_in_use: word >> 32 != 0,
        });
        claims.collect()
    }

    fn top_of(&self, claim: Claim) -> u64 {
        self.rooms + offset_of!(Rooms, rooms) as u64 + (claim.index + 1) * ROOM_LEN as u64
    }

    fn is_alive(&self, claim: Claim) -> bool {
        Path::new(&format!("/proc/{}/task/{}", self.pid, claim.thread)).exists()
    }

    /// Gives a room to a thread.
    ///
    /// A thread may still be reading a room that it has left, so no other gets that while it lives.
    /// One that is in use may be so by a call that a handler has interrupted.
    fn claim_room(&self, thread: u32) -> Option<Room> {
        let claims = self.claims();
        let own = claims
            .iter()
            .find(|claim| claim.thread == thread && !claim.is_in_use);
        let claim = *own
            .or_else(|| claims.iter().find(|claim| claim.thread == 0))
            .or_else(|| claims.iter().find(|claim| !self.is_alive(**claim)))?;
        let address = self.rooms + claim.index * 8;
        let claimed = [thread, u32::from(true)];
        self.memory
            .write_all_at(bytemuck::bytes_of(&claimed), address)
            .ok()?;
        Some(Room {
            top: self.top_of(claim),
            in_use: address + size_of_val(&thread) as u64,
        })
    }

    /// The registers in the rooms that are in use, by thread.
    pub fn kept_registers(&self) -> Vec<(u32, Vec<u64>)> {
        let Saving { start, words } = arch::SAVED_REGISTERS;
        let mut kept = Vec::new();
        for claim in self.claims().into_iter().filter(|claim| claim.is_in_use) {
            if let Some(values) = peek::words(&self.memory, self.top_of(claim) - start, words) {
                kept.push((claim.thread, values));
            }
        }
        kept
    }

    fn area(&self, address: u64) -> Option<&Area> {
        self.areas.iter().find(|area| area.range.contains(&address))
    }

    /// Whether a thread's stack has a room's length free below `top`. The first thread's grows by
    /// itself.
    fn has_stack_below(&self, top: u64) -> bool {
        let Some(area) = self.area(top) else {
            return false;
        };
        area.writable && (area.is_first_stack() || top - area.range.start >= ROOM_LEN as u64)
    }

    /// Whether the code at `address` loads every register anew for each system call.
    pub fn reloads_registers(&self, address: u64) -> bool {
        self.area(address)
            .is_some_and(|area| area.is_libc() || area.is_libpthread() || area.is_agent())
    }

    /// Points a stopped thread at the entry. If no room is free, its own stack serves as one.
    pub fn enter(&self, thread: Pid, mut returned: Returned) -> Option<()> {
        let top = match self.claim_room(thread.as_raw() as u32) {
            Some(room) => {
                returned.call.in_use = room.in_use;
                returned.call.waiting_stack = returned.stack_pointer();
                room.top
            }
            None => {
                let top = returned.stack_in_use() & !15;
                if !self.has_stack_below(top) {
                    return None;
                }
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
