//! What the agent adds to a process's counters.

use super::limits;
use super::remote::{READ, Remote};
use crate::facts::AgentShare;
use ledger::{Layout, Span};
use std::ops::Range;
use windows_sys::Win32::System::Memory::MEM_COMMIT;

/// Measures what the agent adds to a process's counters.
#[derive(Default)]
pub struct Overhead {}

impl Overhead {
    /// The working set stays as it is: only a query for each page would tell the agent's part of
    /// that.
    pub fn measure(&mut self, pid: u32, layout: &Layout) -> Option<AgentShare> {
        let process = Remote::open(pid, READ).ok()?;
        let mut own = AgentShare {
            addresses: len(&layout.agent).saturating_add(len(&layout.ledger)),
            ..AgentShare::default()
        };
        let counts_commits = limits::counts_commits(&process);
        for region in layout.taken_regions() {
            own.addresses = own.addresses.saturating_add(len(region));
            if counts_commits {
                own.private += committed_bytes(&process, region.get());
            }
        }
        Some(own)
    }
}

fn len(span: &Span) -> u64 {
    let range = span.get();
    range.end.saturating_sub(range.start)
}

fn committed_bytes(process: &Remote, range: Range<u64>) -> u64 {
    let mut bytes = 0;
    for (run, pages) in process.runs(range.start) {
        if run.start >= range.end {
            break;
        }
        if pages.State == MEM_COMMIT {
            bytes += run.end.min(range.end) - run.start;
        }
    }
    bytes
}
