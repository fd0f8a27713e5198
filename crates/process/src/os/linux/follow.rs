//! Answers the agent's requests for ledgers: for a child that was forked, and for a program that a
//! process is about to become.
//!
//! As a rule the process opens the recorder's files through `/proc`. One that has changed user may
//! not, so it makes empty files, and the recorder fills them.

use super::child::Agent;
use super::container::Root;
use super::foreign::Foreign;
use super::namespace;
use super::process::Status;
use super::procfs;
use super::shared::{Anonymous, SharedLedger, open_empty};
use crate::agents::{Agents, Platform};
use crate::blind;
use crate::error::cause;
use crate::os::Spawned;
use crate::program::Program;
use ledger::{FOR_GUEST, Mailbox, OWN_FILES, OWN_LEDGER};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use procfs_core::process::Stat;
use recording::BlindSpot;
use std::cell::RefCell;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// Time for a `fork` to be followed by its `exec`.
pub const SETTLING_MILLISECONDS: u64 = 100;

/// The field of `/proc/PID/status` that counts a process's seccomp filters.
const FILTERS: &str = "Seccomp_filters";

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

/// Whether each of these links in `/proc` leads to the same for a process as for unbury.
fn shares(pid: u32, links: &[&str]) -> bool {
    let theirs = Path::new("/proc").join(pid.to_string());
    let own = Path::new("/proc/self");
    links
        .iter()
        .all(|link| theirs.join(link).read_link().ok() == own.join(link).read_link().ok())
}

fn session_of(pid: u32) -> Option<i32> {
    let stat: Stat = procfs::parse(format!("/proc/{pid}/stat"))?;
    Some(stat.session)
}

