//! The text report: the answer first, on one screen.

mod counters;
mod figures;
mod findings;
mod footer;
pub(crate) mod gate;
pub mod graph;
mod headline;
pub mod live;
mod memory;
mod page;
pub(crate) mod parts;
mod range;
mod trace;

pub use trace::CALLERS;

use crate::units::{count, size};
use crate::{Report, sites_by_size};
use analysis::{Trace, Verdict};
use findings::title;
use page::{DIM, PLAIN, Page, STRONG};
use recording::Amount;
use std::io::{self, Write};

/// Without `--all`, this many findings are shown in full, and this many more get a line.
const IN_FULL: usize = 3;
const IN_BRIEF: usize = 7;

fn blocks(amount: Amount) -> String {
    format!(
        "{} in {}",
        size(amount.bytes),
        count(amount.blocks, "block")
    )
}

/// Writes the report. `file` is where the recording is, if it can be read again.
pub fn write(report: Report, file: Option<&str>, colour: bool, out: impl Write) -> io::Result<()> {
    let file = file.map(|path| {
        if path.starts_with('-') {
            format!("./{path}")
        } else {
            path.into()
        }
    });
    write_of(report, file.as_slice(), colour, out)
}

/// The same for a recording that `unbury report` reads from these arguments.
pub fn write_of<'a>(
    report: Report<'a>,
    files: &[String],
    colour: bool,
    out: impl Write,
) -> io::Result<()> {
    let (page, analysis) = (&mut Page::new(out, colour), report.analysis);
    headline::write(page, report)?;
    // When there is no answer, the reason is the answer.
    let leading = analysis
        .blind_spots
        .iter()
        .take_while(|spot| spot.is_severe() && analysis.verdict == Verdict::Inconclusive)
        .count();
    for spot in &analysis.blind_spots[..leading] {
        page.blank();
        page.paragraph("", &report.note(spot))?;
    }
    findings::write(page, report)?;
    gate::write(page, report)?;
    for (process, summary) in report
        .processes()
        .filter(|(_, summary)| {
            !summary.outstanding.is_empty() && analysis.verdict == Verdict::Inconclusive
        })
        .take(IN_FULL)
    {
        page.blank();
        let whose = match analysis.summaries.len() {
            1 => String::new(),
            _ => format!(" by {}", crate::who(process, usize::MAX)),
        };
        let held = blocks(summary.totals.live());
        page.line(&[(
            PLAIN,
            &format!("Not freed{whose}, and maybe in use: {held}. The most came from:"),
        )])?;
        let row = |((amount, trace), site): (&'a (Amount, Trace), _)| match process
            .backtrace_ids
            .get(site)
        {
            Some(id) => (format!("{}, {id}", blocks(*amount)), trace),
            None => (blocks(*amount), trace),
        };
        let rows: Vec<_> = summary
            .outstanding
            .iter()
            .zip(&summary.largest)
            .map(row)
            .collect();
        trace::table(page, &rows)?;
    }
    counters::table(page, report)?;
    if let Some(slice) = &analysis.range {
        range::write(page, report, slice)?;
    }
    if report.all {
        all_stacks(page, report)?;
    }
    page.blank();
    footer::write(page, report, leading)?;
    counters::next_step(page, report)?;
    if files.is_empty() || !points_to_sources(report) {
        return Ok(());
    }
    let files: Vec<_> = files.iter().map(|file| quoted(file)).collect();
    page.line(&[
        (DIM, "See more: "),
        (PLAIN, &format!("unbury view {}", files.join(" "))),
    ])
}

/// Whether the report ends by naming its sources, because they have more to show.
pub fn points_to_sources(report: Report) -> bool {
    let has_stacks = report
        .processes()
        .any(|(process, _)| !process.sites.is_empty());
    !report.all && (has_stacks || counters::has_more(report))
}

/// A path as this system's shell reads it back.
fn quoted(path: &str) -> String {
    if path
        .chars()
        .all(|c| c.is_alphanumeric() || std::path::is_separator(c) || "._-+,:@".contains(c))
    {
        path.into()
    } else if cfg!(windows) {
        format!("\"{path}\"")
    } else {
        format!("'{}'", path.replace('\'', r"'\''"))
    }
}

fn all_stacks(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    for (process, summary) in report
        .processes()
        .filter(|(process, _)| !process.sites.is_empty())
    {
        page.blank();
        page.line(&[(
            STRONG,
            &format!(
                "All {} of {}, by what was not freed",
                count(process.sites.len() as u64, "stack"),
                process.name()
            ),
        )])?;
        for site in sites_by_size(process, summary) {
            let (totals, stack) = (summary.sites[site.index()], process.stack(site));
            let heap = Some(process.sites[site.index()].heap as usize).filter(|heap| *heap != 0);
            page.blank();
            let origin = match process.backtrace_ids.get(&site) {
                Some(id) => format!(", {id}"),
                None => format!(", of {} allocated", blocks(totals.allocated)),
            };
            page.line(&[
                (STRONG, &blocks(totals.live())),
                (PLAIN, &origin),
                (
                    PLAIN,
                    &heap
                        .map(|heap| format!(" on {}", process.heaps[heap]))
                        .unwrap_or_default(),
                ),
            ])?;
            if let Some(slice) = &report.analysis.range {
                range::line(page, slice.sites[summary.process][site.index()])?;
            }
            trace::whole(
                page,
                &analysis::places(report.recording, stack),
                report.recording.end_of(stack),
            )?;
        }
    }
    Ok(())
}
