//! unbury's own terminal, and the signals from it while there is no program to pass them to.

use super::signals::Action;
use libc::{SIGINT, SIGTERM, c_int};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Says whether a terminal understands escape sequences.
pub fn prepare_terminal() -> bool {
    true
}

/// Makes `command` fit to outlive this process. Here it sees to that itself, in [`leave_terminal`].
pub fn in_background(command: &mut Command) -> &mut Command {
    command
}

/// Makes Ctrl-C, `kill` and a closed terminal only set a flag, so that unbury can let go tidily.
/// A second one ends it at once.
pub fn catch_interrupts() {
    extern "C" fn note(signal: c_int, _: &libc::siginfo_t, _: usize) {
        INTERRUPTED.store(true, Relaxed);
        // A closing terminal hangs up twice: once by itself, and once through the shell.
        if signal != libc::SIGHUP {
            Action::Default.set(signal);
        }
    }
    // A job in the background starts with SIGINT ignored, and is still meant to be stopped with it.
    Action::Call(note).set(SIGINT);
    Action::Call(note).set(SIGTERM);
    // Under `nohup` it is meant to outlive its terminal.
    if matches!(Action::original(libc::SIGHUP), Action::Default) {
        Action::Call(note).set(libc::SIGHUP);
    }
    // A write beyond the limit on file size then fails, and can be reported.
    Action::Ignore.set(libc::SIGXFSZ);
}

/// Whether one of those signals came.
pub fn interrupted() -> bool {
    INTERRUPTED.load(Relaxed)
}

/// Leaves the terminal's session, and closes stderr, which tells whoever reads it that all is well.
pub fn leave_terminal() {
    let _ = nix::unistd::setsid();
    if let Ok(null) = std::fs::File::options().write(true).open("/dev/null") {
        let _ = nix::unistd::dup2_stderr(null);
    }
}
