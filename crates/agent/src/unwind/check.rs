//! The checking mode: compares a stack with what the system's own unwinder finds.

use super::platform::{Caller, system_backtrace};
use crate::memory::Storage;
use crate::tables::Stacks;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{Frame, Node, root};

/// The innermost node of a stack. A root has none.
fn node_of(storage: &Storage, id: u32) -> Option<&'static Node> {
    if id < root::COUNT {
        return None;
    }
    Stacks::node(storage, id)
}

/// Counts stack `id` in the ledger as equal to the system's or different from it.
#[cold]
pub fn compare(storage: &Storage, caller: Caller, mut id: u32) {
    let has_heap_frame = caller.heap().id() != 0 && id >= root::COUNT;
    if has_heap_frame {
        id = node_of(storage, id).map_or(root::BROKEN, |heap| heap.parent.load(Relaxed));
    }
    let mut is_same = true;
    let is_available = system_backtrace(caller, &mut |address| match node_of(storage, id) {
        Some(node) => {
            is_same &= Frame(node.frame.load(Relaxed)).address() == address as u64;
            id = node.parent.load(Relaxed);
        }
        // The system may go on only where the agent's stack was cut.
        None => is_same &= id == root::TRUNCATED,
    });
    if !is_available {
        return;
    }
    let has_reached_root = id < root::COUNT;
    let counts = &storage.header().counts;
    if is_same && has_reached_root {
        counts.stacks_equal.fetch_add(1, Relaxed);
    } else {
        counts.stacks_different.fetch_add(1, Relaxed);
    }
}
