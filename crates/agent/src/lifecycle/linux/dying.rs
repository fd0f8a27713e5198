//! Has the process scanned before a signal kills it. [`super::signals`] leads those signals here.

use super::arch;
use super::exit::{self, Ending};
use crate::mailbox::linux::{self as mailbox, death};
use crate::os::linux::arch::{call_on, syscall};
use crate::os::linux::threads;
use crate::tracking::linux::own_tracker;
use core::cell::UnsafeCell;
use libc::{siginfo_t, ucontext_t};

const STACK_LEN: usize = 16 << 10;

/// The signal may come on a fiber's stack or an alternate one, with room for little more than its
/// frame.
#[repr(align(16))]
struct Stack(UnsafeCell<[u8; STACK_LEN]>);

// SAFETY: only the thread that has claimed the death uses it.
unsafe impl Sync for Stack {}

static STACK: Stack = Stack(UnsafeCell::new([0; STACK_LEN]));

struct Death<'a> {
    signal: i32,
    context: &'a ucontext_t,
}

extern "C" fn wait_for_scan(&Death { signal, context }: &Death) {
    let Some(tracker) = own_tracker() else { return };
    let header = tracker.header();
    death::start_countdown();
    mailbox::abandon_own_request(header);
    let (stack_pointer, registers) = arch::interrupted(context);
    exit::ask(header, Ending::Signal(signal), stack_pointer, registers);
}

/// Waits for the scan of a process whose thread was interrupted in this `context`, never to go on.
pub fn scan(signal: i32, context: &ucontext_t) {
    // A `vfork` child dies alone, and must leave its parent's variables as they are.
    let Some(tracker) = own_tracker() else { return };
    if !death::claim(tracker.pid) {
        death::give_way();
        return;
    }
    let argument = Death { signal, context };
    let function = wait_for_scan as *const () as usize;
    let top = STACK.0.get() as usize + STACK_LEN;
    // SAFETY: the function takes this argument, and no other thread gets past the claim above.
    unsafe { call_on(&raw const argument as usize, function, top) };
}

/// Sends a signal to the calling thread again. With its `details`, a core dump tells the same
/// cause.
pub fn send_again(signal: i32, details: Option<&siginfo_t>) {
    let process = threads::process_id() as usize;
    let thread = threads::thread_id() as usize;
    let signal = signal as usize;
    if let Some(details) = details {
        let arguments = [
            process,
            thread,
            signal,
            core::ptr::from_ref(details) as usize,
        ];
        // SAFETY: the thread was about to get this signal anyway.
        if unsafe { syscall(libc::SYS_rt_tgsigqueueinfo, arguments) } == 0 {
            return;
        }
    }
    // SAFETY: as above.
    unsafe { syscall(libc::SYS_tgkill, [process, thread, signal]) };
}
