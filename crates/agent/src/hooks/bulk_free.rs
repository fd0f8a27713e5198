//! The calls by which an allocator frees many blocks at once: mimalloc's `mi_heap_destroy`, and the
//! reset of one of jemalloc's arenas. Without these, such blocks would stay in the table and look
//! lost.

use crate::os::PAGE;
use crate::tables::Lists;
use crate::tracking::{Call, Tracker, place};
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;

/// `mi_heap_visit_blocks`, and the function that it calls for each block.
type VisitBlocks =
    unsafe extern "C" fn(heap: usize, with_blocks: bool, visitor: Visitor, argument: usize) -> bool;
type Visitor =
    extern "C" fn(heap: usize, area: usize, slot: usize, size: usize, argument: usize) -> bool;
/// `mallctlnametomib`.
type NumbersOfName =
    unsafe extern "C" fn(name: *const c_char, numbers: *mut usize, len: *mut usize) -> c_int;

/// jemalloc's flags have an arena's number, plus one, above these bits.
const ARENA_SHIFT: u32 = 20;
/// The names of `mallctl` that free all of arena zero.
const RESETS: [&CStr; 2] = [c"arena.0.reset", c"arena.0.destroy"];
const RESET_PARTS: usize = 3;
/// No allocator puts blocks closer than this.
const SMALLEST_BLOCK: usize = 8;
/// The lists take only multiples of eight, so they have the numbers of arenas and pages times this.
const KEY_SCALE: u64 = 8;

/// Forgets the block at `address`, and says whether there was one.
fn forget(call: Call, address: usize) -> bool {
    let Some(block) = call.take(address) else {
        return false;
    };
    call.count_free(address, block);
    true
}

/// Forgets the block in one of mimalloc's slots, and has it go on to the next.
extern "C" fn forget_visited(
    _heap: usize,
    _area: usize,
    slot: usize,
    size: usize,
    _: usize,
) -> bool {
    let Some(call) = Call::resume().filter(|_| slot != 0) else {
        return true;
    };
    // A block that had to be aligned may begin further in than its slot.
    for power in 0..usize::BITS - 1 {
        let start = slot.next_multiple_of(1 << power);
        if start - slot >= size || forget(call, start) {
            break;
        }
    }
    true
}

/// Call it before `mi_heap_destroy`.
///
/// # Safety
/// `heap` must be one that this thread may destroy, and `visit` the same allocator's
/// `mi_heap_visit_blocks`, if it has that.
pub unsafe fn destroy_heap(heap: usize, visit: Option<usize>) {
    let Some(call) = Call::enter() else { return };
    if let Some(function) = visit {
        call.move_to(place::ALLOCATOR);
        // SAFETY: the caller vouches for the function and for the heap.
        unsafe {
            let visit = core::mem::transmute::<usize, VisitBlocks>(function);
            visit(heap, true, forget_visited, 0);
        }
    } else {
        call.tracker
            .header()
            .counts
            .unlisted_frees
            .fetch_add(1, Relaxed);
    }
    call.leave();
}

fn key(number: usize) -> u64 {
    KEY_SCALE * number as u64
}

/// Notes the page of a block that jemalloc has made with these `flags`, and returns its address.
/// A page belongs to one arena.
#[inline(always)]
pub fn note_arena(address: usize, flags: usize) -> usize {
    if let Some(arena) = (flags as u32 >> ARENA_SHIFT).checked_sub(1)
        && address != 0
    {
        note_page(address, arena as usize);
    }
    address
}

#[cold]
fn note_page(address: usize, arena: usize) {
    let Some(call) = Call::enter() else { return };
    let tracker = call.tracker;
    let noted = arena_pages(tracker)
        .and_then(|lists| lists.add(key(arena), key(address / PAGE), tracker.arena()));
    if noted.is_none() {
        tracker.header().counts.drop_one();
    }
    call.leave();
}

/// The lists of pages, which are made on first use.
fn arena_pages(tracker: &Tracker) -> Option<&'static Lists> {
    if tracker.arena_pages.get().is_none()
        && let Some(lists) = Lists::new(tracker.arena())
        && let Some(lists) = tracker.arena().hold(lists)
    {
        tracker.arena_pages.replace(None, lists);
    }
    tracker.arena_pages.get()
}

fn has_arenas() -> bool {
    Call::current().is_some_and(|call| call.tracker.arena_pages.get().is_some())
}

/// Call it before the reset, after which another thread may get the addresses.
fn forget_arena(arena: u16) {
    let Some(call) = Call::enter() else { return };
    if let Some(lists) = call.tracker.arena_pages.get() {
        for page in lists.take(key(arena.into())) {
            let start = (page / KEY_SCALE) as usize * PAGE;
            for address in (start..start + PAGE).step_by(SMALLEST_BLOCK) {
                forget(call, address);
            }
        }
    }
    call.leave();
}

/// The arena that a name of `mallctl` frees, if it is such a name.
fn arena_freed_by(name: &[u8]) -> Option<u16> {
    let rest = name.strip_prefix(b"arena.")?;
    let number = rest
        .strip_suffix(b".reset")
        .or(rest.strip_suffix(b".destroy"))?;
    str::from_utf8(number).ok()?.parse().ok()
}

/// Call it before `mallctl`.
///
/// # Safety
/// `name` must be a C string.
pub unsafe fn control_by_name(name: usize) {
    if !has_arenas() {
        return;
    }
    // SAFETY: the caller vouches for it.
    let name = unsafe { CStr::from_ptr(name as *const _) };
    if let Some(arena) = arena_freed_by(name.to_bytes()) {
        forget_arena(arena);
    }
}

/// Call it before `mallctlbymib`.
///
/// # Safety
/// There must be `len` words at `numbers`, and `translate` must be the same allocator's
/// `mallctlnametomib`.
pub unsafe fn control_by_numbers(numbers: usize, len: usize, translate: usize) {
    if len != RESET_PARTS || !has_arenas() {
        return;
    }
    // SAFETY: the caller vouches for the words.
    let [group, arena, action] = unsafe { (numbers as *const [usize; RESET_PARTS]).read() };
    // SAFETY: that is the function's type.
    let translate = unsafe { core::mem::transmute::<usize, NumbersOfName>(translate) };
    let has_same_numbers = |name: &CStr| {
        let mut theirs = [0; RESET_PARTS];
        let mut room = RESET_PARTS;
        // SAFETY: the function writes no more numbers than there is room for.
        let status =
            Call::unseen(|| unsafe { translate(name.as_ptr(), theirs.as_mut_ptr(), &mut room) });
        status == 0 && theirs == [group, 0, action]
    };
    if RESETS.into_iter().any(has_same_numbers) {
        forget_arena(arena as u16);
    }
}
