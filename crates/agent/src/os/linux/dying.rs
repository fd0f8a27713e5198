//! Has the process scanned before a signal kills it. [`super::signals`] leads those signals here.

use super::arch::{self, syscall};
use super::exit::{self, Ending};
use super::{mailbox, start, threads};
use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicU32, AtomicU64};
use libc::{siginfo_t, ucontext_t};

/// The longest that a death waits for the scan. Docker sends `SIGKILL` after ten seconds.
const LONGEST_DELAY_NANOSECONDS: u64 = 8_000_000_000;
/// Another thread waits this long for that death, which is a little longer.
const GIVING_WAY_MILLISECONDS: u32 = 9000;
const STACK_LEN: usize = 16 << 10;

/// The process that is dying, and its thread that got the signal. A forked child has a copy of these.
static PROCESS: AtomicU32 = AtomicU32::new(0);
static THREAD: AtomicU32 = AtomicU32::new(0);
/// When it stops waiting.
static DEADLINE: AtomicU64 = AtomicU64::new(0);

/// The signal may come on a fiber's stack or an alternate one, with room for little more than its frame.
#[repr(align(16))]
struct Stack(UnsafeCell<[u8; STACK_LEN]>);

// SAFETY: only the thread that has claimed the death uses it.
unsafe impl Sync for Stack {}

static STACK: Stack = Stack(UnsafeCell::new([0; STACK_LEN]));

pub fn has_begun() -> bool {
    let process = PROCESS.load(Acquire);
    process != 0 && process == threads::process_id()
}

/// Whether the process is dying and may wait no longer.
pub fn is_overdue() -> bool {
    has_begun() && threads::now() > DEADLINE.load(Relaxed)
}

/// Call it before ending the process or running another program. Without unbury, the signal that
/// another thread is dying of would have come first.
pub fn give_way() {
    if has_begun() && THREAD.load(Relaxed) != threads::thread_id() {
        (0..GIVING_WAY_MILLISECONDS).for_each(|_| threads::pause());
    }
}

extern "C" fn wait_for_scan(&(signal, context): &(i32, &ucontext_t)) {
    let Some(header) = start::own_tracker().map(|tracker| tracker.header()) else {
        return;
    };
    DEADLINE.store(threads::now() + LONGEST_DELAY_NANOSECONDS, Relaxed);
    mailbox::abandon_own_request(header);
    let (stack_pointer, registers) = arch::interrupted(context);
    exit::ask(header, Ending::Signal(signal), stack_pointer, registers);
}

/// Waits for the scan of a process whose thread was interrupted in this `context`, never to go on.
pub fn scan(signal: i32, context: &ucontext_t) {
    // A `vfork` child dies alone, and must leave its parent's variables as they are.
    let Some(tracker) = start::own_tracker() else {
        return;
    };
    if PROCESS.swap(tracker.pid, AcqRel) == tracker.pid {
        return give_way();
    }
    DEADLINE.store(u64::MAX, Relaxed);
    THREAD.store(threads::thread_id(), Relaxed);
    let (argument, top) = ((signal, context), STACK.0.get() as usize + STACK_LEN);
    // SAFETY: the function takes this argument, and no other thread gets past the claim above.
    unsafe {
        arch::call_on(
            &raw const argument as usize,
            wait_for_scan as *const () as usize,
            top,
        )
    };
}

/// Sends a signal to the calling thread again. With its `details`, a core dump tells the same cause.
pub fn send_again(signal: i32, details: Option<&siginfo_t>) {
    let target = [
        threads::process_id() as usize,
        threads::thread_id() as usize,
        signal as usize,
    ];
    let [process, thread, signal] = target;
    // SAFETY: the thread was about to get this signal anyway.
    unsafe {
        let queue = |details| {
            syscall(
                libc::SYS_rt_tgsigqueueinfo,
                [process, thread, signal, details],
            )
        };
        if details.is_none_or(|details| queue(core::ptr::from_ref(details) as usize) != 0) {
            syscall(libc::SYS_tgkill, target);
        }
    }
}
