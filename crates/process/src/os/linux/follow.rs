//! Answers the agent's requests for ledgers: for a child that was forked, and for a program that a
//! process is about to become.
//!
//! As a rule the process opens the recorder's files through `/proc`. One that has changed user may
//! not, so it makes empty files, and the recorder fills them.

use super::child::Agent;
use super::container::Root;
use super::foreign::Foreign;
use super::namespace;
use super::process::{Status, stat_field};
use super::shared::{Anonymous, SharedLedger, open_empty};
use crate::agents::{Agents, Platform};
use crate::blind;
use crate::os::Spawned;
use crate::program::Program;
use ledger::{FOR_GUEST, Mailbox, OWN_FILES, OWN_LEDGER};
use recording::BlindSpot;
use std::cell::RefCell;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

/// Time for a `fork` to be followed by its `exec`.
pub const SETTLING_MILLISECONDS: u64 = 100;

/// The field of `/proc/PID/stat`.
const SESSION: usize = 6;

/// Prepares the agent and a ledger for each program that a watched process starts.
pub struct Follower {
    agents: Agents,
    /// Those that have been needed so far. There are none after an attach.
    unpacked: RefCell<Vec<&'static Agent>>,
    own: Status,
    /// How many seccomp filters the first process had.
    filters: Option<String>,
}

/// A survivor's `exec` may be about to load the agent as the session ends.
fn keep(agent: Agent) -> &'static Agent {
    Box::leak(Box::new(agent))
}

fn shares(pid: u32, links: &[&str]) -> bool {
    let own = Path::new("/proc").join(pid.to_string());
    links.iter().all(|link| {
        own.join(link).read_link().ok() == Path::new("/proc/self").join(link).read_link().ok()
    })
}

/// Whether a process that has outlived the program is meant to: it is the user's own program, or has
/// left unbury's session.
pub fn is_daemon(pid: u32, is_systems: bool) -> bool {
    !is_systems || stat_field(pid, SESSION) != stat_field(std::process::id(), SESSION)
}

/// An emulator takes a fault that is sent again for one in its own code.
pub fn uncaught_signals(program: &Program) -> u64 {
    if program.guest.is_some() {
        1 << (libc::SIGSEGV - 1) | 1 << (libc::SIGBUS - 1)
    } else {
        0
    }
}

/// The id here of the child of process `parent` that is using the mailbox.
pub fn asking_child(parent: u32, mailbox: &Mailbox) -> u32 {
    let inner = mailbox.process.load(Relaxed);
    namespace::child(parent, inner).map_or(inner, |(pid, _)| pid)
}

/// A child that is about to run a program still has its parent's command line.
pub fn first_command_line(_pid: u32) -> Option<Vec<String>> {
    None
}

fn exec_unfollowed(program: &Program, place: &str, fix: &str) -> BlindSpot {
    let path = program.path.display();
    let message = format!(
        "The process entered {place} before it became {path}, so unbury could not follow. {fix}."
    );
    BlindSpot::severe("exec_not_followed", message)
}

impl Follower {
    /// `pid` is the first process.
    pub fn new(pid: u32, agents: Agents, agent: Option<Agent>) -> Self {
        // Each process costs a few descriptors. The program has its own limit by now.
        use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
        let _ = getrlimit(RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(RLIMIT_NOFILE, hard, hard));
        let own = Status::of(std::process::id());
        let filters = if agent.is_some() {
            own.get("Seccomp_filters")
        } else {
            None
        }
        .map(str::to_owned);
        let filters = filters.or_else(|| Status::of(pid).get("Seccomp_filters").map(str::to_owned));
        Follower {
            agents,
            unpacked: RefCell::new(agent.map(keep).into_iter().collect()),
            own,
            filters,
        }
    }

    fn is_attached(&self) -> bool {
        self.unpacked.borrow().is_empty()
    }

