//! The ledger of a process whose recorder was killed.
//!
//! The agent keeps no descriptor, and only root could open the file behind its mapping. So the
//! ledger is copied into a new file while all threads are still, and that is mapped in its place.

use super::borrow::Borrowed;
use super::process::owns_ledger;
use super::remote::Remote;
use super::shared::{LEDGER_NAME, SharedLedger};
use super::stop::Stopped;
use super::trace::{self, live_thread};
use super::{inject, limits, maps, peek, seccomp, socket};
use ledger::{Header, MAGIC, Succession, TEXT_LEN, Text};
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// How much is copied at a time. Parts that are all zeros stay holes in the new file.
const PART: u64 = 64 << 10;

/// The ledger of a process whose recorder was killed.
pub struct Orphan {
    pid: u32,
    /// What its recorder left in [`Succession`].
    pub began: u64,
    /// The recording that its recorder was writing.
    pub file: PathBuf,
}

/// The addresses of as much of the ledger as the agent has mapped.
fn mapped_range(areas: &[maps::Area]) -> Option<Range<u64>> {
    let mut pieces = areas
        .iter()
        .skip_while(|area| !area.is_ledger() || area.offset != 0);
    let mut range = pieces.next()?.range.clone();
    for piece in pieces {
        let goes_on = piece.is_ledger()
            && piece.range.start == range.end
            && piece.offset == range.end - range.start;
        if !goes_on {
            break;
        }
        range.end = piece.range.end;
    }
    Some(range)
}

fn copy(memory: &File, range: &Range<u64>, file: &File) -> io::Result<()> {
    for start in range.clone().step_by(PART as usize) {
        let mut bytes = vec![0; PART.min(range.end - start) as usize];
        memory.read_exact_at(&mut bytes, start)?;
        if bytes.iter().any(|byte| *byte != 0) {
            file.write_all_at(&bytes, start - range.start)?;
        }
    }
    Ok(())
}

/// Maps the file that the process has open as `descriptor` over `range`, as the agent would have
/// mapped it.
fn map_over(thread: &mut Borrowed, range: &Range<u64>, descriptor: u64) -> io::Result<()> {
    let len = range.end - range.start;
    let access = (libc::PROT_READ | libc::PROT_WRITE) as u64;
    let flags = (libc::MAP_SHARED | libc::MAP_FIXED | libc::MAP_NORESERVE) as u64;
    thread.system_call(
        libc::SYS_mmap,
        &[range.start, len, access, flags, descriptor, 0],
    )?;
    let _ = thread.system_call(
        libc::SYS_madvise,
        &[range.start, len, libc::MADV_DONTDUMP as u64],
    );
    if limits::locks_memory(thread.thread.as_raw() as u32) {
        let _ = thread.system_call(libc::SYS_munlock, &[range.start, len]);
    }
    Ok(())
}

impl Orphan {
    /// The ledger of a process that has one and no recorder. This does not disturb the process.
    pub fn find(pid: u32) -> Option<Self> {
        if socket::recorder_of(pid).is_some() || !owns_ledger(pid) {
            return None;
        }
        let header = mapped_range(&maps::read(pid).ok()?)?.start;
        let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
        if peek::word(&memory, header + offset_of!(Header, magic) as u64)? != MAGIC {
            return None;
        }
        let succession = header + offset_of!(Header, succession) as u64;
        let began = peek::word(&memory, succession + offset_of!(Succession, began) as u64)?;
        let text = succession + offset_of!(Succession, file) as u64;
        let len = peek::half_word(&memory, text + offset_of!(Text, len) as u64)?;
        let len = len.min(TEXT_LEN as u32);
        let path = peek::bytes(&memory, text + offset_of!(Text, bytes) as u64, len.into())?;
        Some(Orphan {
            pid,
            began,
            file: OsString::from_vec(path).into(),
        })
    }

    /// Makes this process its recorder.
    pub fn adopt(self) -> Option<SharedLedger> {
        seccomp::check_unread(self.pid).ok()?;
        trace::as_tracer(|| replace_ledger(self.pid)).ok()?
    }
}

/// Stops the process, and has it map a copy of its ledger that the recorder shares.
fn replace_ledger(pid: u32) -> Option<SharedLedger> {
    // The check returns the threads that it stopped. They go on before all are stopped together.
    drop(seccomp::check(pid, None).ok()?);
    // A blank ledger says that no request is under way, and none can be without a recorder.
    let stopped = Stopped::new(pid, &SharedLedger::create().ok()?, None).ok()?;
    let remote = Remote::open(live_thread(pid)).ok()??;
    let range = mapped_range(&remote.areas)?;
    let mut thread = Borrowed::new(&remote, stopped.thread_to_borrow(&remote)?).ok()?;
    let (descriptor, file) = inject::shared_file(pid, &mut thread, LEDGER_NAME).ok()?;
    let mut shared =
        SharedLedger::copied(file, pid, |file| copy(&remote.memory, &range, file)).ok();
    if shared.is_some() && map_over(&mut thread, &range, descriptor).is_err() {
        shared = None;
    }
    let _ = thread.system_call(libc::SYS_close, &[descriptor]);
    shared
}
