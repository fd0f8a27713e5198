//! Records one process from the moment it is started or attached to, until it or the watching ends.

mod policy;
mod watch;

use crate::control::{self, Command};
use crate::os::{self, Agent, Child, Foreign, LaunchError, Program, SharedLedger};
use recording::{End, Process, Writer};
use std::ffi::OsString;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};
use watch::{Image, Watch};

/// The longest that a command from another unbury waits to be noticed.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

/// How to watch a program.
#[derive(Clone, Copy)]
pub struct Options {
    /// The agent library's bytes.
    pub agent: &'static [u8],
    /// Whether to compare every stack with the system unwinder's, which is slow.
    pub check_stacks: bool,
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

enum Target {
    /// The agent must stay loadable, for when the child runs another program.
    Child(Child, #[allow(dead_code)] Agent),
    Foreign(Foreign),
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
        let first = Image::new(
            Program::find(&command[0])?,
            SharedLedger::create().map_err(LaunchError::Setup)?,
            options,
        );
        let agent = Agent::unpack(options.agent, options.check_stacks).map_err(LaunchError::Setup)?;
        let child =
            Child::spawn(&first.program, command, first.ledger_path().map(|ledger| (&agent, ledger)))?;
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
        let first = Image::new(program, os::inject(pid, options.agent)?, options);
        Ok(Session { options, target: Target::Foreign(foreign), pid, first, command, server: Some(server) })
    }

    /// The process's id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Records until the process ends. A process that was attached to is also let go after
    /// `duration`, on Ctrl-C, or when `unbury detach` asks.
    pub fn record(self, writer: &mut Writer, duration: Option<Duration>, observer: &impl Observer) -> End {
        let Session { options, mut target, pid, first, command, server } = self;
        let attached = matches!(target, Target::Foreign(_));
        let mut watch = Watch::new(first, command, pid, attached, options, writer);
        let (start, mut last_request, mut leaving) = (Instant::now(), Instant::now(), None);
        let end = loop {
            let shared = watch.ledger();
            let mailbox = &shared.ledger().header().mailbox;
            let bell = mailbox.doorbell.load(Acquire);
            let ended = match &mut target {
                Target::Child(child, _) => child.poll(),
                Target::Foreign(foreign) => foreign.poll(watch.announced_status()),
            };
            if watch.follow_exec(ended.is_some(), writer) {
                continue;
            }
            if let Some(end) = ended {
                break end;
            }
            if let Some(request) = mailbox.pending() {
                watch.answer(request, writer, observer);
                mailbox.request.store(0, Release);
                os::wake(&mailbox.request);
                last_request = Instant::now();
            }
            if attached
                && watch.announced_status().is_none()
                && (os::interrupted() || duration.is_some_and(|limit| start.elapsed() >= limit))
            {
                watch.scan_last(writer, observer);
                watch.let_go(writer);
                break End::Running;
            }
            match server.as_ref().and_then(control::Server::accept) {
                Some((Command::Detach, client)) if attached => {
                    leaving = Some((client, watch.let_go(writer)));
                    break End::Running;
                }
                Some((Command::Detach, client)) => client.reply(watch.let_go(writer).map_or(Ok(None), Err)),
                Some((command, client)) => {
                    client.reply(Ok(Some(watch.snapshot(command == Command::Scan, writer))))
                }
                None => {}
            }
            // An exit or an `exec` follows a request at once, and neither rings this bell.
            let soon = last_request.elapsed() / 2 + Duration::from_micros(500);
            let rest = watch.poll(writer);
            observer.recorded(writer);
            os::sleep(&mailbox.doorbell, bell, rest.min(soon).min(LONGEST_SLEEP));
        };
        // Once `detach` returns, the process must be free for another attach.
        drop(server);
        if let Some((client, error)) = leaving {
            client.reply(error.map_or(Ok(None), Err));
        }
        watch.finish(&end, matches!(&target, Target::Child(child, _) if child.had_children()), writer);
        end
    }
}
