//! One of the processes that a session records.

use super::watch::{Image, Watch};
use super::{Observer, Options};
use crate::control;
use crate::os::{self, Agent, Child, Foreign, Spawned};
use recording::{End, Update, Writer};
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

pub enum Target {
    /// The agent must stay loadable, for when the child runs another program.
    Child(Child, #[allow(dead_code)] Agent),
    Foreign(Foreign),
}

pub struct Member {
    pub pid: u32,
    pub watch: Watch,
    pub server: Option<control::Server>,
    pub end: Option<End>,
    target: Target,
    last_request: Instant,
}

impl Member {
    pub fn new(pid: u32, target: Target, watch: Watch, server: Option<control::Server>) -> Self {
        Member { pid, watch, server, end: None, target, last_request: Instant::now() }
    }

    /// Notices the process's end, or answers its request. Returns a child that it has made.
    pub fn attend(
        &mut self,
        options: Options,
        writer: &mut Writer,
        observer: &impl Observer,
    ) -> Option<Member> {
        loop {
            self.end = match &mut self.target {
                Target::Child(child, _) => child.poll(),
                Target::Foreign(foreign) => foreign.poll(self.watch.announced_status()),
            };
            if !self.watch.follow_exec(self.end.is_some(), writer) {
                break;
            }
        }
        let shared = self.watch.ledger();
        let mailbox = &shared.ledger().header().mailbox;
        let request = mailbox.pending().filter(|_| self.end.is_none())?;
        let child =
            self.watch.answer(request, writer, observer).map(|child| self.adopt(child, options, writer));
        mailbox.request.store(0, Release);
        os::wake(&mailbox.request);
        self.last_request = Instant::now();
        child
    }

    fn adopt(
        &self,
        Spawned { pid, program, shared, process }: Spawned,
        options: Options,
        writer: &mut Writer,
    ) -> Member {
        let command =
            os::command_line(pid).unwrap_or_else(|| vec![program.path.to_string_lossy().into_owned()]);
        let watch = Watch::new(Image::new(program, shared, options), command, pid, false, options, writer);
        writer.update(watch.process(), Update::Parent(self.watch.process() as u32));
        Member::new(pid, Target::Foreign(process), watch, control::Server::claim(pid).ok())
    }

    /// Does the routine work, and returns how long that may now wait.
    pub fn poll(&mut self, writer: &mut Writer) -> Duration {
        // An exit or an `exec` follows a request at once, and neither rings the bell.
        let soon = self.last_request.elapsed() / 2 + Duration::from_micros(500);
        self.watch.poll(writer).min(soon)
    }

    /// Completes its part of the recording, and returns how it ended.
    pub fn finish(self, writer: &mut Writer) -> End {
        let end = self.end.unwrap_or(End::Running);
        self.watch.finish(
            &end,
            matches!(&self.target, Target::Child(child, _) if child.had_children()),
            writer,
        );
        end
    }
}
