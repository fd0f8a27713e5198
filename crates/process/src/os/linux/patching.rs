//! Writes the jumps that the agent has prepared in a running process. Only a tracer can be sure
//! that no thread is in the middle of the bytes.

use super::arch;
use super::shared::SharedLedger;
use super::stop::Stopped;
use super::trace::{as_tracer, live_thread};
use ledger::Patch;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How often the threads are stopped in search of a moment at which none is inside a jump's bytes.
const TRIES: u32 = 100;

struct Jump {
    address: u64,
    bytes: Vec<u8>,
}

impl Jump {
    fn of(patch: &Patch) -> Self {
        let bytes = patch.jump.load(Relaxed).to_le_bytes().into_iter();
        Jump {
            address: patch.address.load(Relaxed),
            bytes: bytes.take(patch.jump_len.load(Relaxed) as usize).collect(),
        }
    }

    /// Whether a thread at `address` would go on in the middle of it. Its very start is safe.
    fn would_split(&self, address: u64) -> bool {
        (1..self.bytes.len() as u64).contains(&address.wrapping_sub(self.address))
    }
}

fn is_any_thread_inside(stopped: &Stopped, jumps: &[Jump]) -> bool {
    stopped
        .traced
        .iter()
        .filter_map(|thread| arch::position(thread.id).ok())
        .any(|place| jumps.iter().any(|jump| jump.would_split(place.address)))
}

fn write_when_safe(pid: u32, shared: &SharedLedger, jumps: &[Jump]) -> Option<()> {
    let memory = File::options()
        .write(true)
        .open(format!("/proc/{}/mem", live_thread(pid)))
        .ok()?;
    for _ in 0..TRIES {
        let stopped = Stopped::new(pid, shared, None).ok()?;
        if is_any_thread_inside(&stopped, jumps) {
            continue;
        }
        for jump in jumps {
            memory.write_all_at(&jump.bytes, jump.address).ok()?;
        }
        return Some(());
    }
    None
}

/// If that fails, the ledger says that the functions are not hooked.
pub fn write_jumps(pid: u32, shared: &SharedLedger) {
    let header = shared.ledger().header();
    let patches = [&header.patches, &header.library_patches]
        .into_iter()
        .flat_map(|patches| Patch::used(patches));
    // One that is redirected has no jump.
    let patches =
        patches.filter(|patch| patch.jump.load(Acquire) != 0 && patch.jump_len.load(Relaxed) != 0);
    let jumps: Vec<_> = patches.clone().map(Jump::of).collect();
    if jumps.is_empty() {
        return;
    }
    let written = as_tracer(|| write_when_safe(pid, shared, &jumps));
    if !matches!(written, Ok(Some(()))) {
        for patch in patches {
            patch.jump.store(0, Release);
            header
                .layout
                .unhooked
                .fetch_max(patch.library.get().start, Relaxed);
        }
    }
}
