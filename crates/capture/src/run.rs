//! Starts a program under the agent, and records it until it ends.

use crate::os::{self, Agent, Child, LaunchError, Program, SharedLedger};
use crate::recorder::Recorder;
use crate::{Progress, blind};
use ledger::Request;
use recording::{BlindSpot, End, Entry, Identity, Update, Writer};
use std::ffi::OsString;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant, SystemTime};

/// How to run a program.
#[derive(Clone, Copy)]
pub struct Options {
    /// The agent library's bytes.
    pub agent: &'static [u8],
    /// Whether to compare every stack with the system unwinder's, which is slow.
    pub check_stacks: bool,
}

/// A program that has started.
pub struct Run {
    options: Options,
    child: Child,
    agent: Agent,
    first: Image,
    command: Vec<String>,
}

/// A program that the process runs or is about to run, and its ledger.
struct Image {
    program: Program,
    shared: SharedLedger,
}

impl Image {
    fn new(program: Program, options: Options) -> Result<Self, LaunchError> {
        let shared = SharedLedger::create().map_err(LaunchError::Setup)?;
        shared.ledger().header().check_stacks.store(options.check_stacks.into(), Relaxed);
        Ok(Image { program, shared })
    }

    /// Where the agent finds the ledger, if the program can take the agent.
    fn ledger_path(&self) -> Option<&str> {
        self.program.obstacle.is_none().then(|| self.shared.path())
    }

    fn agent_started(&self) -> bool {
        self.shared.ledger().header().pid.load(Acquire) != 0
    }
}

impl Run {
    /// Starts `command`. A program that cannot take the agent runs without it.
    pub fn start(command: &[OsString], options: Options) -> Result<Self, LaunchError> {
        let first = Image::new(Program::find(&command[0])?, options)?;
        let agent = Agent::unpack(options.agent, options.check_stacks).map_err(LaunchError::Setup)?;
        let child =
            Child::spawn(&first.program, command, first.ledger_path().map(|ledger| (&agent, ledger)))?;
        let command = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        Ok(Run { options, child, agent, first, command })
    }

    /// The process's id.
    pub fn pid(&self) -> u32 {
        self.child.pid()
    }

    /// Records until the process ends.
    pub fn record(self, writer: &mut Writer, progress: Progress) -> End {
        let Run { options, mut child, agent: _keep_loadable, first, command } = self;
        let mut watch = Watch::new(first, command, child.pid(), writer);
        let mut last_request = Instant::now();
        let end = loop {
            let shared = watch.recorder.shared.clone();
            let mailbox = &shared.ledger().header().mailbox;
            let bell = mailbox.doorbell.load(Acquire);
            let ended = child.poll();
            if let Some(next) = watch.next.take_if(|next| next.agent_started() || ended.is_some()) {
                watch = watch.replace(next, writer);
                continue;
            }
            if let Some(end) = ended {
                break end;
            }
            if let Some(request) = mailbox.pending() {
                watch.answer(request, options, writer, progress);
                mailbox.request.store(0, Release);
                os::wake(&mailbox.request);
                last_request = Instant::now();
            }
            // An exit or an `exec` follows a request at once, and neither rings this bell.
            let soon = last_request.elapsed() / 2 + Duration::from_micros(500);
            os::sleep(&mailbox.doorbell, bell, watch.recorder.poll(writer).min(soon));
        };
        watch.finish(&end, child.had_children(), writer);
        end
    }
}

/// The program that the process is running now.
struct Watch {
    image: Image,
    recorder: Recorder,
    pid: u32,
    /// The program that an `exec` under way will run.
    next: Option<Image>,
    /// The result of the scan at exit, once the agent has asked for it.
    scanned: Option<Result<(), String>>,
    forked: bool,
}

impl Watch {
    fn new(image: Image, command: Vec<String>, pid: u32, writer: &mut Writer) -> Self {
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let identity = Identity { pid, command, began, is_shell: image.program.is_shell, attached: false };
        let recorder = Recorder::new(image.shared.clone(), identity, writer);
        writer.flush();
        Watch { image, recorder, pid, next: None, scanned: None, forked: false }
    }

    fn has_forked(&self) -> bool {
        self.forked || self.image.shared.ledger().header().counts.forks.load(Relaxed) > 0
    }

    fn replace(mut self, next: Image, writer: &mut Writer) -> Self {
        self.recorder.finish(writer);
        writer.update(self.recorder.process, Update::End(End::Replaced));
        let command = os::command_line(self.pid)
            .unwrap_or_else(|| vec![next.program.path.to_string_lossy().into_owned()]);
        Watch { forked: self.has_forked(), ..Watch::new(next, command, self.pid, writer) }
    }

    fn answer(&mut self, request: Request, options: Options, writer: &mut Writer, progress: Progress) {
        let mailbox = &self.image.shared.ledger().header().mailbox;
        match request {
            Request::Exit if self.scanned.is_none() => {
                let result = self.recorder.scan_at_exit(mailbox.owner.load(Relaxed), writer, progress);
                self.scanned = Some(result.map_err(|error| error.to_string()));
            }
            Request::Exit => {}
            Request::Exec => {
                let program = Program::for_exec(self.pid, mailbox.text.iter().collect());
                self.next = Image::new(program, options).ok();
                mailbox.text.set(self.next.as_ref().and_then(Image::ledger_path).unwrap_or_default().bytes());
            }
            Request::ExecFailed => self.next = None,
        }
    }

    fn finish(mut self, end: &End, had_children: bool, writer: &mut Writer) {
        self.recorder.finish(writer);
        let name = writer.recording().processes[self.recorder.process].name().to_owned();
        for spot in self.blind_spots(&name, end, had_children) {
            writer.push(Entry::BlindSpot(spot));
        }
        writer.update(self.recorder.process, Update::End(end.clone()));
        writer.flush();
    }

    fn blind_spots(&self, name: &str, end: &End, had_children: bool) -> Vec<BlindSpot> {
        let (program, header) = (&self.image.program, self.image.shared.ledger().header());
        if !self.image.agent_started() {
            return vec![program.obstacle.clone().unwrap_or_else(|| blind::agent_missing(name))];
        }
        let unscanned = match (&self.scanned, end) {
            (Some(result), _) => result.clone().err(),
            (None, End::Signaled { name: signal, .. }) => Some(format!(
                "{signal} killed {name} first. Let it exit by itself, or handle the signal and call exit."
            )),
            (None, _) => Some(format!("{name} ended without passing through the C library's exit.")),
        };
        let defines_malloc = (header.layout.own_allocator.load(Relaxed) != 0).then_some("malloc");
        let counts =
            [&header.counts.stacks_equal, &header.counts.stacks_different].map(|count| count.load(Relaxed));
        let spots = [
            (had_children || self.has_forked()).then(|| blind::children(name, program.is_shell)),
            defines_malloc
                .or(program.built_in_allocator)
                .map(|function| blind::own_allocator(name, function)),
            unscanned.map(|why| blind::not_scanned(&why)),
            (header.check_stacks.load(Relaxed) != 0).then(|| blind::stack_check(counts[0], counts[1])),
        ];
        spots.into_iter().flatten().collect()
    }
}
