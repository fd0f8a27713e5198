//! Starts the program as a child, with the agent preloaded.

mod agent;
mod environment;

pub use agent::Agent;

use super::process::is_stopped;
use super::relay::Relay;
use super::shared::SharedLedger;
use super::trace::live_thread;
use super::{inherited, procfs, signals};
use crate::os::LaunchError;
use crate::program::Program;
use environment::{c_string, readdress};
use nix::sys::signal::{SigSet, SigmaskHow};
use procfs_core::process::Stat;
use recording::End;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

/// How long unbury runs after it was continued, before it stops again if the program has not gone
/// on. That is time to pass the signal on, or to take the question of another unbury that woke it.
const AWAKE_TIME: Duration = Duration::from_millis(200);

/// A program that unbury has started.
pub struct Child {
    process: std::process::Child,
    end: Option<End>,
    relay: Option<Relay>,
    /// While it is stopped: by which signal, and when unbury is next to stop too.
    stop: Option<(libc::c_int, Instant)>,
}

impl Child {
    /// `preload` is the agent and its ledger.
    pub fn spawn(
        program: &Program,
        command: &[OsString],
        preload: Option<(&Agent, &SharedLedger)>,
    ) -> Result<Self, LaunchError> {
        let path = c_string(&[program.path.as_os_str().as_bytes()]);
        let arguments: Vec<_> = command
            .iter()
            .map(|word| c_string(&[word.as_bytes()]))
            .collect();
        let is_guest = program.guest.is_some();
        let preload = preload.map(|(agent, shared)| (agent, shared.path()));
        let mut variables = environment::variables(preload, is_guest);
        let unbury = std::process::id();
        let mask = SigSet::all()
            .thread_swap_mask(SigmaskHow::SIG_BLOCK)
            .map_err(|errno| LaunchError::Setup(errno.into()))?;
        signals::catch();
        // `Command` would sort the environment and reset SIGPIPE, so it only forks and reports
        // errors.
        let mut fork = std::process::Command::new(&program.path);
        let execute = move || {
            signals::restore_in_child();
            mask.thread_set_mask()?;
            readdress(&mut variables, unbury);
            // Where no emulator takes a guest, `execvpe` would pass it to a shell.
            let become_it = if is_guest {
                nix::unistd::execve
            } else {
                nix::unistd::execvpe
            };
            let Err(errno) = become_it(&path, &arguments, &variables);
            Err(errno.into())
        };
        // SAFETY: unbury has one thread at this point, so the child may do anything.
        let spawned = unsafe { fork.pre_exec(execute) }.spawn();
        let relay = spawned
            .as_ref()
            .ok()
            .map(|process| Relay::start(process.id()));
        let _ = SigSet::empty().thread_set_mask();
        if spawned.is_ok() {
            inherited::give_up();
        }
        Ok(Child {
            process: spawned.map_err(|error| program.explain(&error))?,
            end: None,
            relay,
            stop: None,
        })
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// The code and the status of a change of the kind in `flags`, if there is one.
    fn change(&self, flags: libc::c_int) -> Option<(libc::c_int, libc::c_int)> {
        // SAFETY: the call fills in the zeroed struct, whose status is valid if it names a child.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PID, self.pid(), &mut info, flags | libc::WNOHANG);
            (info.si_pid() != 0).then(|| (info.si_code, info.si_status()))
        }
    }

    /// Stops unbury while the program is stopped, as a shell must see for its jobs.
    fn stop_along(&mut self) {
        if let Some((libc::CLD_STOPPED, signal)) = self.change(libc::WSTOPPED) {
            self.stop = Some((signal, Instant::now()));
        }
        let Some((signal, _)) = self.stop.take_if(|(_, due)| *due <= Instant::now()) else {
            return;
        };
        if is_stopped(live_thread(self.pid())) {
            signals::stop_with_program(signal);
            self.stop = Some((signal, Instant::now() + AWAKE_TIME));
        }
    }

    /// How it ended, if it has. It stays a zombie, so that its id is not reused meanwhile. While it
    /// is stopped, so is unbury.
    pub fn poll(&mut self) -> Option<End> {
        if self.end.is_none() {
            self.stop_along();
            self.end = match self.change(libc::WEXITED | libc::WNOWAIT) {
                Some((libc::CLD_EXITED, status)) => Some(End::Exited(status.into())),
                Some((libc::CLD_KILLED | libc::CLD_DUMPED, signal)) => {
                    Some(signals::end_from_status(signal))
                }
                _ => None,
            };
        }
        self.end.clone()
    }

    /// Whether it ever waited for a child of its own, however that was made.
    pub fn had_children(&self) -> bool {
        // The page faults of a child are added to this count when it is waited for.
        procfs::parse::<Stat>(format!("/proc/{}/stat", self.pid()))
            .is_some_and(|stat| stat.cminflt != 0)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Before the program's id is free for another process.
        self.relay = None;
        signals::release();
        let _ = self.process.try_wait();
    }
}

/// Ends this process as another ended.
pub fn end_like(end: &End) -> ! {
    std::process::exit(match end {
        End::Exited(status) => *status as i32,
        End::Signaled { number, .. } => {
            signals::die_of(*number);
            // That signal does not kill. This is how a shell shows it.
            128 + number
        }
        End::Replaced | End::Running | End::Vanished => 0,
    })
}
