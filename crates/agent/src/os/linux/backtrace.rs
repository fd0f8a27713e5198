//! libgcc's unwinder, which only the checking mode uses.

use super::real;
use crate::cpu::Caller;
use core::sync::atomic::Ordering::Relaxed;

struct State<'a> {
    caller: Caller,
    started: bool,
    visit: &'a mut dyn FnMut(usize),
}

extern "C" fn frame(context: usize, state: &mut State) -> i32 {
    let [_, get_address, get_stack_pointer] = real::UNWINDER
        .each_ref()
        .map(|function| function.load(Relaxed));
    let mut exact = 0i32;
    // SAFETY: these are libgcc's accessors, called with the context that it passed in.
    let (address, stack_pointer) = unsafe {
        (
            real::call(get_address, [context, &raw mut exact as usize]),
            real::call(get_stack_pointer, [context]),
        )
    };
    state.started |= stack_pointer == state.caller.return_slot + 8;
    if state.started && address != 0 {
        (state.visit)(address - usize::from(exact == 0));
    }
    0
}

/// Passes each frame's address to `visit`, from `caller` outwards. False if libgcc is not loaded.
pub fn system_backtrace(caller: Caller, visit: &mut dyn FnMut(usize)) -> bool {
    let available = real::UNWINDER
        .iter()
        .all(|function| function.load(Relaxed) != 0);
    if available {
        let mut state = State {
            caller,
            started: false,
            visit,
        };
        // SAFETY: this is `_Unwind_Backtrace`, with a callback that matches its state.
        unsafe {
            real::call(
                real::UNWINDER[0].load(Relaxed),
                [frame as *const () as usize, &raw mut state as usize],
            )
        };
    }
    available
}
