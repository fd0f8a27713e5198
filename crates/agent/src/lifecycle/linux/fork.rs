//! Gives a forked child a ledger and a tracker of its own.

use super::ledger_file::{self, Reserved};
use super::next_ledger::{self, Files, Question};
use super::{births, limits, preload, signals};
use crate::memory::Slot;

use crate::tracking::Tracker;
use crate::tracking::linux::{is_settled, name_allocator, own_tracker, parents_tracker, settle};
use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{Request, Text};

/// The recorder's paths are of the form `/proc/PID/fd/NUMBER`.
const LONGEST_PATH: usize = 64;

/// The tracker of the process that is forking, if its child is to be followed.
static PARENT: Slot<Tracker> = Slot::empty();
/// Set while a `fork` is under way. Handlers that were registered earlier may allocate in its
/// child.
static IS_FORKING: AtomicBool = AtomicBool::new(false);

pub fn before() {
    IS_FORKING.store(true, Relaxed);
    PARENT.set(own_tracker().filter(|tracker| births::announce(tracker)));
}

pub extern "C" fn in_parent() {
    IS_FORKING.store(false, Relaxed);
}

pub extern "C" fn in_child() {
    disown_parent();
    IS_FORKING.store(false, Relaxed);
    if let Some(parent) = PARENT.get() {
        begin_child(parent);
    }
}

/// A child that was made without `fork` runs no handlers, so its hooks call this.
#[inline(always)]
pub fn notice_raw_clone() {
    if !is_settled()
        && !IS_FORKING.load(Relaxed)
        && let Some(parent) = parents_tracker()
    {
        in_raw_clone(parent);
    }
}

#[inline(never)]
fn in_raw_clone(parent: &'static Tracker) {
    disown_parent();
    if births::announce(parent) {
        begin_child(parent);
    }
}

/// Drops what a new child has copied and must not go on with.
fn disown_parent() {
    // Kernels before 4.14 cannot wipe a page.
    settle(None);
    limits::forget_shedder();
    signals::inherit();
}

fn open_ledger(answer: &Text) -> Option<Reserved> {
    let mut path = [0; LONGEST_PATH];
    for (slot, byte) in path.iter_mut().zip(answer.iter()) {
        *slot = byte;
    }
    let path = CStr::from_bytes_until_nul(&path).ok()?;
    // A jail may have no `/proc`.
    match preload::own_descriptor(path.to_bytes()) {
        Some(file) => ledger_file::reserve(file as isize),
        None => ledger_file::reserve_path(path),
    }
}

fn make_child(parent: &'static Tracker) -> Option<&'static Tracker> {
    let question = Question {
        request: Request::Forked,
        text: core::iter::empty(),
        is_listing: false,
    };
    let reserved = next_ledger::ask(
        parent.header(),
        question,
        &mut Files::default(),
        open_ledger,
    )?;
    let ledger = reserved.claim()?;
    ledger.header().layout.inherit(&parent.header().layout);
    let child = parent.fork(ledger)?;
    name_allocator(child);
    child.header().layout.seal();
    Some(child)
}

fn begin_child(parent: &'static Tracker) {
    // Another thread may have been giving its memory back just as this one forked.
    if parent.is_retired.load(Relaxed) {
        return;
    }
    let child = make_child(parent);
    births::complete(parent.header());
    // The child may go on to drop privileges, and must not be able to write its parent's ledger
    // then.
    // SAFETY: this is the only thread, and it is done with the parent's records.
    unsafe { ledger_file::release(&parent.storage.ledger) };
    settle(child);
}
