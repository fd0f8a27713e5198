//! Records a process from the moment it is started or attached to, until it or the watching ends,
//! and with it the children that its agent tells of.

mod family;
mod image;
mod member;
mod policy;
mod roster;
mod shedding;
mod succession;
mod watch;
mod workers;

pub use succession::orphaned_file;

use crate::control;
use crate::functions::{ListFunctions, Pool};
use crate::headroom::Groups;
use crate::recorder::{Known, Questions, ReadFrameData};
use family::Family;
use image::Image;
use member::{Member, Target};
use process::{Agent, Agents, Child, Follower, Foreign, LaunchError, Program, Rate, SharedLedger};
use recording::{End, Entry, Process, Writer};
use roster::Roster;
use std::ffi::{OsStr, OsString};
use std::time::Duration;
use watch::Watch;
use workers::Workers;

/// How to watch a program.
#[derive(Clone)]
pub struct Options {
    /// The agent libraries.
    pub agents: Agents,
    /// Whether to compare every stack with the system unwinder's, which is slow.
    pub check_stacks: bool,
    /// Whether the scan at exit finds what holds the blocks even if nothing grew.
    pub holders_at_exit: bool,
    /// Whether to keep every single event, and not only the first.
    pub trace: bool,
    /// Says whether a process's heap is growing, which makes it worth knowing what holds its blocks.
    pub shows_growth: fn(&Process) -> bool,
    /// Reads what a PDB says of 32-bit frames.
    pub frame_data: ReadFrameData,
    /// Finds the functions to hook in a Windows executable.
    pub functions: ListFunctions,
    /// Whether to scan a running process without being asked.
    pub scan_live: bool,
    /// Whether to record the program's children too.
    pub follow: bool,
    /// How long to go on with children that outlive the program, if not by their kind.
    pub linger: Option<Duration>,
    /// The most memory that the agent may take in each process.
    pub max_memory: Option<u64>,
    /// How many allocations to track.
    pub rate: Rate,
    /// The program's own pool.
    pub pool: Option<Pool>,
}

/// Is told how the recording is going.
pub trait Observer: Sync {
    /// Slow work is under way, or with `None`, has ended.
    fn busy(&self, activity: Option<&str>);
    /// The process is about to end. If it has a mount namespace of its own, so do its files.
    fn exiting(&self, _writer: &mut Writer) {}
    /// The program has ended, and the recording goes on with this process and maybe others.
    fn waiting(&self, _name: &str, _pid: u32) {}
    /// Called many times a second.
    fn recorded(&self, _writer: &mut Writer) {}
}

/// What all processes of a session share.
struct Context {
    options: Options,
    attached: bool,
    follower: Follower,
    roster: Roster,
    known: Known,
    questions: Questions,
    groups: Groups,
}

impl Context {
    fn new(options: Options, attached: bool, follower: Follower, roster: Roster) -> Self {
        let questions = Questions::new(options.frame_data);
        Context {
            options,
            attached,
            follower,
            roster,
            known: Known::default(),
            questions,
            groups: Groups::default(),
        }
    }

    fn image(&mut self, program: Program, shared: SharedLedger) -> Image {
        let functions = self.roster.functions(&program, &self.options);
        Image::new(program, shared, functions, &self.options)
    }
}

/// A process with the agent inside.
pub struct Session {
    context: Context,
    target: Target,
    pid: u32,
    first: Image,
    command: Vec<String>,
    server: Option<control::Server>,
    /// Whether it goes on with the recording of a recorder that was killed.
    is_resumed: bool,
}

impl Session {
    /// Starts `command`. A program that cannot take the agent runs without it.
    pub fn start(command: &[OsString], options: Options) -> Result<Self, LaunchError> {
        Self::start_as(&command[0], command, options)
    }

    /// The same for a `program` that is not the command's first word.
    pub fn start_as(
        program: &OsStr,
        command: &[OsString],
        options: Options,
    ) -> Result<Self, LaunchError> {
        let program = Program::find(program)?
            .with_arguments(&command[1..])
            .served_by(options.agents);
        let mut roster = Roster::default();
        let functions = roster.functions(&program, &options);
        let first = Image::new(
            program,
            SharedLedger::create().map_err(LaunchError::Setup)?,
            functions,
            &options,
        );
        let agent = Agent::unpack(options.agents, first.program.platform, options.check_stacks)
            .map_err(LaunchError::Setup)?;
        let child = Child::spawn(
            &first.program,
            command,
            first.ledger().map(|ledger| (&agent, ledger)),
        )?;
        let (pid, command) = (
            child.pid(),
            command
                .iter()
                .map(|word| word.to_string_lossy().into_owned())
                .collect(),
        );
        let follower = Follower::new(pid, options.agents, Some(agent));
        let context = Context::new(options, false, follower, roster);
        Ok(Session {
            context,
            target: Target::Child(child),
            pid,
            first,
            command,
            server: control::Server::claim(pid).ok(),
            is_resumed: false,
        })
    }

    /// Puts the agent into a running process. The error names the cause and the fix.
    pub fn attach(pid: u32, options: Options) -> Result<Self, String> {
        let program = process::check_attachable(pid)?;
        let server = control::Server::claim(pid).map_err(|_| {
            format!("process {pid} is tracked already; see its verdict with `unbury report {pid}`, or stop with `unbury detach {pid}`")
        })?;
        let foreign = Foreign::open(pid)?;
        let command = process::command_line(pid).unwrap_or_default();
        let mut roster = Roster::default();
        let first = Image::attached(pid, program, &mut roster, &options)?;
        let follower = Follower::new(pid, options.agents, None);
        let context = Context::new(options, true, follower, roster);
        Ok(Session {
            context,
            target: Target::Foreign(foreign),
            pid,
            first,
            command,
            server: Some(server),
            is_resumed: false,
        })
    }

    /// The argument that names the program, if an emulator runs that.
    pub fn guest(&self) -> Option<&OsStr> {
        self.first.program.guest.as_deref().map(OsStr::new)
    }

    /// The process's id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Records until the process ends. A process that was attached to is also let go after
    /// `duration`, on Ctrl-C, or when `unbury detach` asks.
    pub fn record(
        self,
        writer: &mut Writer,
        duration: Option<Duration>,
        observer: &impl Observer,
    ) -> End {
        let Session {
            mut context,
            target,
            pid,
            first,
            command,
            server,
            is_resumed,
        } = self;
        let mut watch = Watch::new(first, command, pid, None, &mut context);
        let mut descendants = Vec::new();
        writer.push(Entry::Host(process::host_name()));
        let workers = (context.attached && !is_resumed).then(|| Workers::of(pid));
        if is_resumed {
            watch.resume(0, writer);
            descendants = succession::resume_descendants(&mut context, writer);
        }
        watch.list(writer);
        let mut members = vec![Member::new(pid, target, watch, server)];
        members.extend(descendants);
        Family {
            members,
            workers,
            context,
            writer,
            observer,
        }
        .record(duration)
    }
}

/// Runs a program without the agent, and waits for its end.
pub fn run_untracked(program: &OsStr, command: &[OsString]) -> Result<End, LaunchError> {
    let mut child = Child::spawn(
        &Program {
            obstacle: None,
            ..Program::find(program)?
        },
        command,
        None,
    )?;
    loop {
        match child.poll() {
            Some(end) => return Ok(end),
            None => std::thread::sleep(Duration::from_millis(50)),
        }
    }
}
