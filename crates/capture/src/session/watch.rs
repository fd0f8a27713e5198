//! The program that a process is running now: its requests, its scans and its blind spots.

use super::policy::Policy;
use super::{Observer, Options};
use crate::blind;
use crate::os::{self, Program, SharedLedger, Spawned};
use crate::recorder::{Recorder, When};
use ledger::Request;
use recording::{BlindSpot, End, Entry, Identity, Update, Writer};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, SystemTime};

/// A program that the process runs or is about to run, and its ledger.
pub struct Image {
    pub program: Program,
    shared: SharedLedger,
    /// Whether the program had begun before its agent did.
    pub late: bool,
}

impl Image {
    pub fn new(program: Program, shared: SharedLedger, options: Options) -> Self {
        shared.ledger().header().check_stacks.store(options.check_stacks.into(), Relaxed);
        shared.ledger().header().trace.store(options.trace.into(), Relaxed);
        Image { program, shared, late: false }
    }

    /// The ledger, if the program can take the agent.
    pub fn ledger(&self) -> Option<&SharedLedger> {
        self.program.obstacle.is_none().then_some(&self.shared)
    }

    fn agent_started(&self) -> bool {
        self.shared.ledger().header().pid.load(Acquire) != 0
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Tracking,
    /// The agent has asked for the scan at exit.
    Exiting,
    Detached,
}

pub struct Watch {
    image: Image,
    recorder: Recorder,
    options: Options,
    policy: Policy,
    pid: u32,
    attached: bool,
    state: State,
    /// The program that an `exec` under way will run.
    next: Option<Image>,
    /// Why the scan that should have come last did not.
    unscanned: Option<String>,
    forked: bool,
    kills_before: Option<u64>,
}

impl Watch {
    pub fn new(
        image: Image,
        command: Vec<String>,
        pid: u32,
        attached: bool,
        options: Options,
        writer: &mut Writer,
    ) -> Self {
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let identity =
            Identity { pid, command, began, is_shell: image.program.is_shell, attached: image.late };
        let recorder = Recorder::new(image.shared.clone(), identity, !attached, writer);
        writer.flush();
        let (policy, state, kills_before) = (Policy::default(), State::Tracking, os::out_of_memory_kills());
        Watch {
            image,
            recorder,
            options,
            policy,
            pid,
            attached,
            state,
            next: None,
            unscanned: None,
            forked: false,
            kills_before,
        }
    }

    /// The index of the process in the recording.
    pub fn process(&self) -> usize {
        self.recorder.process
    }

    pub fn ledger(&self) -> SharedLedger {
        self.image.shared.clone()
    }

    /// The status that the process said it would exit with.
    pub fn announced_status(&self) -> Option<u32> {
        (self.state == State::Exiting).then(|| self.image.shared.ledger().header().exit.status.load(Relaxed))
    }

    fn has_forked(&self) -> bool {
        self.forked || self.image.shared.ledger().header().counts.unseen_children.load(Relaxed) > 0
    }

    fn can_scan(&self) -> bool {
        self.state == State::Tracking && self.next.is_none() && self.image.agent_started()
    }

    /// Moves on to the next program if the process has, and says whether it did.
    pub fn follow_exec(&mut self, ended: bool, writer: &mut Writer) -> bool {
        let Some(next) = self.next.take_if(|next| next.agent_started() || ended) else { return false };
        self.recorder.finish(writer);
        writer.update(self.recorder.process, Update::End(End::Replaced));
        let command = os::command_line(self.pid)
            .unwrap_or_else(|| vec![next.program.path.to_string_lossy().into_owned()]);
        *self = Watch {
            forked: self.has_forked(),
            ..Watch::new(next, command, self.pid, self.attached, self.options, writer)
        };
        true
    }

    /// Does the routine work, and returns how long that may now wait.
    pub fn poll(&mut self, writer: &mut Writer) -> Duration {
        if self.state == State::Detached {
            return Duration::MAX;
        }
        self.recorder.drain_trace(writer);
        let rest = self.recorder.poll(writer);
        let process = &writer.recording().processes[self.recorder.process];
        if self.options.scan_live
            && self.can_scan()
            && self.policy.wants_scan(process, self.recorder.live_blocks(), self.options.shows_growth)
        {
            // If this fails, so will the last scan, which gives the reason.
            let _ = self.recorder.scan(When::Live, writer);
            writer.flush();
        }
        rest
    }

    /// Returns the child that the request was about, if it is to be watched too.
    pub fn answer(
        &mut self,
        request: Request,
        writer: &mut Writer,
        observer: &impl Observer,
    ) -> Option<Spawned> {
        let mailbox = &self.image.shared.ledger().header().mailbox;
        match request {
            Request::Exit if self.state == State::Tracking => {
                self.state = State::Exiting;
                let with_holders = self.options.holders_at_exit
                    || self.options.scan_live
                        && (self.options.shows_growth)(&writer.recording().processes[self.recorder.process]);
                self.scan_aloud(
                    When::Exit { thread: mailbox.owner.load(Relaxed), with_holders },
                    writer,
                    observer,
                );
                observer.exiting(writer);
            }
            Request::Exit => {}
            Request::Exec => {
                let next = if self.attached { None } else { os::successor(self.pid, mailbox) };
                self.next = next.map(|(program, shared)| Image::new(program, shared, self.options));
                if self.next.is_none() {
                    mailbox.text.set([]);
                }
            }
            Request::ExecFailed => self.next = None,
            Request::Spawned => match os::follow(mailbox, self.options.agent) {
                Ok(child) => return child,
                Err(spot) => writer.push(Entry::BlindSpot(spot)),
            },
        }
        None
    }

