//! Starts the agent. In a new process that happens as it loads, before any of the program's
//! libraries.

use super::arch::{self, LEDGER_LEN, jumps};
use super::exception::unwound;
use super::table;
use crate::cpu::entry;
use crate::lifecycle::windows::release::give_up;
use crate::mailbox::windows::connect;
use crate::memory::LedgerMap;
use crate::os::windows::heap::{self, Heap};
use crate::os::windows::image::{self, Image};
use crate::os::windows::ntdll::{LdrRegisterDllNotification, Library};
use crate::os::windows::others::Others;
use crate::os::windows::{memory, threads};
use crate::tracking::windows::{heaps, tracker_slot};
use crate::tracking::{Call, Tracker, current};
use crate::unwind::{self, Caller};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use ledger::Handover;
use windows_sys::Win32::System::Diagnostics::Debug::{EncodePointer, EncodeSystemPointer};
use windows_sys::Win32::System::Memory::*;
use windows_sys::core::w;

const PROCESS_ATTACH: u32 = 1;
const LIBRARY_UNLOADED: u32 = 2;
/// A process that has not begun has far fewer runs of pages than this.
const MAX_REGIONS: usize = 4096;

/// Set once the loader tells the agent of each library that it unloads.
static IS_NOTIFIED: AtomicBool = AtomicBool::new(false);
/// Set once the thread-local word was found zero in every thread, so that nothing else uses it.
static OWNS_WORD: AtomicBool = AtomicBool::new(false);

/// `is_static` says that the executable imports the agent, so that nothing else has started yet.
///
/// # Safety
/// Only the loader may call it.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
unsafe extern "system" fn unbury_main(_: usize, reason: u32, is_static: usize) -> i32 {
    if reason != PROCESS_ATTACH {
        return 1;
    }
    threads::keeping_last_error(|| {
        let Some(handover) = take_handover() else {
            return;
        };
        for [address, value] in handover.changed {
            if address != 0 {
                // SAFETY: the loader has bound all imports by now, and this is what the file has
                // there.
                unsafe { memory::overwrite(address as usize, &value.to_le_bytes(), false) };
            }
        }
        let is_late = is_static == 0;
        // SAFETY: the handover is the recorder's.
        let is_tracking = unsafe { track(handover, is_late) }.is_some();
        if is_tracking && !is_late {
            // SAFETY: the entry passes on only what it makes itself.
            unsafe { enter_adopt() };
        }
    });
    1
}

/// Finds the allocation that the recorder has made in the new process, and spoils its mark.
fn take_handover() -> Option<Handover> {
    let next = |pages: &MEMORY_BASIC_INFORMATION| {
        memory::query(pages.BaseAddress as usize + pages.RegionSize)
    };
    for pages in core::iter::successors(memory::query(memory::GRANULE), next).take(MAX_REGIONS) {
        let begins_allocation = pages.BaseAddress == pages.AllocationBase;
        let is_plain_data = pages.State == MEM_COMMIT
            && pages.Type == MEM_PRIVATE
            && pages.Protect == PAGE_READWRITE;
        if !begins_allocation || !is_plain_data {
            continue;
        }
        let start = pages.BaseAddress.cast::<Handover>();
        // SAFETY: the page is readable, and any bytes make a handover.
        let handover = unsafe { start.read_volatile() };
        if handover.magic == Handover::AT_START {
            // SAFETY: the page is writable, and the mark shows that it is the agent's.
            unsafe { (*start).magic = 0 };
            return Some(handover);
        }
    }
    None
}

entry!(enter_adopt, 0, adopt, unwound);

/// Counts the blocks that the loader made before the agent as its own allocations. They hold the
/// main thread's thread-local variables, among other things.
///
/// # Safety
/// Only its entry may call it, while the loader starts the agent.
unsafe extern "system" fn adopt(
    _: usize,
    _: usize,
    _: usize,
    _: usize,
    return_slot: usize,
    frame_pointer: usize,
) -> usize {
    // SAFETY: the entry has passed these.
    let caller = unsafe { Caller::new(return_slot, frame_pointer, Heap::NONE) };
    let note = |address: usize, size| {
        if let Some(call) = Call::enter() {
            let stack = call.before_allocation(caller);
            // SAFETY: the block is live, and none of it is scrubbed.
            unsafe { call.after_allocation(stack, address, size, size) };
        }
    };
    // SAFETY: the only other threads are the loader's, which are idle while libraries start.
    unsafe { heap::walk(heap::process_heap(), note) };
    0
}

