//! Writes the jumps that the agent has prepared in a running process. Only a tracer can be sure that
//! no thread is in the middle of the bytes.

use super::arch;
use super::shared::SharedLedger;
use super::stop::Stopped;
use super::trace::{as_tracer, live_thread};
use ledger::Patch;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const TRIES: u32 = 100;

/// Where a jump goes, and its bytes.
fn jump(patch: &Patch) -> (u64, Vec<u8>) {
    let bytes = patch.jump.load(Relaxed).to_le_bytes().into_iter();
    (
        patch.address.load(Relaxed),
        bytes.take(patch.jump_len.load(Relaxed) as usize).collect(),
    )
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
    let jumps: Vec<_> = patches.clone().map(jump).collect();
    let write = || {
        let memory = File::options()
            .write(true)
            .open(format!("/proc/{}/mem", live_thread(pid)))
            .ok()?;
        for _ in 0..TRIES {
            let stopped = Stopped::new(pid, shared, None).ok()?;
            let is_inside = |at: u64| {
                jumps
                    .iter()
                    .any(|(start, jump)| (1..jump.len() as u64).contains(&at.wrapping_sub(*start)))
            };
            if !stopped
                .traced
                .iter()
                .filter_map(|thread| arch::position(thread.id).ok())
                .any(|place| is_inside(place.address))
            {
                return jumps
                    .iter()
                    .try_for_each(|(start, jump)| memory.write_all_at(jump, *start).ok());
            }
        }
        None
    };
    if !jumps.is_empty() && as_tracer(write) != Ok(Some(())) {
        for patch in patches {
            patch.jump.store(0, Release);
            header
                .layout
                .unhooked
                .fetch_max(patch.library.get().start, Relaxed);
        }
    }
}
