//! The state of a process that is being watched.

use super::page::{DIM, PLAIN, Page, STRONG};
use super::table::{self, Row};
use crate::report::Report;
use crate::units::{blocks, count, duration, seconds};
use crate::wording::{places, rates, title};
use analysis::Finding;
use recording::{Recording, SiteId};
use std::cmp::Reverse;
use std::io::{self, Write};

/// So many findings are listed, and as many growing call sites.
const LISTED: usize = 5;

/// The sites of the main process that grew most in the later half of the time, and their bytes a
/// second.
pub fn growers(recording: &Recording) -> Vec<(SiteId, f64)> {
    let Some(process) = recording.main_process() else {
        return Vec::new();
    };
    let heap = &process.heap;
    let ticks = heap.timeline.ticks();
    let end = heap.timeline.duration();
    let (earlier, later) = ticks.split_at(ticks.partition_point(|tick| tick.end <= end / 2));
    let start = earlier.last().map_or(0, |tick| tick.end);
    let span = seconds((end - start).max(1));

    let mut growth = vec![0i128; heap.sites.len()];
    for row in later.iter().flat_map(|tick| tick.rows()) {
        growth[row.site.index()] += i128::from(row.allocated.bytes) - i128::from(row.freed.bytes);
    }
    let mut sites: Vec<_> = heap
        .site_ids()
        .zip(growth)
        .filter(|(_, bytes)| *bytes > 0)
        .collect();
    sites.sort_by_key(|(_, bytes)| Reverse(*bytes));
    sites.truncate(LISTED);
    sites
        .into_iter()
        .map(|(site, bytes)| (site, bytes as f64 / span))
        .collect()
}

/// A few lines for a terminal.
pub fn view(
    report: Report,
    growers: &[(SiteId, f64)],
    colour: bool,
    out: impl Write,
) -> io::Result<()> {
    let page = &mut Page::new(out, colour);
    let total = format!("{} since attaching; ", total(report));
    page.line(&[(PLAIN, &total), (STRONG, &verdict(report))])?;
    let mut rows = Vec::new();
    for Ranked {
        sign,
        rank,
        finding,
        ..
    } in ranked(report).into_iter().take(LISTED)
    {
        let words = format!("{sign}{rank} {}", title(report, finding));
        rows.push(Row::of_trace(&words, &finding.trace));
    }
    table::write(page, &rows)?;
    if !growers.is_empty() {
        page.say(DIM, "Growing fastest lately:")?;
    }
    for (site, rate) in growers {
        let callers = callers(report, *site);
        page.say(PLAIN, &format!("    {:>13}  {callers}", rates::rate(*rate)))?;
    }
    Ok(())
}

/// One line for a log.
pub fn line(report: Report, growers: &[(SiteId, f64)], out: impl Write) -> io::Result<()> {
    let mut line = format!("unbury: {}; {}", total(report), verdict(report));
    let worst = ranked(report)
        .first()
        .and_then(|first| first.finding.trace.blame());
    if let Some(place) = worst {
        line += &format!(", the first in {}", place.label());
    } else if let Some((site, rate)) = growers.first() {
        let callers = callers(report, *site);
        line += &format!("; growing fastest, at {}: {callers}", rates::rate(*rate));
    }
    Page::new(out, false).say(PLAIN, &line)
}

fn total(report: Report) -> String {
    let longest = report
        .processes()
        .map(|(process, _)| process.heap.timeline.duration())
        .max();
    let span = duration(seconds(longest.unwrap_or(0)));
    format!("{span}: {}", blocks(report.analysis.live(report.recording)))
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

struct Ranked<'a> {
    /// `#` or `?`.
    sign: char,
    rank: usize,
    finding: &'a Finding,
    is_pressing: bool,
}

/// The findings and the suspects, in the order of the text report.
fn ranked<'a>(report: Report<'a>) -> Vec<Ranked<'a>> {
    let analysis = report.analysis;
    let mut all = Vec::new();
    for (rank, finding) in (1..).zip(&analysis.findings) {
        all.push(Ranked {
            sign: '#',
            rank,
            finding,
            is_pressing: false,
        });
    }
    let is_pressing = analysis.pressing();
    for (rank, finding) in (1..).zip(&analysis.suspects) {
        all.push(Ranked {
            sign: '?',
            rank,
            finding,
            is_pressing: is_pressing(finding),
        });
    }
    all.sort_by_key(|one| (!one.is_pressing, one.finding.minor.is_some()));
    all
}

fn callers(report: Report, site: SiteId) -> String {
    let stack = report
        .recording
        .main_process()
        .map(|process| process.heap.stack(site));
    stack
        .map(|stack| places::callers(report.recording, stack))
        .unwrap_or_default()
}
