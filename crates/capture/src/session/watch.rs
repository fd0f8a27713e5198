//! The program that a process is running now: its scans, its blind spots and its end.

use super::image::Image;
use super::policy::{self, Policy};
use super::shedding::Shedding;
use super::{Context, Observer, roster};
use crate::blind;
use crate::functions::Functions;
use crate::recorder::{Recorder, When};
use recording::{BlindSpot, End, Entry, Identity, Role, Update, Writer};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

/// One of the system's programs that did less than this, or ran for less, is no reason for doubt.
const FEW_ALLOCATIONS: u64 = 10_000;
const BRIEF: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum State {
    Tracking,
    /// The agent has asked for the scan at exit.
    Exiting,
    Detached,
    /// The agent has given its memory back, to leave the program this limit.
    Shed(ledger::Limit),
}

/// Where a descendant comes from.
#[derive(Clone, Copy)]
pub struct Descent {
    /// The index in the recording of its nearest ancestor that is there.
    pub parent: usize,
    /// If it was forked and runs no other program, about how many blocks it inherited.
    pub inherited: Option<u64>,
}

pub struct Watch {
    pub image: Image,
    pub recorder: Recorder,
    pub descent: Option<Descent>,
    /// Who it is, while it is young and so not in the recording.
    young: Option<Identity>,
    is_routine: bool,
    since: Instant,
    policy: Policy,
    shedding: Shedding,
    pid: u32,
    state: State,
    /// The program that an `exec` under way will run.
    pub next: Option<Image>,
    /// Why the scan that should have come last did not.
    unscanned: Option<String>,
    /// Whether its record has ended with the scan before it is let go.
    has_last_scan: bool,
    /// Whether it, or an earlier program of the process, had children that were followed, and that were not.
    pub has_followed: bool,
    has_unseen: bool,
    kills_before: Option<u64>,
}

impl Watch {
    pub fn new(
        mut image: Image,
        command: Vec<String>,
        pid: u32,
        descent: Option<Descent>,
        context: &mut Context,
    ) -> Self {
        let began = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_nanos() as u64;
        let command = image.program.own_words(command);
        let identity = Identity {
            pid,
            command,
            began,
            is_shell: image.program.is_shell,
            attached: image.late,
        };
        let is_routine = descent.is_some_and(|descent| {
            context
                .roster
                .is_routine(&image.program, descent.inherited.is_some())
        });
        if descent.is_some() && !context.options.trace && (is_routine || image.program.is_systems) {
            image.header().events_ended.store(1, Relaxed);
        }
        let (is_child, known) = (
            descent.is_none() && !context.attached,
            descent.map(|_| context.known.clone()),
        );
        let mut recorder = Recorder::new(image.shared.clone(), pid, is_child, known);
        *recorder.libraries() = std::mem::take(&mut image.libraries);
        Watch {
            recorder,
            image: image.listen(),
            descent,
            young: Some(identity),
            is_routine,
            since: Instant::now(),
            policy: Policy::default(),
            shedding: Shedding::new(pid, descent.is_some()),
            pid,
            state: State::Tracking,
            next: None,
            unscanned: None,
            has_last_scan: false,
            has_followed: false,
            has_unseen: false,
            kills_before: (!is_routine).then(process::out_of_memory_kills).flatten(),
        }
    }

    fn inherited(&self) -> Option<u64> {
        self.descent?.inherited
    }

    /// Adds the process to the recording, unless it is there.
    pub fn list(&mut self, writer: &mut Writer) {
        let Some(mut identity) = self.young.take() else {
            return;
        };
        // A forked child's own title would hide which program it is.
        if self.descent.is_some() && self.inherited().is_none() && self.image.agent_started() {
            identity.command = self
                .image
                .program
                .own_words(process::command_line(self.pid).unwrap_or(identity.command));
        }
        self.recorder.begin(identity, writer);
        let role = Role {
            is_fork: self.inherited().is_some(),
            is_systems: self.image.program.is_systems,
        };
        writer.update(self.recorder.process, Update::Role(role));
        match self.descent {
            Some(descent) => {
                writer.update(self.recorder.process, Update::Parent(descent.parent as u32))
            }
            None => writer.flush(),
        }
    }

    /// Makes it the process with this index, which an earlier recorder added.
    pub fn resume(&mut self, index: usize, writer: &Writer) {
        self.young = None;
        self.recorder.resume(index, writer.recording());
    }

    pub fn is_listed(&self) -> bool {
        self.young.is_none()
    }

