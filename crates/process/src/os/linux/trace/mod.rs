//! The steps of `ptrace` that stopping and borrowing threads share.

mod permission;
mod tracer_thread;

pub use permission::{
    YAMA_OWN_USER, can_trace_anyone, has_capability, refusal, tracer_of, yama_refusal, yama_scope,
};
pub use tracer_thread::{TracerError, as_tracer};

use super::process::has_ended;
use super::procfs;
use nix::errno::Errno;
use nix::sys::ptrace::Options;
use nix::unistd::Pid;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// The type of `ptrace`'s requests.
#[cfg(not(target_env = "musl"))]
pub type Request = libc::c_uint;
#[cfg(target_env = "musl")]
pub type Request = libc::c_int;

/// With this, a stop at a system call is told from a real `SIGTRAP` by one more bit.
pub const OPTIONS: Options = Options::PTRACE_O_TRACESYSGOOD;
const SYSTEM_CALL_TRAP: i32 = libc::SIGTRAP | 0x80;
/// How long a thread may take to stop. One in an uninterruptible call takes until that returns.
pub const STOP_TIME: Duration = Duration::from_secs(5);
/// A stop comes within this time as a rule, and sleeping for it would take longer. Yielding instead
/// would give a busy program a whole time slice at every step.
const SPIN_TIME: Duration = Duration::from_micros(40);
/// After that, each sleep is this fraction of the wait so far, up to a longest one.
const SLEEP_SHARE: u32 = 16;
const LONGEST_SLEEP: Duration = Duration::from_millis(5);

/// The kernel's codes for an interrupted system call that it will run again.
const ERESTARTSYS: i64 = 512;
pub const ERESTART_RESTARTBLOCK: i64 = 516;

/// Whether a system call's result, as a tracer sees it, is one of those.
pub fn is_restart_code(result: u64) -> bool {
    (-ERESTART_RESTARTBLOCK..=-ERESTARTSYS).contains(&(result as i64))
}

/// Why a traced thread is not running.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    /// It was interrupted, or its process is stopped.
    Paused,
    /// It is about to get this signal.
    Signal(i32),
    SystemCall,
    Cloned,
    Ended,
}

/// Where a thread is.
pub struct Position {
    pub address: u64,
    pub stack_pointer: u64,
    pub thread_pointer: u64,
    /// Whether it is in a system call that the allocator and the loader do not make.
    pub is_waiting: bool,
    /// If that is a wait for a futex, the value that it waits to see changed.
    pub awaited: Option<u32>,
}

/// What a borrowed thread's stop at a system call means.
pub enum Progress {
    /// The function has returned to `sigreturn`.
    Returned,
    Result(i64),
    Other,
}

/// Reads or sets the signals that a stopped thread blocks, as `request` says.
pub fn signal_mask(request: libc::c_uint, id: Pid, mask: &mut u64) -> nix::Result<()> {
    let address = std::ptr::from_mut(mask);
    // SAFETY: both requests take the size of the kernel's signal set, and its address.
    let result = unsafe { libc::ptrace(request as _, id.as_raw(), size_of::<u64>(), address) };
    Errno::result(result)?;
    Ok(())
}

/// Holds the program's signals back while a thread is borrowed, but not faults or an `open` one.
pub fn block_signals(id: Pid, open: Option<i32>) -> nix::Result<()> {
    let open = ledger::interrupted::FAULTS | open.map_or(0, |signal| 1 << (signal - 1));
    signal_mask(libc::PTRACE_SETSIGMASK, id, &mut !open)
}

pub fn thread_ids(pid: u32) -> std::io::Result<BTreeSet<u32>> {
    let entries = std::fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    Ok(entries
        .filter_map(|entry| procfs::number_of(&entry))
        .collect())
}

/// A thread through which the process can be read. Its first one may have ended.
pub fn live_thread(pid: u32) -> u32 {
    if !has_ended(pid) {
        return pid;
    }
    thread_ids(pid)
        .unwrap_or_default()
        .into_iter()
        .find(|thread| !has_ended(*thread))
        .unwrap_or(pid)
}

/// Waits for a thread to stop, or gives up with `None`. Nothing is reaped, because the process's
/// own exit status is wanted elsewhere.
pub fn wait(thread: Pid, patience: Duration) -> Option<Stop> {
    wait_while(thread, |waited| waited < patience)
}

/// The same, for as long as `is_patient` says of the time waited.
pub fn wait_while(thread: Pid, is_patient: impl Fn(Duration) -> bool) -> Option<Stop> {
    let start = Instant::now();
    while is_patient(start.elapsed()) {
        if let Some(stop) = stop_of(thread) {
            return Some(stop);
        }
        if start.elapsed() < SPIN_TIME {
            std::hint::spin_loop();
        } else if has_ended(thread.as_raw() as u32) {
            // The end of a first thread is not reported while others live.
            return Some(Stop::Ended);
        } else {
            std::thread::sleep((start.elapsed() / SLEEP_SHARE).min(LONGEST_SLEEP));
        }
    }
    None
}

/// Why a thread is not running. `None` if it is.
fn stop_of(thread: Pid) -> Option<Stop> {
    let flags = libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: zeros are a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: the call fills in this one struct.
    if unsafe { libc::waitid(libc::P_PID, thread.as_raw() as u32, &mut info, flags) } != 0 {
        return Some(Stop::Ended);
    }
    // SAFETY: `waitid` has set the id, or left it zero.
    if unsafe { info.si_pid() } == 0 {
        return None;
    }
    if !matches!(info.si_code, libc::CLD_TRAPPED | libc::CLD_STOPPED) {
        return Some(Stop::Ended);
    }
    // SAFETY: the status is valid, since the struct names a thread.
    let status = unsafe { info.si_status() };
    // The status is a signal, with any event of `ptrace` in the byte above it.
    Some(match status >> 8 {
        0 if status == SYSTEM_CALL_TRAP => Stop::SystemCall,
        0 => Stop::Signal(status),
        libc::PTRACE_EVENT_CLONE | libc::PTRACE_EVENT_FORK => Stop::Cloned,
        _ => Stop::Paused,
    })
}

/// Lets a thread run, with a signal that `nix` may have no name for.
pub fn resume(thread: Pid, request: Request, signal: i32) -> nix::Result<()> {
    // SAFETY: these requests take a signal's number and no memory.
    let result = unsafe { libc::ptrace(request, thread.as_raw(), 0usize, signal as usize) };
    Errno::result(result)?;
    Ok(())
}
