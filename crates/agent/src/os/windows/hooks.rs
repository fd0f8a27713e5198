//! The hooks on the NT heap, and the table of all hooked functions.

use super::heaps::{self, Heap};
use super::process;
use super::real::{FIRST_OPTIONAL, Function};
use super::start::tracker;
use crate::call::{self, Call, Resized};
use crate::cpu::{Caller, entry};
use crate::hot;
use crate::thread::place;
use core::ffi::CStr;
use windows_sys::Win32::System::Kernel::ExceptionContinueSearch;
use windows_sys::Win32::System::Memory::HEAP_ZERO_MEMORY;

type W = usize;

/// Each function's name in ntdll and its hook, in the order of [`Function`].
pub fn all() -> impl Iterator<Item = (&'static CStr, W)> {
    let required: [_; FIRST_OPTIONAL] = [
        (c"RtlAllocateHeap", enter_allocate as *const () as W),
        (c"RtlReAllocateHeap", enter_reallocate as *const () as W),
        (c"RtlFreeHeap", enter_free as *const () as W),
        (c"RtlCreateHeap", enter_create as *const () as W),
        (c"RtlDestroyHeap", enter_destroy as *const () as W),
        (c"RtlExitUserProcess", process::exit as *const () as W),
        (c"NtTerminateProcess", process::terminate as *const () as W),
        (c"NtCreateUserProcess", process::spawn as *const () as W),
    ];
    required.into_iter().chain(super::resources::all())
}

entry!(enter_allocate, 3, allocate, unwound);
entry!(enter_reallocate, 4, reallocate, unwound);
entry!(enter_free, 3, free, unwound);
entry!(enter_create, 6, create, unwound);
entry!(enter_destroy, 1, destroy, unwound);

/// Calls the real function.
#[inline(always)]
fn real<const N: W>(function: Function, arguments: [W; N]) -> W {
    // SAFETY: hooks pass on the arguments that the program gave to this same function.
    unsafe { function.call(arguments) }
}

extern "system" fn allocate(
    heap: W,
    flags: W,
    size: W,
    _: W,
    return_slot: W,
    frame_pointer: W,
) -> W {
    let caller = Caller {
        return_slot,
        frame_pointer,
        heap: Heap::of(heap),
    };
    let unwritten = if flags as u32 & HEAP_ZERO_MEMORY == 0 {
        0
    } else {
        W::MAX
    };
    hot::allocate(caller, size, unwritten, [heap, flags, size], |arguments| {
        real(Function::Allocate, arguments)
    })
}

/// At no size does this free the block, and with `HEAP_REALLOC_IN_PLACE_ONLY` it often fails.
extern "system" fn reallocate(
    heap: W,
    flags: W,
    old: W,
    size: W,
    return_slot: W,
    frame_pointer: W,
) -> W {
    let caller = Caller {
        return_slot,
        frame_pointer,
        heap: Heap::of(heap),
    };
    call::resize(caller, old, size, || {
        Resized::or_kept(real(Function::Reallocate, [heap, flags, old, size]), size)
    })
}

extern "system" fn free(heap: W, flags: W, address: W) -> W {
    // The result's upper half is undefined, and the entry would take it for a mark.
    call::free_through(address, Heap::unnamed(heap), || {
        real(Function::Free, [heap, flags, address])
    }) as u32 as W
}

extern "system" fn create(a: W, b: W, c: W, d: W, return_slot: W, frame_pointer: W) -> W {
    let caller = Caller {
        return_slot,
        frame_pointer,
        heap: Heap::NONE,
    };
    // SAFETY: `RtlCreateHeap` has six arguments.
    let arguments = unsafe { [a, b, c, d, caller.argument(4), caller.argument(5)] };
    let Some(call) = Call::enter() else {
        return real(Function::Create, arguments);
    };
    let (stack, handle) = (call.before(caller), real(Function::Create, arguments));
    if handle != 0 {
        heaps::created(call.tracker, handle, stack.id());
    }
    call.move_to(place::PROGRAM);
    handle
}

extern "system" fn destroy(heap: W) -> W {
    // The system refuses to destroy the process's own heap.
    if heap != heaps::process_heap()
        && tracker()
            .get()
            .is_some_and(|tracker| heaps::destroyed(tracker, heap))
    {
        let forget = |address: W, _| {
            if !hot::free(address) {
                call::free(address, Heap::NONE);
            }
        };
        // SAFETY: the program is about to destroy the heap, so nothing else may be using it.
        unsafe { heaps::walk(heap, forget) };
    }
    call::unseen(|| real(Function::Destroy, [heap]))
}

/// A heap with `HEAP_GENERATE_EXCEPTIONS` fails by raising one, which skips the end of the hook.
pub extern "C" fn unwound() -> i32 {
    if let Some(call) = Call::resume() {
        call.thread.journal.set_moving(None);
        call.move_to(place::PROGRAM);
    }
    ExceptionContinueSearch
}
