//! The hooks on the NT heap. Each gets four arguments from its entry stub, and then the registers
//! that make its [`Caller`].

use super::exception::unwound;
use super::real::Function;
use crate::cpu::entry;
use crate::hooks::allocation::{self, Resized, UNINITIALISED, ZEROED};
use crate::os::Heap;
use crate::os::windows::heap::{process_heap, walk};
use crate::tracking::windows::heaps;
use crate::tracking::{Call, current, fast_path};
use crate::unwind::Caller;
use windows_sys::Win32::System::Memory::HEAP_ZERO_MEMORY;

entry!(enter_allocate, 3, allocate, unwound);
entry!(enter_reallocate, 4, reallocate, unwound);
entry!(enter_free, 3, free, unwound);
entry!(enter_create, 6, create, unwound);
entry!(enter_destroy, 1, destroy, unwound);

/// # Safety
/// It must be the program's own call.
pub unsafe extern "system" fn allocate(
    heap: usize,
    flags: usize,
    size: usize,
    _: usize,
    return_slot: usize,
    frame_pointer: usize,
) -> usize {
    let initialised = if flags as u32 & HEAP_ZERO_MEMORY == 0 {
        UNINITIALISED
    } else {
        ZEROED
    };
    // SAFETY: the caller vouches for the call.
    unsafe {
        let caller = Caller::new(return_slot, frame_pointer, heaps::named(heap));
        let real = |arguments| Function::Allocate.call(arguments);
        allocation::allocate(caller, size, initialised, [heap, flags, size], real)
    }
}

/// At no size does this free the block, and with `HEAP_REALLOC_IN_PLACE_ONLY` it often fails.
///
/// # Safety
/// It must be the program's own call.
pub unsafe extern "system" fn reallocate(
    heap: usize,
    flags: usize,
    old: usize,
    size: usize,
    return_slot: usize,
    frame_pointer: usize,
) -> usize {
    // SAFETY: the caller vouches for the call.
    unsafe {
        let caller = Caller::new(return_slot, frame_pointer, heaps::named(heap));
        let real = || Resized::or_kept(Function::Reallocate.call([heap, flags, old, size]), size);
        allocation::resize(caller, old, size, real)
    }
}

/// # Safety
/// It must be the program's own call.
pub unsafe extern "system" fn free(heap: usize, flags: usize, address: usize) -> usize {
    // SAFETY: the caller vouches for the call.
    let result = unsafe {
        let real = || Function::Free.call([heap, flags, address]);
        allocation::free(address, Heap::unnamed(heap), real)
    };
    // The result's upper half is undefined, and the entry would take it for a mark.
    result as u32 as usize
}

/// # Safety
/// It must be the program's own call.
pub unsafe extern "system" fn create(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    return_slot: usize,
    frame_pointer: usize,
) -> usize {
    // SAFETY: the caller vouches for the call.
    let caller = unsafe { Caller::new(return_slot, frame_pointer, Heap::NONE) };
    // SAFETY: `RtlCreateHeap` has six arguments.
    let arguments = unsafe { [a, b, c, d, caller.argument(4), caller.argument(5)] };
    // SAFETY: the caller vouches for the call.
    let real = || unsafe { Function::Create.call(arguments) };
    let Some(call) = Call::enter() else {
        return real();
    };
    let stack = call.before_allocation(caller);
    let handle = real();
    if handle != 0 {
        heaps::created(call.tracker, handle, stack.id());
    }
    call.leave();
    handle
}

/// # Safety
/// It must be the program's own call.
pub unsafe extern "system" fn destroy(heap: usize) -> usize {
    // The system refuses to destroy the process's own heap.
    let may_have_blocks = heap != process_heap()
        && current::tracker().is_some_and(|tracker| heaps::destroyed(tracker, heap));
    if may_have_blocks {
        let forget = |address: usize, _| {
            if !fast_path::free(address) {
                // SAFETY: the block goes with its heap.
                unsafe { allocation::forget_slowly(address, Heap::NONE) };
            }
        };
        // SAFETY: the program is about to destroy the heap, so nothing else may be using it.
        unsafe { walk(heap, forget) };
    }
    // SAFETY: the caller vouches for the call.
    Call::unseen(|| unsafe { Function::Destroy.call([heap]) })
}
