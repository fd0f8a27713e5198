//! The hooks on allocation functions, one for each shape of signature.
//!
//! Each hook gets the first four argument registers and passes on those that its functions may use.
//! One hook serves functions whose later arguments differ, such as an alignment or flags.

use super::libraries;
use super::real::forward;
use crate::hooks::allocation::{self, Resized, UNINITIALISED, ZEROED};
use crate::hooks::bulk_free;

use crate::os::Heap;
use crate::os::linux::{arch, loader};
use crate::tracking::{current, fast_path, unsampled};
use crate::unwind::Caller;

/// `malloc`, and others that take the size first.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn sized<const F: usize>(
    size: usize,
    second: usize,
    _: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call.
    unsafe {
        let real = |(size, second)| forward::<F, 2>([size, second]);
        allocation::allocate(caller, size, UNINITIALISED, (size, second), real)
    }
}

/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn zeroed_array<const F: usize>(
    count: usize,
    size: usize,
    third: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // If this overflows, the real function fails.
    let total = count.wrapping_mul(size);
    // SAFETY: the caller vouches for the call.
    unsafe {
        let real = |arguments| forward::<F, 3>(arguments);
        allocation::allocate(caller, total, ZEROED, [count, size, third], real)
    }
}

/// `calloc`, which the loader also calls for each library.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn zeroed_for_anyone<const F: usize>(
    count: usize,
    size: usize,
    _: usize,
    _: usize,
    caller: Caller,
) -> usize {
    libraries::notice(caller);
    // SAFETY: the caller vouches for the call.
    unsafe { zeroed_array::<F>(count, size, 0, 0, caller) }
}

/// jemalloc's `mallocx`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn in_arena<const F: usize>(
    size: usize,
    flags: usize,
    _: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call.
    let address = unsafe { sized::<F>(size, flags, 0, 0, caller) };
    bulk_free::note_arena(address, flags)
}

/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn aligned<const F: usize>(
    alignment: usize,
    size: usize,
    _: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call.
    unsafe {
        let real = |arguments| forward::<F, 2>(arguments);
        allocation::allocate(caller, size, UNINITIALISED, [alignment, size], real)
    }
}

/// `pvalloc`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn whole_pages<const F: usize>(
    size: usize,
    _: usize,
    _: usize,
    _: usize,
    caller: Caller,
) -> usize {
    let rounded = size
        .checked_next_multiple_of(arch::page_size())
        .unwrap_or(size);
    // SAFETY: the caller vouches for the call.
    unsafe {
        allocation::allocate_slowly(caller, rounded, UNINITIALISED, || forward::<F, 1>([size]))
    }
}

/// `posix_memalign`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn through_pointer<const F: usize>(
    result: usize,
    alignment: usize,
    size: usize,
    _: usize,
    caller: Caller,
) -> i32 {
    let mut status = 0;
    let real = || {
        // SAFETY: the caller vouches for the call.
        status = unsafe { forward::<F, 3>([result, alignment, size]) } as i32;
        if status != 0 {
            return 0;
        }
        // SAFETY: the real function has just stored the block's address there.
        unsafe { *(result as *const usize) }
    };
    // SAFETY: that returns null or the new block.
    unsafe { allocation::allocate_slowly(caller, size, UNINITIALISED, real) };
    status
}

/// `realloc`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn resized<const F: usize>(
    old: usize,
    size: usize,
    _: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call.
    unsafe {
        let real = || Resized::of(forward::<F, 2>([old, size]), size);
        allocation::resize(caller, old, size, real)
    }
}

/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn resized_array<const F: usize>(
    old: usize,
    count: usize,
    size: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // A product that wrapped to zero would make a failure look like a free.
    let total = count.saturating_mul(size);
    // SAFETY: the caller vouches for the call.
    unsafe {
        let real = || Resized::of(forward::<F, 3>([old, count, size]), total);
        allocation::resize(caller, old, total, real)
    }
}

/// For functions that never free the block, even at size zero.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn resized_or_kept<const F: usize>(
    old: usize,
    size: usize,
    third: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call.
    unsafe {
        let real = || Resized::or_kept(forward::<F, 3>([old, size, third]), size);
        allocation::resize(caller, old, size, real)
    }
}

/// jemalloc's `rallocx`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn resized_in_arena<const F: usize>(
    old: usize,
    size: usize,
    flags: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call.
    let address = unsafe { resized_or_kept::<F>(old, size, flags, 0, caller) };
    bulk_free::note_arena(address, flags)
}

/// jemalloc's `xallocx`, which returns the block's usable size.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn resized_in_place<const F: usize>(
    old: usize,
    size: usize,
    extra: usize,
    flags: usize,
    caller: Caller,
) -> usize {
    let mut usable = 0;
    // SAFETY: the caller vouches for the call.
    unsafe {
        allocation::resize(caller, old, size, || {
            usable = forward::<F, 4>([old, size, extra, flags]);
            Resized::in_place(old, usable, size)
        });
    }
    usable
}

/// `strdup` and `strndup`.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn string<const F: usize>(
    text: usize,
    len: usize,
    _: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call, which returns null or a new C string.
    unsafe { allocation::allocate_string::<u8>(caller, || forward::<F, 2>([text, len])) }
}

/// `realpath`, which allocates only if it is given no buffer.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn path<const F: usize>(
    name: usize,
    buffer: usize,
    _: usize,
    _: usize,
    caller: Caller,
) -> usize {
    // SAFETY: the caller vouches for the call.
    unsafe {
        match buffer {
            0 => string::<F>(name, 0, 0, 0, caller),
            _ => forward::<F, 2>([name, buffer]),
        }
    }
}

/// `free`, which calls no other hook, and so can end in a jump to the real function.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn freed<const F: usize>(
    address: usize,
    _: usize,
    _: usize,
    _: usize,
    caller: Caller,
) {
    // SAFETY: the caller vouches for the call.
    unsafe {
        if unsampled::is_untracked(address) {
            forward::<F, 1>([address]);
        } else {
            free_quickly::<F>(address, caller);
        }
    }
}

/// # Safety
/// It must be the program's own call of function `F`.
#[inline(never)]
unsafe extern "C" fn free_quickly<const F: usize>(address: usize, caller: Caller) {
    let is_from_loader = loader::is_in_loader(caller.return_address());
    if address == 0 {
        return;
    }
    // SAFETY: the caller vouches for the call.
    unsafe {
        if !is_from_loader && fast_path::free(address) {
            forward::<F, 1>([address]);
        } else {
            free_slowly::<F>(address, is_from_loader);
        }
    }
}

/// # Safety
/// It must be the program's own call of function `F`.
#[inline(never)]
unsafe extern "C" fn free_slowly<const F: usize>(address: usize, is_from_loader: bool) {
    // The loader frees a library's name when it unloads the library.
    if let Some(tracker) = current::tracker()
        && is_from_loader
    {
        tracker.unload_module(address);
        libraries::from_loader();
    }
    // SAFETY: the caller vouches for the call.
    unsafe {
        allocation::forget_slowly(address, Heap);
        forward::<F, 1>([address]);
    }
}

/// For the other ways to free, which may call `free` themselves.
///
/// # Safety
/// It must be the program's own call of function `F`.
pub unsafe extern "C" fn freed_through<const F: usize>(
    address: usize,
    second: usize,
    third: usize,
    _: usize,
    _: Caller,
) {
    // SAFETY: the caller vouches for the call.
    unsafe { allocation::free(address, Heap, || forward::<F, 3>([address, second, third])) };
}
