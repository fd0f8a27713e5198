//! The hooks on allocation functions, one for each shape of signature.
//!
//! `F` is the function's number. Each hook gets the first four argument registers and passes on
//! those that its functions may use.

use super::super::libraries;
use super::super::real::{Heap, forward};
use super::super::start::{LOADER, tracker};
use crate::call::{self, Call, Resized};
use crate::cpu::Caller;
use crate::sampling;
use crate::thread::place;
use crate::unwind::{Remembered, Stack};
use crate::{bulk, hot};
use core::sync::atomic::Ordering::Relaxed;

type W = usize;

/// Calls the real function.
#[inline(always)]
fn real<const F: W, const N: W>(arguments: [W; N]) -> W {
    // SAFETY: hooks pass on the arguments that the program gave to this same function.
    unsafe { forward::<F, N>(arguments) }
}

pub extern "C" fn sized<const F: W>(size: W, b: W, _: W, _: W, caller: Caller) -> W {
    hot::allocate(caller, size, 0, (size, b), |(size, b)| {
        real::<F, 2>([size, b])
    })
}

pub extern "C" fn zeroed_array<const F: W>(count: W, size: W, c: W, _: W, caller: Caller) -> W {
    hot::allocate(
        caller,
        count.wrapping_mul(size),
        W::MAX,
        [count, size, c],
        real::<F, 3>,
    )
}

/// The loader calls `calloc` for each library.
pub extern "C" fn zeroed_for_anyone<const F: W>(
    count: W,
    size: W,
    _: W,
    _: W,
    caller: Caller,
) -> W {
    libraries::notice(caller);
    zeroed_array::<F>(count, size, 0, 0, caller)
}

pub extern "C" fn in_arena<const F: W>(size: W, flags: W, _: W, _: W, caller: Caller) -> W {
    bulk::note_arena(sized::<F>(size, flags, 0, 0, caller), flags)
}

pub extern "C" fn aligned<const F: W>(alignment: W, size: W, _: W, _: W, caller: Caller) -> W {
    hot::allocate(caller, size, 0, [alignment, size], real::<F, 2>)
}

pub extern "C" fn whole_pages<const F: W>(size: W, _: W, _: W, _: W, caller: Caller) -> W {
    let rounded = size
        .checked_next_multiple_of(super::super::arch::page_size())
        .unwrap_or(size);
    call::allocate(caller, rounded, 0, || real::<F, 1>([size]))
}

pub extern "C" fn through_pointer<const F: W>(
    result: W,
    alignment: W,
    size: W,
    _: W,
    caller: Caller,
) -> i32 {
    let mut status = 0;
    call::allocate(caller, size, 0, || {
        status = real::<F, 3>([result, alignment, size]) as i32;
        // SAFETY: the real function has just stored the block's address there.
        if status == 0 {
            unsafe { *(result as *const W) }
        } else {
            0
        }
    });
    status
}

pub extern "C" fn resized<const F: W>(old: W, size: W, _: W, _: W, caller: Caller) -> W {
    call::resize(caller, old, size, || {
        Resized::of(real::<F, 2>([old, size]), size)
    })
}

pub extern "C" fn resized_array<const F: W>(old: W, count: W, size: W, _: W, caller: Caller) -> W {
    let total = count.saturating_mul(size);
    call::resize(caller, old, total, || {
        Resized::of(real::<F, 3>([old, count, size]), total)
    })
}

/// For functions that never free the block, even at size zero.
pub extern "C" fn resized_or_kept<const F: W>(old: W, size: W, c: W, _: W, caller: Caller) -> W {
    call::resize(caller, old, size, || {
        Resized::or_kept(real::<F, 3>([old, size, c]), size)
    })
}

pub extern "C" fn resized_in_arena<const F: W>(
    old: W,
    size: W,
    flags: W,
    _: W,
    caller: Caller,
) -> W {
    bulk::note_arena(resized_or_kept::<F>(old, size, flags, 0, caller), flags)
}

