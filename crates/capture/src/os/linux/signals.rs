//! Leaves signals to the program: unbury passes on those meant for it, and outlives them.

use libc::c_int;
use recording::End;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU64};

/// The child, or zero once it has ended.
static CHILD: AtomicI32 = AtomicI32::new(0);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static LEADS_SESSION: AtomicBool = AtomicBool::new(false);
/// The signals that were ignored, and the standard streams that were closed, when unbury started.
static IGNORED: AtomicU64 = AtomicU64::new(0);
static CLOSED: AtomicU8 = AtomicU8::new(0);

/// Rust's runtime ignores SIGPIPE and opens closed streams before `main`, so this runs earlier.
#[used]
#[unsafe(link_section = ".init_array")]
static REMEMBER: extern "C" fn() = {
    extern "C" fn remember() {
        // SAFETY: these calls only ask, and write to a local of the right type.
        unsafe {
            for signal in handled().chain([libc::SIGPIPE]) {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &mut action);
                IGNORED.fetch_or(u64::from(action.sa_sigaction == libc::SIG_IGN) << (signal - 1), Relaxed);
            }
            for stream in 0..3 {
                CLOSED.fetch_or(u8::from(libc::fcntl(stream, libc::F_GETFD) < 0) << stream, Relaxed);
            }
        }
    }
    remember
};

fn handled() -> impl Iterator<Item = c_int> {
    use libc::*;
    [
        SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGWINCH, SIGPWR, SIGABRT, SIGCONT,
        SIGCHLD, SIGXFSZ,
    ]
    .into_iter()
    .chain(SIGRTMIN()..=SIGRTMAX())
}

extern "C" fn pass_on(signal: c_int, info: &libc::siginfo_t, _: usize) {
    let child = CHILD.load(Relaxed);
    // SAFETY: a signal from a process has a sender, and `getpid` and `kill` are safe in a handler.
    unsafe {
        // The terminal signals the whole group, except that only a session's leader gets its hang-up.
        let for_child = match info.si_code {
            ..=0 => info.si_pid() != child && info.si_pid() != libc::getpid(),
            _ => signal == libc::SIGHUP && LEADS_SESSION.load(Relaxed),
        };
        if for_child && child != 0 {
            let errno = *libc::__errno_location();
            libc::kill(child, signal);
            *libc::__errno_location() = errno;
        }
    }
}

fn set(signal: c_int, handler: usize) {
    // SAFETY: the handler is a default, or `pass_on`, whose type suits SA_SIGINFO.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

/// Catches the signals. Block them first, until [`forward_to`] knows the child.
pub fn catch() {
    LEADS_SESSION.store(nix::unistd::getsid(None) == Ok(nix::unistd::getpid()), Relaxed);
    handled().for_each(|signal| set(signal, pass_on as *const () as usize));
}

pub fn forward_to(child: i32) {
    CHILD.store(child, Relaxed);
}

fn original(signal: c_int) -> usize {
    if IGNORED.load(Relaxed) >> (signal - 1) & 1 == 1 { libc::SIG_IGN } else { libc::SIG_DFL }
}

/// Lets Ctrl-C and `kill` end unbury again, once there is no child to pass them to.
pub fn release() {
    forward_to(0);
    [libc::SIGINT, libc::SIGTERM].into_iter().for_each(|signal| set(signal, original(signal)));
}

/// In a new child, undoes what unbury and its runtime changed.
pub fn restore_in_child() {
    handled().chain([libc::SIGPIPE]).for_each(|signal| set(signal, original(signal)));
    for stream in (0..3).filter(|stream| CLOSED.load(Relaxed) >> stream & 1 == 1) {
        // SAFETY: nothing in the child uses the stream before the `exec`.
        unsafe { libc::close(stream) };
    }
}

/// Dies of `signal`, if that is a signal that kills.
pub fn die_of(signal: c_int) {
    set(signal, libc::SIG_DFL);
    let _ = nix::sys::signal::SigSet::empty().thread_set_mask();
    // SAFETY: these end the process. Not being dumpable leaves the program's core file alone.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::raise(signal);
    }
}

/// Makes Ctrl-C, `kill` and a closed terminal only set a flag, so that unbury can let go tidily.
/// A second one ends it at once.
pub fn catch_interrupts() {
    extern "C" fn note(signal: c_int) {
        INTERRUPTED.store(true, Relaxed);
        set(signal, libc::SIG_DFL);
    }
    // A job in the background starts with SIGINT ignored, and is still meant to be stopped with it.
    let hang_up = Some(libc::SIGHUP).filter(|signal| original(*signal) == libc::SIG_DFL);
    [libc::SIGINT, libc::SIGTERM]
        .into_iter()
        .chain(hang_up)
        .for_each(|signal| set(signal, note as *const () as usize));
    set(libc::SIGXFSZ, libc::SIG_IGN);
}

/// Whether one of those signals came.
pub fn interrupted() -> bool {
    INTERRUPTED.load(Relaxed)
}

/// Leaves the terminal's session, and closes stderr, which tells whoever reads it that all is well.
pub fn leave_terminal() {
    let _ = nix::unistd::setsid();
    let _ = std::fs::File::options().write(true).open("/dev/null").map(nix::unistd::dup2_stderr);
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
