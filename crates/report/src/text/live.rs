//! The state of a process that is being watched.

use super::page::{DIM, PLAIN, Page, STRONG};
use super::{blocks, figures, trace};
use crate::Report;
use crate::units::{count, duration};
use analysis::Finding;
use recording::{Recording, SiteId};
use std::cmp::Reverse;
use std::io::{self, Write};

const GROWERS: usize = 5;

/// The sites of the main process that grew most in the later half of the time, and their bytes a second.
pub fn growers(recording: &Recording) -> Vec<(SiteId, f64)> {
    let Some(process) = recording.main_process() else {
        return Vec::new();
    };
    let (ticks, end) = (process.timeline.ticks(), process.timeline.duration());
    let (earlier, later) = ticks.split_at(ticks.partition_point(|tick| tick.end <= end / 2));
    let seconds = (end - earlier.last().map_or(0, |tick| tick.end)).max(1) as f64 / 1e9;
    let mut growth = vec![0i128; process.sites.len()];
    for row in later.iter().flat_map(|tick| tick.rows()) {
        growth[row.site.index()] += i128::from(row.allocated.bytes) - i128::from(row.freed.bytes);
    }
    let mut sites: Vec<_> = process
        .site_ids()
        .zip(growth)
        .filter(|(_, bytes)| *bytes > 0)
        .collect();
    sites.sort_by_key(|(_, bytes)| Reverse(*bytes));
    sites
        .into_iter()
        .take(GROWERS)
        .map(|(site, bytes)| (site, bytes as f64 / seconds))
        .collect()
}

fn total(report: Report) -> String {
    let seconds = report
        .processes()
        .map(|(process, _)| process.timeline.duration())
        .max()
        .unwrap_or(0) as f64
        / 1e9;
    format!(
        "{}: {}",
        duration(seconds),
        blocks(report.analysis.live(report.recording))
    )
}

fn verdict(report: Report) -> String {
    let (serious, minor) = report.analysis.serious_and_minor();
    let found = match (serious.len(), report.analysis.suspects.len(), minor.len()) {
        (0, 0, 0) => "no leak".into(),
        (0, 0, minor) => count(minor as u64, "minor leak"),
        (0, suspects, _) => count(suspects as u64, "suspect"),
        (leaks, ..) => count(leaks as u64, "leak"),
    };
    format!("{found} so far")
}

/// The findings and the suspects with their marks, in the order of the text report.
fn ranked<'a>(report: Report<'a>) -> Vec<(String, &'a Finding)> {
    let analysis = report.analysis;
    let findings = (1..)
        .zip(&analysis.findings)
        .map(|(rank, one)| (format!("#{rank}"), one));
    let suspects = (1..)
        .zip(&analysis.suspects)
        .map(|(rank, one)| (format!("?{rank}"), one));
    let mut all: Vec<_> = findings.chain(suspects).collect();
    all.sort_by_key(|(_, one)| (!analysis.is_pressing(one), one.minor.is_some()));
    all
}

fn callers(report: Report, site: SiteId) -> String {
    let main = report.recording.main_process();
    main.map(|process| trace::callers(report.recording, process.stack(site)))
        .unwrap_or_default()
}

/// A few lines for a terminal.
pub fn view<'a>(
    report: Report<'a>,
    growers: &[(SiteId, f64)],
    colour: bool,
    out: impl Write,
) -> io::Result<()> {
    let page = &mut Page::new(out, colour);
    page.line(&[
        (PLAIN, &format!("{} since attaching; ", total(report))),
        (STRONG, &verdict(report)),
    ])?;
    let row = |(mark, one): (String, &'a Finding)| {
        (format!("{mark} {}", super::title(report, one)), &one.trace)
    };
    trace::table(
        page,
        &Vec::from_iter(ranked(report).into_iter().take(GROWERS).map(row)),
    )?;
    if !growers.is_empty() {
        page.line(&[(DIM, "Growing fastest lately:")])?;
    }
    growers.iter().try_for_each(|(site, rate)| {
        page.line(&[(
            PLAIN,
            &format!(
                "    {:>13}  {}",
                figures::rate(*rate),
                callers(report, *site)
            ),
        )])
    })
}

/// One line for a log.
pub fn line(report: Report, growers: &[(SiteId, f64)], out: impl Write) -> io::Result<()> {
    let worst = ranked(report)
        .first()
        .and_then(|(_, one)| one.trace.blame());
    let detail = match (worst, growers.first()) {
        (Some(place), _) => format!(", the first in {}", place.label()),
        (None, Some((site, rate))) => {
            format!(
                "; growing fastest, at {}: {}",
                figures::rate(*rate),
                callers(report, *site)
            )
        }
        (None, None) => String::new(),
    };
    Page::new(out, false).line(&[(
        PLAIN,
        &format!("unbury: {}; {}{detail}", total(report), verdict(report)),
    )])
}
