//! LeakSanitizer's interface, by which a program says what is no leak. A program that is also built
//! without the sanitizer declares these functions weak, and then finds the agent's.

use super::super::start::start;
use super::super::{image, real};
use crate::call::Call;
use crate::resources;
use crate::thread::place;
use core::sync::atomic::Ordering::Relaxed;
use ledger::MapChange;

#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "C" fn __lsan_ignore_object(address: usize) {
    if let Some(tracker) = start() {
        resources::remapped(tracker, address..address, MapChange::Excused, None);
    }
}

fn nest(change: i32) {
    if let Some(call) = Call::enter() {
        call.thread
            .excusing
            .set(call.thread.excusing.get().saturating_add_signed(change));
        call.thread.stamp.set(0);
        call.move_to(place::PROGRAM);
    }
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
    let Some(header) = start().map(|tracker| tracker.header()) else {
        return;
    };
    let offset = header.suppressions_function.swap(0, Relaxed) as usize;
    if let Some(bias) =
        image::find_map(|executable, _| Some(executable.bias())).filter(|_| offset != 0)
    {
        // SAFETY: this is `__lsan_default_suppressions`, which takes nothing and returns a string.
        header.layout.suppressions.store(
            unsafe { real::call(bias.wrapping_add(offset), []) } as u64,
            Relaxed,
        );
    }
}
