//! Frames, and with `--all` every stack.

use crate::known;
use crate::report::{Report, sites_by_size};
use analysis::{Place, Summary, lifetimes};
use recording::{Amount, Process, SiteId, Stack};
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub struct Frame<'a> {
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
    module: Option<&'a str>,
    path: Option<&'a str>,
    offset: Option<u64>,
    inlined: bool,
}

impl<'a> Frame<'a> {
    pub fn new(place: &'a Place) -> Self {
        Frame {
            function: place.function.as_deref(),
            file: place.file_name(),
            line: place.line,
            module: place.module.as_deref(),
            path: place.file.as_deref(),
            offset: known::address(place),
            inlined: place.inlined,
        }
    }
}

/// Allocated and freed, inside or outside the range. Unless one was chosen, that is the whole
/// recording.
#[derive(Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub struct Lifetimes {
    aifi: Amount,
    aifo: Amount,
    aofi: Amount,
    aofo: Amount,
}

impl From<lifetimes::Lifetimes> for Lifetimes {
    fn from(own: lifetimes::Lifetimes) -> Self {
        Lifetimes {
            aifi: own.aifi,
            aifo: own.aifo,
            aofi: own.aofi,
            aofo: own.aofo,
        }
    }
}

/// Every stack, each made as it is written, because there may be a million.
pub struct Stacks<'a>(pub Report<'a>);

impl Serialize for Stacks<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let report = self.0;
        let mut list = serializer.serialize_seq(None)?;
        if !report.all {
            return list.end();
        }
        for (process, summary) in report.processes() {
            for site in sites_by_size(process, summary) {
                let places = analysis::places(report.recording, process.heap.stack(site));
                list.serialize_element(&StackEntry::new(report, process, summary, site, &places))?;
            }
        }
        list.end()
    }
}

#[derive(Serialize)]
struct StackEntry<'a> {
    pid: Option<u32>,
    stack: Vec<Frame<'a>>,
    stack_unsure: bool,
    heap: Option<&'a str>,
    live_bytes: u64,
    live_blocks: u64,
    allocations: Option<u64>,
    backtrace_id: Option<&'a str>,
    lifetimes: Option<Lifetimes>,
}

impl<'a> StackEntry<'a> {
    fn new(
        report: Report,
        process: &'a Process,
        summary: &Summary,
        site: SiteId,
        places: &'a [Place],
    ) -> Self {
        let totals = summary.sites[site.index()];
        let lifetimes = match &report.analysis.range {
            Some(slice) => slice.sites[summary.process][site.index()],
            None => lifetimes::Lifetimes {
                aifi: totals.freed,
                aifo: totals.live(),
                ..Default::default()
            },
        };
        let heap = process.heaps[process.heap.sites[site.index()].heap as usize].as_str();
        let sees_each_call = known::sees_each_call(process);
        StackEntry {
            pid: process.pid(),
            stack: places.iter().map(Frame::new).collect(),
            stack_unsure: report.recording.end_of(process.heap.stack(site)) == Stack::Unsure,
            heap: Some(heap).filter(|name| !name.is_empty()),
            live_bytes: totals.live().bytes,
            live_blocks: totals.live().blocks,
            allocations: sees_each_call.then_some(totals.allocated.blocks),
            backtrace_id: process.backtrace_ids.get(&site).map(String::as_str),
            lifetimes: sees_each_call.then_some(lifetimes.into()),
        }
    }
}
