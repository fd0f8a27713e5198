//! Finds the blocks that the kernel's requests may hold.

use super::found::Hit;
use super::marked::{Counts, Marked};
use crate::roots::InFlight;

/// Hits for the blocks that `requests` may hold. Each request holds at most one block of a site.
pub fn hits(heap: Marked, requests: &InFlight, unreachable_counts: &Counts) -> Vec<Hit> {
    let mut hits = Vec::new();
    for block in heap.unreachable_from(&requests.recent) {
        if unreachable_counts[&heap.group(block)] <= requests.count {
            hits.push(hit_on(block));
        }
    }
    if requests.has_older {
        // Of older requests only the number is known. A site with about as many blocks is likely
        // theirs.
        let about_as_many = requests.count.div_ceil(2)..=requests.count;
        for block in heap.unreachable() {
            if about_as_many.contains(&unreachable_counts[&heap.group(block)]) {
                hits.push(hit_on(block));
            }
        }
    }
    hits
}

fn hit_on(target: u32) -> Hit {
    Hit {
        holder: None,
        target,
        field: None,
    }
}
