//! Has the process scanned before it ends.

use super::inside::inside_agent;
use crate::mailbox::windows::ask;
use crate::os::windows::{image, threads};
use crate::tracking::windows::tracker_slot;
use crate::unwind::windows::SystemFrame;
use core::sync::atomic::Ordering::Relaxed;
use ledger::Request;

/// How many frames may lie between here and the program's own code.
const MAX_EXIT_FRAMES: usize = 24;

/// Waits for the scan, and ends the tracking: what is freed after this was never the program's to
/// free. The frames of the agent and of the `libraries` with these bases are not roots, because
/// their unused slots hold stale pointers that would hide a leak.
#[inline(never)]
pub fn scan(status: u32, libraries: &[usize]) {
    inside_agent(|header| {
        let is_part_of_exit = |base: usize| {
            image::own().is_some_and(|own| own.bias() == base) || libraries.contains(&base)
        };
        let mut frame = SystemFrame::here();
        for _ in 0..MAX_EXIT_FRAMES {
            let mut outer = frame;
            if !outer.step().is_some_and(is_part_of_exit) {
                break;
            }
            frame = outer;
        }
        let exit = &header.exit;
        let prepare = || {
            exit.status.store(status, Relaxed);
            exit.stack_pointer
                .store(frame.stack_pointer() as u64, Relaxed);
            exit.thread_pointer
                .store(threads::environment() as u64, Relaxed);
            for (slot, value) in exit.registers.iter().zip(frame.saved()) {
                slot.store(value, Relaxed);
            }
        };
        ask(header, Request::Exit, prepare);
        tracker_slot().set(None);
    });
}
