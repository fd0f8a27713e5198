//! Has the process scanned, as late as possible before it exits.

use super::births;
use crate::cpu::{self, Registers, trampoline};
use crate::mailbox::linux::{self as mailbox, death};
use crate::os::linux::{arch, c_library, code, loader, procfs};
use crate::tracking::linux::own_tracker;
use crate::unwind::linux::cfi;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};
use ledger::{Header, Request};

/// How many frames may lie between here and the function that ends the process.
const MAX_FRAMES: usize = 12;

/// The process that has been scanned for its exit. One exit passes several of the agent's
/// functions.
static SCANNED: AtomicU32 = AtomicU32::new(0);
/// The C library's function in which every exit ends, if it has room for a jump. Once it has one,
/// this is [`PATCHED`].
static LAST_STEP: AtomicUsize = AtomicUsize::new(0);
const PATCHED: usize = 1;

/// How a process is about to end.
pub enum Ending {
    Status(i32),
    Signal(i32),
}

/// Waits for the scan. The calling thread's roots are the stack from `stack_pointer` on, and
/// `registers`.
pub fn ask(
    header: &Header,
    ending: Ending,
    stack_pointer: u64,
    mut registers: impl Iterator<Item = u64>,
) {
    births::await_all(header);
    let exit = &header.exit;
    let prepare = || {
        match ending {
            // The kernel keeps only the low byte.
            Ending::Status(status) => exit.status.store(status as u32 & 0xff, Relaxed),
            Ending::Signal(signal) => exit.signal.store(signal as u32, Relaxed),
        }
        exit.stack_pointer.store(stack_pointer, Relaxed);
        exit.thread_pointer
            .store(arch::thread_pointer() as u64, Relaxed);
        for slot in &exit.registers {
            slot.store(registers.next().unwrap_or(0), Relaxed);
        }
    };
    mailbox::ask(header, Request::Exit, prepare, || ());
}

/// The registers of the caller of the function at `boundary`, if that is among the frames from
/// `here` out.
fn registers_outside(boundary: usize, mut here: Registers) -> Option<Registers> {
    for _ in 0..MAX_FRAMES {
        let (function, callers) = cfi::step_out(here)?;
        if function == boundary {
            return Some(callers);
        }
        here = callers;
    }
    None
}

/// Waits for the scan. The frames from here out to the function at `boundary` are not roots.
#[inline(never)]
pub fn scan(boundary: usize, status: i32) {
    let Some(tracker) = own_tracker() else { return };
    death::give_way();
    if SCANNED.load(Relaxed) == tracker.pid {
        return;
    }
    let mut here = Registers::default();
    cpu::capture(&mut here);
    let registers = registers_outside(boundary, here).unwrap_or(here);
    let saved = registers.saved.into_iter().map(|value| value as u64);
    let stack_pointer = registers.stack_pointer as u64;
    ask(
        tracker.header(),
        Ending::Status(status),
        stack_pointer,
        saved,
    );
    SCANNED.store(tracker.pid, Relaxed);
    death::give_way();
}

/// Stands in for the C library's last step.
extern "C" fn last_step(status: i32) {
    scan(last_step as *const () as usize, status);
    // The C library too falls back on the second, should a filter refuse the first.
    for number in [libc::SYS_exit_group, libc::SYS_exit] {
        // SAFETY: the program has asked for its end.
        unsafe { arch::syscall(number, [status as usize]) };
    }
    cpu::trap();
}

fn last_step_with_room() -> Option<usize> {
    let libc = loader::definer(c_library::MARK)?;
    let function = libc
        .lookup(c_library::LAST_STEP)
        .filter(|at| libc.span().contains(at))?;
    let jump = trampoline::replacement(function, last_step as *const () as usize)?;
    let has_room = libc.symbol(c_library::LAST_STEP)?.st_size >= jump.len() as u64;
    has_room.then_some(function)
}

/// Call it before any hook is in place.
pub fn find_last_step() {
    if LAST_STEP.load(Relaxed) == 0 {
        LAST_STEP.store(last_step_with_room().unwrap_or(0), Relaxed);
    }
}

/// Leads every exit to the agent, also those that the C library makes for itself, as `daemon` and
/// `quick_exit` do. False if that cannot be done. Call it while there is one thread, or on the way
/// to an exit.
pub fn patch_last_step() -> bool {
    let function = LAST_STEP.load(Relaxed);
    if function == PATCHED {
        return true;
    }
    if function == 0 || procfs::IS_FORBIDDEN.load(Relaxed) || own_tracker().is_none() {
        return false;
    }
    let Some(jump) = trampoline::replacement(function, last_step as *const () as usize) else {
        return false;
    };
    // SAFETY: a thread in these bytes would be ending the process, and the new function does so
    // too.
    let is_patched = unsafe { code::write(function, &jump) }.is_some();
    if is_patched {
        LAST_STEP.store(PATCHED, Relaxed);
    }
    is_patched
}
