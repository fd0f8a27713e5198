//! Holds a process's threads still, with `ptrace`, for as short a time as possible.

use super::arch;
use super::memory::ProcessMemory;
use super::process::{stat_field, status_field};
use crate::scan::ScanError;
use ledger::ExitContext;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// How long a thread may take to stop. One in an uninterruptible call takes until that returns.
const STOP_TIME: Duration = Duration::from_secs(5);
const STATE: usize = 3;

pub struct Thread {
    /// The lowest address of the stack that is in use.
    pub stack_pointer: u64,
    pub thread_pointer: u64,
    /// The registers that may hold pointers.
    pub values: Vec<u64>,
}

/// Runs `work` on a thread of its own, and calls `meanwhile` now and then until it is done. When a
/// tracing thread ends, the kernel releases its tracees, even those that never stopped.
pub fn as_tracer<T: Send>(
    work: impl FnOnce() -> Result<T, ScanError> + Send,
    meanwhile: impl Fn(),
) -> Result<T, ScanError> {
    let (sender, receiver) = channel();
    std::thread::scope(|scope| {
        let tracer = std::thread::Builder::new().spawn_scoped(scope, move || drop(sender.send(work())));
        let tracer =
            tracer.map_err(|error| ScanError(format!("unbury could not start a thread ({error}).")))?;
        loop {
            match receiver.recv_timeout(Duration::from_millis(100)) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => meanwhile(),
                Err(RecvTimeoutError::Disconnected) => {
                    let _ = tracer.join();
                    return Err(ScanError(
                        "the scanner failed. Please report this as a bug in unbury.".into(),
                    ));
                }
            }
        }
    })
}

pub struct Stopped {
    pid: u32,
    /// A thread that is known to be alive. The first one may have ended.
    alive: u32,
    /// Each traced thread, and the signal that it was about to get.
    traced: Vec<(Pid, i32)>,
    pub threads: Vec<Thread>,
}

/// Why the system will not let unbury look into the process, and the fix.
fn refusal(pid: u32, error: &dyn std::fmt::Display) -> ScanError {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let is_set = |pid, name| status_field(pid, name).filter(|value| value != "0");
    ScanError(if let Some(tracer) = is_set(pid, "TracerPid") {
        format!("process {tracer} is tracing the program already. Run it without the debugger or strace.")
    } else if matches!(scope.trim(), "2" | "3") {
        format!(
            "kernel.yama.ptrace_scope is {}. Set it to 1 with sysctl, or at 2 run unbury as root.",
            scope.trim()
        )
    } else if is_set(std::process::id(), "Seccomp").is_some() {
        format!(
            "a seccomp filter forbids ptrace ({error}). In a container, allow it with `--cap-add SYS_PTRACE`."
        )
    } else {
        format!(
            "the system refused access ({error}), as it does after a program changes user or makes itself undumpable. Run unbury with CAP_SYS_PTRACE, as root has."
        )
    })
}

impl Stopped {
    /// Stops every thread but `exiting`, which is waiting already and has left its `context`. So a
    /// program with one thread is never traced.
    pub fn at_exit(pid: u32, exiting: u32, context: &ExitContext) -> Result<Self, ScanError> {
        let thread = Thread {
            stack_pointer: context.stack_pointer.load(Relaxed),
            thread_pointer: context.thread_pointer.load(Relaxed),
            values: context.registers.iter().map(|register| register.load(Relaxed)).collect(),
        };
        let mut stopped = Stopped { pid, alive: exiting, traced: Vec::new(), threads: vec![thread] };
        if !stopped.thread_ids()?.contains(&exiting) {
            return Err(ScanError("the exiting thread could not be found.".into()));
        }
        stopped.stop_all_but(BTreeSet::from([exiting]))?;
        Ok(stopped)
    }

    fn thread_ids(&self) -> Result<BTreeSet<u32>, ScanError> {
        let entries = std::fs::read_dir(format!("/proc/{}/task", self.pid))
            .map_err(|error| refusal(self.pid, &error))?;
        Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
    }

    fn stop_all_but(&mut self, mut seen: BTreeSet<u32>) -> Result<(), ScanError> {
        // A thread that is not stopped yet may start another.
        loop {
            let new: Vec<u32> = self.thread_ids()?.into_iter().filter(|id| seen.insert(*id)).collect();
            if new.is_empty() {
                return Ok(());
            }
            let first = self.traced.len();
            for id in new {
                let thread = Pid::from_raw(id as i32);
                match ptrace::seize(thread, ptrace::Options::empty()) {
                    Ok(()) => self.traced.push((thread, 0)),
                    Err(_) if stat_field(id, STATE).is_none_or(|state| state == "Z" || state == "X") => {
                        continue;
                    }
                    Err(error) => return Err(refusal(id, &error.desc())),
                }
                let _ = ptrace::interrupt(thread);
            }
            for (thread, signal) in &mut self.traced[first..] {
                if let Some(pending) = wait_for_stop(*thread)? {
                    *signal = pending;
                    self.threads.extend(arch::inspect(*thread));
                }
            }
        }
    }

    pub fn memory(&self) -> Result<ProcessMemory, ScanError> {
        ProcessMemory::open(self.alive).map_err(|error| refusal(self.alive, &error))
    }
}

/// Returns the signal that the thread stopped for, zero if there is none, or `None` if it ended.
/// Nothing is reaped, because the process's own exit status is wanted elsewhere.
fn wait_for_stop(thread: Pid) -> Result<Option<i32>, ScanError> {
    let start = Instant::now();
    while start.elapsed() < STOP_TIME {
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
            (0, 0, _) if stat_field(thread.as_raw() as u32, STATE).is_none_or(|state| state == "Z") => {
                return Ok(None);
            }
            (0, 0, _) => {
                std::thread::sleep(start.elapsed().clamp(Duration::from_micros(10), Duration::from_millis(5)))
            }
            (0, _, libc::CLD_TRAPPED | libc::CLD_STOPPED) => {
                return Ok(Some(if status >> 8 == 0 { status } else { 0 }));
            }
            _ => return Ok(None),
        }
    }
    Err(ScanError(format!("thread {thread} is stuck in the kernel and did not stop.")))
}

impl Drop for Stopped {
    fn drop(&mut self) {
        for (thread, signal) in &self.traced {
            // SAFETY: neither call is given any memory. The signal may be one that `nix` has no name for.
            unsafe {
                let detached = libc::ptrace(libc::PTRACE_DETACH, thread.as_raw(), 0usize, *signal as usize);
                if Errno::result(detached).is_err() && thread.as_raw() as u32 != self.pid {
                    libc::waitpid(thread.as_raw(), std::ptr::null_mut(), libc::__WALL | libc::WNOHANG);
                }
            }
        }
    }
}
