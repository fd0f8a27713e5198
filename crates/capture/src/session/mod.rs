//! Records a process from the moment it is started or attached to, until it or the watching ends,
//! and with it the children that its agent tells of.
//!
//! A [`Session`] becomes a `family`, whose one loop takes turns between its processes. Each of
//! those is a `member`, which answers its agent's `requests`. From its start to its end or its next
//! `exec`, a member is in one `execution` of a program, which has that program's `image` with its
//! ledger, and the recorder of that ledger.

mod commands;
mod context;
mod execution;
mod family;
mod function_cache;
mod image;
mod lingering;
mod listing;
mod member;
mod observer;
mod options;
mod requests;
mod scan_schedule;
mod shedding;
mod succession;
mod workers;

pub use observer::Observer;
pub use options::Options;
pub use succession::orphaned_file;

use crate::control;
use context::Context;
use execution::Execution;
use family::Family;
use function_cache::FunctionCache;
use image::Image;
use member::{Handle, Member};
use process::{Agent, AttachError, Child, Follower, Foreign, LaunchError, Program, SharedLedger};
use recording::{End, Entry, Writer};
use std::ffi::{OsStr, OsString};
use std::time::Duration;
use workers::Workers;

/// How often to look whether a program that runs without the agent has ended.
const UNTRACKED_STEP: Duration = Duration::from_millis(50);

/// A process with the agent inside.
pub struct Session {
    context: Context,
    handle: Handle,
    pid: u32,
    /// The program that it runs at first.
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
        let mut cache = FunctionCache::default();
        let functions = cache.of_program(&program, &options);
        let shared = SharedLedger::create().map_err(LaunchError::Setup)?;
        let first = Image::new(program, shared, functions, &options);
        let agent = Agent::unpack(options.agents, first.program.platform, options.check_stacks)
            .map_err(LaunchError::Setup)?;
        let tracking = first.ledger().map(|ledger| (&agent, ledger));
        let child = Child::spawn(&first.program, command, tracking)?;
        let pid = child.pid();
        let words = command
            .iter()
            .map(|word| word.to_string_lossy().into_owned());
        let follower = Follower::new(pid, options.agents, Some(agent));
        Ok(Session {
            context: Context::new(options, false, follower, cache),
            handle: Handle::Child(child),
            pid,
            first,
            command: words.collect(),
            server: control::Server::claim(pid).ok(),
            is_resumed: false,
        })
    }

    /// Puts the agent into a running process.
    pub fn attach(pid: u32, options: Options) -> Result<Self, AttachError> {
        let program = process::check_attachable(pid)?;
        let server =
            control::Server::claim(pid).map_err(|_| AttachError::TrackedAlready { pid })?;
        let foreign = Foreign::open(pid)?;
        let command = process::command_line(pid).unwrap_or_default();
        let mut cache = FunctionCache::default();
        let first = Image::attached(pid, program, &mut cache, &options)?;
        let follower = Follower::new(pid, options.agents, None);
        Ok(Session {
            context: Context::new(options, true, follower, cache),
            handle: Handle::Foreign(foreign),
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
            handle,
            pid,
            first,
            command,
            server,
            is_resumed,
        } = self;
        let mut execution = Execution::new(first, command, pid, None, &mut context);
        let mut descendants = Vec::new();
        writer.push(Entry::Host(process::host_name()));
        let workers = (context.attached && !is_resumed).then(|| Workers::of(pid));
        if is_resumed {
            execution.resume(0, writer);
            descendants = succession::resume_descendants(&mut context, writer);
        }
        execution.list(writer);
        let mut members = vec![Member::new(pid, handle, execution, server)];
        members.extend(descendants);
        let family = Family {
            members,
            workers,
            context,
            writer,
            observer,
        };
        family.record(duration)
    }
}

/// Runs a program without the agent, and waits for its end.
pub fn run_untracked(program: &OsStr, command: &[OsString]) -> Result<End, LaunchError> {
    let program = Program {
        // What keeps the agent out does not keep the program from running.
        obstacle: None,
        ..Program::find(program)?
    };
    let mut child = Child::spawn(&program, command, None)?;
    loop {
        match child.poll() {
            Some(end) => return Ok(end),
            None => std::thread::sleep(UNTRACKED_STEP),
        }
    }
}