/// `xallocx` returns the block's usable size, which is below `size` if it failed.
pub extern "C" fn resized_in_place<const F: W>(
    old: W,
    size: W,
    extra: W,
    flags: W,
    caller: Caller,
) -> W {
    let mut usable = 0;
    call::resize(caller, old, size, || {
        usable = real::<F, 4>([old, size, extra, flags]);
        if usable < size {
            Resized::Failed
        } else {
            Resized::To(old, usable)
        }
    });
    usable
}

pub extern "C" fn string<const F: W>(a: W, b: W, _: W, _: W, caller: Caller) -> W {
    // SAFETY: these functions return null or a new C string.
    unsafe { call::string::<u8>(caller, || real::<F, 2>([a, b])) }
}

pub extern "C" fn path<const F: W>(name: W, buffer: W, _: W, _: W, caller: Caller) -> W {
    if buffer == 0 {
        string::<F>(name, 0, 0, 0, caller)
    } else {
        real::<F, 2>([name, buffer])
    }
}

pub extern "C" fn freed<const F: W>(address: W, _: W, _: W, _: W, caller: Caller) {
    #[inline(never)]
    extern "C" fn slowly<const F: W>(address: W, from_loader: bool) {
        if let Some(tracker) = tracker().get().filter(|_| from_loader) {
            tracker.modules.unload(tracker, address);
            libraries::from_loader();
        }
        call::free(address, Heap);
        real::<F, 1>([address]);
    }
    #[inline(never)]
    extern "C" fn quickly<const F: W>(address: W, caller: Caller) {
        let from_loader = LOADER.get().contains(&(caller.return_address() as u64));
        match address {
            0 => {}
            _ if !from_loader && hot::free(address) => _ = real::<F, 1>([address]),
            _ => slowly::<F>(address, from_loader),
        }
    }
    match sampling::is_ruled_out(address) {
        true => _ = real::<F, 1>([address]),
        false => quickly::<F>(address, caller),
    }
}

pub extern "C" fn freed_through<const F: W>(address: W, b: W, c: W, _: W, _: Caller) {
    call::free_through(address, Heap, || real::<F, 3>([address, b, c]));
}

/// What `before_new` hands to `after_new`, in two registers. If both are zero, the call is unseen.
#[repr(C)]
pub struct Ticket {
    remembered: Option<Remembered>,
    stack: W,
}

/// The ticket's stack for a call that is not sampled.
const SKIPPED: W = W::MAX;

pub extern "C" fn before_new(caller: Caller, size: W) -> Ticket {
    #[inline(never)]
    extern "C" fn slowly(caller: Caller, size: W) -> Ticket {
        crate::os::make_room(size..=size);
        Ticket {
            remembered: None,
            stack: Call::enter().map_or(0, |call| call.before(caller).0 as W),
        }
    }
    if let Some(sampling::Skipped(thread)) = sampling::skip(size) {
        thread.place.store(place::ALLOCATOR, Relaxed);
        return Ticket {
            remembered: None,
            stack: SKIPPED,
        };
    }
    match hot::before(caller, size) {
        Some((_, remembered)) => Ticket {
            remembered: Some(remembered),
            stack: 0,
        },
        None => slowly(caller, size),
    }
}

pub extern "C" fn after_new(address: W, size: W, ticket: Ticket) -> W {
    #[inline(never)]
    extern "C" fn slowly(address: W, size: W, stack: W) -> W {
        Call::resume().map_or(address, |call| {
            call.after(Stack(stack as u32), address, size, 0)
        })
    }
    match (ticket.remembered, Call::resume()) {
        (Some(remembered), Some(call)) => hot::after(call, remembered, address, size),
        (None, Some(call)) if ticket.stack == SKIPPED => (call.move_to(place::PROGRAM), address).1,
        _ => slowly(address, size, ticket.stack),
    }
}

/// The personality routine of the entries whose functions may throw. It catches nothing.
pub extern "C" fn new_threw(_version: i32, actions: i32) -> i32 {
    const CLEANUP_PHASE: i32 = 2;
    const CONTINUE_UNWIND: i32 = 8;
    if let Some(call) = Call::resume().filter(|_| actions & CLEANUP_PHASE != 0) {
        // A call that was not sampled does not keep a retired tracker's ledger mapped.
        call.tracker.visit(|| call.thread.journal.set_moving(None));
        call.move_to(place::PROGRAM);
    }
    CONTINUE_UNWIND
}
