//! Passes on the signals that reached unbury in the program's place, each once.
//!
//! A signal to a process group or to a whole service reaches the program by itself, and looks just
//! like one to unbury alone. So the relay is a process of its own beside the two, which leaves all
//! of its signals pending. unbury tells it of each signal. If it has not got that too, it passes it
//! on.

mod serve;

use super::process;
use libc::{SIGCONT, siginfo_t};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, getpid};
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

/// What it is called in a list of processes. `pkill unbury` must not take it for unbury.
const NAME: &std::ffi::CStr = c"signal-relay";

/// For signal handlers: the program, the relay, and the pipe to that. Zero while there is none.
static PROGRAM: AtomicI32 = AtomicI32::new(0);
static RELAY: AtomicI32 = AtomicI32::new(0);
static PIPE: AtomicI32 = AtomicI32::new(0);

/// The relay, which ends when this is dropped or unbury dies.
pub struct Relay(Option<(Pid, PipeWriter)>);

impl Relay {
    /// Call it with every signal blocked. If the system refuses a process, all signals are passed
    /// on.
    pub fn start(program: u32) -> Self {
        let program = Pid::from_raw(program as i32);
        PROGRAM.store(program.as_raw(), Relaxed);
        let started = Self::spawn(program).ok();
        if let Some((relay, pipe)) = &started {
            RELAY.store(relay.as_raw(), Relaxed);
            PIPE.store(pipe.as_raw_fd(), Relaxed);
        }
        Relay(started)
    }

    /// Scripts take unbury's only child for the program, so the relay is left to init if that will
    /// reap it.
    fn spawn(program: Pid) -> io::Result<(Pid, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let unbury = getpid();
        let relay = || serve::run(&reader, unbury, program);
        let id = if has_real_init() {
            fork_orphan(relay)?
        } else {
            fork_child(relay)?
        };
        Ok((id, writer))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // While it takes messages it is alive, and its id is not another's.
        let is_alive = tell_relay(&no_signal());
        for slot in [&PROGRAM, &RELAY, &PIPE] {
            slot.store(0, Relaxed);
        }
        if is_alive && let Some((relay, _)) = &self.0 {
            let _ = kill(*relay, Signal::SIGKILL);
            let _ = waitpid(*relay, None);
        }
    }
}

/// A container's first process is often one that reaps no orphans, such as `sleep`.
fn has_real_init() -> bool {
    /// The kernel's `PROC_PID_INIT_INO`.
    const FIRST_NAMESPACE: u64 = 0xefff_fffc;
    std::fs::metadata("/proc/self/ns/pid").is_ok_and(|namespace| namespace.ino() == FIRST_NAMESPACE)
}

fn fork_child(work: impl FnOnce()) -> io::Result<Pid> {
    // SAFETY: the child takes no lock but the allocator's, which `fork` leaves usable.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            work();
            // SAFETY: nothing of unbury's is to be flushed or dropped here.
            unsafe { libc::_exit(0) }
        }
    }
}

fn fork_orphan(work: impl FnOnce()) -> io::Result<Pid> {
    let (mut reader, mut writer) = io::pipe()?;
    let parent = fork_child(move || {
        if let Ok(orphan) = fork_child(work) {
            let _ = writer.write_all(&orphan.as_raw().to_ne_bytes());
        }
    })?;
    let _ = waitpid(parent, None);
    let mut id = [0; size_of::<libc::pid_t>()];
    reader.read_exact(&mut id)?;
    Ok(Pid::from_raw(libc::pid_t::from_ne_bytes(id)))
}

fn no_signal() -> siginfo_t {
    // SAFETY: zeros are a valid structure.
    unsafe { std::mem::zeroed() }
}

/// Whether a child of an unbury is its relay, and not its program.
pub fn is_relay(child: u32) -> bool {
    process::status_field(child, "Name").is_some_and(|name| name.as_bytes() == NAME.to_bytes())
}

/// Says whether the relay took the message.
fn tell_relay(info: &siginfo_t) -> bool {
    let pipe = PIPE.load(Relaxed);
    if pipe == 0 {
        return false;
    }
    let len = size_of::<siginfo_t>();
    // SAFETY: the call only reads the structure.
    let written = unsafe { libc::write(pipe, std::ptr::from_ref(info).cast(), len) };
    written == len as isize
}

/// Has a signal passed on, unless the program has it already. It is safe in a handler.
pub fn pass_on(info: &siginfo_t) {
    let relay = RELAY.load(Relaxed);
    // It may have been stopped along with the others.
    if info.si_signo == SIGCONT && relay != 0 && tell_relay(&no_signal()) {
        let _ = kill(Pid::from_raw(relay), Signal::SIGCONT);
    }
    // Without a relay, only what the terminal or the program sent is taken to have reached that.
    if !tell_relay(info)
        && info.si_code != libc::SI_KERNEL
        && let program @ 1.. = PROGRAM.load(Relaxed)
        && sender(info) != program
    {
        send(Pid::from_raw(program), info);
    }
}

/// Says that unbury is about to stop because the program has. If the program alone is continued or
/// killed, the relay then continues unbury.
pub fn expect_stop() {
    tell_relay(&no_signal());
}

/// The process that sent a signal, or zero for the kernel.
pub fn sender(info: &siginfo_t) -> i32 {
    if info.si_code <= 0 {
        // SAFETY: a signal with such a code has a sender.
        unsafe { info.si_pid() }
    } else {
        0
    }
}

/// Sends a signal, with its payload if it has one.
fn send(program: Pid, info: &siginfo_t) {
    let program = program.as_raw();
    let is_queued = info.si_code < 0 && info.si_code != libc::SI_TKILL;
    if is_queued {
        // SAFETY: the call only reads the structure.
        unsafe { libc::syscall(libc::SYS_rt_sigqueueinfo, program, info.si_signo, info) };
    } else {
        // SAFETY: the call takes no memory.
        unsafe { libc::kill(program, info.si_signo) };
    }
}
