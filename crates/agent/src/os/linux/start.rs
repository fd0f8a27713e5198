//! Starts the agent, at the first call of a hook or in its constructor, whichever comes first.

use super::image::{self, Image};
use super::{arch, c_library, environment, exit, family, hooks, libraries, limits, memory};
use super::{real, service, signals, threads};
use crate::memory::Slot;
use crate::shared::Shared;
use crate::tracker::Tracker;
use core::ffi::CStr;
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use ledger::processor::Processor;
use ledger::{Patch, Span};

/// A page of its own, which the kernel zeroes in a child. That stops tracking even after a raw
/// `clone`, which runs no handlers.
#[repr(C)]
struct Current {
    _page: arch::PageAligned,
    /// Keeps the slot out of the cache set that the starts of all pages share.
    _gap: [u8; 1984],
    slot: Slot<Tracker>,
    /// Set once it is decided whether this process is tracked.
    is_settled: AtomicBool,
}

static CURRENT: Current = Current {
    _page: arch::PageAligned,
    _gap: [0; 1984],
    slot: Slot::empty(),
    is_settled: AtomicBool::new(false),
};
/// The same tracker, which a child can still read.
static INHERITED: Slot<Tracker> = Slot::empty();
const MAX_STATIC_TLS: usize = 16 << 20;

static STARTED: AtomicBool = AtomicBool::new(false);

/// The dynamic loader's image.
pub static LOADER: Span = Span {
    start: core::sync::atomic::AtomicU64::new(0),
    end: core::sync::atomic::AtomicU64::new(0),
};

#[inline(always)]
pub fn tracker() -> &'static Slot<Tracker> {
    &CURRENT.slot
}

/// The tracker, unless this is a `vfork` child that is borrowing its parent's memory.
pub fn own_tracker() -> Option<&'static Tracker> {
    tracker()
        .get()
        .filter(|tracker| tracker.pid == threads::process_id())
}

/// Nothing here allocates, so it cannot be re-entered. It runs before a second thread can exist,
/// because making one allocates.
#[cold]
pub fn start() -> Option<&'static Tracker> {
    if STARTED.load(Acquire) || STARTED.swap(true, AcqRel) {
        if !CURRENT.is_settled.load(Relaxed)
            && !family::is_forking()
            && let Some(parent) = INHERITED
                .get()
                .filter(|parent| parent.pid != threads::process_id())
        {
            family::in_raw_clone(parent);
        }
        return tracker().get();
    }
    hooks::built_in::set_starting(hooks::executable_has_allocator());
    hooks::find_real_functions();
    let libc = definer(c_library::MARK)?;
    real::CLOCK_GETTIME.store(libc.lookup(c"clock_gettime")?, Relaxed);
    real::EXIT.store(libc.lookup(c"exit")?, Relaxed);
    real::FIND_OBJECT.store(lookup(c"_dl_find_object"), Relaxed);
    LOADER.set(wide(c_library::loader().map_or(0..0, Image::span)));
    let ledger = match environment::get(ledger::LEDGER_VARIABLE)? {
        own if own.to_bytes().starts_with(ledger::OWN_LEDGER.as_bytes()) => {
            service::own_ledger(own)?
        }
        path => {
            let ledger = memory::reserve_file(path);
            environment::close_inherited(path);
            ledger?
        }
    };
    // SAFETY: the mapping is shared, and nothing unmaps it.
    let shared = unsafe { Shared::claim(ledger.start, ledger.len()) }?;
    track(shared, false)
}

/// Makes `new` this process's tracker.
pub fn settle(new: Option<&'static Tracker>) {
    INHERITED.set(new);
    CURRENT.is_settled.store(true, Relaxed);
    tracker().set(new);
}

