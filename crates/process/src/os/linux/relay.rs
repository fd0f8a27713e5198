//! Passes on the signals that reached unbury in the program's place, each once.
//!
//! A signal to a process group or to a whole service reaches the program by itself, and looks just
//! like one to unbury alone. So the relay is a process of its own beside the two, which leaves all of
//! its signals pending. unbury tells it of each signal. If it has not got that too, it passes it on.

use super::process::{self, stat_field};
use libc::{
    SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, c_int, siginfo_t,
};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, getpgid, getpid};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

/// What it is called in a list of processes. `pkill unbury` must not take it for unbury.
const NAME: &std::ffi::CStr = c"signal-relay";
/// A service manager ends processes one after another, so the relay's own signal may come this much later.
const SERVICE_NANOSECONDS: i64 = 20_000_000;
/// How often it looks whether a stopped program runs again.
const STOPPED_MILLISECONDS: c_int = 20;
/// Fields of `/proc/PID/stat`.
const ARGUMENTS_START: usize = 48;
const ARGUMENTS_END: usize = 49;

/// For signal handlers: the program, the relay, and the pipe to that. Zero while there is none.
static PROGRAM: AtomicI32 = AtomicI32::new(0);
static RELAY: AtomicI32 = AtomicI32::new(0);
static PIPE: AtomicI32 = AtomicI32::new(0);

/// The relay, which ends when this is dropped or unbury dies.
pub struct Relay(Option<(Pid, PipeWriter)>);

impl Relay {
    /// Call it with every signal blocked. If the system refuses a process, all signals are passed on.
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

    /// Scripts take unbury's only child for the program, so the relay is left to init if that will reap it.
    fn spawn(program: Pid) -> io::Result<(Pid, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let unbury = getpid();
        let relay = || {
            close_all_but(reader.as_raw_fd());
            rename();
            serve(&reader, unbury, program);
        };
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
        [&PROGRAM, &RELAY, &PIPE]
            .iter()
            .for_each(|slot| slot.store(0, Relaxed));
        if let Some((relay, _)) = self.0.as_ref().filter(|_| is_alive) {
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
        let _ =
            fork_child(work).and_then(|orphan| writer.write_all(&orphan.as_raw().to_ne_bytes()));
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

fn tell_relay(info: &siginfo_t) -> bool {
    let pipe = PIPE.load(Relaxed);
    let len = size_of::<siginfo_t>();
    // SAFETY: the call only reads the structure.
    pipe != 0 && unsafe { libc::write(pipe, std::ptr::from_ref(info).cast(), len) } == len as isize
}

/// Has a signal passed on, unless the program has it already. It is safe in a handler.
pub fn pass_on(info: &siginfo_t) {
    let relay = RELAY.load(Relaxed);
    // It may have been stopped along with the others.
    if info.si_signo == SIGCONT && relay != 0 && tell_relay(&no_signal()) {
        let _ = kill(Pid::from_raw(relay), Signal::SIGCONT);
    }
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
    let is_queued = info.si_code < 0 && info.si_code != libc::SI_TKILL;
    // SAFETY: the first call only reads the structure.
    unsafe {
        match is_queued {
            true => {
                _ = libc::syscall(
                    libc::SYS_rt_sigqueueinfo,
                    program.as_raw(),
                    info.si_signo,
                    info,
                )
            }
            false => _ = libc::kill(program.as_raw(), info.si_signo),
        }
    }
}

/// The program's pipes must end when it closes them, and unbury's files when that does.
fn close_all_but(kept: c_int) {
    for descriptor in super::inherited::open_descriptors()
        .into_iter()
        .filter(|descriptor| *descriptor != kept)
    {
        // SAFETY: this process never returns to the code that owns them.
        unsafe { libc::close(descriptor) };
    }
}

fn rename() {
    let _ = nix::sys::prctl::set_name(NAME);
    // `/proc` may belong to another namespace, where this process has another id.
    let own = std::fs::read_link("/proc/self")
        .ok()
        .and_then(|id| id.to_str()?.parse().ok());
    let address = |field| stat_field(own?, field)?.parse::<usize>().ok();
    let (Some(start), Some(end)) = (address(ARGUMENTS_START), address(ARGUMENTS_END)) else {
        return;
    };
    // SAFETY: these bytes are this process's arguments, which it does not read again.
    let arguments = unsafe { std::slice::from_raw_parts_mut(start as *mut u8, end - start) };
    arguments.fill(0);
    let room = arguments.len().saturating_sub(1);
    arguments[..room]
        .iter_mut()
        .zip(NAME.to_bytes())
        .for_each(|(slot, byte)| *slot = *byte);
}

fn serve(mut pipe: &PipeReader, unbury: Pid, program: Pid) {
    let is_stopped = |id: Pid| process::is_stopped(id.as_raw() as u32);
    let mut awaits_program = false;
    loop {
        let mut request = libc::pollfd {
            fd: pipe.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        };
        let timeout = if awaits_program {
            STOPPED_MILLISECONDS
        } else {
            -1
        };
        // SAFETY: the call fills in this one request.
        if unsafe { libc::poll(&mut request, 1, timeout) } < 1 {
            if awaits_program && !is_stopped(program) && is_stopped(unbury) {
                let _ = kill(unbury, Signal::SIGCONT);
            }
            continue;
        }
        let mut bytes = [0; size_of::<siginfo_t>()];
        let Ok(()) = pipe.read_exact(&mut bytes) else {
            return;
        };
        // SAFETY: any bytes are a valid `siginfo_t`.
        let info: siginfo_t = unsafe { std::mem::transmute(bytes) };
        match info.si_signo {
            0 => awaits_program = true,
            SIGCONT => awaits_program = false,
            _ => {}
        }
        if info.si_signo != 0 && is_owed(&info, unbury, program) {
            send(program, &info);
        }
    }
}

/// Whether the program would have got this signal in unbury's place, and has not.
fn is_owed(info: &siginfo_t, unbury: Pid, program: Pid) -> bool {
    let ends_a_service = [SIGTERM, SIGHUP, SIGINT, SIGQUIT].contains(&info.si_signo);
    let patience = if ends_a_service && info.si_code <= 0 {
        SERVICE_NANOSECONDS
    } else {
        0
    };
    let was_for_all =
        take_pending(info.si_signo, patience).is_some_and(|own| sender(&own) == sender(info));
    let is_from_here = [program, getpid()].contains(&Pid::from_raw(sender(info)));
    // In unbury's place it would lead this very group, and so could not have left it.
    let has_left_group = getpgid(Some(program)) != getpgid(None) && getpgid(None) == Ok(unbury);
    let has_missed_it = !was_for_all || has_left_group && info.si_code <= 0;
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
