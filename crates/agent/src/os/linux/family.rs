//! Gets ledgers for the children that a program forks, and for the programs that it becomes.

use super::arch::syscall;
use super::start::{self, own_tracker};
use super::{environment, late, limits, mailbox, memory, patience, procfs, signals, threads};
use crate::call::Call;
use crate::memory::Slot;
use crate::shared::Shared;
use crate::tracker::Tracker;
use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use ledger::{Header, OWN_LEDGER, Request};

/// How long a process that is about to end waits for its children to tell the recorder of themselves.
const BIRTH_MILLISECONDS: u32 = 1000;

/// The tracker of the process that is forking, if its child is to be followed.
static PARENT: Slot<Tracker> = Slot::empty();

static FORKING: AtomicBool = AtomicBool::new(false);

const NAMES: [&CStr; 2] = [c"unbury-ledger", c"unbury-agent"];

/// Empty files that the recorder fills in, for a process that may not open the recorder's own.
#[derive(Default)]
pub struct Files([u32; 2]);

impl Files {
    /// Returns whether the process had the descriptors for that.
    fn make(&mut self, count: usize) -> bool {
        for (file, name) in self.0.iter_mut().zip(NAMES).take(count) {
            let arguments = [name.as_ptr() as usize, libc::MFD_ALLOW_SEALING as usize];
            // SAFETY: the name is a C string.
            match unsafe { syscall(libc::SYS_memfd_create, arguments) } {
                made @ 0.. => *file = made as u32 + 1,
                error if error == -libc::EMFILE as isize => return false,
                _ => {}
            }
        }
        true
    }

    /// The same for a ledger and the agent, if that leaves the loader one to open libraries with.
    fn make_for_exec(&mut self) -> bool {
        self.make(2) && Files::default().make(1)
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        for file in self.0.iter().filter_map(|file| file.checked_sub(1)) {
            // SAFETY: the descriptor is the agent's own.
            unsafe { syscall(libc::SYS_close, [file as usize]) };
        }
    }
}

/// Asks for a ledger, and passes a non-empty answer to `read`. `is_listing` is as in the mailbox.
pub fn ask<T>(
    header: &Header,
    (request, text, is_listing): (Request, impl Iterator<Item = u8> + Clone, bool),
    files: &mut Files,
    mut read: impl FnMut(&ledger::Text) -> Option<T>,
) -> Option<T> {
    let mailbox = &header.mailbox;
    let mut once = |files: &Files| {
        let prepare = || {
            mailbox.text.set(text.clone());
            mailbox.is_listing.store(is_listing.into(), Relaxed);
            mailbox
                .forbids_loading
                .store(procfs::IS_FORBIDDEN.load(Relaxed).into(), Relaxed);
            mailbox
                .files
                .iter()
                .zip(files.0)
                .for_each(|(slot, file)| slot.store(file, Relaxed));
        };
        let answer = || match mailbox.text.iter().next() {
            _ if mailbox.text.iter().eq(OWN_LEDGER.bytes()) => Err(()),
            first => Ok(first.and_then(|_| read(&mailbox.text))),
        };
        mailbox::ask(header, request, prepare, answer).unwrap_or(Ok(None))
    };
    once(files).unwrap_or_else(|()| {
        let has_files = if request == Request::Exec {
            files.make_for_exec()
        } else {
            files.make(1)
        };
        if !has_files {
            *files = Files::default();
            header.counts.out_of_descriptors.fetch_add(1, Relaxed);
            return None;
        }
        once(files).ok()?
    })
}

/// A process that ended now would leave the recorder unaware of a daemon that it has just forked.
pub fn await_births(header: &Header) {
    let is_waiting = |_: &u32| header.unborn.load(Acquire) != 0 && !patience::is_absent(header);
    (0..BIRTH_MILLISECONDS * 10)
        .take_while(is_waiting)
        .for_each(|_| threads::sleep(100_000));
}

/// Whether a `fork` is under way. Handlers that were registered earlier may allocate in its child.
pub fn is_forking() -> bool {
    FORKING.load(Relaxed)
}

pub extern "C" fn in_parent() {
    FORKING.store(false, Relaxed);
}

pub extern "C" fn before_fork() {
    // A raw clone may come here before any hook.
    start::start();
    FORKING.store(true, Relaxed);
    let Some(tracker) = own_tracker() else {
        return PARENT.set(None);
    };
    PARENT.set(announce(tracker));
}

/// Counts a child of the tracker's process. Returns the tracker if the child is to be followed.
fn announce(tracker: &'static Tracker) -> Option<&'static Tracker> {
    let header = tracker.header();
    // A signal handler may fork in the middle of a hook.
    let is_followed = header.follow.load(Relaxed) != 0 && !Call::is_under_way();
    match is_followed {
        true => _ = header.unborn.fetch_add(1, AcqRel),
        false => _ = header.counts.unseen_children.fetch_add(1, Relaxed),
    }
    is_followed.then_some(tracker)
}

/// A child that was made without `fork` runs no handlers, so its first hook calls this.
#[inline(never)]
pub fn in_raw_clone(parent: &'static Tracker) {
    start::settle(None);
    limits::forget_shedder();
    signals::inherit();
    announce(parent).into_iter().for_each(begin_child);
}

pub extern "C" fn in_child() {
    // Kernels before 4.14 cannot wipe a page.
    start::settle(None);
    limits::forget_shedder();
    signals::inherit();
    FORKING.store(false, Relaxed);
    PARENT.get().into_iter().for_each(begin_child);
}

fn begin_child(parent: &'static Tracker) {
    // Another thread may have been giving its memory back just as this one forked.
    if parent.is_retired.load(Relaxed) {
        return;
    }
    let open = |text: &ledger::Text| {
        let mut path = [0; 64];
        path.iter_mut()
            .zip(text.iter())
            .for_each(|(slot, byte)| *slot = byte);
        let path = CStr::from_bytes_until_nul(&path).ok()?;
        // A jail may have no `/proc`.
        let own = environment::own_descriptor(path.to_bytes());
        own.map_or_else(
            || memory::reserve_file(path),
            |file| memory::reserve(file as isize),
        )
    };
    let ledger = ask(
        parent.header(),
        (Request::Forked, core::iter::empty(), false),
        &mut Files::default(),
        open,
    );
    // SAFETY: the mapping is shared, and only a detach or this function replaces it.
    let shared = ledger.and_then(|ledger| unsafe { Shared::claim(ledger.start, ledger.len()) });
    if let Some(shared) = &shared {
        shared.header().layout.inherit(&parent.header().layout);
    }
    let child = shared.and_then(|shared| parent.fork(shared));
    child
        .inspect(|child| start::name_allocator(child))
        .inspect(|child| child.header().layout.seal());
    parent.header().unborn.fetch_sub(1, AcqRel);
    // The child may go on to drop privileges, and must not be able to write its parent's ledger then.
    // SAFETY: this is the only thread, and it is done with the parent's records.
    unsafe { late::release_ledger(parent) };
    start::settle(child);
}