/// Makes a tracker for the ledger and hooks the allocator. `late` says that the program is already
/// running, with its calls bound to the real functions.
pub fn track(shared: Shared, late: bool) -> Option<&'static Tracker> {
    let (libc, allocator) = (definer(c_library::MARK)?, Image::at(hooks::real_malloc())?);
    let patches = &shared.header().patches;
    let has_built_in = patches
        .iter()
        .map_while(Patch::role)
        .any(|role| !role.is_pool());
    let new = Tracker::new(
        shared,
        c_library::PACKS_BLOCKS || has_built_in || allocator.span() != libc.span(),
    )?;
    if new.check_stacks {
        let names = [
            c"_Unwind_Backtrace",
            c"_Unwind_GetIPInfo",
            c"_Unwind_GetCFA",
        ];
        real::UNWINDER
            .iter()
            .zip(names)
            .for_each(|(slot, name)| slot.store(lookup(name), Relaxed));
    }
    // One allocator cannot measure another's blocks.
    let usable_size = allocator
        .lookup(c"malloc_usable_size")
        .filter(|_| late && !has_built_in);
    real::USABLE_SIZE.store(usable_size.unwrap_or(0), Relaxed);
    let names = [
        c"pthread_attr_init",
        c"pthread_attr_getdetachstate",
        c"pthread_attr_getstacksize",
    ];
    real::THREAD_ATTRIBUTES
        .iter()
        .zip(names)
        .for_each(|(slot, name)| slot.store(lookup(name), Relaxed));
    describe(new, libc, allocator);
    new.header().layout.seal();
    // The hooks pass calls through until all are in place, so that no free of a tracked block is missed.
    exit::find_last_step();
    hooks::install(allocator, libc, late);
    hooks::built_in::install(patches, &new.header().layout, late, |_| false);
    if !late && new.header().follow.load(Relaxed) != 0 {
        hooks::process::patch_execve(libc);
    }
    let page = [
        &raw const CURRENT as usize,
        arch::page_size(),
        libc::MADV_WIPEONFORK as usize,
    ];
    // SAFETY: the page holds only the slot, and an empty slot is valid.
    unsafe { arch::syscall(libc::SYS_madvise, page) };
    settle(Some(new));
    if !late {
        exit::patch_last_step();
    }
    signals::catch(libc, new.header().uncaught.load(Relaxed));
    libraries::begin(new, late);
    if new.header().limits.locks_memory.load(Relaxed) != 0 {
        limits::keep_unlocked(new);
    }
    Some(new)
}

pub fn is_agent(image: Image) -> bool {
    image.span().contains(&(&raw const CURRENT as usize))
}

/// The first object other than the agent that defines `name`.
pub fn definer(name: &CStr) -> Option<Image> {
    image::find_map(|image, _| (!is_agent(image) && image.lookup(name).is_some()).then_some(image))
}

fn lookup(name: &CStr) -> usize {
    definer(name)
        .and_then(|image| image.lookup(name))
        .unwrap_or(0)
}

fn wide(range: Range<usize>) -> Range<u64> {
    range.start as u64..range.end as u64
}

pub fn name_allocator(tracker: &Tracker) {
    let module = tracker.modules.at(tracker, hooks::real_malloc());
    tracker
        .header()
        .layout
        .allocator_module
        .store(module.map_or(0, |module| module.id.into()), Relaxed);
}

fn describe_processor(processor: &Processor) {
    let facts = [
        (&processor.machine, arch::ELF_MACHINE.into()),
        (&processor.page, arch::page_size()),
        (&processor.tags, !crate::cpu::untagged(u64::MAX) as usize),
        (&processor.descriptor, arch::descriptor_len()),
        (&processor.first_stack, environment::current() as usize),
        // SAFETY: with no address, the call only tells where the break is.
        (
            &processor.break_start,
            unsafe { arch::syscall(libc::SYS_brk, [0]) } as usize,
        ),
        (&processor.break_variable, lookup(c"__curbrk")),
        (&processor.thread_count, lookup(c"__nptl_nthreads")),
    ];
    facts
        .into_iter()
        .for_each(|(slot, value)| slot.store(value as u64, Relaxed));
}

/// Tells the scanner which memory is the allocator's and which is the agent's.
fn describe(tracker: &Tracker, libc: Image, allocator: Image) {
    let layout = &tracker.header().layout;
    let separate = allocator.span() != libc.span();
    layout.libc.set(wide(libc.span()));
    layout
        .own_allocator
        .store(hooks::executable_has_allocator().into(), Relaxed);
    name_allocator(tracker);
    describe_processor(&layout.processor);
    layout.pool_call.store(
        tracker
            .pools
            .as_ref()
            .map_or(0, |_| arch::invoked() as u64 - 1),
        Relaxed,
    );
    image::find_map(|image, storage| {
        let offset = storage.wrapping_sub(arch::thread_pointer());
        let len = image
            .segments(libc::PT_TLS)
            .next()
            .filter(|_| storage != 0)
            .map_or(0, |(range, _)| range.len());
        let reach = if arch::TLS_IS_ABOVE {
            offset.wrapping_add(len)
        } else {
            offset.wrapping_neg()
        };
        // A library that was loaded later has its storage on the heap.
        if len > 0 && reach < MAX_STATIC_TLS {
            layout.static_tls.fetch_max(reach as u64, Relaxed);
        }
        if is_agent(image) {
            layout.agent.set(wide(image.span()));
        } else if separate && image.span() == allocator.span() {
            layout.allocator.set(wide(image.span()));
            layout
                .allocator_tls
                .set(wide(offset..offset.wrapping_add(len)));
        }
        None::<()>
    });
}

/// Does what cannot be done inside a hook, where the caller may hold the C library's locks.
extern "C" fn construct() {
    start();
    hooks::built_in::set_starting(false);
    environment::hide();
    hooks::sanitizer::fetch_suppressions();
    c_library::register_handlers();
    limits::make_room(0..=0);
}

#[cfg_attr(feature = "standalone", unsafe(link_section = ".init_array"), used)]
static CONSTRUCTOR: extern "C" fn() = construct;