    /// Its program and arguments.
    pub fn command<'a>(&'a self, writer: &'a Writer) -> &'a [String] {
        &self
            .young
            .as_ref()
            .unwrap_or_else(|| &writer.recording().processes[self.recorder.process].identity)
            .command
    }

    /// The descent of a child of its own.
    pub fn descent_of_child(&self, is_fork: bool) -> Descent {
        let parent = self
            .descent
            .filter(|_| !self.is_listed())
            .map_or(self.recorder.process, |descent| descent.parent);
        Descent {
            parent,
            inherited: is_fork.then(|| self.inherited().unwrap_or(0) + self.recorder.live_blocks()),
        }
    }

    /// What the process has said of how it will end.
    pub fn announced_end(&self) -> Option<&ledger::ExitContext> {
        (self.state == State::Exiting).then(|| &self.image.header().exit)
    }

    /// Tells the agent of the allocators in the libraries that are new.
    pub fn list_allocators(&mut self, context: &mut Context) {
        // The libraries that the kernel shows are then the emulator's.
        if self.image.program.guest.is_none() {
            let header = self.image.header();
            let new = self
                .recorder
                .libraries()
                .take_new(self.pid, Some(header.layout.libc.get().start));
            Functions::write_all(&context.roster.allocators(new), header);
        }
    }

    fn has_unseen_children(&self) -> bool {
        self.has_unseen || self.image.header().counts.unseen_children.load(Relaxed) > 0
    }

    fn can_scan(&self) -> bool {
        self.state == State::Tracking
            && self.next.is_none()
            && self.image.agent_started()
            && !self.is_sandboxed()
    }

    fn has_shed(&self) -> bool {
        matches!(self.state, State::Shed(_))
    }

    fn is_sandboxed(&self) -> bool {
        self.image.header().counts.sandboxed.load(Relaxed) != 0
    }

    /// Moves on to the next program if the process has, and says whether it did.
    pub fn follow_exec(&mut self, ended: bool, context: &mut Context, writer: &mut Writer) -> bool {
        let Some(next) = self.next.take_if(|next| next.agent_started() || ended) else {
            return false;
        };
        if self.is_listed() {
            self.recorder.end_tick(writer);
            self.recorder.note_blind_spots(writer);
            writer.update(self.recorder.process, Update::End(End::Replaced));
        }
        let command = process::command_line(self.pid).unwrap_or_else(|| next.program.command());
        let descent = self.descent.map(|descent| Descent {
            inherited: None,
            ..descent
        });
        let (has_followed, has_unseen) = (self.has_followed, self.has_unseen_children());
        *self = Watch {
            has_followed,
            has_unseen,
            ..Watch::new(next, command, self.pid, descent, context)
        };
        if descent.is_none() {
            self.list(writer);
        }
        true
    }

    /// Does the routine work, and returns how long that may now wait.
    pub fn poll(&mut self, context: &mut Context, writer: &mut Writer) -> Duration {
        let rest = self.heed_limits(context, writer);
        match self.state {
            State::Detached | State::Shed(_) => Duration::MAX,
            _ => rest.min(self.record(context, writer)),
        }
    }

    /// Returns how long that may now wait.
    fn heed_limits(&mut self, context: &mut Context, writer: &mut Writer) -> Duration {
        self.notice_shedding(writer);
        if !self.can_scan() {
            return Duration::MAX;
        }
        let shared = self.image.shared.clone();
        let header = shared.ledger().header();
        self.shedding
            .poll(header, &mut context.groups)
            .unwrap_or_else(|| {
                self.list(writer);
                self.shedding
                    .shed(header, || self.recorder.end_tick(writer));
                Duration::ZERO
            })
    }

    /// Ends the record of the heap if the agent has shed its tracking. Later ticks would read as a levelling off.
    fn notice_shedding(&mut self, writer: &mut Writer) {
        if let Some(limit) = self
            .image
            .header()
            .limits
            .shed()
            .filter(|_| self.state == State::Tracking)
        {
            self.list(writer);
            self.recorder.end_tick(writer);
            writer.flush();
            self.state = State::Shed(limit);
        }
    }

    /// The last chance to prove what the process has lost.
    pub fn scan_before_shedding(&mut self, context: &Context, writer: &mut Writer) {
        self.list(writer);
        if context.options.scan_live && self.can_scan() {
            // The report says anyway that the rest of the run was not seen.
            let _ = self.recorder.scan(When::Live, writer);
        }
    }

