//! What the relay's own process does.

use super::{NAME, send, sender};
use crate::os::linux::{inherited, process, procfs};
use libc::{
    SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, c_int, siginfo_t,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid, getpid};
use procfs_core::process::Stat;
use std::io::{PipeReader, Read};
use std::os::fd::AsRawFd;

/// A service manager ends processes one after another, so the relay's own signal may come this much
/// later.
const SERVICE_NANOSECONDS: i64 = 20_000_000;
/// How often it looks whether a stopped program runs again.
const STOPPED_MILLISECONDS: c_int = 20;
const NO_TIMEOUT: c_int = -1;

/// Turns a fork of unbury into the relay, and returns when unbury has closed the `pipe`.
pub fn run(pipe: &PipeReader, unbury: Pid, program: Pid) {
    close_all_but(pipe.as_raw_fd());
    rename();
    serve(pipe, unbury, program);
}

/// The program's pipes must end when it closes them, and unbury's files when that does.
fn close_all_but(kept: c_int) {
    for descriptor in inherited::open_descriptors() {
        if descriptor != kept {
            // SAFETY: this process never returns to the code that owns them.
            unsafe { libc::close(descriptor) };
        }
    }
}

/// Replaces its name, and its command line too, which some lists of processes show instead.
fn rename() {
    let _ = nix::sys::prctl::set_name(NAME);
    let Some(stat) = procfs::parse::<Stat>("/proc/self/stat") else {
        return;
    };
    let Some((start, end)) = stat.arg_start.zip(stat.arg_end) else {
        return;
    };
    let len = (end - start) as usize;
    // SAFETY: these bytes are this process's arguments, which it does not read again.
    let arguments = unsafe { std::slice::from_raw_parts_mut(start as *mut u8, len) };
    arguments.fill(0);
    // The last byte stays a NUL.
    let shown = NAME.count_bytes().min(len.saturating_sub(1));
    arguments[..shown].copy_from_slice(&NAME.to_bytes()[..shown]);
}

fn is_stopped(id: Pid) -> bool {
    process::is_stopped(id.as_raw() as u32)
}

/// Waits for something to read, or for the pipe's end, and says whether that came.
fn await_message(pipe: &PipeReader, milliseconds: c_int) -> bool {
    let mut request = libc::pollfd {
        fd: pipe.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: the call fills in this one request.
    unsafe { libc::poll(&mut request, 1, milliseconds) >= 1 }
}

fn read_message(mut pipe: &PipeReader) -> Option<siginfo_t> {
    let mut bytes = [0; size_of::<siginfo_t>()];
    pipe.read_exact(&mut bytes).ok()?;
    // SAFETY: any bytes are a valid `siginfo_t`.
    Some(unsafe { std::mem::transmute::<[u8; size_of::<siginfo_t>()], siginfo_t>(bytes) })
}

fn serve(pipe: &PipeReader, unbury: Pid, program: Pid) {
    // Whether unbury may have stopped because the program has.
    let mut awaits_program = false;
    loop {
        let timeout = if awaits_program {
            STOPPED_MILLISECONDS
        } else {
            NO_TIMEOUT
        };
        if !await_message(pipe, timeout) {
            if awaits_program && !is_stopped(program) && is_stopped(unbury) {
                let _ = kill(unbury, Signal::SIGCONT);
            }
            continue;
        }
        let Some(info) = read_message(pipe) else {
            return;
        };
        // A message without a signal comes from `expect_stop`.
        if info.si_signo == 0 {
            awaits_program = true;
            continue;
        }
        if info.si_signo == SIGCONT {
            awaits_program = false;
        }
        if is_owed(&info, unbury, program) {
            send(program, &info);
        }
    }
}

/// Whether the program would have got this signal in unbury's place, and has not.
fn is_owed(info: &siginfo_t, unbury: Pid, program: Pid) -> bool {
    let is_from_a_process = info.si_code <= 0;
    let ends_a_service = [SIGTERM, SIGHUP, SIGINT, SIGQUIT].contains(&info.si_signo);
    let patience = if ends_a_service && is_from_a_process {
        SERVICE_NANOSECONDS
    } else {
        0
    };
    let was_for_all =
        take_pending(info.si_signo, patience).is_some_and(|own| sender(&own) == sender(info));
    let is_from_here = [program, getpid()].contains(&Pid::from_raw(sender(info)));
    // In unbury's place it would lead this very group, and so could not have left it.
    let has_left_group = getpgid(Some(program)) != getpgid(None) && getpgid(None) == Ok(unbury);
    let has_missed_it = !was_for_all || (has_left_group && is_from_a_process);
    has_missed_it && !is_from_here && !is_overtaken(info.si_signo)
}

/// Stopping and continuing cancel each other while they are pending.
fn is_overtaken(signal: c_int) -> bool {
    const STOPPING: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
    let opposites: &[c_int] = match signal {
        SIGCONT => &STOPPING,
        _ if STOPPING.contains(&signal) => &[SIGCONT],
        _ => &[],
    };
    // SAFETY: the first call fills in the set, for which zeros are valid.
    unsafe {
        let mut pending: libc::sigset_t = std::mem::zeroed();
        libc::sigpending(&mut pending);
        opposites
            .iter()
            .any(|opposite| libc::sigismember(&pending, *opposite) == 1)
    }
}

fn take_pending(signal: c_int, nanoseconds: i64) -> Option<siginfo_t> {
    let timeout = nix::sys::time::TimeSpec::new(0, nanoseconds);
    // SAFETY: zeros are valid for both structures, which the calls fill in.
    unsafe {
        let mut set: libc::sigset_t = std::mem::zeroed();
        let mut info: siginfo_t = std::mem::zeroed();
        libc::sigaddset(&mut set, signal);
        (libc::sigtimedwait(&set, &mut info, timeout.as_ref()) == signal).then_some(info)
    }
}
