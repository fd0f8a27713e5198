//! Takes in the workers that a server had before the attach, and names its other descendants.
//!
//! A worker is a descendant that runs the same file. They are taken in one at a time, so that those
//! which are watched already do not wait for the recorder meanwhile.

use super::Context;
use super::image::Image;
use super::member::{Member, Target};
use super::watch::{Descent, Watch};
use crate::{blind, control};
use process::{Foreign, targets};
use recording::{Entry, Writer};
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// A worker may fork before it is taken in, so the descendants are listed again, up to this often.
const LISTINGS: u32 = 4;
/// Other descendants are what the user meant if they have this much memory, and more than the watched ones.
const NOTABLE_BYTES: u64 = 8 << 20;

pub struct Workers {
    server: u32,
    listings: u32,
    seen: FxHashSet<u32>,
    /// Each with its parent, which comes before it.
    waiting: VecDeque<(u32, u32)>,
    others: Vec<u32>,
}

fn take_in(
    pid: u32,
    parent: usize,
    context: &mut Context,
    writer: &mut Writer,
) -> Result<Member, String> {
    let program = process::check_attachable(pid)?;
    let server = control::Server::claim(pid).map_err(|_| "another unbury tracks it")?;
    let process = Target::Foreign(Foreign::open(pid)?.into_descendant());
    let command = process::command_line(pid).unwrap_or_else(|| program.command());
    let image = Image::attached(pid, program, &mut context.roster, &context.options)?;
    let mut watch = Watch::new(
        image,
        command,
        pid,
        Some(Descent {
            parent,
            inherited: None,
        }),
        context,
    );
    watch.list(writer);
    Ok(Member::new(pid, process, watch, Some(server)))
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
        let descendants = targets::descendants(self.server, &process::parents());
        for (pid, parent) in descendants
            .into_iter()
            .filter(|(pid, _)| self.seen.insert(*pid))
        {
            match follows && process::run_one_program(self.server, pid) {
                true => self.waiting.push_back((pid, parent)),
                false => self.others.push(pid),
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
        if members.iter().any(|member| member.pid == pid) || process::is_being_followed(pid) {
            return true;
        }
        let parent = members
            .iter()
            .find(|member| member.pid == parent && member.watch.is_listed());
        let parent = parent.map_or(0, |member| member.watch.recorder.process);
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
        for (pid, _) in &self.waiting {
            writer.push(Entry::BlindSpot(blind::worker_unwatched(
                *pid,
                "the watching ended first",
            )));
        }
        let unwatched = self
            .others
            .iter()
            .filter(|pid| members.iter().all(|member| member.pid != **pid));
        let others: Vec<_> = unwatched
            .filter_map(|pid| Some((targets::name_of(*pid)?, *pid)))
            .collect();
        let Some(server) = writer
            .recording()
            .processes
            .first()
            .filter(|_| !others.is_empty())
        else {
            return;
        };
        let theirs: u64 = others
            .iter()
            .filter_map(|(_, pid)| process::private_bytes(*pid))
            .sum();
        let watched: u64 = members
            .iter()
            .filter_map(|member| process::private_bytes(member.pid))
            .sum();
        let is_launcher = context.options.follow && theirs >= NOTABLE_BYTES.max(watched);
        let spot = blind::other_programs(
            server.name(),
            &others,
            is_launcher || server.identity.is_shell,
        );
        writer.push(Entry::BlindSpot(spot));
    }
}
