//! One of the processes that a session records, and its agent's requests.

use super::image::Image;
use super::watch::Watch;
use super::{Context, Observer};
use crate::control;
use ledger::{Mailbox, Request};
use process::{Child, Foreign, Spawned};
use recording::{End, Entry, Writer};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

pub enum Target {
    Child(Child),
    Foreign(Foreign),
}

pub struct Member {
    pub pid: u32,
    pub watch: Watch,
    pub server: Option<control::Server>,
    pub end: Option<End>,
    /// Whether it is the process that the user named, or was forked from that and runs the same program.
    pub is_original: bool,
    target: Target,
    last_request: Instant,
}

/// What a request means for the family.
#[derive(Default)]
pub struct News {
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

impl Member {
    pub fn new(pid: u32, target: Target, watch: Watch, server: Option<control::Server>) -> Self {
        Member {
            pid,
            watch,
            server,
            end: None,
            is_original: true,
            target,
            last_request: Instant::now(),
        }
    }

    /// Notices the process's end, or answers its request.
    pub fn attend(
        &mut self,
        context: &mut Context,
        writer: &mut Writer,
        observer: &impl Observer,
    ) -> News {
        loop {
            self.end = match &mut self.target {
                Target::Child(child) => child.poll(),
                Target::Foreign(foreign) => foreign.poll(self.watch.announced_end()),
            };
            if !self.watch.follow_exec(self.end.is_some(), context, writer) {
                break;
            }
            self.is_original &= self.watch.descent.is_none();
        }
        let shared = self.watch.image.shared.clone();
        let mailbox = &shared.ledger().header().mailbox;
        if mailbox.absent.load(Acquire) != 0 {
            welcome_back(mailbox);
        }
        let Some(request) = mailbox.pending().filter(|_| self.end.is_none()) else {
            return News::default();
        };
        let news = self
            .answer(request, context, writer, observer)
            .unwrap_or_else(|spot| {
                writer.push(Entry::BlindSpot(spot));
                // The process goes on, and must not be let go as if it still had the agent.
                let is_own = request == Request::Exec && self.child_that_asks().is_none();
                News {
                    born: None,
                    cancelled: (is_own && self.watch.descent.is_some()).then_some(self.pid),
                }
            });
        mailbox.finish(request);
        process::wake(&mailbox.request);
        self.last_request = Instant::now();
        news
    }

    fn child_that_asks(&self) -> Option<u32> {
        let header = self.watch.image.header();
        Some(header.mailbox.process.load(Relaxed))
            .filter(|asker| *asker != header.pid.load(Relaxed))
    }

    fn answer(
        &mut self,
        request: Request,
        context: &mut Context,
        writer: &mut Writer,
        observer: &impl Observer,
    ) -> Result<News, recording::BlindSpot> {
        let (shared, child) = (self.watch.image.shared.clone(), self.child_that_asks());
        let (mailbox, mut news) = (&shared.ledger().header().mailbox, News::default());
        match (request, child) {
            (Request::Exit, _) => self.watch.exiting(context, writer, observer),
            (Request::Shedding, _) => self.watch.scan_before_shedding(context, writer),
            (Request::Libraries, _) => self.watch.list_allocators(context),
            // An attached process's end tells of its `exec`, which may yet fail.
            (Request::Exec, None) if context.attached && self.watch.descent.is_none() => {
                mailbox.text.set([])
            }
            (Request::Exec, None) => {
                let next = context.follower.successor(self.pid, mailbox)?;
                self.watch.next =
                    next.map(|(program, shared)| context.image(program, shared).listen());
            }
            (Request::ExecFailed, None) => self.watch.next = None,
            (Request::ExecFailed, Some(_)) => {
                news.cancelled = Some(process::asking_child(self.pid, mailbox))
            }
            (Request::Exec | Request::Spawned | Request::Forked, _) => {
                let forked = (request == Request::Forked).then_some(&self.watch.image.program);
                let spawned = context.follower.follow(self.pid, forked, mailbox);
                self.watch.has_followed = true;
                news.born = spawned?.map(|spawned| {
                    self.adopt(spawned, request == Request::Forked, context, writer)
                });
            }
        }
        Ok(news)
    }

    fn adopt(
        &mut self,
        spawned: Spawned,
        is_fork: bool,
        context: &mut Context,
        writer: &Writer,
    ) -> Member {
        let (
            Spawned {
                pid,
                program,
                shared,
                process,
            },
            parent,
        ) = (spawned, &mut self.watch);
        let (command, mut image) = match is_fork {
            true => (
                parent.command(writer).to_vec(),
                Image::new(
                    program,
                    shared,
                    parent.image.functions.clone(),
                    &context.options,
                ),
            ),
            false => (
                process::first_command_line(pid).unwrap_or_else(|| program.command()),
                context.image(program, shared),
            ),
        };
        image.late = is_fork && parent.image.late;
        let mut watch = Watch::new(
            image,
            command,
            pid,
            Some(parent.descent_of_child(is_fork)),
            context,
        );
        if is_fork {
            watch.recorder.inherit(&mut parent.recorder);
            let (own, parents) = (watch.image.header(), parent.image.header());
            own.interval.store(parents.interval.load(Relaxed), Relaxed);
            own.interval_adapts
                .store(parents.interval_adapts.load(Relaxed), Relaxed);
        }
        Member {
            is_original: self.is_original && is_fork,
            ..Member::new(pid, Target::Foreign(process), watch, None)
        }
    }

    /// Does the routine work, and returns how long that may now wait.
    pub fn poll(&mut self, context: &mut Context, writer: &mut Writer) -> Duration {
        context
            .questions
            .serve(self.pid, self.watch.image.shared.ledger());
        let was_listed = self.watch.is_listed();
        // An exit or an `exec` follows a request at once, and neither rings the bell.
        let soon = self.last_request.elapsed() / 2 + Duration::from_micros(500);
        let rest = self.watch.poll(context, writer);
        if !was_listed && self.watch.is_listed() && self.server.is_none() {
            self.server = control::Server::claim(self.pid).ok();
        }
        if self.watch.descent.is_none() {
            rest.min(soon)
        } else {
            rest
        }
    }

    /// Completes its part of the recording, and returns how it ended.
    pub fn finish(self, context: &mut Context, writer: &mut Writer) -> End {
        let end = self.end.unwrap_or(End::Running);
        let had_children = matches!(&self.target, Target::Child(child) if child.had_children());
        self.watch.finish(&end, had_children, context, writer);
        end
    }
}
