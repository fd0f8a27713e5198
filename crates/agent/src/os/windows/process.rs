//! The hooks on a process's end, and on the birth of its children.

use super::backtrace::Unwinder;
use super::real::Function;
use super::start::{self, tracker};
use super::threads::{environment, keeping_last_error};
use super::{image, mailbox};
use crate::call::Call;
use crate::thread::place;
use core::sync::atomic::Ordering::Relaxed;
use ledger::Request;
use windows_sys::Win32::System::Threading::{GetProcessId, GetThreadId};
use windows_sys::core::{PCWSTR, w};

type W = usize;

const THIS_PROCESS: W = W::MAX;
const CREATE_SUSPENDED: W = 1;
/// The libraries whose frames may lie between the program and the end of its process.
const EXIT_LIBRARIES: [PCWSTR; 6] = [
    w!("ntdll"),
    w!("kernel32"),
    w!("kernelbase"),
    w!("ucrtbase"),
    w!("ucrtbased"),
    w!("msvcrt"),
];
const MAX_EXIT_FRAMES: usize = 24;

/// By now the program's destructors have run. Its other threads are still alive, and no library
/// has been told, so none has destroyed its heaps.
pub extern "system" fn exit(status: W) -> W {
    scan(status as u32, &EXIT_LIBRARIES.map(image::base_of));
    // SAFETY: this is the program's own call.
    unsafe { Function::Exit.call([status]) }
}

pub extern "system" fn terminate(process: W, status: W) -> W {
    // The program may be dying with the loader's lock held, so no library is looked up.
    if process == THIS_PROCESS {
        scan(status as u32, &[]);
    }
    // SAFETY: this is the program's own call.
    unsafe { Function::Terminate.call([process, status]) }
}

/// Waits for the scan, and ends the tracking: what is freed after this was never the program's to
/// free. The frames of the agent and of `libraries` are not roots, because their unused slots hold
/// stale pointers that would hide a leak.
#[inline(never)]
fn scan(status: u32, libraries: &[W]) {
    inside(|call| {
        let (header, mut frame) = (call.tracker.header(), Unwinder::here());
        for _ in 0..MAX_EXIT_FRAMES {
            let mut outer = frame;
            let is_exit = |base: W| base == start::own_base() || libraries.contains(&base);
            if outer.step().is_some_and(is_exit) {
                frame = outer;
            } else {
                break;
            }
        }
        let prepare = || {
            header.exit.status.store(status, Relaxed);
            header
                .exit
                .stack_pointer
                .store(frame.stack_pointer() as u64, Relaxed);
            header
                .exit
                .thread_pointer
                .store(environment() as u64, Relaxed);
            header
                .exit
                .registers
                .iter()
                .zip(frame.saved())
                .for_each(|(slot, value)| slot.store(value, Relaxed));
        };
        mailbox::ask(header, Request::Exit, prepare);
        tracker().set(None);
    });
}

/// Runs `work` inside the agent, so that the tracker stays, unless nothing is being tracked.
fn inside(work: impl FnOnce(Call)) {
    let Some(call) = Call::enter() else { return };
    call.move_to(place::ALLOCATOR);
    keeping_last_error(|| work(call));
    call.move_to(place::PROGRAM);
}

/// `CreateProcess` makes every child suspended, and resumes it later unless it was asked not to.
#[allow(clippy::too_many_arguments)]
pub extern "system" fn spawn(
    process: W,
    thread: W,
    c: W,
    d: W,
    e: W,
    f: W,
    g: W,
    thread_flags: W,
    parameters: W,
    j: W,
    k: W,
) -> i32 {
    // SAFETY: this is the program's own call.
    let status = unsafe {
        Function::Spawn.call([
            process,
            thread,
            c,
            d,
            e,
            f,
            g,
            thread_flags,
            parameters,
            j,
            k,
        ])
    } as i32;
    if status == 0 {
        inside(|call| {
            // SAFETY: the call has just stored the two handles.
            let ids = unsafe {
                [
                    GetProcessId(*(process as *const _)),
                    GetThreadId(*(thread as *const _)),
                ]
            };
            let header = call.tracker.header();
            let prepare = || {
                header
                    .mailbox
                    .text
                    .set(ids.into_iter().flat_map(u32::to_le_bytes))
            };
            // Without parameters the child is a copy of this process, and has begun already.
            let can_follow = thread_flags & CREATE_SUSPENDED != 0
                && parameters != 0
                && ids[0] != 0
                && header.follow.load(Relaxed) != 0;
            if !(can_follow && mailbox::ask(header, Request::Spawned, prepare)) {
                header.counts.unseen_children.fetch_add(1, Relaxed);
            }
        });
    }
    status
}
