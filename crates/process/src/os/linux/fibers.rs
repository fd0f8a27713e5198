//! Tells the stack pointer that a switch to a fiber has saved from any other pointer to dead stack.
//!
//! A fiber's stack may be an array in a frame of its thread. While it runs, the frames that
//! switched to it are below the stack pointer, and yet alive.

use super::arch::switching::{callee, is_context, loads_stack_pointer, slot};
use super::memory::ProcessMemory;
use scan::Target;

/// A switch saves the registers that a call preserves: at most about so many words, and then where
/// to go on.
const SAVED_WORDS: usize = 24;
/// It loads the stack pointer within so many words of its start.
const CODE_WORDS: usize = 20;
/// Or it does so within so many bytes before the place where it goes on.
const JUST_BEFORE: usize = 24;

/// `place` has the value `stack_pointer`, which is in a dead part of a stack.
pub fn is_saved_stack_pointer(memory: &ProcessMemory, place: u64, stack_pointer: u64) -> bool {
    let [before, _, after] = memory.words(place.wrapping_sub(8));
    if memory.is_code(after) && is_context(place, memory.words(place)) {
        return true;
    }
    // Code next to it is no sign by itself: any frame has a stale register before its return
    // address.
    let saved = memory.words::<SAVED_WORDS>(stack_pointer);
    let mut near = [before, after].into_iter().chain(saved);
    near.any(|word| memory.is_code(word) && follows_a_switch(memory, word))
}

fn code(memory: &ProcessMemory, address: u64) -> [u8; 8 * CODE_WORDS] {
    let words = memory.words::<CODE_WORDS>(address);
    std::array::from_fn(|index| words[index / 8].to_ne_bytes()[index % 8])
}

/// The first code of a function, or of the library's function that it only jumps to.
fn body(memory: &ProcessMemory, function: u64) -> [u8; 8 * CODE_WORDS] {
    let start = code(memory, function);
    let Some(slot) = slot(&start, function) else {
        return start;
    };
    let [target] = memory.words(slot);
    code(memory, target)
}

/// Whether `address` is where a function that changes stacks goes on, or returns to.
fn follows_a_switch(memory: &ProcessMemory, address: u64) -> bool {
    let before = code(memory, address.wrapping_sub(JUST_BEFORE as u64));
    let before = &before[..JUST_BEFORE];
    loads_stack_pointer(before)
        || callee(before, address)
            .is_some_and(|function| loads_stack_pointer(&body(memory, function)))
}
