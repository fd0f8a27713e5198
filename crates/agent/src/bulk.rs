//! The calls by which an allocator frees many blocks at once: mimalloc's `mi_heap_destroy`, and the
//! reset of one of jemalloc's arenas. Without these, such blocks would stay in the table and look lost.

use crate::call::{self, Call};
use crate::lists::Lists;
use crate::os::PAGE;
use crate::thread::place;
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;

type W = usize;

/// `mi_heap_visit_blocks`, and the function that it calls for each block.
type VisitBlocks = extern "C" fn(heap: W, with_blocks: bool, visitor: Visitor, argument: W) -> bool;
type Visitor = extern "C" fn(heap: W, area: W, block: W, size: W, argument: W) -> bool;
/// `mallctlnametomib`.
type NumbersOfName = extern "C" fn(name: *const c_char, numbers: *mut W, len: *mut W) -> c_int;

/// jemalloc's flags have an arena's number, plus one, above these bits.
const ARENA_SHIFT: u32 = 20;
/// The names of `mallctl` that free all of arena zero.
const RESETS: [&CStr; 2] = [c"arena.0.reset", c"arena.0.destroy"];
/// No allocator puts blocks closer than this.
const SMALLEST_BLOCK: W = 8;

/// Forgets the block at `address`, and says whether there was one.
fn forget(call: Call, address: W) -> bool {
    call.take(address)
        .map(|block| call.count_free(address, block))
        .is_some()
}

extern "C" fn forget_visited(_heap: W, _area: W, slot: W, size: W, _: W) -> bool {
    if let Some(call) = Call::resume().filter(|_| slot != 0) {
        // A block that had to be aligned may begin further in than its slot.
        let starts = (0..W::BITS - 1).map(|power| slot.next_multiple_of(1 << power));
        starts
            .take_while(|start| start - slot < size)
            .any(|start| forget(call, start));
    }
    true
}

/// Call it before `mi_heap_destroy`. `visit` is the same allocator's `mi_heap_visit_blocks`, if it has that.
///
/// # Safety
/// `heap` must be one that this thread may destroy.
pub unsafe fn destroy_heap(heap: W, visit: Option<W>) {
    let Some(call) = Call::enter() else { return };
    match visit {
        Some(function) => {
            call.move_to(place::ALLOCATOR);
            // SAFETY: that is the function's type.
            let visit = unsafe { core::mem::transmute::<W, VisitBlocks>(function) };
            visit(heap, true, forget_visited, 0);
        }
        None => {
            _ = call
                .tracker
                .header()
                .counts
                .unlisted_frees
                .fetch_add(1, Relaxed)
        }
    }
    call.move_to(place::PROGRAM);
}

/// How an arena, and a page, are known in the lists.
fn key(number: W) -> u64 {
    8 * number as u64
}

/// Notes the page of a block that jemalloc has made with these `flags`. A page belongs to one arena.
#[inline(always)]
pub fn note_arena(address: W, flags: W) -> W {
    #[cold]
    fn note(address: W, arena: W) {
        let Some(call) = Call::enter() else { return };
        let tracker = call.tracker;
        if tracker.arenas.get().is_none()
            && let Some(lists) =
                Lists::new(&tracker.arena).and_then(|lists| tracker.arena.hold(lists))
        {
            tracker.arenas.replace(None, lists);
        }
        let lists = tracker.arenas.get();
        if lists
            .and_then(|lists| lists.add(key(arena), key(address / PAGE), &tracker.arena))
            .is_none()
        {
            tracker.header().counts.drop_one();
        }
        call.move_to(place::PROGRAM);
    }
    if let Some(arena) = (flags as u32 >> ARENA_SHIFT)
        .checked_sub(1)
        .filter(|_| address != 0)
    {
        note(address, arena as W);
    }
    address
}

fn has_arenas() -> bool {
    Call::current().is_some_and(|call| call.tracker.arenas.get().is_some())
}

/// Call it before the reset, after which another thread may get the addresses.
fn forget_arena(arena: W) {
    let Some(call) = Call::enter() else { return };
    for page in call
        .tracker
        .arenas
        .get()
        .into_iter()
        .flat_map(|lists| lists.take(key(arena)))
    {
        let start = (page / key(1)) as W * PAGE;
        (start..start + PAGE)
            .step_by(SMALLEST_BLOCK)
            .for_each(|address| _ = forget(call, address));
    }
    call.move_to(place::PROGRAM);
}

/// Call it before `mallctl`.
///
/// # Safety
/// `name` must be a C string.
pub unsafe fn control_by_name(name: W) {
    let arena = || {
        // SAFETY: the caller vouches for it.
        let name = unsafe { CStr::from_ptr(name as *const _) }
            .to_bytes()
            .strip_prefix(b"arena.")?;
        let number = name
            .strip_suffix(b".reset")
            .or(name.strip_suffix(b".destroy"))?;
        str::from_utf8(number).ok()?.parse::<u16>().ok()
    };
    if let Some(arena) = has_arenas().then(arena).flatten() {
        forget_arena(arena.into());
    }
}

/// Call it before `mallctlbymib`. `translate` is the same allocator's `mallctlnametomib`.
///
/// # Safety
/// There must be `len` words at `numbers`.
pub unsafe fn control_by_numbers(numbers: W, len: W, translate: W) {
    // A reset's name has three parts.
    if len != 3 || !has_arenas() {
        return;
    }
    // SAFETY: the caller vouches for the words.
    let [group, arena, action] = unsafe { (numbers as *const [W; 3]).read() };
    // SAFETY: that is the function's type.
    let translate = unsafe { core::mem::transmute::<W, NumbersOfName>(translate) };
    let is_it = |name: &CStr| {
        let mut theirs = [0; 3];
        let status = call::unseen(|| translate(name.as_ptr(), theirs.as_mut_ptr(), &mut 3));
        status == 0 && theirs == [group, 0, action]
    };
    if RESETS.into_iter().any(is_it) {
        forget_arena(arena as u16 as W);
    }
}
