//! libgcc's unwinder, which only the checking mode uses.

use super::caller::Caller;
use crate::cpu::WORD;
use crate::os::linux::{functions, loader};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// The addresses of libgcc's functions, or zero.
static BACKTRACE: AtomicUsize = AtomicUsize::new(0);
static GET_ADDRESS: AtomicUsize = AtomicUsize::new(0);
static GET_STACK_POINTER: AtomicUsize = AtomicUsize::new(0);
/// `_URC_NO_REASON`, which has the unwinder go on.
const GO_ON: i32 = 0;

/// Looks for libgcc among the libraries that are loaded.
pub fn find_system_unwinder() {
    for (slot, name) in [
        (&BACKTRACE, c"_Unwind_Backtrace"),
        (&GET_ADDRESS, c"_Unwind_GetIPInfo"),
        (&GET_STACK_POINTER, c"_Unwind_GetCFA"),
    ] {
        slot.store(loader::lookup(name).unwrap_or(0), Relaxed);
    }
}

struct State<'a> {
    caller: Caller,
    has_reached_caller: bool,
    visit: &'a mut dyn FnMut(usize),
}

/// # Safety
/// `context` must be what libgcc passes for a frame.
unsafe extern "C" fn on_frame(context: usize, state: &mut State) -> i32 {
    let mut was_interrupted = 0i32;
    let arguments = [context, &raw mut was_interrupted as usize];
    // SAFETY: this is libgcc's accessor, called with the context that it passed in.
    let address = unsafe { functions::call(GET_ADDRESS.load(Relaxed), arguments) };
    // SAFETY: as above.
    let stack_pointer = unsafe { functions::call(GET_STACK_POINTER.load(Relaxed), [context]) };
    state.has_reached_caller |= stack_pointer == state.caller.return_slot() + WORD;
    if state.has_reached_caller && address != 0 {
        let is_return_address = was_interrupted == 0;
        (state.visit)(address - usize::from(is_return_address));
    }
    GO_ON
}

/// Passes each frame's address to `visit`, from `caller` outwards. False if libgcc is not loaded.
pub fn system_backtrace(caller: Caller, visit: &mut dyn FnMut(usize)) -> bool {
    let all = [&BACKTRACE, &GET_ADDRESS, &GET_STACK_POINTER];
    if all.iter().any(|function| function.load(Relaxed) == 0) {
        return false;
    }
    let mut state = State {
        caller,
        has_reached_caller: false,
        visit,
    };
    let arguments = [on_frame as *const () as usize, &raw mut state as usize];
    // SAFETY: this is `_Unwind_Backtrace`, with a callback that matches its state.
    unsafe { functions::call(BACKTRACE.load(Relaxed), arguments) };
    true
}
