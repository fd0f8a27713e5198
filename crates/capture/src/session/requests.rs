//! Answers the requests in an agent's mailbox. The thread that asks is waiting meanwhile.

use super::context::Context;
use super::execution::Execution;
use super::image::Image;
use super::member::{Handle, Member};
use super::observer::Observer;
use ledger::{Header, Mailbox, Request};
use process::Spawned;
use recording::{BlindSpot, Entry, Writer};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Instant;

/// What a request means for the family.
#[derive(Default)]
pub struct FamilyChange {
    pub born: Option<Member>,
    /// A child that is not going to run the program that it announced, or any that is followed.
    pub cancelled: Option<u32>,
}

/// Lets an agent that gave up on the recorder ask again. A request from before is void.
fn welcome_back(mailbox: &Mailbox) {
    if let Some(request) = mailbox.pending() {
        mailbox.text.set([]);
        mailbox.finish(request);
    }
    mailbox.absent.store(0, Release);
}

/// Whether the request comes from a child that still shares the process's ledger.
fn is_from_child(header: &Header) -> bool {
    header.mailbox.process.load(Relaxed) != header.pid.load(Relaxed)
}

/// Has a forked child go on sampling as its parent does.
fn inherit_rate(child: &Header, parent: &Header) {
    child.interval.store(parent.interval.load(Relaxed), Relaxed);
    let adapts = parent.interval_adapts.load(Relaxed);
    child.interval_adapts.store(adapts, Relaxed);
}

impl Member {
    /// Notices the process's end, or answers its request.
    pub fn attend(
        &mut self,
        context: &mut Context,
        writer: &mut Writer,
        observer: &impl Observer,
    ) -> FamilyChange {
        self.notice_end(context, writer);
        let shared = self.execution.image.shared.clone();
        let header = shared.ledger().header();
        let mailbox = &header.mailbox;
        if mailbox.absent.load(Acquire) != 0 {
            welcome_back(mailbox);
        }
        let Some(request) = mailbox.pending() else {
            return FamilyChange::default();
        };
        if self.end.is_some() {
            return FamilyChange::default();
        }
        let change = match self.answer(request, header, context, writer, observer) {
            Ok(change) => change,
            Err(spot) => {
                writer.push(Entry::BlindSpot(spot));
                // The process goes on, and must not be let go as if it still had the agent.
                let loses_agent = request == Request::Exec && !is_from_child(header);
                FamilyChange {
                    born: None,
                    cancelled: (loses_agent && self.execution.is_descendant()).then_some(self.pid),
                }
            }
        };
        mailbox.finish(request);
        process::wake(&mailbox.request);
        self.last_request = Instant::now();
        change
    }

    /// The error says why a child or the next program cannot be followed.
    fn answer(
        &mut self,
        request: Request,
        header: &Header,
        context: &mut Context,
        writer: &mut Writer,
        observer: &impl Observer,
    ) -> Result<FamilyChange, BlindSpot> {
        let mailbox = &header.mailbox;
        let is_from_child = is_from_child(header);
        let mut change = FamilyChange::default();
        match request {
            Request::Exit => self.execution.exiting(context, writer, observer),
            Request::Shedding => self.execution.scan_before_shedding(context, writer),
            Request::Libraries => self.execution.list_allocators(context),
            Request::Exec if !is_from_child => self.prepare_exec(mailbox, context)?,
            Request::ExecFailed if !is_from_child => self.execution.next = None,
            Request::ExecFailed => {
                change.cancelled = Some(process::asking_child(self.pid, mailbox));
            }
            Request::Exec | Request::Spawned | Request::Forked => {
                let is_fork = request == Request::Forked;
                let forked = is_fork.then_some(&self.execution.image.program);
                let spawned = context.follower.follow(self.pid, forked, mailbox);
                self.execution.has_followed = true;
                if let Some(spawned) = spawned? {
                    change.born = Some(self.adopt(spawned, is_fork, context, writer));
                }
            }
        }
        Ok(change)
    }

    /// Makes the ledger for the program that the process itself is about to run.
    fn prepare_exec(&mut self, mailbox: &Mailbox, context: &mut Context) -> Result<(), BlindSpot> {
        if context.attached && !self.execution.is_descendant() {
            // An attached process's end tells of its `exec`, which may yet fail.
            mailbox.text.set([]);
            return Ok(());
        }
        let next = context.follower.successor(self.pid, mailbox)?;
        self.execution.next = next.map(|(program, shared)| context.image(program, shared).listen());
        Ok(())
    }

    /// Makes a member of a new child.
    fn adopt(
        &mut self,
        spawned: Spawned,
        is_fork: bool,
        context: &mut Context,
        writer: &Writer,
    ) -> Member {
        let Spawned {
            pid,
            program,
            shared,
            process,
        } = spawned;
        let parent = &mut self.execution;
        let command = if is_fork {
            parent.command(writer).to_vec()
        } else {
            process::first_command_line(pid).unwrap_or_else(|| program.command())
        };
        let mut image = if is_fork {
            let functions = parent.image.functions.clone();
            Image::new(program, shared, functions, &context.options)
        } else {
            context.image(program, shared)
        };
        image.late = is_fork && parent.image.late;
        let descent = parent.descent_of_child(is_fork);
        let mut execution = Execution::new(image, command, pid, Some(descent), context);
        if is_fork {
            execution.recorder.inherit(&mut parent.recorder);
            inherit_rate(execution.image.header(), parent.image.header());
        }
        let mut child = Member::new(pid, Handle::Foreign(process), execution, None);
        child.is_original = self.is_original && is_fork;
        child
    }
}
