//! One program's run in one process, from its start or the attach to its end or the next `exec`.
//!
//! This file has who it is and when it enters the recording. `polling` is its routine work, `scans`
//! has the occasions for a scan, `ending` closes its record, and `blind_spots` says what was
//! missed.

mod blind_spots;
mod ending;
mod polling;
mod scans;

use super::context::Context;
use super::image::Image;
use super::scan_schedule::ScanSchedule;
use super::shedding::Shedding;
use crate::functions::Functions;
use crate::recorder::Recorder;
use crate::scan_error::ScanError;
use recording::{End, Identity, Role, Update, Writer};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Instant, SystemTime};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Tracking,
    /// The agent has asked for the scan at exit.
    Exiting,
    Detached,
    /// The agent has given its memory back, to leave the program this limit.
    Shed(ledger::Limit),
}

/// Why the scan that should have come last did not.
enum Unscanned {
    /// It was a short run that is only counted.
    Skipped,
    Failed(ScanError),
}

/// Where a descendant comes from.
#[derive(Clone, Copy)]
pub struct Descent {
    /// The index in the recording of its nearest ancestor that is there.
    pub parent: usize,
    /// If it was forked and runs no other program, about how many blocks it inherited.
    pub inherited: Option<u64>,
}

pub struct Execution {
    pub image: Image,
    pub recorder: Recorder,
    /// `None` for the process that the user named.
    descent: Option<Descent>,
    /// Who it is, while it is young and so not in the recording.
    young: Option<Identity>,
    /// Whether it is one of many runs of one of the system's programs.
    is_routine: bool,
    since: Instant,
    schedule: ScanSchedule,
    shedding: Shedding,
    pid: u32,
    state: State,
    /// The program that an `exec` under way will run.
    pub next: Option<Image>,
    unscanned: Option<Unscanned>,
    /// Whether its record has ended with the scan before it is let go.
    has_last_scan: bool,
    /// Whether it, or an earlier program of the process, had children that were followed.
    pub has_followed: bool,
    /// Whether an earlier program of the process had children that were not.
    had_unseen_children: bool,
    /// How many processes the system had killed for lack of memory when it began, if that is known.
    kills_before: Option<u64>,
}

impl Execution {
    pub fn new(
        mut image: Image,
        command: Vec<String>,
        pid: u32,
        descent: Option<Descent>,
        context: &mut Context,
    ) -> Self {
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let identity = Identity {
            pid,
            command: image.program.own_words(command),
            began: began.as_nanos() as u64,
            is_shell: image.program.is_shell,
            attached: image.late,
        };
        let is_descendant = descent.is_some();
        let is_fork = descent.is_some_and(|descent| descent.inherited.is_some());
        let is_routine = is_descendant && context.listing.is_routine(&image.program, is_fork);
        let is_helper = is_descendant && (is_routine || image.program.is_systems);
        if is_helper && !context.options.trace {
            // Single events are not worth their cost in a program that only helps the user's.
            image.header().events_ended.store(1, Relaxed);
        }
        let is_child = !is_descendant && !context.attached;
        let interner = is_descendant.then(|| context.interner.clone());
        let mut recorder = Recorder::new(image.shared.clone(), pid, is_child, interner);
        *recorder.libraries() = std::mem::take(&mut image.libraries);
        Execution {
            recorder,
            image: image.listen(),
            descent,
            young: Some(identity),
            is_routine,
            since: Instant::now(),
            schedule: ScanSchedule::default(),
            shedding: Shedding::new(pid, is_descendant),
            pid,
            state: State::Tracking,
            next: None,
            unscanned: None,
            has_last_scan: false,
            has_followed: false,
            had_unseen_children: false,
            kills_before: if is_routine {
                None
            } else {
                process::out_of_memory_kills()
            },
        }
    }

    /// Whether it is not the process that the user named.
    pub fn is_descendant(&self) -> bool {
        self.descent.is_some()
    }

    /// About how many blocks it has from its parent, if it is a fork.
    fn inherited(&self) -> Option<u64> {
        self.descent?.inherited
    }

    /// Whether it was forked, and runs its parent's program.
    fn is_fork(&self) -> bool {
        self.inherited().is_some()
    }

    /// Its own live blocks and those that it inherited.
    fn blocks(&self) -> u64 {
        self.inherited().unwrap_or(0) + self.recorder.live_blocks()
    }

    /// Whether it is in the recording.
    pub fn is_listed(&self) -> bool {
        self.young.is_none()
    }

    /// Its part of the recording. It must be listed.
    fn recorded<'a>(&self, writer: &'a Writer) -> &'a recording::Process {
        &writer.recording().processes[self.recorder.process]
    }

    /// Adds the process to the recording, unless it is there.
    pub fn list(&mut self, writer: &mut Writer) {
        let Some(mut identity) = self.young.take() else {
            return;
        };
        // A forked child's own title would hide which program it is.
        if self.is_descendant() && !self.is_fork() && self.image.agent_started() {
            let command = process::command_line(self.pid).unwrap_or(identity.command);
            identity.command = self.image.program.own_words(command);
        }
        self.recorder.begin(identity, writer);
        let index = self.recorder.process;
        let role = Role {
            is_fork: self.is_fork(),
            is_systems: self.image.program.is_systems,
        };
        writer.update(index, Update::Role(role));
        match self.descent {
            Some(descent) => writer.update(index, Update::Parent(descent.parent as u32)),
            None => writer.flush(),
        }
    }

    /// Makes it the process with this index, which an earlier recorder added.
    pub fn resume(&mut self, index: usize, writer: &Writer) {
        self.young = None;
        self.recorder.resume(index, writer.recording());
    }

    /// Its program and arguments.
    pub fn command<'a>(&'a self, writer: &'a Writer) -> &'a [String] {
        match &self.young {
            Some(identity) => &identity.command,
            None => &self.recorded(writer).identity.command,
        }
    }

    /// The descent of a child of its own.
    pub fn descent_of_child(&self, is_fork: bool) -> Descent {
        let parent = match self.descent {
            Some(descent) if !self.is_listed() => descent.parent,
            _ => self.recorder.process,
        };
        Descent {
            parent,
            inherited: is_fork.then(|| self.blocks()),
        }
    }

    /// What the process has said of how it will end.
    pub fn announced_end(&self) -> Option<&ledger::ExitContext> {
        (self.state == State::Exiting).then(|| &self.image.header().exit)
    }

    /// Tells the agent of the allocators in the libraries that are new.
    pub fn list_allocators(&mut self, context: &mut Context) {
        // The libraries that the kernel shows are then the emulator's.
        if self.image.program.guest.is_some() {
            return;
        }
        let header = self.image.header();
        let libc = header.layout.libc.get().start;
        let new = self.recorder.libraries().take_new(self.pid, Some(libc));
        Functions::write_all(&context.functions.of_libraries(new), header);
    }

    fn has_unseen_children(&self) -> bool {
        self.had_unseen_children || self.image.header().counts.unseen_children.load(Relaxed) > 0
    }

    /// Whether an agent is at work in it, and its tables are whole.
    fn is_tracking(&self) -> bool {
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
        *self = Execution {
            has_followed: self.has_followed,
            had_unseen_children: self.has_unseen_children(),
            ..Execution::new(next, command, self.pid, descent, context)
        };
        if !self.is_descendant() {
            self.list(writer);
        }
        true
    }
}
