//! LeakSanitizer's interface, by which a program says what is no leak. A program that is also built
//! without the sanitizer declares these functions weak, and then finds the agent's.

use super::start::start;
use crate::hooks::allocation;
use crate::os::linux::{functions, loader};
use crate::tracking::resources;
use core::sync::atomic::Ordering::Relaxed;
use ledger::MapChange;

#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "C" fn __lsan_ignore_object(address: usize) {
    if let Some(tracker) = start() {
        resources::remapped(tracker, address..address, MapChange::Excused, None);
    }
}

/// Changes how often the calling thread has asked that its new blocks be excused.
fn nest(change: i32) {
    let Some(call) = allocation::enter() else {
        return;
    };
    let depth = &call.thread.excusing;
    depth.set(depth.get().saturating_add_signed(change));
    // The fast path excuses nothing.
    call.thread.stamp.set(0);
    call.leave();
}

#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "C" fn __lsan_disable() {
    nest(1);
}

#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "C" fn __lsan_enable() {
    nest(-1);
}

/// Asks the program for its suppressions, if the recorder found that it has any. The sanitizer too
/// asks before the program's constructors have run.
pub fn fetch_suppressions() {
    let Some(tracker) = start() else { return };
    let header = tracker.header();
    let offset = header.suppressions_function.swap(0, Relaxed) as usize;
    if offset == 0 {
        return;
    }
    let Some(executable) = loader::executable() else {
        return;
    };
    let function = executable.bias().wrapping_add(offset);
    // SAFETY: this is `__lsan_default_suppressions`, which takes nothing and returns a string.
    let text = unsafe { functions::call(function, []) };
    header.layout.suppressions.store(text as u64, Relaxed);
}
