//! Waits that end if the recorder is stopped, dies or hangs.

use super::futex;
use super::patience::{Patience, STEP_NANOSECONDS};
use crate::os;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use ledger::Header;

/// Waits until `is_done`. False if the recorder is gone.
pub fn wait(header: &Header, mut is_done: impl FnMut() -> bool) -> bool {
    let mut patience = Patience::new(header);
    while !is_done() {
        if !patience.lasts() {
            return false;
        }
        os::pause();
    }
    true
}

/// Waits for `word` to become zero. False if the recorder is gone.
pub fn wait_for_zero(header: &Header, word: &AtomicU32) -> bool {
    wait_for_zero_while(header, word, |_| true)
}

/// The same, but also false as soon as the word has a value that is not worth waiting on.
pub fn wait_for_zero_while(
    header: &Header,
    word: &AtomicU32,
    mut is_worth_it: impl FnMut(u32) -> bool,
) -> bool {
    let mut patience = Patience::new(header);
    loop {
        let value = word.load(Acquire);
        if value == 0 {
            return true;
        }
        if !patience.lasts() || !is_worth_it(value) {
            return false;
        }
        futex::sleep_while(word, value, STEP_NANOSECONDS);
    }
}

#[cold]
pub fn wait_at_gate(header: &Header) {
    if !wait_for_zero(header, &header.scan_gate) {
        header.scan_gate.store(0, Relaxed);
    }
}
