//! Goes on with the recording of a background recorder that was killed.
//!
//! The agent keeps counting without a recorder, and its ledger names the recording's file. So the
//! next recorder reads that file, takes the ledger over, and adds what happened meanwhile as one
//! long tick.

use super::Session;
use super::context::Context;
use super::execution::{Descent, Execution};
use super::function_cache::FunctionCache;
use super::image::Image;
use super::member::{Handle, Member};
use super::options::Options;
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

/// Takes over the ledger of a process of the recording.
fn adopt(
    orphan: Orphan,
    process: &Process,
    cache: &mut FunctionCache,
    options: &Options,
) -> Option<(Image, Foreign)> {
    let pid = process.identity.pid;
    let program = process::check_attachable(pid).ok()?;
    let foreign = Foreign::open(pid).ok()?;
    let functions = cache.of_program(&program, options);
    let shared = orphan.adopt()?;
    let image = Image::resumed(program, shared, functions, process.identity.attached);
    Some((image, foreign))
}

impl Session {
    /// Lets a later recorder go on in this file, should this one be killed.
    pub fn allow_successor(&self, file: &Path) {
        let path = std::path::absolute(file).unwrap_or_default();
        let bytes = path.into_os_string().into_encoded_bytes();
        self.first.header().succession.file.set(bytes);
    }

    /// Takes the place of a killed recorder. Returns its recording, to be passed to
    /// [`Session::record`], and that one's file.
    pub fn resume(pid: u32, options: Options) -> Option<(Self, Recording, PathBuf)> {
        let path = orphaned_file(pid)?;
        let file = File::open(&path).ok()?;
        let mut recording = recording::file::read(BufReader::new(file)).ok()?;
        let process = recording.processes.first()?;
        if process.identity.pid != pid || process.end.is_some() {
            return None;
        }
        let orphan = orphan_of(process)?;
        // Of two that came at once, only one gets this.
        let server = control::Server::claim(pid).ok()?;
        let mut cache = FunctionCache::default();
        let (first, foreign) = adopt(orphan, process, &mut cache, &options)?;
        let command = process.identity.command.clone();
        recording
            .apply(Entry::BlindSpot(blind::recorder_replaced()))
            .ok()?;
        let follower = Follower::new(pid, options.agents, None);
        let session = Session {
            context: Context::new(options, true, follower, cache),
            handle: Handle::Foreign(foreign),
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
            .and_then(|orphan| adopt(orphan, process, &mut context.functions, &context.options));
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
        let command = process.identity.command.clone();
        let mut execution = Execution::new(image, command, pid, Some(descent), context);
        execution.resume(index, writer);
        let server = control::Server::claim(pid).ok();
        let handle = Handle::Foreign(foreign.into_descendant());
        let mut member = Member::new(pid, handle, execution, server);
        member.is_original = is_original;
        members.push(member);
    }
    members
}
