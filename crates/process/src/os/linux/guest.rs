//! Turns what the kernel knows of an emulator's process into what its aarch64 guest would see.
//!
//! The guest has the emulator's addresses, and each of its threads runs on one of the emulator's.
//! Memory that is not surely the emulator's own stays a root.

use super::maps::Area;
use super::memory::{PAGE, ProcessMemory};
use super::stop::Thread;
use super::{emulator, glibc, peek};
use crate::error::FreezeError;
use object::NativeEndian;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use scan::Target;
use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// QEMU's record of a processor begins with the registers of 32-bit Arm, which stay zero. Then come
/// `x0` to `x30`, `sp` and `pc`. The thread pointer and the vectors are further on, where each
/// release likes.
const UNUSED_WORDS: usize = 8;
const STACK_POINTER: usize = UNUSED_WORDS + 31;
const PROGRAM_COUNTER: usize = STACK_POINTER + 1;
const STATE_WORDS: usize = 2048;
/// How much of one of the emulator's stacks is searched for the address of that record.
const STACK_SEARCH: u64 = 256 << 10;
/// Where glibc's descriptor has its thread's id.
const THREAD_ID: u64 = 0xd0;
/// `svc #0`.
const SYSTEM_CALL: u32 = 0xd400_0001;

/// What the agent said of a guest.
#[derive(Clone, Copy)]
pub struct Guest {
    agent: u64,
    descriptor: u64,
    first_stack: u64,
    break_start: u64,
    break_variable: u64,
    thread_count: u64,
}

impl Guest {
    pub fn of(pid: u32, layout: &ledger::Layout) -> Option<Self> {
        let facts = &layout.processor;
        emulator::is_guest(pid, layout).then(|| Guest {
            agent: layout.agent.get().start,
            descriptor: facts.descriptor.load(Relaxed),
            first_stack: facts.first_stack.load(Relaxed),
            break_start: facts.break_start.load(Relaxed),
            break_variable: facts.break_variable.load(Relaxed),
            thread_count: facts.thread_count.load(Relaxed),
        })
    }

    /// Whether it has no thread but `id`. The emulator always has more, which need not be stopped.
    pub fn is_alone(self, id: u32) -> bool {
        File::open(format!("/proc/{id}/mem"))
            .is_ok_and(|memory| peek::half_word(&memory, self.thread_count) == Some(1))
    }

    /// The thread that runs on one of the emulator's. That has the address of its state somewhere.
    fn thread_on(self, memory: &ProcessMemory, host: &Thread) -> Option<Thread> {
        let stack_end = memory.area(host.stack_pointer)?.range.end;
        let top = stack_end.min(host.stack_pointer + STACK_SEARCH);
        let mut stack = vec![0; (top - host.stack_pointer) as usize / 8];
        memory.read(host.stack_pointer & !7, &mut stack);
        let candidates: BTreeSet<u64> = host
            .values
            .iter()
            .chain(&stack)
            .copied()
            .filter(|address| address % 8 == 0 && is_data(memory, *address))
            .collect();
        candidates
            .into_iter()
            .find_map(|address| self.thread_at(memory, host, address))
    }

    /// The thread whose state is at `address`, if that has the right shape and `host`'s id.
    fn thread_at(self, memory: &ProcessMemory, host: &Thread, address: u64) -> Option<Thread> {
        let start = memory.words::<{ PROGRAM_COUNTER + 1 }>(address);
        let stack_pointer = start[STACK_POINTER];
        let next = start[PROGRAM_COUNTER];
        let is_state = start[..UNUSED_WORDS] == [0; UNUSED_WORDS]
            && is_data(memory, stack_pointer)
            && next % 4 == 0
            && memory.area(next).is_some();
        if !is_state {
            return None;
        }
        let state = memory.words::<STATE_WORDS>(address);
        let is_own = |base: &u64| {
            let id = base.wrapping_sub(self.descriptor).wrapping_add(THREAD_ID);
            is_data(memory, id) && memory.words::<1>(id)[0] as u32 == host.id
        };
        let thread_pointer = state[STACK_POINTER..].iter().copied().find(is_own)?;
        // In translated code, any register may be in one of the emulator's for a moment. At a
        // system call the vectors hold only leftovers.
        let [last_instruction] = memory.words(next.wrapping_sub(4));
        let values = if last_instruction as u32 == SYSTEM_CALL {
            state[..STACK_POINTER].to_vec()
        } else {
            [&state[..], &host.values].concat()
        };
        Some(Thread {
            id: host.id,
            stack_pointer,
            thread_pointer,
            values,
        })
    }

