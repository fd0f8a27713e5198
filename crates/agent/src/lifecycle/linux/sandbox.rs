//! The agent stops before a seccomp filter that would kill the program for the agent's own system
//! calls.

use super::signals;
use crate::os::linux::{memory, procfs};
use crate::tracking::linux::{own_tracker, settle};
use core::mem::offset_of;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use ledger::seccomp::{
    CATCHING, FOLLOWING, LOADING, PATCHING, allows_catching, fatal_call, fatal_in_tracking,
};
use libc::{sock_filter, sock_fprog};

/// Set once the agent has stopped for a filter. Even looking at another one would take calls of its
/// own.
static HAS_STOPPED: AtomicBool = AtomicBool::new(false);

/// The filter of the `sock_fprog` at `program`. Programs pass null to learn what the kernel
/// supports.
///
/// # Safety
/// The filter is the program's, and must not be used once its call has returned.
unsafe fn filter_at<'a>(program: usize) -> Option<&'a [sock_filter]> {
    // Instructions that are so many apart leave no page out between them.
    const STRIDE: usize = 256;
    let len = usize::from(memory::read(program)? as u16);
    let start = memory::read(program + offset_of!(sock_fprog, filter))?;
    if len == 0 || !start.is_multiple_of(align_of::<sock_filter>()) {
        return None;
    }
    let is_readable =
        |index: usize| memory::is_readable(start.wrapping_add(index * size_of::<sock_filter>()));
    if !(0..len).step_by(STRIDE).chain([len - 1]).all(is_readable) {
        return None;
    }
    // SAFETY: the instructions are aligned, and were just found readable.
    Some(unsafe { core::slice::from_raw_parts(start as *const _, len) })
}

fn stop_tracking() {
    signals::spare(signals::ALL);
    procfs::IS_FORBIDDEN.store(true, Relaxed);
    if let Some(tracker) = own_tracker() {
        HAS_STOPPED.store(true, Relaxed);
        tracker.header().counts.sandboxed.store(1, SeqCst);
        tracker.retire();
        settle(None);
    }
}

fn before_filter(program: usize) {
    if HAS_STOPPED.load(Relaxed) {
        return;
    }
    // SAFETY: it is used only here, before the call.
    let Some(filter) = (unsafe { filter_at(program) }) else {
        return;
    };
    if !allows_catching(filter) {
        signals::spare(signals::ALL);
    }
    // The next program's agent would make all of these.
    let start_up = [LOADING, FOLLOWING, PATCHING, CATCHING];
    if start_up
        .iter()
        .any(|calls| fatal_call(filter, calls).is_some())
    {
        procfs::IS_FORBIDDEN.store(true, Relaxed);
    }
    if fatal_in_tracking(filter, memory::UNDOES_LOCKS.load(Relaxed)).is_some() {
        stop_tracking();
    }
}

pub fn before_prctl(mode: usize, program: usize) {
    match mode as u32 {
        libc::SECCOMP_MODE_STRICT => stop_tracking(),
        libc::SECCOMP_MODE_FILTER => before_filter(program),
        _ => {}
    }
}

pub fn before_seccomp(operation: usize, flags: usize, program: usize) {
    match operation as u32 {
        // Strict mode with flags is another way to ask what is supported.
        libc::SECCOMP_SET_MODE_STRICT if flags as u32 == 0 => stop_tracking(),
        libc::SECCOMP_SET_MODE_FILTER => before_filter(program),
        _ => {}
    }
}
