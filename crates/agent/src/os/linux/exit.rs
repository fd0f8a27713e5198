//! Has the process scanned, as late as possible before it ends.

use super::{arch, cfi, mailbox};
use crate::cpu::{self, Registers};
use core::sync::atomic::Ordering::Relaxed;
use ledger::Request;

/// How many frames may lie between here and the function that ends the process.
const MAX_FRAMES: usize = 12;

/// Waits for the scan. The frames from here out to the function at `boundary` are not roots.
#[inline(never)]
pub fn scan(boundary: usize, status: i32) {
    let Some(tracker) = super::start::own_tracker() else { return };
    super::family::await_births(tracker.header());
    let mut here = Registers::default();
    cpu::capture(&mut here);
    let frames = core::iter::successors(cfi::step_out(here), |(_, registers)| cfi::step_out(*registers));
    let outside = frames.take(MAX_FRAMES).find(|(function, _)| *function == boundary);
    let registers = outside.map_or(here, |(_, registers)| registers);
    let exit = &tracker.header().exit;
    let prepare = || {
        exit.status.store(status as u32 & 0xff, Relaxed);
        exit.stack_pointer.store(registers.stack_pointer as u64, Relaxed);
        exit.thread_pointer.store(arch::thread_pointer() as u64, Relaxed);
        exit.registers
            .iter()
            .zip(registers.saved)
            .for_each(|(slot, value)| slot.store(value as u64, Relaxed));
    };
    mailbox::ask(tracker.header(), Request::Exit, prepare, || ());
}