    /// Replaces the emulator's `threads` and mappings with the guest's. The first `own` threads are
    /// the guest's already.
    pub fn reveal(
        self,
        memory: &mut ProcessMemory,
        threads: &mut Vec<Thread>,
        own: usize,
    ) -> Result<(), FreezeError> {
        if !memory.area(self.agent).is_some_and(Area::is_agent) {
            return Err(FreezeError::GuestMoved);
        }
        let hosts = threads.split_off(own);
        threads.extend(hosts.iter().filter_map(|host| self.thread_on(memory, host)));
        // One of the emulator's threads only does its housekeeping.
        if threads.len() == own && (own == 0 || hosts.len() > 1) {
            return Err(FreezeError::GuestThreadsUnknown);
        }
        self.reveal_mappings(memory);
        Ok(())
    }

    fn reveal_mappings(self, memory: &mut ProcessMemory) {
        let mut emulators = Vec::new();
        let mut code = Vec::new();
        for area in &memory.areas {
            let Some(segments) = segments(memory, area) else {
                if area.is_break_heap() || area.is_first_stack() || is_hosts_stack(memory, area) {
                    emulators.push(area.range.clone());
                }
                continue;
            };
            // The emulator runs no code of the guest's as it is.
            let runs_as_it_is = segments.iter().any(|segment| {
                let first = memory.area(segment.pages.start);
                first.is_some_and(|first| first.executable)
            });
            for segment in segments {
                if runs_as_it_is {
                    emulators.push(segment.pages);
                } else if segment.is_code {
                    code.push(segment.pages);
                }
            }
        }
        // The emulator takes write access from the pages whose code it has translated.
        let translated = memory
            .areas
            .iter()
            .filter(|area| area.is_anonymous() && area.executable && !area.writable)
            .map(|area| area.range.clone())
            .collect();
        memory.amend_written(translated, emulators);
        let [break_end] = memory.words(self.break_variable);
        for area in &mut memory.areas {
            self.relabel(area, &code);
        }
        memory.set_heap(self.break_start..page_end(break_end));
    }

    /// Gives a mapping the name and the rights that it has for the guest, whose `code` this is.
    fn relabel(self, area: &mut Area, code: &[Range<u64>]) {
        if area.is_break_heap() || area.is_first_stack() {
            area.name = b"[emulator]".into();
        } else if area.range.contains(&self.first_stack) {
            area.name = b"[stack]".into();
        } else if area.is_anonymous() {
            // Which of its own mappings the guest can run does not show.
            area.executable = true;
        } else {
            area.executable = code
                .iter()
                .any(|code| code.start < area.range.end && area.range.start < code.end);
        }
    }
}

fn is_data(memory: &ProcessMemory, address: u64) -> bool {
    memory.area(address).is_some_and(|area| area.writable)
}

/// Whether `area` is the stack of one of the emulator's threads.
fn is_hosts_stack(memory: &ProcessMemory, area: &Area) -> bool {
    let below = memory.area(area.range.start.wrapping_sub(1));
    let has_guard = below.is_some_and(|guard| !guard.readable);
    area.is_anonymous()
        && area.writable
        && has_guard
        && glibc::thread_at_top(memory, area.range.end).is_some()
}

fn page_end(address: u64) -> u64 {
    address.saturating_add(PAGE - 1) & !(PAGE - 1)
}

struct Segment {
    pages: Range<u64>,
    is_code: bool,
}

/// The segments of the module that begins in `area`, if one does.
fn segments(memory: &ProcessMemory, area: &Area) -> Option<Vec<Segment>> {
    let begins_file = area.is_file() && area.offset == 0 && area.readable && !area.shared;
    if !begins_file {
        return None;
    }
    let page = memory.words::<{ PAGE as usize / 8 }>(area.range.start);
    let page: &[u8] = bytemuck::cast_slice(&page);
    let file = FileHeader64::<NativeEndian>::parse(page).ok()?;
    let headers = file.program_headers(NativeEndian, page).ok()?;
    let mut loaded = headers
        .iter()
        .filter(|header| header.p_type(NativeEndian) == elf::PT_LOAD)
        .peekable();
    let first = loaded.peek()?.p_vaddr(NativeEndian);
    let bias = area.range.start.wrapping_sub(first);
    let segments = loaded.map(|header| {
        let start = bias.wrapping_add(header.p_vaddr(NativeEndian));
        let end = start.saturating_add(header.p_memsz(NativeEndian));
        Segment {
            pages: start & !(PAGE - 1)..page_end(end),
            is_code: header.p_flags(NativeEndian).contains(elf::PF_X),
        }
    });
    Some(segments.collect())
}
