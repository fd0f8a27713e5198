//! Writes the jumps that the agent has prepared in a running process. Only a tracer can be sure that
//! no thread is in the middle of the bytes.

use super::arch;
use super::shared::SharedLedger;
use super::stop::Stopped;
use super::trace::{as_tracer, live_thread};
use ledger::JUMP_LEN;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const TRIES: u32 = 100;

/// If that fails, the ledger says that the functions are not hooked.
pub fn write_jumps(pid: u32, shared: &SharedLedger) {
    let patches = shared.ledger().header().patches.iter().filter(|patch| patch.jump.load(Acquire) != 0);
    let jumps: Vec<_> =
        patches.clone().map(|patch| (patch.address.load(Relaxed), patch.jump.load(Relaxed))).collect();
    let write = || {
        let memory = File::options().write(true).open(format!("/proc/{}/mem", live_thread(pid))).ok()?;
        for _ in 0..TRIES {
            let stopped = Stopped::new(pid, shared, None).ok()?;
            let is_inside = |at: u64| {
                jumps.iter().any(|(start, _)| (1..JUMP_LEN as u64).contains(&at.wrapping_sub(*start)))
            };
            if !stopped
                .traced
                .iter()
                .filter_map(|thread| arch::position(thread.id).ok())
                .any(|place| is_inside(place.address))
            {
                return jumps.iter().try_for_each(|(start, jump)| {
                    memory.write_all_at(&jump.to_le_bytes()[..JUMP_LEN], *start).ok()
                });
            }
        }
        None
    };
    if !jumps.is_empty() && as_tracer(write) != Ok(Some(())) {
        patches.for_each(|patch| patch.jump.store(0, Release));
    }
}
