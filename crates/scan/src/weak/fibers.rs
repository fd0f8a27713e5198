//! Finds the blocks that the frames of suspended fibers hold.
//!
//! The stack below a thread's pointer is dead, unless the thread runs on a fiber further up. Then
//! the frames down there are only suspended, and the switch has saved a pointer to the lowest.

use super::found::IntoDeadStack;
use super::marked::Marked;
use crate::reader::Reader;
use crate::roots::Roots;
use crate::target::Target;
use std::ops::Range;

/// The stretches of dead stack that point to any unreachable block, sorted.
pub fn dead_stack_that_matters(
    memory: &impl Target,
    heap: Marked,
    roots: &Roots,
) -> Vec<Range<u64>> {
    let mut stretches = roots.below_stack_pointers.clone();
    stretches.retain(|stretch| !pointed_to(memory, heap, stretch.clone()).is_empty());
    stretches.sort_by_key(|stretch| stretch.start);
    stretches
}

/// The unreachable blocks that `dead_stack` points to from above a saved stack pointer.
pub fn held(
    memory: &impl Target,
    heap: Marked,
    dead_stack: &[Range<u64>],
    pointers: &[IntoDeadStack],
) -> Vec<u32> {
    let mut held = Vec::new();
    for stretch in dead_stack {
        let lowest_saved = pointers
            .iter()
            .filter(|pointer| stretch.contains(&pointer.value))
            .filter(|pointer| memory.is_saved_stack_pointer(pointer.place, pointer.value))
            .map(|pointer| pointer.value)
            .min();
        if let Some(lowest) = lowest_saved {
            held.extend(pointed_to(memory, heap, lowest..stretch.end));
        }
    }
    held
}

/// The unreachable blocks that the words of `range` point to.
fn pointed_to(memory: &impl Target, heap: Marked, range: Range<u64>) -> Vec<u32> {
    let mut targets = Vec::new();
    let mut reader = Reader::below(memory, range.end);
    reader.visit(range, |_, words| {
        targets.extend(heap.unreachable_from(words));
    });
    targets
}