    fn agent(&self, platform: Option<Platform>) -> io::Result<&'static Agent> {
        let mut unpacked = self.unpacked.borrow_mut();
        if let Some(agent) = unpacked.iter().find(|agent| agent.platform == platform) {
            return Ok(agent);
        }
        let with_unwinder = unpacked.iter().any(|agent| agent.with_unwinder);
        let agent = keep(Agent::unpack(self.agents, platform, with_unwinder)?);
        unpacked.push(agent);
        Ok(agent)
    }

    /// A filter may kill a process for a call that it never makes itself.
    fn is_sandboxed(&self, status: &Status) -> bool {
        status.get("Seccomp_filters") != self.filters.as_deref()
    }

    fn can_open_ours(&self, pid: u32, status: &Status) -> bool {
        ["Uid", "Gid", "CapEff"]
            .iter()
            .all(|field| status.get(field) == self.own.get(field))
            && shares(pid, &["ns/user", "ns/mnt", "root", "ns/pid"])
    }

    /// Answers with a ledger, and with `agent`, what to preload. `None` if the process must ask again.
    fn provide(
        &self,
        pid: u32,
        status: &Status,
        mailbox: &Mailbox,
        agent: Option<&Agent>,
    ) -> io::Result<Option<SharedLedger>> {
        let [ledger, library] = mailbox
            .files
            .each_ref()
            .map(|file| file.load(Relaxed).checked_sub(1));
        let (shared, path, library) = match ledger {
            None if self.can_open_ours(pid, status) => {
                let shared = SharedLedger::create_for(pid)?;
                (shared.clone(), shared.path().to_owned(), None)
            }
            None => return Ok(None).inspect(|_| mailbox.text.set(OWN_LEDGER.bytes())),
            Some(ledger) => {
                let library = agent
                    .map(|_| library.ok_or(io::ErrorKind::NotFound))
                    .transpose()?;
                if let Some((library, agent)) = library.zip(agent) {
                    let bytes = self
                        .agents
                        .library(agent.platform)
                        .map_err(io::Error::other)?;
                    Anonymous::adopt(open_empty(pid, library.into())?, |mut file| {
                        file.write_all(bytes)
                    })?;
                }
                let shared = SharedLedger::adopt(open_empty(pid, ledger.into())?, pid)?;
                (
                    shared,
                    format!("{OWN_FILES}{ledger}"),
                    library.map(|library| format!("{OWN_FILES}{library}")),
                )
            }
        };
        let preload = agent
            .map(|agent| format!(":{}", agent.preload(library.as_deref())))
            .unwrap_or_default();
        mailbox.text.set(path.bytes().chain(preload.bytes()));
        Ok(Some(shared))
    }

    /// Prepares for the program that process `pid` is about to run. `None` if it must ask again.
    pub fn successor(
        &self,
        pid: u32,
        mailbox: &Mailbox,
    ) -> Result<Option<(Program, SharedLedger)>, BlindSpot> {
        let (name, status) = (mailbox.text.iter().collect(), Status::of(pid));
        mailbox.text.set([]);
        if self.is_attached() {
            return Err(blind::replaced());
        }
        let root = Root::foreign(pid);
        let is_listing = mailbox.is_listing.load(Relaxed) != 0;
        let mut program =
            Program::for_exec(pid, &status, root.as_ref(), name, is_listing).served_by(self.agents);
        let in_sandbox = |program: &Program| {
            exec_unfollowed(
                program,
                "a seccomp sandbox",
                "Start unbury inside that, or attach as root",
            )
        };
        if program.obstacle.is_none() && mailbox.forbids_loading.load(Relaxed) != 0 {
            program.obstacle = Some(in_sandbox(&program));
        }
        // The loader would complain aloud that it cannot open the agent.
        if program.obstacle.is_none() && !self.can_open_ours(pid, &status) {
            program.obstacle = match root.is_none_or(|root| root.has_proc()) {
                false => Some(exec_unfollowed(
                    &program,
                    "a root folder without /proc",
                    "Mount one there",
                )),
                true => self.is_sandboxed(&status).then(|| in_sandbox(&program)),
            };
        }
        let unfollowed = |error: io::Error| blind::child_unfollowed(&crate::error::cause(&error));
        let shared = match program.obstacle {
            Some(_) => Some(SharedLedger::create().map_err(unfollowed)?),
            None => self
                .agent(program.platform)
                .and_then(|agent| self.provide(pid, &status, mailbox, Some(agent)))
                .map_err(unfollowed)?,
        };
        if program.guest.is_some() && program.obstacle.is_none() && shared.is_some() {
            mailbox.text.set(
                [FOR_GUEST]
                    .into_iter()
                    .chain(mailbox.text.iter().collect::<Vec<_>>()),
            );
        }
        Ok(shared.map(|shared| (program, shared)))
    }

    /// Prepares for the child of process `parent` that is asking. `forked` is the program that it
    /// goes on with, unless it is about to run another. `None` if it must ask again.
    pub fn follow(
        &self,
        parent: u32,
        forked: Option<&Program>,
        mailbox: &Mailbox,
    ) -> Result<Option<Spawned>, BlindSpot> {
        let refuse = |why: &str| {
            mailbox.text.set([]);
            blind::child_unfollowed(why)
        };
        // The id comes from the program, which must not have root trace whatever it likes.
        let Some((pid, status)) = namespace::child(parent, mailbox.process.load(Relaxed)) else {
            return Err(refuse(
                "its parent was killed, or is not the process that made it",
            ));
        };
        let prepared = match forked {
            Some(_) if self.is_sandboxed(&status) => {
                return Err(refuse("it runs under a seccomp filter"));
            }
            Some(program) => {
                let shared = self
                    .provide(pid, &status, mailbox, None)
                    .map_err(|error| refuse(&crate::error::cause(&error)))?;
                shared.map(|shared| (program.clone(), shared))
            }
            None if self.is_attached() => {
                return Err(refuse("after an attach, other programs are not"));
            }
            None => self.successor(pid, mailbox)?,
        };
        Ok(prepared.map(|(program, shared)| Spawned {
            pid,
            program,
            shared,
            process: Foreign::descendant(pid),
        }))
    }
}
