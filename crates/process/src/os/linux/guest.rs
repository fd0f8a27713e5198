//! Turns what the kernel knows of an emulator's process into what its aarch64 guest would see.
//!
//! The guest has the emulator's addresses, and each of its threads runs on one of the emulator's.
//! Memory that is not surely the emulator's own stays a root.

use super::maps::Area;
use super::memory::{PAGE, ProcessMemory};
use super::stop::Thread;
use super::{emulator, exports, glibc};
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
/// `x0` to `x30`, `sp` and `pc`. The thread pointer and the vectors are further on, where each release likes.
const UNUSED_WORDS: usize = 8;
const STACK_POINTER: usize = UNUSED_WORDS + 31;
const STATE_WORDS: usize = 2048;
/// How much of one of the emulator's stacks is searched for the address of that record.
const STACK_SEARCH: u64 = 256 << 10;
/// Where glibc's descriptor has its thread's id.
const THREAD_ID: u64 = 0xd0;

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
        let count = |memory: File| exports::read(&memory, self.thread_count, 4);
        File::open(format!("/proc/{id}/mem"))
            .ok()
            .and_then(count)
            .is_some_and(|count| count == 1u32.to_ne_bytes())
    }

    /// The thread that runs on one of the emulator's. That has the address of its state somewhere.
    fn thread_on(self, memory: &ProcessMemory, host: &Thread) -> Option<Thread> {
        let top = memory
            .area(host.stack_pointer)?
            .range
            .end
            .min(host.stack_pointer + STACK_SEARCH);
        let mut stack = vec![0; (top - host.stack_pointer) as usize / 8];
        memory.read(host.stack_pointer & !7, &mut stack);
        let is_data = |address: u64| memory.area(address).is_some_and(|area| area.writable);
        let candidates: BTreeSet<u64> = host
            .values
            .iter()
            .chain(&stack)
            .copied()
            .filter(|at| at % 8 == 0 && is_data(*at))
            .collect();
        candidates.into_iter().find_map(|address| {
            let start = memory.words::<{ STACK_POINTER + 2 }>(address);
            let (stack_pointer, next) = (start[STACK_POINTER], start[STACK_POINTER + 1]);
            let is_state = start[..UNUSED_WORDS] == [0; UNUSED_WORDS] && is_data(stack_pointer);
            memory.area(next).filter(|_| is_state && next % 4 == 0)?;
            let state = memory.words::<STATE_WORDS>(address);
            let is_own = |base: &u64| {
                let id = base.wrapping_sub(self.descriptor).wrapping_add(THREAD_ID);
                is_data(id) && memory.words::<1>(id)[0] as u32 == host.id
            };
            let thread_pointer = state[STACK_POINTER..].iter().copied().find(is_own)?;
            // In translated code, any register may be in one of the emulator's for a moment. At a
            // system call the vectors hold only leftovers.
            let in_call = memory.words::<1>(next.wrapping_sub(4))[0] as u32 == 0xd400_0001;
            let values = match in_call {
                true => state[..STACK_POINTER].to_vec(),
                false => [&state[..], &host.values].concat(),
            };
            Some(Thread {
                id: host.id,
                stack_pointer,
                thread_pointer,
                values,
            })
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
        let (mut emulators, mut code) = (Vec::new(), Vec::new());
        for area in &memory.areas {
            let is_stack = || {
                memory
                    .area(area.range.start.wrapping_sub(1))
                    .is_some_and(|guard| !guard.readable)
                    && glibc::thread_at_top(memory, area.range.end).is_some()
            };
            match segments(memory, area) {
                // The emulator runs no code of the guest's as it is.
                Some(all)
                    if all.iter().any(|(range, _)| {
                        memory.area(range.start).is_some_and(|own| own.executable)
                    }) =>
                {
                    emulators.extend(all.into_iter().map(|(range, _)| range))
                }
                Some(all) => code.extend(
                    all.into_iter()
                        .filter(|(_, is_code)| *is_code)
                        .map(|(range, _)| range),
                ),
                None if [b"[heap]".as_slice(), b"[stack]"].contains(&area.name.as_slice())
                    || area.is_anonymous() && area.writable && is_stack() =>
                {
                    emulators.push(area.range.clone())
                }
                None => {}
            }
        }
        // The emulator takes write access from the pages whose code it has translated.
        let translated = memory
            .areas
            .iter()
            .filter(|area| area.is_anonymous() && area.executable && !area.writable);
        memory.amend_written(
            translated.map(|area| area.range.clone()).collect(),
            emulators,
        );
        let [break_end] = memory.words(self.break_variable);
        for area in &mut memory.areas {
            match area.name.as_slice() {
                b"[heap]" | b"[stack]" => area.name = b"[emulator]".into(),
                _ if area.range.contains(&self.first_stack) => area.name = b"[stack]".into(),
                // Which of its own mappings the guest can run does not show.
                _ if area.is_anonymous() => area.executable = true,
                _ => {
                    area.executable = code
                        .iter()
                        .any(|code| code.start < area.range.end && area.range.start < code.end)
                }
            }
        }
        memory.set_heap(self.break_start..break_end.saturating_add(PAGE - 1) & !(PAGE - 1));
        Ok(())
    }
}

/// The pages of each segment of the module that begins in `area`, and whether they are code.
fn segments(memory: &ProcessMemory, area: &Area) -> Option<Vec<(Range<u64>, bool)>> {
    (area.is_file() && area.offset == 0 && area.readable && !area.shared).then_some(())?;
    let page = memory.words::<{ PAGE as usize / 8 }>(area.range.start);
    let page: &[u8] = bytemuck::cast_slice(&page);
    let headers = FileHeader64::<NativeEndian>::parse(page)
        .ok()?
        .program_headers(NativeEndian, page)
        .ok()?;
    let mut loaded = headers
        .iter()
        .filter(|header| header.p_type(NativeEndian) == elf::PT_LOAD)
        .peekable();
    let bias = area
        .range
        .start
        .wrapping_sub(loaded.peek()?.p_vaddr(NativeEndian));
    let pages = loaded.map(|header| {
        let start = bias.wrapping_add(header.p_vaddr(NativeEndian));
        let end = start
            .saturating_add(header.p_memsz(NativeEndian))
            .saturating_add(PAGE - 1);
        (
            start & !(PAGE - 1)..end & !(PAGE - 1),
            header.p_flags(NativeEndian).contains(elf::PF_X),
        )
    });
    Some(pages.collect())
}
