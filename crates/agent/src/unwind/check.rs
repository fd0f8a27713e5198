//! The checking mode: compares a stack with what the system's own unwinder finds.

use crate::cpu::Caller;
use crate::os;
use crate::stacks::Stacks;
use crate::tracker::Tracker;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{Frame, root};

/// Counts stack `id` in the ledger as equal to the system's or different from it.
#[cold]
pub fn compare(tracker: &Tracker, caller: Caller, mut id: u32) {
    let mut same = true;
    if caller.heap().id() != 0 && id >= root::COUNT {
        id = Stacks::node(tracker, id).map_or(root::BROKEN, |heap| heap.parent.load(Relaxed));
    }
    let available = os::system_backtrace(caller, &mut |address| {
        let node = (id >= root::COUNT)
            .then(|| Stacks::node(tracker, id))
            .flatten();
        match node {
            Some(node) => {
                same &= Frame(node.frame.load(Relaxed)).address() == address as u64;
                id = node.parent.load(Relaxed);
            }
            None => same &= id == root::TRUNCATED,
        }
    });
    let counts = &tracker.header().counts;
    if available {
        (if same && id < root::COUNT {
            &counts.stacks_equal
        } else {
            &counts.stacks_different
        })
        .fetch_add(1, Relaxed);
    }
}
