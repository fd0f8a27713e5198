//! Catches the signals that would kill the program, without the program's knowing.
//!
//! Where the program has the default action, the kernel has the agent's handler. That waits for the
//! scan, puts the default back, and has the signal come again just where it came before. The hooks
//! show the program the action that it would have found: Python and Rust set theirs only over the
//! default.

use super::{arch, dying};
use crate::mailbox::linux::death;
use crate::os::Image;
use crate::os::linux::arch::syscall;
use crate::os::linux::{c_library, memory, threads};
use crate::tracking::linux::own_tracker;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use ledger::Span;
use libc::*;

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut ucontext_t);

/// The set of every signal.
pub const ALL: u64 = u64::MAX;
const LAST_SIGNAL: i32 = 64;
const SA_RESTORER: usize = 0x0400_0000;
/// `abort` is so few words up the stack when its signal comes.
const ABORT_DISTANCE: usize = 64;

const fn set_of(signals: &[i32]) -> u64 {
    match signals {
        [] => 0,
        [first, rest @ ..] => 1 << (*first - 1) | set_of(rest),
    }
}

/// The signals whose default action is a core dump, and all that kill and can be caught.
const DUMPING: u64 = set_of(&[
    SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS,
]);
const FATAL: u64 = DUMPING
    | set_of(&[
        SIGHUP, SIGINT, SIGUSR1, SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGSTKFLT,
    ])
    | set_of(&[SIGVTALRM, SIGPROF, SIGIO, SIGPWR])
    | u64::MAX << (c_library::FIRST_FREE_SIGNAL - 1);

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct Action {
    pub handler: usize,
    pub flags: usize,
    pub restorer: usize,
    pub mask: usize,
}

/// What the agent's handlers stand in for.
struct Hidden {
    /// What came with the default action.
    flags: AtomicUsize,
    restorer: AtomicUsize,
    mask: AtomicUsize,
    /// The program's handler, if that is wrapped, and the flag that was added for the wrapper, if
    /// any.
    handler: AtomicUsize,
    added_flag: AtomicUsize,
}

static HIDDEN: [Hidden; LAST_SIGNAL as usize] = [const {
    Hidden {
        flags: AtomicUsize::new(0),
        restorer: AtomicUsize::new(0),
        mask: AtomicUsize::new(0),
        handler: AtomicUsize::new(0),
        added_flag: AtomicUsize::new(0),
    }
}; LAST_SIGNAL as usize];
/// The signals that are caught where the program does not catch them itself.
static CAUGHT: AtomicU64 = AtomicU64::new(0);
/// The C library's `abort`.
static ABORT: Span = Span {
    start: AtomicU64::new(0),
    end: AtomicU64::new(0),
};

fn hidden(signal: i32) -> Option<&'static Hidden> {
    HIDDEN.get((signal as usize).wrapping_sub(1))
}

fn is_among(set: u64, signal: i32) -> bool {
    (1..=LAST_SIGNAL).contains(&signal) && set >> (signal - 1) & 1 == 1
}

fn each(set: u64) -> impl Iterator<Item = i32> {
    (1..=LAST_SIGNAL).filter(move |signal| is_among(set, *signal))
}

/// Returns the kernel's action, after putting any `new` one in its place.
fn exchange(signal: i32, new: Option<&Action>) -> Option<Action> {
    let mut old = Action::default();
    let new = new.map_or(0, |new| core::ptr::from_ref(new) as usize);
    // SAFETY: the call reads one action and writes another, and each handler is the program's or
    // one from here.
    let status = unsafe {
        syscall(
            SYS_rt_sigaction,
            [
                signal as usize,
                new,
                &raw mut old as usize,
                size_of::<usize>(),
            ],
        )
    };
    (status == 0).then_some(old)
}

/// Puts `new` in the place of `old`, unless another thread has just set a third.
fn replace(signal: i32, old: Action, new: Action) {
    if let Some(third) = exchange(signal, Some(&new)).filter(|found| *found != old) {
        exchange(signal, Some(&third));
    }
}

/// The action that the program would have found in place of this one.
pub fn disguise(signal: i32, action: Action) -> Action {
    let Some(hidden) = hidden(signal) else {
        return action;
    };
    if action.handler == on_fatal_address() {
        return Action {
            handler: SIG_DFL,
            flags: hidden.flags.load(Relaxed),
            restorer: hidden.restorer.load(Relaxed),
            mask: hidden.mask.load(Relaxed),
        };
    }
    if action.handler == wrapper_address() {
        return Action {
            handler: hidden.handler.load(Relaxed),
            flags: action.flags & !hidden.added_flag.load(Relaxed),
            ..action
        };
    }
    action
}

fn on_fatal_address() -> usize {
    on_fatal as Handler as usize
}

fn wrapper_address() -> usize {
    wrapper as Handler as usize
}

/// The first process of a PID namespace does not die of a signal that it has no handler for.
fn is_immune() -> bool {
    threads::process_id() == 1
}

/// Call it when a signal's action may have changed.
pub fn renew(signal: i32) {
    renew_without(signal, 0);
}

