//! Starts the agent. In a new process that happens as it loads, before any of the program's libraries.

use super::arch::{self, LEDGER_LEN};
use super::heaps::{self, Heap};
use super::image::{self, Image};
use super::ntdll::{LdrRegisterDllNotification, Library};
use super::others::Others;
use super::patch::Patches;
use super::{late, mailbox, memory, threads};
use crate::call::Call;
use crate::cpu::{Caller, entry};
use crate::memory::Slot;
use crate::shared::Shared;
use crate::tracker::Tracker;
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

/// It is exported so that `unbury list` can tell whether the process is tracked.
#[cfg_attr(feature = "standalone", unsafe(export_name = "unbury_tracker"))]
static CURRENT: Slot<Tracker> = Slot::empty();

#[inline(always)]
pub fn tracker() -> &'static Slot<Tracker> {
    &CURRENT
}

/// The hooks are installed only once there is a tracker, so none ever has to make it.
#[inline(always)]
pub fn start() -> Option<&'static Tracker> {
    None
}

pub fn own_image() -> Option<Image> {
    Image::at(&raw const CURRENT as usize)
}

pub fn own_base() -> usize {
    own_image().map_or(0, Image::bias)
}

/// `is_static` says that the executable imports the agent, so that nothing else has started yet.
#[cfg_attr(feature = "standalone", unsafe(no_mangle))]
extern "system" fn unbury_main(_: usize, reason: u32, is_static: usize) -> i32 {
    if reason == PROCESS_ATTACH
        && let Some(handover) = threads::keeping_last_error(take_handover)
    {
        for [address, value] in handover
            .changed
            .into_iter()
            .filter(|[address, _]| *address != 0)
        {
            // SAFETY: the loader has bound all imports by now, and this is what the file has there.
            unsafe { memory::overwrite(address as usize, &value.to_le_bytes(), false) };
        }
        threads::keeping_last_error(|| {
            if track(handover, is_static == 0).is_some() && is_static != 0 {
                // SAFETY: the entry passes on only what it makes itself.
                unsafe { enter_adopt() };
            }
        });
    }
    1
}

fn take_handover() -> Option<Handover> {
    let next = |pages: &MEMORY_BASIC_INFORMATION| {
        memory::query(pages.BaseAddress as usize + pages.RegionSize)
    };
    let runs = core::iter::successors(memory::query(memory::GRANULE), next).take(MAX_REGIONS);
    let mut starts = runs.filter(|pages| {
        pages.BaseAddress == pages.AllocationBase
            && (pages.State, pages.Type, pages.Protect) == (MEM_COMMIT, MEM_PRIVATE, PAGE_READWRITE)
    });
    starts.find_map(|pages| {
        let place = pages.BaseAddress.cast::<Handover>();
        // SAFETY: the page is writable, and any bytes make a handover.
        unsafe {
            let handover =
                Some(place.read_volatile()).filter(|found| found.magic == Handover::AT_START)?;
            (*place).magic = 0;
            Some(handover)
        }
    })
}

entry!(enter_adopt, 0, adopt, super::hooks::unwound);

/// Counts the blocks that the loader made before the agent as its own allocations. They hold the
/// main thread's thread-local variables, among other things.
extern "system" fn adopt(
    _: usize,
    _: usize,
    _: usize,
    _: usize,
    return_slot: usize,
    frame_pointer: usize,
) -> usize {
    let (heap, caller) = (
        heaps::process_heap(),
        Caller {
            return_slot,
            frame_pointer,
            heap: Heap::NONE,
        },
    );
    let note = |address: usize, size| {
        if let Some(call) = Call::enter() {
            call.after(call.before(caller), address, size, size);
        }
    };
    // SAFETY: the only other threads are the loader's, which are idle while libraries start.
    unsafe { heaps::walk(heap, note) };
    0
}

extern "system" fn notified(reason: u32, library: &Library, _: usize) {
    if let Some(tracker) = tracker().get().filter(|_| reason == LIBRARY_UNLOADED) {
        tracker.modules.unload(tracker, library.base);
        arch::forget_images();
    }
}

/// Makes a tracker for the ledger and hooks the heap. `late` says that the program has begun.
pub fn track(handover: Handover, late: bool) -> Option<()> {
    mailbox::connect(&handover);
    // SAFETY: the handle is the agent's, and a view at an address of the system's choice replaces nothing.
    let view = unsafe {
        MapViewOfFile(
            handover.ledger as _,
            FILE_MAP_READ | FILE_MAP_WRITE,
            0,
            0,
            LEDGER_LEN,
        )
    };
    let view = Some(view.Value as usize).filter(|view| *view != 0)?;
    // SAFETY: the view is shared, and only `late::give_up` unmaps it.
    let shared = unsafe { Shared::claim(view, LEDGER_LEN) }?;
    arch::adapt(shared.header());
    let new = Tracker::new(shared, true)?;
    let hooked = hook(new, late);
    if hooked.is_none() {
        // A ledger without an owner tells the recorder that nothing was seen.
        new.header().pid.store(0, Relaxed);
        late::give_up(new);
    }
    hooked
}

fn hook(new: &'static Tracker, late: bool) -> Option<()> {
    static NOTIFIED: AtomicBool = AtomicBool::new(false);
    static OWNS_WORD: AtomicBool = AtomicBool::new(false);
    // SAFETY: the agent is never unloaded.
    if !NOTIFIED.swap(true, Relaxed)
        && unsafe { LdrRegisterDllNotification(0, notified, 0, &mut 0) } != 0
    {
        return None;
    }
    let ntdll = Image::at(image::base_of(w!("ntdll")))?;
    describe(new, ntdll, late)?;
    heaps::begin(new);
    let word = threads::claim_word();
    arch::built_in::prepare(&new.header().patches);
    let (patches, others) = (Patches::prepare(ntdll)?, Others::suspend()?);
    // SAFETY: the threads are suspended, so their environment blocks stay.
    let is_zero = |word: *mut usize| unsafe { word.read_volatile() } == 0;
    OWNS_WORD.store(
        OWNS_WORD.load(Relaxed) || others.words(word).all(is_zero),
        Relaxed,
    );
    (OWNS_WORD.load(Relaxed) && patches.install(&others)).then(|| {
        arch::built_in::hook(&new.header().patches, &others);
        tracker().set(Some(new));
    })
}

/// Tells the scanner which memory is the system's and which is the agent's.
fn describe(tracker: &Tracker, ntdll: Image, late: bool) -> Option<()> {
    let layout = &tracker.header().layout;
    for (span, image) in [(&layout.libc, ntdll), (&layout.agent, own_image()?)] {
        span.set(image.span().start as u64..image.span().end as u64);
    }
    let ledger = core::ptr::from_ref(tracker.header()) as u64;
    layout.ledger.set(ledger..ledger + LEDGER_LEN as u64);
    layout.late.store(late.into(), Relaxed);
    for (pair, encode) in layout
        .encodings
        .iter()
        .zip([EncodePointer, EncodeSystemPointer])
    {
        // SAFETY: encoding reads nothing through its argument.
        pair.iter()
            .zip(0usize..)
            .for_each(|(slot, plain)| slot.store(unsafe { encode(plain as _) } as u64, Relaxed));
    }
    Some(())
}
