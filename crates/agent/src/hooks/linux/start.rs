//! Starts the agent, at the first call of a hook or in its constructor, whichever comes first.

use super::real::forward;
use super::{exec, install, jumps, layout, libraries};
use crate::lifecycle::linux::ledger_file::{self, Reserved};
use crate::lifecycle::linux::{exit, fork, limits, preload, service, signals};
use crate::memory::LedgerMap;
use crate::os::Image;
use crate::os::linux::heap::USABLE_SIZE;
use crate::os::linux::{c_library, environment, functions, loader, thread_attributes};
use crate::tracking::linux::{settle, wipe_on_fork};
use crate::tracking::{Tracker, current};
use crate::unwind::linux::backtrace;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use ledger::{LEDGER_VARIABLE, OWN_LEDGER, Patch};

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// Returns the current tracker, after making it if this is the first call in the process.
///
/// Nothing here allocates, so it cannot be re-entered. It runs before a second thread can exist,
/// because making one allocates.
#[cold]
pub fn start() -> Option<&'static Tracker> {
    // The load spares every later call the exchange.
    if HAS_STARTED.load(Acquire) || HAS_STARTED.swap(true, AcqRel) {
        fork::notice_raw_clone();
        return current::tracker();
    }
    jumps::set_starting(loader::executable_has_allocator());
    install::find_real_functions();
    find_library_functions()?;
    let ledger = find_ledger()?.claim()?;
    // SAFETY: the recorder has made the ledger for this program, and there is no other thread.
    unsafe { track(ledger, false) }
}

/// Calls the real function behind hook number `F`, which may be the first hook to run.
///
/// # Safety
/// The call must be sound with these arguments.
#[inline(always)]
pub unsafe fn forward_started<const F: usize, const N: usize>(arguments: [usize; N]) -> usize {
    start();
    // SAFETY: the caller vouches for the call.
    unsafe { forward::<F, N>(arguments) }
}

fn find_library_functions() -> Option<()> {
    let libc = loader::definer(c_library::MARK)?;
    functions::CLOCK_GETTIME.store(libc.lookup(c"clock_gettime")?, Relaxed);
    functions::EXIT.store(libc.lookup(c"exit")?, Relaxed);
    functions::FIND_OBJECT.store(loader::lookup(c"_dl_find_object").unwrap_or(0), Relaxed);
    let span = c_library::loader().map_or(0..0, Image::span);
    loader::LOADER.set(span.start as u64..span.end as u64);
    Some(())
}

/// The ledger that the environment names. After an attach it names none.
fn find_ledger() -> Option<Reserved> {
    let value = environment::get(LEDGER_VARIABLE)?;
    if value.to_bytes().starts_with(OWN_LEDGER.as_bytes()) {
        return service::own_ledger(value);
    }
    let reserved = ledger_file::reserve_path(value);
    preload::close_inherited(value);
    reserved
}

/// Makes a tracker for the ledger and hooks the allocator. `is_late` says that the program is
/// already running, with its calls bound to the real functions.
///
/// # Safety
/// The ledger's patches must be functions of this process. Unless it `is_late`, there must be no
/// other thread.
pub unsafe fn track(ledger: LedgerMap, is_late: bool) -> Option<&'static Tracker> {
    let libc = loader::definer(c_library::MARK)?;
    let allocator = Image::at(functions::MALLOC.load(Relaxed))?;
    let header = ledger.header();
    let mut roles = header.patches.iter().map_while(Patch::role);
    let has_built_in_allocator = roles.any(|role| !role.is_pool());
    let has_separate_allocator = allocator.span() != libc.span();
    let is_packed = c_library::PACKS_BLOCKS || has_built_in_allocator || has_separate_allocator;
    let tracker = Tracker::new(ledger, is_packed)?;

    if tracker.unwinder.checks_stacks {
        backtrace::find_system_unwinder();
    }
    // Only a late start meets blocks that it does not know, and one allocator cannot measure
    // another's.
    let measures_blocks = is_late && !has_built_in_allocator;
    let usable_size = allocator
        .lookup(c"malloc_usable_size")
        .filter(|_| measures_blocks);
    USABLE_SIZE.store(usable_size.unwrap_or(0), Relaxed);
    thread_attributes::find_functions();
    layout::describe(tracker, libc, allocator);
    header.layout.seal();

    // The hooks pass calls through until all are in place, so that no free of a tracked block is
    // missed.
    exit::find_last_step();
    install::install(allocator, libc, is_late);
    // SAFETY: the caller vouches for the patches, and for the threads.
    unsafe { jumps::install(&header.patches, &header.layout, is_late, |_| false) };
    if !is_late && header.follow.load(Relaxed) != 0 {
        // SAFETY: there is no other thread.
        unsafe { exec::patch_execve(libc) };
    }
    wipe_on_fork();
    settle(Some(tracker));

    if !is_late {
        exit::patch_last_step();
    }
    signals::catch(libc, header.uncaught.load(Relaxed));
    libraries::begin(tracker, is_late);
    if header.limits.locks_memory.load(Relaxed) != 0 {
        limits::keep_unlocked(tracker);
    }
    Some(tracker)
}