/// Whether a process that has outlived the program is meant to: it is the user's own program, or
/// has left unbury's session.
pub fn is_daemon(pid: u32, is_systems: bool) -> bool {
    !is_systems || session_of(pid) != session_of(std::process::id())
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

fn entered_sandbox(program: &Program) -> BlindSpot {
    exec_unfollowed(
        program,
        "a seccomp sandbox",
        "Start unbury inside that, or attach as root",
    )
}

fn entered_root_without_proc(program: &Program) -> BlindSpot {
    exec_unfollowed(program, "a root folder without /proc", "Mount one there")
}

fn unfollowed(error: io::Error) -> BlindSpot {
    blind::child_unfollowed(&cause(&error))
}

/// Tells the agent that there is no ledger for it.
fn refuse(mailbox: &Mailbox, why: &str) -> BlindSpot {
    mailbox.text.set([]);
    blind::child_unfollowed(why)
}

/// The descriptor of a file that the process has made. The mailbox has it plus one, or zero.
fn descriptor_in(file: &AtomicU32) -> Option<u32> {
    file.load(Relaxed).checked_sub(1)
}

/// Answers with the path of a `ledger`, and with `agent`, what to preload. `library` is the
/// process's own copy of that.
fn answer(mailbox: &Mailbox, ledger: &str, agent: Option<&Agent>, library: Option<&str>) {
    let text = match agent {
        Some(agent) => format!("{ledger}:{}", agent.preload(library)),
        None => ledger.to_owned(),
    };
    mailbox.text.set(text.bytes());
}

impl Follower {
    /// `pid` is the first process.
    pub fn new(pid: u32, agents: Agents, agent: Option<Agent>) -> Self {
        // Each process costs a few descriptors. The program has its own limit by now.
        if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        }
        let own = Status::of(std::process::id());
        // A program that unbury started began with unbury's filters, whatever it has added since.
        let inherited = own.get(FILTERS).filter(|_| agent.is_some());
        let filters = match inherited {
            Some(filters) => Some(filters.to_owned()),
            None => Status::of(pid).get(FILTERS).map(str::to_owned),
        };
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
        status.get(FILTERS) != self.filters.as_deref()
    }

    fn can_open_ours(&self, pid: u32, status: &Status) -> bool {
        let has_our_rights = ["Uid", "Gid", "CapEff"]
            .iter()
            .all(|field| status.get(field) == self.own.get(field));
        has_our_rights && shares(pid, &["ns/user", "ns/mnt", "root", "ns/pid"])
    }

    /// Answers with a ledger, and with `agent`, what to preload. `None` if the process must ask
    /// again, with files of its own.
    fn provide(
        &self,
        pid: u32,
        status: &Status,
        mailbox: &Mailbox,
        agent: Option<&Agent>,
    ) -> io::Result<Option<SharedLedger>> {
        let [ledger, library] = mailbox.files.each_ref().map(descriptor_in);
        let Some(ledger) = ledger else {
            if !self.can_open_ours(pid, status) {
                mailbox.text.set(OWN_LEDGER.bytes());
                return Ok(None);
            }
            let shared = SharedLedger::create_for(pid)?;
            answer(mailbox, shared.path(), agent, None);
            return Ok(Some(shared));
        };
        let mut library_path = None;
        if let Some(agent) = agent {
            let library = library.ok_or(io::ErrorKind::NotFound)?;
            let bytes = self
                .agents
                .library(agent.platform)
                .map_err(io::Error::other)?;
            let empty = open_empty(pid, library.into())?;
            Anonymous::adopt(empty, |mut file| file.write_all(bytes))?;
            library_path = Some(format!("{OWN_FILES}{library}"));
        }
        let shared = SharedLedger::adopt(open_empty(pid, ledger.into())?, pid)?;
        let ledger_path = format!("{OWN_FILES}{ledger}");
        answer(mailbox, &ledger_path, agent, library_path.as_deref());
        Ok(Some(shared))
    }

    /// What keeps the agent out of `program` because of where process `pid` has put itself.
    fn confinement(
        &self,
        pid: u32,
        status: &Status,
        root: Option<Root>,
        mailbox: &Mailbox,
        program: &Program,
    ) -> Option<BlindSpot> {
        if mailbox.forbids_loading.load(Relaxed) != 0 {
            return Some(entered_sandbox(program));
        }
        if self.can_open_ours(pid, status) {
            return None;
        }
        // The loader would complain aloud that it cannot open the agent.
        if root.is_some_and(|root| !root.has_proc()) {
            return Some(entered_root_without_proc(program));
        }
        self.is_sandboxed(status).then(|| entered_sandbox(program))
    }

    /// Prepares for the program that process `pid` is about to run. `None` if it must ask again.
    pub fn successor(
        &self,
        pid: u32,
        mailbox: &Mailbox,
    ) -> Result<Option<(Program, SharedLedger)>, BlindSpot> {
        let words: Vec<u8> = mailbox.text.iter().collect();
        let status = Status::of(pid);
        mailbox.text.set([]);
        if self.is_attached() {
            return Err(blind::replaced());
        }
        let root = Root::foreign(pid);
        let is_listing = mailbox.is_listing.load(Relaxed) != 0;
        let mut program = Program::for_exec(pid, &status, root.as_ref(), &words, is_listing)
            .served_by(self.agents);
        if program.obstacle.is_none() {
            program.obstacle = self.confinement(pid, &status, root, mailbox, &program);
        }
        if program.obstacle.is_some() {
            // The process is not told of this ledger, which stays blank.
            let blank = SharedLedger::create().map_err(unfollowed)?;
            return Ok(Some((program, blank)));
        }
        let agent = self.agent(program.platform).map_err(unfollowed)?;
        let provided = self.provide(pid, &status, mailbox, Some(agent));
        let Some(shared) = provided.map_err(unfollowed)? else {
            return Ok(None);
        };
        if program.guest.is_some() {
            let marked: Vec<u8> = [FOR_GUEST].into_iter().chain(mailbox.text.iter()).collect();
            mailbox.text.set(marked);
        }
        Ok(Some((program, shared)))
    }

    /// Prepares for the child of process `parent` that is asking. `forked` is the program that it
    /// goes on with, unless it is about to run another. `None` if it must ask again.
    pub fn follow(
        &self,
        parent: u32,
        forked: Option<&Program>,
        mailbox: &Mailbox,
    ) -> Result<Option<Spawned>, BlindSpot> {
        // The id comes from the program, which must not have root trace whatever it likes.
        let Some((pid, status)) = namespace::child(parent, mailbox.process.load(Relaxed)) else {
            let why = "its parent was killed, or is not the process that made it";
            return Err(refuse(mailbox, why));
        };
        let prepared = match forked {
            Some(_) if self.is_sandboxed(&status) => {
                return Err(refuse(mailbox, "it runs under a seccomp filter"));
            }
            Some(program) => {
                let shared = self
                    .provide(pid, &status, mailbox, None)
                    .map_err(|error| refuse(mailbox, &cause(&error)))?;
                shared.map(|shared| (program.clone(), shared))
            }
            None if self.is_attached() => {
                return Err(refuse(mailbox, "after an attach, other programs are not"));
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
