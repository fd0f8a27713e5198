//! Records a process from the moment it is started or attached to, until it or the watching ends,
//! and with it the children that its agent tells of.

mod family;
mod member;
mod policy;
mod watch;

use crate::control;
use crate::os::{self, Agent, Child, Foreign, LaunchError, Program, SharedLedger};
use family::Family;
use member::{Member, Target};
use recording::{End, Process, Writer};
use std::ffi::{OsStr, OsString};
use std::time::Duration;
use watch::{Image, Watch};

/// How to watch a program.
#[derive(Clone, Copy)]
pub struct Options {
    /// The agent library's bytes.
    pub agent: &'static [u8],
    /// Whether to compare every stack with the system unwinder's, which is slow.
    pub check_stacks: bool,
    /// Whether the scan at exit finds what holds the blocks even if nothing grew.
    pub holders_at_exit: bool,
    /// Whether to keep every single event, and not only the first.
    pub trace: bool,
    /// Says whether a process's heap is growing, which makes it worth knowing what holds its blocks.
    pub shows_growth: fn(&Process) -> bool,
    /// Whether to scan a running process without being asked.
    pub scan_live: bool,
}

/// Is told how the recording is going.
pub trait Observer: Sync {
    /// Slow work is under way, or with `None`, has ended.
    fn busy(&self, activity: Option<&str>);
    /// The process is about to end. If it has a mount namespace of its own, so do its files.
    fn exiting(&self, _writer: &mut Writer) {}
    /// Called many times a second.
    fn recorded(&self, _writer: &mut Writer) {}
}

/// A process with the agent inside.
pub struct Session {
    options: Options,
    target: Target,
    pid: u32,
    first: Image,
    command: Vec<String>,
    server: Option<control::Server>,
}

impl Session {
    /// Starts `command`. A program that cannot take the agent runs without it.
    pub fn start(command: &[OsString], options: Options) -> Result<Self, LaunchError> {
        Self::start_as(&command[0], command, options)
    }

    /// The same for a `program` that is not the command's first word.
    pub fn start_as(program: &OsStr, command: &[OsString], options: Options) -> Result<Self, LaunchError> {
        let first =
            Image::new(Program::find(program)?, SharedLedger::create().map_err(LaunchError::Setup)?, options);
        let agent = Agent::unpack(options.agent, options.check_stacks).map_err(LaunchError::Setup)?;
        let child = Child::spawn(&first.program, command, first.ledger().map(|ledger| (&agent, ledger)))?;
        let (pid, command) =
            (child.pid(), command.iter().map(|word| word.to_string_lossy().into_owned()).collect());
        Ok(Session {
            options,
            target: Target::Child(child, agent),
            pid,
            first,
            command,
            server: control::Server::claim(pid).ok(),
        })
    }

    /// Puts the agent into a running process. The error names the cause and the fix.
    pub fn attach(pid: u32, options: Options) -> Result<Self, String> {
        let program = os::check_attachable(pid)?;
        let server = control::Server::claim(pid).map_err(|_| {
            format!("process {pid} is tracked already; see its verdict with `unbury report {pid}`, or stop with `unbury detach {pid}`")
        })?;
        let foreign = Foreign::open(pid)?;
        let command = os::command_line(pid).unwrap_or_default();
        let adopted = os::adopt(pid);
        let late = adopted.is_none();
        let shared = adopted.map_or_else(|| os::inject(pid, options.agent), Ok)?;
        let mut first = Image::new(program, shared, options);
        first.late = late;
        Ok(Session { options, target: Target::Foreign(foreign), pid, first, command, server: Some(server) })
    }

    /// The process's id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Records until the process ends. A process that was attached to is also let go after
    /// `duration`, on Ctrl-C, or when `unbury detach` asks.
    pub fn record(self, writer: &mut Writer, duration: Option<Duration>, observer: &impl Observer) -> End {
        let Session { options, target, pid, first, command, server } = self;
        let attached = matches!(target, Target::Foreign(_));
        let watch = Watch::new(first, command, pid, attached, options, writer);
        let members = vec![Member::new(pid, target, watch, server)];
        Family { members, attached, options, writer, observer }.record(duration)
    }
}

/// Runs a program without the agent, and waits for its end.
pub fn run_untracked(program: &OsStr, command: &[OsString]) -> Result<End, LaunchError> {
    let mut child = Child::spawn(&Program { obstacle: None, ..Program::find(program)? }, command, None)?;
    loop {
        match child.poll() {
            Some(end) => return Ok(end),
            None => std::thread::sleep(Duration::from_millis(50)),
        }
    }
}
