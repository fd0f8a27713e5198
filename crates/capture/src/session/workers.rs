//! Takes in the workers that a server had before the attach, and names its other descendants.
//!
//! A worker is a descendant that runs the same file. They are taken in one at a time, so that those
//! which are watched already do not wait for the recorder meanwhile.

use super::context::Context;
use super::execution::{Descent, Execution};
use super::image::Image;
use super::member::{Handle, Member};
use crate::{blind, control};
use process::{AttachError, Foreign, targets};
use recording::{Entry, Writer};
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// A worker may fork before it is taken in, so the descendants are listed again, up to this often.
const LISTINGS: u32 = 4;
/// Other descendants are what the user meant if they have this much memory, and more than the
/// watched ones.
const NOTABLE_BYTES: u64 = 8 << 20;

/// The descendants of a server that was attached to.
pub struct Workers {
    server: u32,
    /// How often they were listed.
    listings: u32,
    seen: FxHashSet<u32>,
    /// The workers to take in, each with its parent, which comes before it.
    waiting: VecDeque<(u32, u32)>,
    /// The descendants that are no workers.
    others: Vec<u32>,
}

/// Why a worker is not watched.
#[derive(Debug, thiserror::Error)]
enum Unwatched {
    #[error(transparent)]
    Attach(#[from] AttachError),
    #[error("another unbury tracks it")]
    TrackedAlready,
    #[error("the watching ended first")]
    TooLate,
}

/// Attaches to a worker. `parent` is an index in the recording.
fn take_in(
    pid: u32,
    parent: usize,
    context: &mut Context,
    writer: &mut Writer,
) -> Result<Member, Unwatched> {
    let program = process::check_attachable(pid)?;
    let server = control::Server::claim(pid).map_err(|_| Unwatched::TrackedAlready)?;
    let handle = Handle::Foreign(Foreign::open(pid)?.into_descendant());
    let command = process::command_line(pid).unwrap_or_else(|| program.command());
    let image = Image::attached(pid, program, &mut context.functions, &context.options)?;
    let descent = Descent {
        parent,
        inherited: None,
    };
    let mut execution = Execution::new(image, command, pid, Some(descent), context);
    execution.list(writer);
    Ok(Member::new(pid, handle, execution, Some(server)))
}

fn is_member(members: &[Member], pid: u32) -> bool {
    members.iter().any(|member| member.pid == pid)
}

fn private_bytes(pids: impl Iterator<Item = u32>) -> u64 {
    pids.filter_map(process::private_bytes).sum()
}

impl Workers {
    pub fn of(server: u32) -> Self {
        Workers {
            server,
            listings: 0,
            seen: FxHashSet::default(),
            waiting: VecDeque::new(),
            others: Vec::new(),
        }
    }

    fn list(&mut self, follows: bool) {
        self.listings += 1;
        for (pid, parent) in targets::descendants(self.server, &process::parents()) {
            if !self.seen.insert(pid) {
                continue;
            }
            if follows && process::run_one_program(self.server, pid) {
                self.waiting.push_back((pid, parent));
            } else {
                self.others.push(pid);
            }
        }
    }

    /// Takes in the next worker. False if none is left.
    pub fn step(
        &mut self,
        members: &mut Vec<Member>,
        context: &mut Context,
        writer: &mut Writer,
    ) -> bool {
        if self.waiting.is_empty() && self.listings < LISTINGS {
            self.list(context.options.follow);
        }
        let Some((pid, parent)) = self.waiting.pop_front() else {
            return false;
        };
        // One that was forked since the attach tells of itself.
        if is_member(members, pid) || process::is_being_followed(pid) {
            return true;
        }
        let parent = members
            .iter()
            .find(|member| member.pid == parent && member.execution.is_listed());
        // The server, which is the first process, stands in for a parent that is not recorded.
        let parent = parent.map_or(0, |member| member.execution.recorder.process);
        match take_in(pid, parent, context, writer) {
            Ok(member) => members.push(member),
            // It has ended, or was forked only to run another program.
            Err(_) if !process::run_one_program(self.server, pid) => self.others.push(pid),
            Err(why) => writer.push(Entry::BlindSpot(blind::worker_unwatched(pid, &why))),
        }
        true
    }

    /// Names the descendants that are not watched.
    pub fn conclude(self, members: &[Member], context: &Context, writer: &mut Writer) {
        for (pid, _) in self.waiting {
            let spot = blind::worker_unwatched(pid, &Unwatched::TooLate);
            writer.push(Entry::BlindSpot(spot));
        }
        let others: Vec<_> = self
            .others
            .into_iter()
            .filter(|pid| !is_member(members, *pid))
            .filter_map(|pid| Some((targets::name_of(pid)?, pid)))
            .collect();
        if others.is_empty() {
            return;
        }
        let Some(server) = writer.recording().processes.first() else {
            return;
        };
        let theirs = private_bytes(others.iter().map(|(_, pid)| *pid));
        let watched = private_bytes(members.iter().map(|member| member.pid));
        let is_launcher = context.options.follow && theirs >= NOTABLE_BYTES.max(watched);
        let is_severe = is_launcher || server.identity.is_shell;
        let spot = blind::other_programs(server.name(), &others, is_severe);
        writer.push(Entry::BlindSpot(spot));
    }
}