extern "system" fn on_library_event(reason: u32, library: &Library, _: usize) {
    if let Some(tracker) = current::tracker()
        && reason == LIBRARY_UNLOADED
    {
        tracker.unload_module(library.base);
        unwind::windows::arch::forget_images();
    }
}

/// Makes a tracker for the ledger and hooks the heap. `is_late` says that the program has begun.
///
/// # Safety
/// The recorder must have made the handover and its ledger for this process.
pub unsafe fn track(handover: Handover, is_late: bool) -> Option<()> {
    connect(&handover);
    let access = FILE_MAP_READ | FILE_MAP_WRITE;
    // SAFETY: the handle is the agent's, and a view at an address of the system's choice replaces
    // nothing.
    let view = unsafe { MapViewOfFile(handover.ledger as _, access, 0, 0, LEDGER_LEN) };
    if view.Value.is_null() {
        return None;
    }
    // SAFETY: the view is shared, and only `give_up` unmaps it.
    let ledger = unsafe { LedgerMap::claim(view.Value as usize, LEDGER_LEN) }?;
    unwind::windows::arch::begin();
    arch::adapt(ledger.header());
    let tracker = Tracker::new(ledger, true)?;
    // SAFETY: the caller vouches for the ledger.
    let hooked = unsafe { hook(tracker, is_late) };
    if hooked.is_none() {
        // A ledger without an owner tells the recorder that nothing was seen.
        tracker.header().pid.store(0, Relaxed);
        give_up(tracker, table::unhook);
    }
    hooked
}

/// Installs the hooks, and makes the tracker current.
///
/// # Safety
/// The ledger's patches must be functions of the executable.
unsafe fn hook(tracker: &'static Tracker, is_late: bool) -> Option<()> {
    if !IS_NOTIFIED.swap(true, Relaxed) {
        // SAFETY: the agent is never unloaded.
        let status = unsafe { LdrRegisterDllNotification(0, on_library_event, 0, &mut 0) };
        if status != 0 {
            return None;
        }
    }
    let ntdll = Image::at(image::base_of(w!("ntdll")))?;
    describe(tracker, ntdll, is_late)?;
    heaps::begin(tracker);
    let word = threads::claim_word();
    let own_functions = &tracker.header().patches;
    // SAFETY: the caller vouches for them.
    unsafe { jumps::prepare(own_functions) };
    let patches = table::prepare(ntdll)?;

    let others = Others::suspend()?;
    // SAFETY: the threads are suspended, so their environment blocks stay.
    let is_zero = |word: *mut usize| unsafe { word.read_volatile() } == 0;
    if !OWNS_WORD.load(Relaxed) && !others.words(word).all(is_zero) {
        return None;
    }
    OWNS_WORD.store(true, Relaxed);
    if !patches.install(&others) {
        return None;
    }
    // SAFETY: they were prepared above.
    unsafe { jumps::write(own_functions, &others) };
    tracker_slot().set(Some(tracker));
    Some(())
}

/// Tells the scan which memory is the system's and which is the agent's.
fn describe(tracker: &Tracker, ntdll: Image, is_late: bool) -> Option<()> {
    let layout = &tracker.header().layout;
    for (span, image) in [(&layout.libc, ntdll), (&layout.agent, image::own()?)] {
        span.set(image.span().start as u64..image.span().end as u64);
    }
    let ledger = core::ptr::from_ref(tracker.header()) as u64;
    layout.ledger.set(ledger..ledger + LEDGER_LEN as u64);
    layout.late.store(is_late.into(), Relaxed);
    for (pair, encode) in layout
        .encodings
        .iter()
        .zip([EncodePointer, EncodeSystemPointer])
    {
        for (plain, slot) in pair.iter().enumerate() {
            // SAFETY: encoding reads nothing through its argument.
            let encoded = unsafe { encode(plain as _) };
            slot.store(encoded as u64, Relaxed);
        }
    }
    Some(())
}
