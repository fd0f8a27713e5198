//! What the agent adds to a process's counters.

use super::memory::{EXCLUSIVE, PRESENT, SWAPPED, page_entries, page_size};
use super::trace::live_thread;
use crate::facts::AgentShare;
use ledger::Layout;
use rangemap::RangeSet;
use scan::ranges::total;
use std::fs::File;
use std::ops::Range;

/// A scribbled ledger must not have all addresses looked at.
const LARGEST_REGION: u64 = 1 << 30;

/// The agent gives no page back while it tracks, so each is looked at only until it is found in
/// use.
#[derive(Default)]
pub struct Overhead {
    private: RangeSet<u64>,
    ledger: RangeSet<u64>,
}

/// Adds the pages of `range` whose entries have any of these `bits`.
fn add_used(used: &mut RangeSet<u64>, pagemap: &File, range: Range<u64>, bits: u64) -> Option<()> {
    for gap in Vec::from_iter(used.gaps(&range)) {
        page_entries(pagemap, gap, |start, entries| {
            super::memory::add_runs(used, start, entries, |entry| entry & bits != 0)
        })
        .ok()?;
    }
    Some(())
}

/// The pages that `range` touches, unless they are none or too many.
fn whole_pages(range: Range<u64>) -> Option<Range<u64>> {
    let start = range.start & !(page_size() - 1);
    let end = range.end.checked_next_multiple_of(page_size())?;
    (start < end && end - start <= LARGEST_REGION).then_some(start..end)
}

impl Overhead {
    /// The agent's part of the counters of process `pid`.
    pub fn measure(&mut self, pid: u32, layout: &Layout) -> Option<AgentShare> {
        let pagemap = File::open(format!("/proc/{}/pagemap", live_thread(pid))).ok()?;
        // A page that was only read is present too, as the one page of zeros. It is not exclusive,
        // but neither is what a forked child shares with its parent.
        let is_inherited = self.private.is_empty() && layout.is_fork();
        let bits = if is_inherited {
            PRESENT | SWAPPED
        } else {
            EXCLUSIVE | SWAPPED
        };
        let mut addresses =
            whole_pages(layout.agent.get()).map_or(0, |image| image.end - image.start);
        for region in layout
            .taken_regions()
            .filter_map(|span| whole_pages(span.get()))
        {
            addresses += region.end - region.start;
            add_used(&mut self.private, &pagemap, region, bits)?;
        }
        if let Some(ledger) = whole_pages(layout.ledger.get()) {
            addresses += ledger.end - ledger.start;
            add_used(&mut self.ledger, &pagemap, ledger, PRESENT)?;
        }
        let private = total(&self.private);
        Some(AgentShare {
            private,
            addresses,
            resident: private + total(&self.ledger),
        })
    }
}