    fn scan_aloud(&mut self, when: When, writer: &mut Writer, observer: &impl Observer) {
        observer.busy(Some("scanning memory"));
        self.unscanned = self.recorder.scan(when, writer).err().map(|error| error.0);
        observer.busy(None);
    }

    /// The scan before a process is let go.
    pub fn scan_last(&mut self, writer: &mut Writer, observer: &impl Observer) {
        if self.options.scan_live {
            self.scan_aloud(When::Live, writer, observer);
        }
    }

    /// Brings the recording up to date, after a scan if `scan` is set. Returns why that failed.
    pub fn catch_up(&mut self, scan: bool, writer: &mut Writer) -> Option<BlindSpot> {
        let outcome = (scan && self.can_scan()).then(|| self.recorder.scan(When::Live, writer));
        if !matches!(outcome, Some(Ok(()))) {
            self.recorder.end_tick(writer);
        }
        outcome?.err().map(|error| blind::not_scanned(&error.0))
    }

    /// Ends the process in a copy of the recording, while it really goes on.
    pub fn end_in(&self, copy: &mut Writer) {
        self.recorder.blind_spots().for_each(|spot| copy.push(Entry::BlindSpot(spot)));
        self.conclude(&End::Running, false, copy);
    }

    /// Takes the agent's hooks out. Returns why not, if that failed.
    pub fn let_go(&mut self, writer: &mut Writer) -> Option<String> {
        self.recorder.end_tick(writer);
        let error = os::eject(self.pid).err();
        match &error {
            Some(why) => writer.push(Entry::BlindSpot(blind::still_hooked(why))),
            None => self.state = State::Detached,
        }
        error
    }

    pub fn finish(mut self, end: &End, had_children: bool, writer: &mut Writer) {
        self.recorder.finish(writer);
        // An attached process that runs another program has no later image to be judged by.
        if *end == End::Replaced {
            writer.push(Entry::BlindSpot(blind::replaced()));
        }
        self.conclude(if *end == End::Replaced { &End::Running } else { end }, had_children, writer);
        writer.flush();
    }

    fn conclude(&self, end: &End, had_children: bool, writer: &mut Writer) {
        let process = &writer.recording().processes[self.recorder.process];
        for spot in self.blind_spots(process.name(), end, had_children, process.scan.is_some()) {
            writer.push(Entry::BlindSpot(spot));
        }
        writer.update(self.recorder.process, Update::End(end.clone()));
    }

    fn blind_spots(&self, name: &str, end: &End, had_children: bool, ever_scanned: bool) -> Vec<BlindSpot> {
        let (program, header) = (&self.image.program, self.image.shared.ledger().header());
        if !self.image.agent_started() {
            return vec![program.obstacle.clone().unwrap_or_else(|| blind::agent_missing(name))];
        }
        let unscanned = match (self.state, end) {
            (State::Exiting, _) | (_, End::Running) => self.unscanned.clone(),
            (State::Detached, _) => {
                Some(format!("`unbury detach` stopped the tracking before {name} ended."))
            }
            (_, End::Signaled { name: signal, .. }) => Some(format!(
                "{signal} killed {name} first. Let it exit by itself, or ask `unbury report PID` while it runs."
            )),
            _ => Some(format!("{name} {}", os::words::UNSEEN_END)),
        };
        let was_killed =
            matches!(end, End::Signaled { name, .. } if name == "SIGKILL") || *end == End::Vanished;
        let defines_malloc = (header.layout.own_allocator.load(Relaxed) != 0).then_some("malloc");
        let counts =
            [&header.counts.stacks_equal, &header.counts.stacks_different].map(|count| count.load(Relaxed));
        let spots = [
            (had_children || self.has_forked()).then(|| blind::children(name, program.is_shell)),
            defines_malloc
                .or(program.built_in_allocator)
                .map(|function| blind::own_allocator(name, function)),
            unscanned
                .map(|why| if ever_scanned { blind::scan_outdated(&why) } else { blind::not_scanned(&why) }),
            (was_killed && os::out_of_memory_kills() > self.kills_before).then(|| blind::out_of_memory(name)),
            self.image.late.then(blind::older_blocks),
            (!self.image.late && header.layout.late.load(Relaxed) != 0).then(|| blind::started_late(name)),
            (header.check_stacks.load(Relaxed) != 0).then(|| blind::stack_check(counts[0], counts[1])),
            self.recorder.trace_gap(),
        ];
        spots.into_iter().flatten().collect()
    }
}
