//! Leaves signals to the program: unbury passes on those meant for it, and outlives them.

use super::relay;
use libc::{SIGCONT, SIGINT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, c_int};
use recording::End;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

/// The payload of a SIGCONT that is meant for unbury itself.
const WAKE_TO_ANSWER: usize = usize::from_le_bytes(*b"unburyW1");

/// The signals that were ignored, and the standard streams that were closed, when unbury started.
static IGNORED: AtomicU64 = AtomicU64::new(0);
static CLOSED: AtomicU8 = AtomicU8::new(0);

/// Rust's runtime ignores SIGPIPE and opens closed streams before `main`, so this runs earlier.
#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER: extern "C" fn() = {
    extern "C" fn remember() {
        for signal in catchable().filter(|signal| current(*signal).sa_sigaction == libc::SIG_IGN) {
            IGNORED.fetch_or(1 << (signal - 1), Relaxed);
        }
        for stream in 0..3 {
            // SAFETY: the call only asks.
            let is_closed = unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0;
            CLOSED.fetch_or(u8::from(is_closed) << stream, Relaxed);
        }
    }
    remember
};

/// The signals between the two ranges are the C library's own.
fn catchable() -> impl Iterator<Item = c_int> {
    let standard =
        (1..=libc::SIGSYS).filter(|signal| ![libc::SIGKILL, libc::SIGSTOP].contains(signal));
    standard.chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

/// What a signal does.
#[derive(Clone, Copy)]
pub enum Action {
    Default,
    Ignore,
    Call(extern "C" fn(c_int, &libc::siginfo_t, usize)),
}

impl Action {
    /// What it did when unbury started.
    pub fn original(signal: c_int) -> Self {
        let was_ignored = IGNORED.load(Relaxed) & (1 << (signal - 1)) != 0;
        if was_ignored {
            Action::Ignore
        } else {
            Action::Default
        }
    }

    pub fn set(self, signal: c_int) {
        let mut action = current(signal);
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        action.sa_sigaction = match self {
            Action::Default => libc::SIG_DFL,
            Action::Ignore => libc::SIG_IGN,
            Action::Call(handler) => handler as *const () as usize,
        };
        // Handlers that do not interrupt each other keep signals in order.
        // SAFETY: the call fills in the set.
        unsafe { libc::sigfillset(&mut action.sa_mask) };
        install(signal, &action);
    }
}

fn current(signal: c_int) -> libc::sigaction {
    // SAFETY: the call only fills in the structure, for which zeros are valid.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action
    }
}

fn install(signal: c_int, action: &libc::sigaction) {
    // SAFETY: the action is one that was in force, or has a handler whose type suits its flags.
    unsafe { libc::sigaction(signal, action, std::ptr::null_mut()) };
}

pub fn is_default(signal: c_int) -> bool {
    current(signal).sa_sigaction == libc::SIG_DFL
}

fn is_wake_to_answer(info: &libc::siginfo_t) -> bool {
    // SAFETY: a queued signal has a payload.
    info.si_code == libc::SI_QUEUE
        && unsafe { info.si_value() }.sival_ptr as usize == WAKE_TO_ANSWER
}

/// Whether unbury, or a timer of its own, sent a signal.
fn is_own(info: &libc::siginfo_t) -> bool {
    info.si_code == libc::SI_TIMER || relay::sender(info) == std::process::id() as i32
}

extern "C" fn for_program(signal: c_int, info: &libc::siginfo_t, _: usize) {
    use libc::{
        SIGBUS, SIGCHLD, SIGFPE, SIGILL, SIGPIPE, SIGSEGV, SIGSYS, SIGTRAP, SIGXCPU, SIGXFSZ,
    };
    let errno = nix::errno::Errno::last_raw();
    let is_from_kernel = info.si_code > 0;
    match signal {
        // unbury's own fault then strikes again, and ends it.
        SIGSEGV | SIGBUS | SIGFPE | SIGILL | SIGTRAP | SIGSYS if is_from_kernel => {
            Action::Default.set(signal)
        }
        // These tell of unbury's own children, limits and pipes.
        SIGCHLD | SIGXCPU | SIGXFSZ | SIGPIPE if is_from_kernel => {}
        _ if is_own(info) => {}
        SIGCONT if is_wake_to_answer(info) => {}
        // It may be unbury that wrote from the background, and it would try again for ever.
        SIGTTOU if is_from_kernel => {
            relay::pass_on(info);
            stop_with_program(signal);
        }
        _ => relay::pass_on(info),
    }
    nix::errno::Errno::set_raw(errno);
}

/// Catches every signal for the program. Block them first, until the relay has started.
pub fn catch() {
    for signal in catchable() {
        Action::Call(for_program).set(signal);
    }
}

/// Lets Ctrl-C, Ctrl-Z and `kill` act on unbury again, once there is no program to pass them to.
pub fn release() {
    for signal in [SIGINT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT] {
        Action::original(signal).set(signal);
    }
}

/// Stops unbury as `signal` does by default, and returns when it is continued. It is safe in a
/// handler.
pub fn stop_by(signal: c_int) {
    let before = current(signal);
    Action::Default.set(signal);
    // SAFETY: the calls fill in the two sets, for which zeros are valid, and leave the mask as it
    // was.
    unsafe {
        let mut only = std::mem::zeroed();
        let mut mask = std::mem::zeroed();
        libc::sigaddset(&mut only, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, &mut mask);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut());
    }
    install(signal, &before);
}

/// Shows whoever started unbury that `signal` has stopped the program, as a shell's jobs need.
pub fn stop_with_program(signal: c_int) {
    relay::expect_stop();
    stop_by(signal);
}

/// Continues another unbury that stopped with its program, and leaves that stopped. Says whether it
/// could.
pub fn wake_to_answer(unbury: u32) -> bool {
    let payload = libc::sigval {
        sival_ptr: WAKE_TO_ANSWER as *mut _,
    };
    // SAFETY: the payload is only a number.
    unsafe { libc::sigqueue(unbury as i32, SIGCONT, payload) == 0 }
}

/// In a new child, undoes what unbury and its runtime changed.
pub fn restore_in_child() {
    for signal in catchable() {
        Action::original(signal).set(signal);
    }
    let closed = CLOSED.load(Relaxed);
    for stream in (0..3).filter(|stream| closed & (1 << stream) != 0) {
        // SAFETY: nothing in the child uses the stream before the `exec`.
        unsafe { libc::close(stream) };
    }
}

/// Dies of `signal`, if that is a signal that kills.
pub fn die_of(signal: c_int) {
    Action::Default.set(signal);
    let _ = nix::sys::signal::SigSet::empty().thread_set_mask();
    // SAFETY: these end the process. Not being dumpable leaves the program's core file alone.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::raise(signal);
    }
}

/// The end that a wait status stands for.
pub fn end_from_status(status: c_int) -> End {
    match libc::WTERMSIG(status) {
        0 => End::Exited(libc::WEXITSTATUS(status).into()),
        number => {
            let name = nix::sys::signal::Signal::try_from(number)
                .map_or_else(|_| format!("signal {number}"), |signal| signal.to_string());
            End::Signaled { number, name }
        }
    }
}
