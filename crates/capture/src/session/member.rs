//! One of the processes that a session records.

use super::context::Context;
use super::execution::Execution;
use super::observer::Observer;
use crate::control;
use process::{Child, Foreign};
use recording::{End, Writer};
use std::time::{Duration, Instant};

/// After a request the rests begin at this length, and grow with the time since.
const SHORTEST_REST: Duration = Duration::from_micros(500);

/// What tells how a process has ended.
pub enum Handle {
    Child(Child),
    Foreign(Foreign),
}

pub struct Member {
    pub pid: u32,
    /// The program that it runs now.
    pub execution: Execution,
    /// Where other unbury commands reach its recorder, once it is in the recording.
    pub server: Option<control::Server>,
    pub end: Option<End>,
    /// Whether it is the process that the user named, or was forked from that and runs the same
    /// program.
    pub is_original: bool,
    handle: Handle,
    /// When its agent's last request was answered.
    pub last_request: Instant,
}

impl Member {
    pub fn new(
        pid: u32,
        handle: Handle,
        execution: Execution,
        server: Option<control::Server>,
    ) -> Self {
        Member {
            pid,
            execution,
            server,
            end: None,
            is_original: true,
            handle,
            last_request: Instant::now(),
        }
    }

    /// Notices that the process has ended, or has become another program.
    pub fn notice_end(&mut self, context: &mut Context, writer: &mut Writer) {
        loop {
            self.end = match &mut self.handle {
                Handle::Child(child) => child.poll(),
                Handle::Foreign(foreign) => foreign.poll(self.execution.announced_end()),
            };
            let has_ended = self.end.is_some();
            if !self.execution.follow_exec(has_ended, context, writer) {
                break;
            }
            if self.execution.is_descendant() {
                self.is_original = false;
            }
        }
    }

    /// Does the routine work, and returns how long that may now wait.
    pub fn poll(
        &mut self,
        context: &mut Context,
        writer: &mut Writer,
        observer: &impl Observer,
    ) -> Duration {
        let ledger = self.execution.image.shared.ledger();
        let symbols = &*context.options.symbols;
        context.frame_queries.serve(self.pid, ledger, symbols);
        let was_listed = self.execution.is_listed();
        // An exit or an `exec` follows a request at once, and neither rings the bell.
        let soon = self.last_request.elapsed() / 2 + SHORTEST_REST;
        let rest = self.execution.poll(context, writer, observer);
        if !was_listed && self.execution.is_listed() && self.server.is_none() {
            self.server = control::Server::claim(self.pid).ok();
        }
        if self.execution.is_descendant() {
            rest
        } else {
            rest.min(soon)
        }
    }

    /// Completes its part of the recording, and returns how it ended.
    pub fn finish(self, context: &mut Context, writer: &mut Writer) -> End {
        let end = self.end.unwrap_or(End::Running);
        let had_children = matches!(&self.handle, Handle::Child(child) if child.had_children());
        self.execution.finish(&end, had_children, context, writer);
        end
    }
}
