//! What the agent adds to a process's counters.

use super::limits;
use super::remote::{READ, Remote};
use crate::facts::Own;
use ledger::Layout;
use windows_sys::Win32::System::Memory::MEM_COMMIT;

/// Measures what the agent adds to a process's counters.
#[derive(Default)]
pub struct Overhead {}

impl Overhead {
    /// The working set stays as it is: only a query for each page would tell the agent's part of that.
    pub fn measure(&mut self, pid: u32, layout: &Layout) -> Option<Own> {
        let process = Remote::open(pid, READ).ok()?;
        let len = |span: &ledger::Span| span.get().end.saturating_sub(span.get().start);
        let mut own = Own {
            addresses: len(&layout.agent).saturating_add(len(&layout.ledger)),
            ..Own::default()
        };
        let counts_commits = limits::counts_commits(&process);
        for region in layout.taken_regions() {
            own.addresses = own.addresses.saturating_add(len(region));
            let range = region.get();
            let runs = process
                .runs(range.start)
                .take_while(|(run, _)| counts_commits && run.start < range.end);
            let committed = runs.filter(|(_, pages)| pages.State == MEM_COMMIT);
            own.private += committed
                .map(|(run, _)| run.end.min(range.end) - run.start)
                .sum::<u64>();
        }
        Some(own)
    }
}
