//! A process, and what borrowing one of its threads needs of its C library.

use super::exports::Exports;
use super::maps::{self, Area};
use super::process::process_of;
use super::stacks::{self, DESCRIPTOR_WORDS};
use super::trace::Position;
use super::{arch, musl, peek};
use nix::unistd::Pid;
use std::fs::File;
use std::io;
use std::ops::Range;

/// How much of a stack's far end is used. It holds two signal frames, and leaves a copy of the
/// process room to exit.
const FAR_END: u64 = 32 << 10;
/// The thread must be this much further away, so that its red zone is safe too.
const FAR_END_MARGIN: u64 = 4 << 10;
/// The first thread's stack may have grown since the mappings were read, as a rule by no more than
/// this.
const STACK_GROWTH: u64 = 8 << 20;
/// A thread's variables are taken to need no more than this.
const LARGEST_STORAGE: u64 = 1 << 20;

pub struct Remote {
    pub memory: File,
    pub areas: Vec<Area>,
    pub libc: Exports,
    pub is_musl: bool,
    /// The addresses of [`arch::SYSTEM_CALL_CODE`] and [`arch::SIGRETURN`].
    pub system_call: u64,
    pub sigreturn: u64,
    /// Where `errno` is, from the thread pointer.
    pub errno: Option<u64>,
}

/// A copy of some of a process's code.
struct Code {
    start: u64,
    bytes: Vec<u8>,
}

impl Code {
    fn read(memory: &File, range: &Range<u64>) -> Option<Self> {
        let bytes = peek::bytes(memory, range.start, range.end - range.start)?;
        Some(Code {
            start: range.start,
            bytes,
        })
    }

    /// The address of these instructions.
    fn find(&self, wanted: &[u8]) -> Option<u64> {
        Some(self.start + memchr::memmem::find(&self.bytes, wanted)? as u64)
    }
}

/// The address of these instructions in the C library, or else in the kernel's own.
fn find_code(memory: &File, areas: &[Area], libc: &Code, wanted: &[u8]) -> Option<u64> {
    if let Some(address) = libc.find(wanted) {
        return Some(address);
    }
    let kernels = areas.iter().find(|area| area.name == b"[vdso]")?;
    Code::read(memory, &kernels.range)?.find(wanted)
}

/// Where `errno` is from the thread pointer, by the code of the `function` that finds it.
fn errno_offset(memory: &File, libc: &Code, function: u64) -> Option<u64> {
    let code = libc
        .bytes
        .get(function.checked_sub(libc.start)? as usize..)?;
    musl::errno_offset(code).or_else(|| peek::word(memory, arch::errno_slot(function, code)?))
}

impl Remote {
    /// `id` is a live thread. `Ok(None)` means that neither glibc nor musl is loaded.
    pub fn open(id: u32) -> io::Result<Option<Self>> {
        let memory = File::options()
            .read(true)
            .write(true)
            .open(format!("/proc/{id}/mem"))?;
        Ok(Self::examine(memory, maps::read(id)?))
    }

    fn examine(memory: File, areas: Vec<Area>) -> Option<Self> {
        let index = areas
            .iter()
            .position(|area| area.executable && area.is_libc())?;
        // The agent's changes to a symbol table split the mapping, where that holds the code too.
        let pieces = areas[index..]
            .iter()
            .take_while(|area| area.executable && area.is_libc());
        let text = areas[index].range.start..pieces.last()?.range.end;
        let libc = Exports::of(&memory, &areas, index)?;
        let is_musl = libc.get(musl::MARK).is_some();
        let is_glibc = libc.get("gnu_get_libc_version").is_some();
        if !is_glibc && !is_musl {
            return None;
        }
        let code = Code::read(&memory, &text)?;
        let system_call = find_code(&memory, &areas, &code, arch::SYSTEM_CALL_CODE)?;
        let sigreturn = find_code(&memory, &areas, &code, arch::SIGRETURN)?;
        let errno = libc
            .get("__errno_location")
            .and_then(|function| errno_offset(&memory, &code, function));
        Some(Remote {
            memory,
            areas,
            libc,
            is_musl,
            system_call,
            sigreturn,
            errno,
        })
    }

    /// The stack that the C library made for the thread with this pointer.
    fn made_stack(&self, thread_pointer: u64) -> Option<Range<u64>> {
        // A descriptor begins at that pointer on one processor, and ends there on the other.
        let before = if arch::ELF_MACHINE == object::elf::EM_AARCH64 {
            8 * DESCRIPTOR_WORDS as u64
        } else {
            0
        };
        let start = thread_pointer.checked_sub(before)?;
        let area = self.areas.iter().find(|area| area.range.contains(&start))?;
        let count = DESCRIPTOR_WORDS.min((area.range.end - start) as usize / 8);
        let words = peek::words(&self.memory, start, count)?;
        stacks::named_by(thread_pointer, &words, LARGEST_STORAGE, &self.areas)
    }

    /// The stack that the kernel made, if `thread` is the first of its process.
    fn first_stack(&self, thread: Pid) -> Option<Range<u64>> {
        let id = thread.as_raw() as u32;
        let stack = self.areas.iter().find(|area| area.is_first_stack())?;
        (process_of(id) == Some(id)).then(|| stack.range.clone())
    }

    /// An address near the far end of a thread's own stack, below which it has nothing just now.
    /// That is the stack which the system or the C library gave it, whichever it is running on.
    pub fn far_end(&self, thread: Pid, position: &Position) -> Option<u64> {
        // The only thread of a forked child may have been any of its parent's.
        let (stack, growth) = match self.made_stack(position.thread_pointer) {
            Some(stack) => (stack.start..position.thread_pointer, 0),
            None => (self.first_stack(thread)?, STACK_GROWTH),
        };
        let top = (stack.start + FAR_END) & !15;
        let near = stack.start.saturating_sub(growth)..top + FAR_END_MARGIN;
        let is_near = near.contains(&position.stack_pointer);
        // A thread's own variables are at the top of its stack.
        let is_small = stack.end - stack.start < 2 * FAR_END;
        (!is_near && !is_small).then_some(top)
    }
}
