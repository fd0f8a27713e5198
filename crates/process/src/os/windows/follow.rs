//! Follows the children that a program starts. Each is suspended while the agent tells of it.

use super::agent::Agent;
use super::foreign::Foreign;
use super::handle::open_thread;
use super::remote::Remote;
use super::shared::SharedLedger;
use super::{enabling, imports, inject, paths};
use crate::agents::Agents;
use crate::blind::{self, child_unfollowed};
use crate::error::cause;
use crate::os::Spawned;
use crate::program::Program;
use ledger::Mailbox;
use recording::BlindSpot;
use std::io;
use std::path::Path;
use windows_sys::Win32::System::Threading::{
    THREAD_GET_CONTEXT, THREAD_QUERY_INFORMATION, THREAD_SET_CONTEXT,
};

pub use super::process::command_line as first_command_line;

/// A process never becomes another program.
pub const SETTLING_MILLISECONDS: u64 = 0;

/// What the system starts in a program's name, to host its console or to report its crash.
pub(super) const HELPERS: [&str; 3] = ["conhost", "WerFault", "winedbg"];

/// Prepares the agent and a ledger for each program that a watched process starts.
pub struct Follower(Agents);

/// Services take the place of daemons here, and no program starts those.
pub fn is_daemon(_pid: u32, _is_systems: bool) -> bool {
    false
}

/// There are no signals here.
pub fn uncaught_signals(_: &Program) -> u64 {
    0
}

/// Every process has the same ids here.
pub fn asking_child(_parent: u32, mailbox: &Mailbox) -> u32 {
    mailbox.process.load(std::sync::atomic::Ordering::Relaxed)
}

impl Follower {
    /// One that gives children these agents.
    pub fn new(_pid: u32, agents: Agents, _: Option<Agent>) -> Self {
        Follower(agents)
    }

    /// A process never becomes another program, so a request for that is a stray write.
    pub fn successor(
        &self,
        _pid: u32,
        _: &Mailbox,
    ) -> Result<Option<(Program, SharedLedger)>, BlindSpot> {
        Err(blind::damaged_ledger())
    }

    /// Has a child that has not begun load the agent. `thread` is the id of its first.
    fn preload_agent(
        &self,
        program: &Program,
        process: &Remote,
        thread: u32,
        shared: &SharedLedger,
    ) -> io::Result<()> {
        let access = THREAD_GET_CONTEXT | THREAD_SET_CONTEXT | THREAD_QUERY_INFORMATION;
        let thread = open_thread(thread, access)?;
        let agent = Agent::unpack(self.0, program.platform, false)?;
        let handover = shared.handover(process)?;
        imports::preload(process, &thread, &agent, handover)
    }

    /// Prepares the child in the request. `None` if it is only one of the system's helpers.
    pub fn follow(
        &self,
        _parent: u32,
        _: Option<&Program>,
        mailbox: &Mailbox,
    ) -> Result<Option<Spawned>, BlindSpot> {
        let ids: Vec<u8> = mailbox.text.iter().collect();
        let (&[pid, thread], _) = ids.as_chunks() else {
            return Err(blind::damaged_ledger());
        };
        let pid = u32::from_le_bytes(pid);
        let thread = u32::from_le_bytes(thread);
        let process = inject::open(pid).map_err(|why| child_unfollowed(&why))?;
        let program = Program::of(&process).served_by(self.0);
        let shared = SharedLedger::create().map_err(unfollowed)?;
        if enabling::is_launcher(&program.binary) {
            return Err(child_unfollowed(
                "it is enabled, and so has a recorder of its own",
            ));
        }
        if is_helper(&program.binary) {
            return Ok(None);
        }
        // The id comes from the program, so it is taken only for a process that has not begun.
        if program.obstacle.is_none() && process.loader_data() == Some(0) {
            self.preload_agent(&program, &process, thread, &shared)
                .map_err(unfollowed)?;
        }
        Ok(Some(Spawned {
            pid,
            program,
            shared,
            process: Foreign(process),
        }))
    }
}

fn unfollowed(error: io::Error) -> BlindSpot {
    child_unfollowed(&cause(&error))
}

/// Whether `binary` is one of the system's [`HELPERS`], of either width.
fn is_helper(binary: &Path) -> bool {
    for name in HELPERS {
        for folder in ["System32", "SysWOW64"] {
            let path = format!(r"{}\{folder}\{name}.exe", *paths::WINDOWS);
            if binary.as_os_str().eq_ignore_ascii_case(path) {
                return true;
            }
        }
    }
    false
}
