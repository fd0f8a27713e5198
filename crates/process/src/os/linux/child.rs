//! Starts the program as a child, with the agent preloaded.

use super::process::{is_stopped, stat_field};
use super::relay::Relay;
use super::shared::{AGENT_NAME, Anonymous, SharedLedger};
use super::signals;
use super::trace::live_thread;
use crate::agents::{Agents, Platform};
use crate::os::LaunchError;
use crate::program::Program;
use ledger::{GUEST_VARIABLE, LEDGER_VARIABLE, SET_ASIDE};
use nix::sys::signal::{SigSet, SigmaskHow};
use recording::End;
use std::ffi::{CString, OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

/// The field of `/proc/PID/stat` that counts the page faults of children that were waited for.
const CHILD_FAULTS: usize = 11;

/// How long unbury runs after it was continued, before it stops again if the program has not gone on. That
/// is time to pass the signal on, or to take the question of another unbury that woke it.
const AWAKE_TIME: Duration = Duration::from_millis(200);

/// The agent library, loadable for as long as this lives.
pub struct Agent {
    library: Anonymous,
    pub(super) platform: Option<Platform>,
    pub(super) with_unwinder: bool,
}

impl Agent {
    /// `with_unwinder` also loads the system's unwinder, for the checking mode.
    pub fn unpack(
        agents: Agents,
        platform: Option<Platform>,
        with_unwinder: bool,
    ) -> io::Result<Self> {
        let bytes = agents.library(platform).map_err(io::Error::other)?;
        Ok(Agent {
            library: Anonymous::new(AGENT_NAME, |mut file| file.write_all(bytes))?,
            platform,
            with_unwinder,
        })
    }

    /// What goes before the user's own `LD_PRELOAD`. `copy` is another path to the same library.
    pub(super) fn preload(&self, copy: Option<&str>) -> String {
        format!(
            "{}:{}",
            copy.unwrap_or(&self.library.path),
            if self.with_unwinder {
                "libgcc_s.so.1:"
            } else {
                ""
            }
        )
    }
}

fn c_string(parts: &[&[u8]]) -> CString {
    CString::new(parts.concat()).expect("arguments and variables hold no NUL")
}

/// This process's environment, in its own order, and then the variables that the agent looks for and
/// hides. They come last because servers that set their title rely on the others following the arguments.
fn environment(preload: Option<(&Agent, &str)>, is_guest: bool) -> Vec<CString> {
    let is_replaced = |name: &OsStr| {
        preload.is_some()
            && (name == "LD_PRELOAD"
                || name == LEDGER_VARIABLE
                || is_guest && name == GUEST_VARIABLE)
    };
    let mut all = Vec::new();
    for (name, value) in std::env::vars_os() {
        let mut entry = [name.as_bytes(), b"=", value.as_bytes()].concat();
        if is_replaced(&name) {
            entry[0] = SET_ASIDE;
        }
        all.push(c_string(&[&entry]));
    }
    if let Some((agent, ledger)) = preload {
        let users = std::env::var_os("LD_PRELOAD").unwrap_or_default();
        let carrier = match std::env::var_os(GUEST_VARIABLE).filter(|others| !others.is_empty()) {
            _ if !is_guest => Vec::new(),
            Some(others) => [GUEST_VARIABLE.as_bytes(), b"=", others.as_bytes(), b","].concat(),
            None => [GUEST_VARIABLE.as_bytes(), b"="].concat(),
        };
        all.push(c_string(&[
            &carrier,
            b"LD_PRELOAD=",
            agent.preload(None).as_bytes(),
            users.as_bytes(),
        ]));
        all.push(c_string(&[
            LEDGER_VARIABLE.as_bytes(),
            b"=",
            ledger.as_bytes(),
        ]));
    }
    all
}

/// A service manager names the process that its sockets and its watchdog are for. In a new child, this
/// puts the child's id in place of unbury's.
fn readdress(variables: &mut [CString], unbury: u32) {
    for name in ["LISTEN_PID", "WATCHDOG_PID"] {
        let entry = |pid: u32| c_string(&[format!("{name}={pid}").as_bytes()]);
        if let Some(variable) = variables
            .iter_mut()
            .find(|variable| **variable == entry(unbury))
        {
            *variable = entry(std::process::id());
        }
    }
}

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
        let mut variables = environment(
            preload.map(|(agent, shared)| (agent, shared.path())),
            is_guest,
        );
        let unbury = std::process::id();
        let mask = SigSet::all()
            .thread_swap_mask(SigmaskHow::SIG_BLOCK)
            .map_err(|errno| LaunchError::Setup(errno.into()))?;
        signals::catch();
        // `Command` would sort the environment and reset SIGPIPE, so it only forks and reports errors.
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
            Err(become_it(&path, &arguments, &variables).unwrap_err().into())
        };
        // SAFETY: unbury has one thread at this point, so the child may do anything.
        let spawned = unsafe { fork.pre_exec(execute) }.spawn();
        let relay = spawned
            .as_ref()
            .ok()
            .map(|process| Relay::start(process.id()));
        let _ = SigSet::empty().thread_set_mask();
        if spawned.is_ok() {
            super::inherited::give_up();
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
        stat_field(self.pid(), CHILD_FAULTS).is_some_and(|faults| faults != "0")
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
            128 + number
        }
        End::Replaced | End::Running | End::Vanished => 0,
    })
}
