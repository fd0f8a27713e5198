//! Facts about a process, from `/proc`.

mod modules;
mod origin;
mod pools;
mod status;

pub use modules::identify_module;
pub use origin::is_systems;
pub use pools::pool_switch;
pub use status::{STATE, Status, stat_field, status_field};

use super::trace::live_thread;
use super::{maps, namespace, peek, procfs, socket};
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::path::{Path, PathBuf};

/// A file about a process's memory. Once its first thread has ended, only the others have those.
pub fn read_of(pid: u32, name: &str) -> io::Result<Vec<u8>> {
    let first = std::fs::read(format!("/proc/{pid}/{name}"));
    if first.as_ref().is_ok_and(|bytes| !bytes.is_empty()) {
        return first;
    }
    let thread = live_thread(pid);
    if thread == pid {
        return first;
    }
    std::fs::read(format!("/proc/{thread}/{name}"))
}

/// The link to the file that a process runs.
pub fn executable(pid: u32) -> PathBuf {
    format!("/proc/{}/exe", live_thread(pid)).into()
}

/// Whether a thread is gone or a zombie.
pub fn has_ended(thread: u32) -> bool {
    stat_field(thread, STATE).is_none_or(|state| state == "Z" || state == "X")
}

/// Whether a signal has stopped the process.
pub fn is_stopped(pid: u32) -> bool {
    stat_field(pid, STATE).is_some_and(|state| state == "T")
}

pub fn thread_name(pid: u32, thread: u32) -> Option<String> {
    let line = procfs::text(format!("/proc/{pid}/task/{thread}/comm"))?;
    Some(line.trim_ascii_end().to_owned())
}

/// The process that has a thread.
pub fn process_of(thread: u32) -> Option<u32> {
    status_field(thread, "Tgid")?.parse().ok()
}

/// A scan traces its copy of a process, and has the kernel kill that first if memory runs out.
fn is_copy(pid: u32) -> bool {
    let score = std::fs::read(format!("/proc/{pid}/oom_score_adj"));
    score.is_ok_and(|score| score == b"1000\n")
        && status_field(pid, "TracerPid").is_some_and(|tracer| tracer != "0")
}

/// Every process but this one and the copies that a scan is reading.
pub fn process_ids() -> impl Iterator<Item = u32> {
    procfs::entries("/proc".into())
        .filter_map(|entry| procfs::number_of(&entry))
        .filter(|pid| *pid != std::process::id() && !is_copy(*pid))
}

/// Whether a process goes by this name: its own, its first argument's or its file's.
pub fn is_named(pid: u32, name: &str) -> bool {
    thread_name(pid, pid).as_deref() == Some(name)
        || command_line(pid).is_some_and(|command| goes_by(command[0].as_ref(), name))
        || executable(pid)
            .read_link()
            .is_ok_and(|path| goes_by(&path, name))
}

fn goes_by(path: &Path, name: &str) -> bool {
    path == Path::new(name) || path.file_name() == Some(name.as_ref())
}

/// Whether the agent is tracking in a process.
pub fn is_tracked(pid: u32) -> bool {
    socket::recorder_of(pid).is_some() || owns_ledger(pid)
}

/// A child of a tracked process has the mappings too, but the ledger names its owner.
pub fn owns_ledger(pid: u32) -> bool {
    ledger_owner(pid).is_some_and(|owner| namespace::inner_id(&Status::of(pid)) == Some(owner))
}

/// The id in the ledger that a process has mapped beside an agent.
fn ledger_owner(pid: u32) -> Option<u32> {
    let areas = maps::read(pid).ok()?;
    if !areas.iter().any(|area| area.is_agent()) {
        return None;
    }
    let ledger = areas
        .iter()
        .find(|area| area.is_ledger() && area.offset == 0)?;
    let memory = File::open(format!("/proc/{}/mem", live_thread(pid))).ok()?;
    let address = ledger.range.start + offset_of!(ledger::Header, pid) as u64;
    peek::half_word(&memory, address)
}

/// The program and the arguments of a process.
pub fn command_line(pid: u32) -> Option<Vec<String>> {
    let bytes = read_of(pid, "cmdline").ok()?;
    // A server that rewrites its title pads it with NULs, or drops the last one.
    let end = bytes.iter().rposition(|byte| *byte != 0)? + 1;
    let words = bytes[..end].split(|byte| *byte == 0);
    Some(
        words
            .map(|word| String::from_utf8_lossy(word).into_owned())
            .collect(),
    )
}

/// This machine's name.
pub fn host_name() -> String {
    let name = nix::unistd::gethostname().ok();
    let name = name.as_ref().and_then(|name| name.to_str());
    name.unwrap_or("localhost").trim().to_owned()
}
