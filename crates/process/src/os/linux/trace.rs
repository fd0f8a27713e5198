//! The steps of `ptrace` that stopping and borrowing threads share.

use super::awake::{self, Awake};
use super::process::{has_ended, status_field};
use nix::errno::Errno;
use nix::sys::ptrace::Options;
use nix::unistd::Pid;
use std::collections::BTreeSet;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// The type of `ptrace`'s requests.
#[cfg(not(target_env = "musl"))]
pub type Request = libc::c_uint;
#[cfg(target_env = "musl")]
pub type Request = libc::c_int;

pub const OPTIONS: Options = Options::PTRACE_O_TRACESYSGOOD;
/// How long a thread may take to stop. One in an uninterruptible call takes until that returns.
pub const STOP_TIME: Duration = Duration::from_secs(5);
/// A stop comes within this time as a rule, and sleeping for it would take longer. Yielding instead
/// would give a busy program a whole time slice at every step.
const SPIN_TIME: Duration = Duration::from_micros(40);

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

pub fn signal_mask(request: libc::c_uint, id: Pid, mask: &mut u64) -> nix::Result<()> {
    // SAFETY: both requests take the size of the kernel's signal set, and its address.
    Errno::result(unsafe {
        libc::ptrace(request as _, id.as_raw(), 8usize, std::ptr::from_mut(mask))
    })
    .map(drop)
}

/// Holds the program's signals back while a thread is borrowed, but not faults or an `open` one.
pub fn block_signals(id: Pid, open: Option<i32>) -> nix::Result<()> {
    let open = ledger::interrupted::FAULTS | open.map_or(0, |signal| 1 << (signal - 1));
    signal_mask(libc::PTRACE_SETSIGMASK, id, &mut !open)
}

/// Runs `work` on a thread of its own, while the agents are told to be patient. When a
/// tracing thread ends, the kernel releases its tracees, even those that never stopped.
pub fn as_tracer<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    let (sender, receiver) = channel();
    let awake = Awake::new();
    std::thread::scope(|scope| {
        let tracer =
            std::thread::Builder::new().spawn_scoped(scope, move || drop(sender.send(work())));
        let tracer =
            tracer.map_err(|error| format!("unbury could not start a thread ({error})"))?;
        let result = loop {
            match receiver.recv_timeout(awake::RENEWAL) {
                Err(RecvTimeoutError::Timeout) => {
                    awake.renew();
                    super::doorbell::beat();
                }
                result => break result,
            }
        };
        let _ = tracer.join();
        result.map_err(|_| "unbury itself failed; please report that as a bug".into())
    })
}

pub fn thread_ids(pid: u32) -> std::io::Result<BTreeSet<u32>> {
    let entries = std::fs::read_dir(format!("/proc/{pid}/task"))?;
    Ok(entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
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

pub fn wait_while(thread: Pid, is_patient: impl Fn(Duration) -> bool) -> Option<Stop> {
    let start = Instant::now();
    while is_patient(start.elapsed()) {
        let flags = libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
        // SAFETY: the call fills in the zeroed struct, whose status is valid if it names a thread.
        let (result, id, code, status) = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            (
                libc::waitid(libc::P_PID, thread.as_raw() as u32, &mut info, flags),
                info.si_pid(),
                info.si_code,
                info.si_status(),
            )
        };
        match (result, id, code) {
            (0, 0, _) if start.elapsed() < SPIN_TIME => std::hint::spin_loop(),
            (0, 0, _) if has_ended(thread.as_raw() as u32) => return Some(Stop::Ended),
            (0, 0, _) => std::thread::sleep((start.elapsed() / 16).min(Duration::from_millis(5))),
            (0, _, libc::CLD_TRAPPED | libc::CLD_STOPPED) => {
                return Some(match status >> 8 {
                    0 if status == libc::SIGTRAP | 0x80 => Stop::SystemCall,
                    0 => Stop::Signal(status),
                    libc::PTRACE_EVENT_CLONE | libc::PTRACE_EVENT_FORK => Stop::Cloned,
                    _ => Stop::Paused,
                });
            }
            _ => return Some(Stop::Ended),
        }
    }
    None
}

/// Lets a thread run, with a signal that `nix` may have no name for.
pub fn resume(thread: Pid, request: Request, signal: i32) -> nix::Result<()> {
    // SAFETY: these requests take a signal's number and no memory.
    Errno::result(unsafe { libc::ptrace(request, thread.as_raw(), 0usize, signal as usize) })
        .map(drop)
}

/// Yama's setting, or zero without Yama.
pub fn yama_scope() -> u32 {
    std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope")
        .ok()
        .and_then(|text| text.trim().parse().ok())
        .unwrap_or(0)
}

/// Whether unbury has the capability with this number.
pub fn has_capability(number: u32) -> bool {
    let effective = status_field(std::process::id(), "CapEff")
        .and_then(|bits| u64::from_str_radix(&bits, 16).ok());
    effective.is_some_and(|bits| bits >> number & 1 == 1)
}

pub fn can_trace_anyone() -> bool {
    const CAP_SYS_PTRACE: u32 = 19;
    has_capability(CAP_SYS_PTRACE)
}

pub const SECCOMP_REFUSAL: &str =
    "a seccomp filter forbids ptrace; in a container, allow it with `--cap-add SYS_PTRACE`";

/// Why Yama's `scope` forbids tracing, if it does, and the fix.
pub fn yama_refusal(scope: u32, privileged: bool, is_child: bool) -> Option<String> {
    match scope {
        3 => Some("Yama forbids all tracing (kernel.yama.ptrace_scope is 3); only a reboot with another setting undoes that".into()),
        _ if privileged || scope == 0 || scope == 1 && is_child => None,
        _ => Some(format!("Yama forbids it (kernel.yama.ptrace_scope is {scope}); run unbury with sudo, or run `sudo sysctl kernel.yama.ptrace_scope=0`")),
    }
}

/// Why the system will not let unbury look into a process, and the fix.
pub fn refusal(pid: u32, error: &dyn std::fmt::Display) -> String {
    let me = std::process::id();
    let is_set = |pid, name| status_field(pid, name).filter(|value| value != "0");
    let (privileged, is_child) = (
        can_trace_anyone(),
        status_field(pid, "PPid") == Some(me.to_string()),
    );
    let scope = yama_scope();
    match (is_set(pid, "TracerPid"), yama_refusal(scope, privileged, is_child)) {
        (Some(tracer), _) => format!("process {tracer} is tracing it already; detach that debugger or strace first"),
        (_, Some(why)) if scope == 3 => why,
        _ if !privileged && status_field(pid, "Uid") != status_field(me, "Uid") => {
            "it is another user's, and unbury lacks CAP_SYS_PTRACE; run unbury with sudo, or in a container with `--cap-add SYS_PTRACE`".into()
        }
        (_, Some(why)) => why,
        _ if is_set(me, "Seccomp").is_some() => SECCOMP_REFUSAL.into(),
        _ => format!("the system refused access ({error}), as it does once a program has made itself undumpable; run unbury with CAP_SYS_PTRACE, as root has"),
    }
}
