//! The findings and the suspects, the costliest first.

use super::page::{DIM, PLAIN, Page};
use super::table::{self, Row};
use super::{IN_BRIEF, IN_FULL, one_finding};
use crate::report::Report;
use crate::units::{blocks, count, number, size};
use crate::wording::title;
use analysis::{Caveat, Finding, Verdict};
use recording::{Amount, Source};
use std::io::{self, Write};

pub fn write(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let analysis = report.analysis;
    let (serious, minor) = analysis.serious_and_minor();
    let suspects = &analysis.suspects;

    // Growth that may cost much comes before a certainty that costs little.
    let pressing = suspects.iter().position(analysis.pressing());
    if let Some(index) = pressing {
        one_finding::write(page, report, &suspects[index], index + 1)?;
    }

    let (shown, rest) = report.shown_and_hidden(serious, IN_FULL);
    for (rank, finding) in (1..).zip(shown) {
        one_finding::write(page, report, finding, rank)?;
    }
    in_brief(page, report, "Smaller leaks:", rest, shown.len() + 1)?;

    let most = match pressing {
        Some(index) => index + 1,
        None => usize::from(is_first_suspect_the_news(report)),
    };
    let (shown, rest) = report.shown_and_hidden(suspects, most);
    for (index, suspect) in shown.iter().enumerate() {
        if Some(index) != pressing {
            one_finding::write(page, report, suspect, index + 1)?;
        }
    }
    let heading = "Suspects, which do not count as leaks:";
    in_brief(page, report, heading, rest, shown.len() + 1)?;

    write_minor(page, report, minor, serious.len() + 1)
}

/// Whether the report has nothing better to show in full.
fn is_first_suspect_the_news(report: Report) -> bool {
    let analysis = report.analysis;
    let (serious, _) = analysis.serious_and_minor();
    // What a job builds is no news.
    let is_a_jobs = analysis
        .suspects
        .first()
        .is_some_and(|first| first.caveat == Some(Caveat::Job));
    // When the agent could not see, the reason is the news. An imported file has no more to give.
    let is_imported = report
        .processes()
        .any(|(process, _)| process.source != Source::Agent);
    let agent_was_blind = analysis.verdict == Verdict::Inconclusive && !is_imported;
    serious.is_empty() && !is_a_jobs && !agent_was_blind
}

/// A line for each of the first few `findings`, and one for the rest.
fn in_brief(
    page: &mut Page<impl Write>,
    report: Report,
    heading: &str,
    findings: &[Finding],
    first_rank: usize,
) -> io::Result<()> {
    if findings.is_empty() {
        return Ok(());
    }
    let (listed, hidden) = findings.split_at(findings.len().min(IN_BRIEF));
    let ranked = (first_rank..).zip(listed);
    let rows: Vec<_> = ranked
        .map(|(rank, finding)| row(report, finding, rank))
        .collect();
    page.blank();
    page.say(PLAIN, heading)?;
    table::write(page, &rows)?;
    if !hidden.is_empty() {
        let more = number(hidden.len() as u64);
        page.say(
            DIM,
            &format!("    and {more} more, with {}", total(report, hidden)),
        )?;
    }
    Ok(())
}

fn row(report: Report, finding: &Finding, rank: usize) -> Row {
    let mut words = one_finding::mark(finding, rank) + &title(report, finding);
    if let Some(id) = report.backtrace_ids(finding).next() {
        words += &format!(", {id}");
    }
    if finding.caveat == Some(Caveat::Job) {
        words += ", maybe as its job";
    }
    Row::of_finding(words, finding)
}

fn sum(findings: &[Finding]) -> Amount {
    findings.iter().map(|finding| finding.amount).sum()
}

/// The size of several findings together. Blocks cannot be added to handles or threads.
fn total(report: Report, findings: &[Finding]) -> String {
    let has_blocks = |one: &Finding| one.resource_name() == "heap" && report.blocks(one).is_some();
    if findings.iter().all(has_blocks) {
        blocks(sum(findings))
    } else {
        size(sum(findings).bytes)
    }
}

fn write_minor(
    page: &mut Page<impl Write>,
    report: Report,
    findings: &[Finding],
    first_rank: usize,
) -> io::Result<()> {
    if report.all {
        for (rank, finding) in (first_rank..).zip(findings) {
            one_finding::write(page, report, finding, rank)?;
        }
    } else if !findings.is_empty() {
        let leaks = count(findings.len() as u64, "leak");
        let bytes = size(sum(findings).bytes);
        page.blank();
        page.folded(&format!(
            "Minor: {leaks} of {bytes} in installed code, one-offs or trifles"
        ))?;
    }
    Ok(())
}