    fn record(&mut self, context: &Context, writer: &mut Writer) -> Duration {
        if !self.is_listed() {
            self.recorder.drain_mappings();
            match roster::youth(self.is_routine, writer).checked_sub(self.since.elapsed()) {
                Some(rest) if !context.options.trace => return rest,
                _ => self.list(writer),
            }
        }
        self.recorder.drain_trace(writer);
        let rest = self.recorder.poll(writer);
        let process = &writer.recording().processes[self.recorder.process];
        let blocks = self.recorder.live_blocks() + self.inherited().unwrap_or(0);
        if context.options.scan_live
            && self.can_scan()
            && self
                .policy
                .wants_scan(process, blocks, context.options.shows_growth)
        {
            // If this fails, so will the last scan, which gives the reason.
            let _ = self.recorder.scan(When::Live, writer);
            writer.flush();
        }
        rest
    }

    /// Scans a process that is about to end, if it is worth that.
    pub fn exiting(
        &mut self,
        context: &mut Context,
        writer: &mut Writer,
        observer: &impl Observer,
    ) {
        if self.state != State::Tracking {
            return;
        }
        self.state = State::Exiting;
        // A signal may have come on the way to an `exec`.
        self.next = None;
        let thread = self.image.header().mailbox.owner.load(Relaxed);
        let is_costly = self
            .inherited()
            .is_some_and(|blocks| policy::is_costly(blocks, self.since.elapsed()));
        if !self.is_listed() {
            if self.is_routine && !self.recorder.has_own_code()
                || is_costly && !roster::has_room(writer)
            {
                return self.unscanned = Some(String::new());
            }
            if !roster::has_room(writer)
                && self.recorder.is_clean(When::Exit {
                    thread,
                    with_holders: false,
                })
            {
                return;
            }
            self.list(writer);
        }
        if is_costly && self.recorder.holds_little(writer) {
            let name = writer.recording().processes[self.recorder.process].name();
            return writer.push(Entry::BlindSpot(blind::large_fork(name)));
        }
        self.recorder.note_output(writer);
        let with_holders = context.options.holders_at_exit
            || context.options.scan_live
                && (context.options.shows_growth)(
                    &writer.recording().processes[self.recorder.process],
                );
        self.scan_aloud(
            When::Exit {
                thread,
                with_holders,
            },
            writer,
            observer,
        );
        observer.exiting(writer);
    }

    fn scan_aloud(&mut self, when: When, writer: &mut Writer, observer: &impl Observer) {
        // The terminal is still the program's when one of its children ends.
        let tell = |activity| self.descent.is_none().then(|| observer.busy(activity));
        tell(Some("scanning memory"));
        let unscanned = self
            .recorder
            .scan(when, writer)
            .err()
            .map(|error| error.to_string());
        tell(None);
        self.unscanned = unscanned;
    }

    /// Whether its heap is still recorded. What it does after the last scan would only show unbury's own pause.
    fn has_more_ticks(&self) -> bool {
        !self.has_shed() && !self.has_last_scan
    }

    /// The scan before a process is let go.
    pub fn scan_last(&mut self, writer: &mut Writer, observer: &impl Observer) {
        if self.is_listed() && self.can_scan() {
            self.scan_aloud(When::Live, writer, observer);
            self.has_last_scan = self.unscanned.is_none();
        }
    }

    /// Brings the recording up to date, after a scan if `scan` is set. Returns why that failed.
    pub fn catch_up(&mut self, scan: bool, writer: &mut Writer) -> Option<BlindSpot> {
        (self.is_listed() && !self.has_shed()).then_some(())?;
        let outcome = (scan && self.can_scan()).then(|| self.recorder.scan(When::Live, writer));
        if !matches!(outcome, Some(Ok(()))) {
            self.recorder.end_tick(writer);
        }
        outcome?
            .err()
            .map(|error| blind::not_scanned(&error.to_string()))
    }

    /// Ends the process in a copy of the recording, while it really goes on.
    pub fn end_in(&self, context: &Context, copy: &mut Writer) {
        if self.is_listed() {
            self.recorder.note_blind_spots(copy);
            self.conclude(&End::Running, false, context, copy);
        }
    }

    /// Takes the agent's hooks out. Returns why not, if that failed.
    pub fn let_go(&mut self, writer: &mut Writer) -> Option<String> {
        self.notice_shedding(writer);
        if self.is_listed() && self.has_more_ticks() {
            self.recorder.end_tick(writer);
        }
        // No request can be answered from here on, and a thread may be waiting for one.
        self.image.header().abandoned.store(1, Relaxed);
        let error = (self.can_scan() || self.has_shed())
            .then(|| process::eject(self.pid).err())
            .flatten();
        match &error {
            Some(why) if self.is_listed() => {
                writer.push(Entry::BlindSpot(blind::still_hooked(why)))
            }
            _ if self.has_shed() => {}
            _ => self.state = State::Detached,
        }
        error
    }

