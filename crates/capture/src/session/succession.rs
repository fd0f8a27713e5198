//! Goes on with the recording of a background recorder that was killed.
//!
//! The agent keeps counting without a recorder, and its ledger names the recording's file. So the next
//! recorder reads that file, takes the ledger over, and adds what happened meanwhile as one long tick.

use super::image::Image;
use super::member::{Member, Target};
use super::roster::Roster;
use super::watch::{Descent, Watch};
use super::{Context, Options, Session};
use crate::{blind, control};
use process::{Follower, Foreign, Orphan};
use recording::{End, Entry, Process, Recording, Update, Writer};
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

/// The file of a process whose background recorder was killed. The process could name any file, so
/// this must be the user's own.
pub fn orphaned_file(pid: u32) -> Option<PathBuf> {
    let file = Orphan::find(pid)?.file;
    (file.is_file() && process::is_own_file(&file).ok()?).then_some(file)
}

/// The ledger of a process of the recording, if that is still the same tracking of it.
fn orphan_of(process: &Process) -> Option<Orphan> {
    Orphan::find(process.identity.pid).filter(|orphan| orphan.began == process.identity.began)
}

fn adopt(
    orphan: Orphan,
    process: &Process,
    roster: &mut Roster,
    options: &Options,
) -> Option<(Image, Foreign)> {
    let pid = process.identity.pid;
    let program = process::check_attachable(pid).ok()?;
    let foreign = Foreign::open(pid).ok()?;
    let functions = roster.functions(&program, options);
    Some((
        Image::resumed(
            program,
            orphan.adopt()?,
            functions,
            process.identity.attached,
        ),
        foreign,
    ))
}

impl Session {
    /// Lets a later recorder go on in this file, should this one be killed.
    pub fn allow_successor(&self, file: &Path) {
        let path = std::path::absolute(file)
            .unwrap_or_default()
            .into_os_string();
        self.first
            .header()
            .succession
            .file
            .set(path.into_encoded_bytes());
    }

    /// Takes the place of a killed recorder. Returns its recording, to be passed to [`Session::record`],
    /// and that one's file.
    pub fn resume(pid: u32, options: Options) -> Option<(Self, Recording, PathBuf)> {
        let path = orphaned_file(pid)?;
        let mut recording = recording::file::read(BufReader::new(File::open(&path).ok()?)).ok()?;
        let process = recording
            .processes
            .first()
            .filter(|first| first.identity.pid == pid && first.end.is_none())?;
        let orphan = orphan_of(process)?;
        // Of two that came at once, only one gets this.
        let server = control::Server::claim(pid).ok()?;
        let mut roster = Roster::default();
        let (first, foreign) = adopt(orphan, process, &mut roster, &options)?;
        let command = process.identity.command.clone();
        recording
            .apply(Entry::BlindSpot(blind::recorder_replaced()))
            .ok()?;
        let follower = Follower::new(pid, options.agents, None);
        let context = Context::new(options, true, follower, roster);
        let target = Target::Foreign(foreign);
        let session = Session {
            context,
            target,
            pid,
            first,
            command,
            server: Some(server),
            is_resumed: true,
        };
        Some((session, recording, path))
    }
}

/// Takes over the recording's other processes, and ends those that cannot be.
pub fn resume_descendants(context: &mut Context, writer: &mut Writer) -> Vec<Member> {
    let mut members = Vec::new();
    for index in 1..writer.recording().processes.len() {
        let process = &writer.recording().processes[index];
        if process.end.is_some() {
            continue;
        }
        let adopted = orphan_of(process)
            .and_then(|orphan| adopt(orphan, process, &mut context.roster, &context.options));
        let Some((image, foreign)) = adopted else {
            let spot = blind::lost_with_recorder(process.name());
            writer.push(Entry::BlindSpot(spot));
            writer.update(index, Update::End(End::Vanished));
            continue;
        };
        let pid = process.identity.pid;
        let parent = process.parent.unwrap_or(0) as usize;
        // How many blocks it inherited only decides how often it is scanned.
        let descent = Descent {
            parent,
            inherited: process.role.is_fork.then_some(0),
        };
        let is_original = process.role.is_fork;
        let mut watch = Watch::new(
            image,
            process.identity.command.clone(),
            pid,
            Some(descent),
            context,
        );
        watch.resume(index, writer);
        let server = control::Server::claim(pid).ok();
        let mut member = Member::new(
            pid,
            Target::Foreign(foreign.into_descendant()),
            watch,
            server,
        );
        member.is_original = is_original;
        members.push(member);
    }
    members
}