/// The same where a default action may still have the flag that was `added` for the wrapper.
fn renew_without(signal: i32, added: usize) {
    if !is_among(CAUGHT.load(Relaxed), signal) || own_tracker().is_none() {
        return;
    }
    let Some(hidden) = hidden(signal) else { return };
    let Some(action) = exchange(signal, None) else {
        return;
    };
    if action.handler == SIG_DFL {
        hidden.flags.store(action.flags & !added, Relaxed);
        hidden.restorer.store(action.restorer, Relaxed);
        hidden.mask.store(action.mask, Relaxed);
        let own = Action {
            handler: on_fatal_address(),
            flags: (SA_SIGINFO | SA_ONSTACK | SA_RESTART) as usize | SA_RESTORER,
            restorer: arch::return_from_signal as *const () as usize,
            mask: ALL as usize,
        };
        replace(signal, action, own);
        return;
    }
    let is_programs_handler =
        ![SIG_IGN, on_fatal_address(), wrapper_address()].contains(&action.handler);
    // The kernel and `abort` put the default back without passing any hook.
    let is_reset_unseen = action.flags as c_int & SA_RESETHAND != 0 || signal == SIGABRT;
    if is_programs_handler && is_reset_unseen {
        // Without this flag, an Arm kernel passes the wrapper no context.
        let needed_flag = SA_SIGINFO as usize;
        hidden.handler.store(action.handler, Relaxed);
        hidden
            .added_flag
            .store(needed_flag & !action.flags, Relaxed);
        let wrapped = Action {
            handler: wrapper_address(),
            flags: action.flags | needed_flag,
            ..action
        };
        replace(signal, action, wrapped);
    }
}

/// Call it once the hooks are in place. The signals in `spared` are left alone.
pub fn catch(libc: Image, spared: u64) {
    let abort = libc.lookup(c"abort").unwrap_or(0) as u64;
    let abort_len = libc.symbol(c"abort").map_or(0, |symbol| symbol.st_size);
    ABORT.set(abort..abort + abort_len);
    let caught = if is_immune() { 0 } else { FATAL & !spared };
    CAUGHT.store(caught, Relaxed);
    for signal in each(caught) {
        renew(signal);
    }
}

/// Gives the kernel the action that the program takes it to have.
fn uncover(signal: i32) {
    let Some(action) = exchange(signal, None) else {
        return;
    };
    let programs = disguise(signal, action);
    if programs != action {
        replace(signal, action, programs);
    }
}

/// Gives these signals back to the program, for as long as this tracking lasts.
pub fn spare(signals: u64) {
    let were_caught = CAUGHT.fetch_and(!signals, Relaxed);
    for signal in each(were_caught & signals) {
        uncover(signal);
    }
}

/// Call it in a new child.
pub fn inherit() {
    if CAUGHT.load(Relaxed) != 0 && is_immune() {
        spare(ALL);
    }
}

/// # Safety
/// Only the kernel may call it, or a handler that passes on what the kernel gave.
unsafe extern "C" fn on_fatal(signal: c_int, details: *mut siginfo_t, context: *mut ucontext_t) {
    let is_ours = |action: Action| action.handler == on_fatal_address();
    if !death::has_begun() && !exchange(signal, None).is_some_and(is_ours) {
        // A program that asked the kernel itself took this for an earlier handler, and passes its
        // signal on. It would have died of a crash, and gone on after any other signal.
        if is_among(DUMPING, signal) {
            exchange(signal, Some(&Action::default()));
            dying::send_again(signal, None);
        }
        return;
    }
    if is_immune() {
        return uncover(signal);
    }
    // SAFETY: the kernel has called this handler, with both of them.
    let details = unsafe { &*details };
    // SAFETY: as above.
    let context = unsafe { &mut *context };
    dying::scan(signal, context);
    exchange(signal, Some(&Action::default()));
    // It comes as this returns, and no other can come first. The mask may have been opened only for
    // a wait.
    // SAFETY: the kernel's set of signals is the first word of the C library's.
    unsafe {
        (&raw mut context.uc_sigmask)
            .cast::<u64>()
            .write(!(1 << (signal - 1)))
    };
    dying::send_again(signal, is_among(DUMPING, signal).then_some(details));
}

/// Whether a thread was in `abort`, which kills the process as soon as the program's handler
/// returns.
fn is_aborting(context: &ucontext_t) -> bool {
    let (stack_pointer, registers) = arch::interrupted(context);
    let stack = (0..ABORT_DISTANCE)
        .map_while(|index| memory::read(stack_pointer as usize + index * size_of::<usize>()));
    // Its start is only its address, which any code may have.
    let is_return = |address: u64| ABORT.get().contains(&address.wrapping_sub(1));
    stack
        .map(|word| crate::cpu::unsigned(word) as u64)
        .chain(registers)
        .any(is_return)
}

/// Stands in for a handler after which the default action comes back unseen.
///
/// # Safety
/// As for [`on_fatal`].
unsafe extern "C" fn wrapper(signal: c_int, details: *mut siginfo_t, context: *mut ucontext_t) {
    let Some(hidden) = hidden(signal) else { return };
    let handler = hidden.handler.load(Relaxed);
    // SAFETY: the program set this handler. One that takes a single argument ignores the others.
    let handler = unsafe { core::mem::transmute::<usize, Handler>(handler) };
    renew_without(signal, hidden.added_flag.load(Relaxed));
    if signal != SIGABRT {
        // SAFETY: the kernel would have made the same call.
        return unsafe { handler(signal, details, context) };
    }
    // SAFETY: as above.
    unsafe { handler(signal, details, context) };
    let is_ours = action_if_caught(signal).is_some_and(|action| disguise(signal, action) != action);
    if !is_ours {
        return;
    }
    // SAFETY: the kernel has called this handler, with a context.
    let context = unsafe { &*context };
    if is_aborting(context) {
        dying::scan(signal, context);
    }
}

/// The kernel's action, unless asking for it may be forbidden by now.
fn action_if_caught(signal: i32) -> Option<Action> {
    if !is_among(CAUGHT.load(Relaxed), signal) {
        return None;
    }
    exchange(signal, None)
}