    pub fn finish(
        mut self,
        end: &End,
        had_children: bool,
        context: &mut Context,
        writer: &mut Writer,
    ) {
        if context.options.pool.is_some()
            && self.image.agent_started()
            && self.inherited().is_none()
        {
            context
                .roster
                .note_pool(self.image.functions.pool(self.image.header()));
        }
        self.notice_shedding(writer);
        let is_checked = self.state == State::Exiting && self.unscanned.is_none();
        if !self.is_listed()
            && (self.is_routine || self.state == State::Exiting)
            && !self.has_unseen_children()
        {
            return context
                .roster
                .pass_over((!is_checked).then(|| self.image.program.name()));
        }
        self.list(writer);
        if self.has_more_ticks() {
            self.recorder.end_tick(writer);
        }
        self.recorder.note_blind_spots(writer);
        // An attached process that runs another program has no later image to be judged by.
        if *end == End::Replaced {
            writer.push(Entry::BlindSpot(blind::replaced()));
        }
        let end = if *end == End::Replaced {
            &End::Running
        } else {
            end
        };
        let is_unborn = self.image.header().unborn.load(Relaxed) != 0 && *end != End::Running;
        self.conclude(
            end,
            had_children && !self.has_followed || is_unborn,
            context,
            writer,
        );
    }

    fn conclude(&self, end: &End, had_children: bool, context: &Context, writer: &mut Writer) {
        let process = &writer.recording().processes[self.recorder.process];
        let (name, program) = (process.name(), &self.image.program);
        let mut spots = self.blind_spots(name, end, process.scan.is_some());
        let did_little = self.since.elapsed() < BRIEF
            || self.image.agent_started() && self.recorder.allocations() < FEW_ALLOCATIONS;
        if self.descent.is_some()
            && program.is_systems
            && (self.inherited().is_none() || program.is_shell)
            && did_little
        {
            spots.iter_mut().for_each(|spot| spot.severe = false);
        }
        if had_children || self.has_unseen_children() {
            spots.push(blind::children(
                name,
                program.is_shell,
                context.options.follow,
            ));
        }
        spots
            .into_iter()
            .for_each(|spot| writer.push(Entry::BlindSpot(spot)));
        writer.update(self.recorder.process, Update::End(end.clone()));
    }

    fn blind_spots(&self, name: &str, end: &End, ever_scanned: bool) -> Vec<BlindSpot> {
        if !self.image.agent_started() {
            return vec![
                self.image
                    .program
                    .obstacle
                    .clone()
                    .unwrap_or_else(|| blind::agent_missing(name)),
            ];
        }
        let was_left_waiting = self.image.header().counts.unanswered.load(Relaxed) > 0;
        let unscanned = match (self.state, end) {
            (State::Shed(_), _) => None,
            _ if self.is_sandboxed() => Some(blind::SANDBOXED.into()),
            (State::Exiting, _) | (_, End::Running) => {
                self.unscanned.clone().filter(|why| !why.is_empty())
            }
            (State::Detached, _) => Some(format!(
                "`unbury detach` stopped the tracking before {name} ended."
            )),
            (_, End::Signaled { name: signal, .. }) => Some(format!(
                "{signal} killed {name} first. Let it exit by itself, or ask `unbury report PID` while it runs."
            )),
            _ if was_left_waiting => Some(format!("unbury was stopped when {name} ended.")),
            _ => Some(format!("{name} {}", process::words::UNSEEN_END)),
        };
        let was_killed =
            matches!(end, End::Signaled { name, .. } if name == "SIGKILL") || *end == End::Vanished;
        let was_starved =
            || self.kills_before.is_some() && process::out_of_memory_kills() > self.kills_before;
        let spots = [
            unscanned.map(|why| {
                if ever_scanned {
                    blind::scan_outdated(&why)
                } else {
                    blind::not_scanned(&why)
                }
            }),
            (was_killed && was_starved()).then(|| blind::out_of_memory(name)),
            self.recorder.trace_gap(),
            was_left_waiting.then(|| blind::unanswered(name)),
            if let State::Shed(limit) = self.state {
                Some(blind::shed(name, limit))
            } else {
                None
            },
        ];
        spots
            .into_iter()
            .flatten()
            .chain(self.image.blind_spots(name))
            .collect()
    }
}
