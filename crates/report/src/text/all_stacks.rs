//! With `--all`, every stack of every process.

use super::page::{PLAIN, Page, STRONG};
use super::{range, stack};
use crate::report::{Report, sites_by_size};
use crate::units::{blocks, count};
use analysis::Summary;
use recording::{Process, SiteId};
use std::io::{self, Write};

pub fn write(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    for (process, summary) in report.processes() {
        if process.heap.sites.is_empty() {
            continue;
        }
        let stacks = count(process.heap.sites.len() as u64, "stack");
        let name = process.name();
        page.blank();
        page.say(
            STRONG,
            &format!("All {stacks} of {name}, by what was not freed"),
        )?;
        for site in sites_by_size(process, summary) {
            page.blank();
            heading(page, process, summary, site)?;
            if let Some(slice) = &report.analysis.range {
                range::line(page, slice.sites[summary.process][site.index()])?;
            }
            let stack = process.heap.stack(site);
            let places = analysis::places(report.recording, stack);
            stack::whole(page, &places, report.recording.end_of(stack))?;
        }
    }
    Ok(())
}

fn heading(
    page: &mut Page<impl Write>,
    process: &Process,
    summary: &Summary,
    site: SiteId,
) -> io::Result<()> {
    let totals = summary.sites[site.index()];
    let mut details = match process.backtrace_ids.get(&site) {
        Some(id) => format!(", {id}"),
        None => format!(", of {} allocated", blocks(totals.allocated)),
    };
    // The first heap is the usual one.
    if let heap @ 1.. = process.heap.sites[site.index()].heap as usize {
        details += &format!(" on {}", process.heaps[heap]);
    }
    page.line(&[(STRONG, &blocks(totals.live())), (PLAIN, &details)])
}
