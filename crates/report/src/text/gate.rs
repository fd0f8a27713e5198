//! What does not count and why, and suppressions for what does.

use super::IN_BRIEF;
use super::page::{DIM, PLAIN, Page};
use super::table::{self, Row};
use crate::report::Report;
use crate::units::{blocks, count, number, size};
use crate::wording::title;
use analysis::gate::{Excused, Reason};
use analysis::suppressions::{self, Use};
use std::cmp::Reverse;
use std::io::{self, Write};

/// Without `--all`, unused suppressions are listed if there are no more than this.
const UNUSED: usize = 3;

pub fn write(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    excused(page, report)?;
    if report.analysis.gate.writes_suppressions {
        new_suppressions(page, report)?;
    }
    Ok(())
}

pub fn excused(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let gate = &report.analysis.gate;
    let mut known = Vec::new();
    let mut small = Vec::new();
    let mut minor = Vec::new();
    for excused in &gate.excused {
        match excused.reason {
            Reason::Known(_) => known.push(excused),
            Reason::BelowThreshold => small.push(excused),
            Reason::Minor => minor.push(excused),
            // These are listed by their suppressions.
            Reason::Suppressed(_) => {}
        }
    }
    findings(page, report, "Known from the baseline", &known)?;
    findings(page, report, "Below the thresholds", &small)?;
    if report.all {
        findings(page, report, "Ignored as minor", &minor)?;
    } else if !minor.is_empty() {
        page.blank();
        page.folded(&format!(
            "Ignored as minor: {}",
            count(minor.len() as u64, "finding")
        ))?;
    }
    if !gate.suppressions.is_empty() {
        suppressions(page, report)?;
    }
    Ok(())
}

fn findings(
    page: &mut Page<impl Write>,
    report: Report,
    reason: &str,
    excused: &[&Excused],
) -> io::Result<()> {
    if excused.is_empty() {
        return Ok(());
    }
    let mut rows = Vec::new();
    for Excused { finding, reason } in excused {
        let mut words = title(report, finding);
        if let Reason::Known(Some(before)) = *reason
            && size(before) != size(finding.amount.bytes)
        {
            words += &format!(", was {}", size(before));
        }
        rows.push(Row::of_finding(words, finding));
    }
    let heading = format!("{reason}: {}", count(excused.len() as u64, "finding"));
    page.blank();
    list(page, report, &heading, &rows)
}

fn suppressions(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let gate = &report.analysis.gate;
    let (mut used, unused): (Vec<_>, Vec<_>) =
        gate.suppressions.iter().partition(|rule| rule.stacks > 0);
    used.sort_by_key(|rule| Reverse(rule.amount.bytes));
    page.blank();
    if !used.is_empty() {
        let heading = format!("Suppressed: {}", blocks(gate.suppressed()));
        let rows: Vec<_> = used.into_iter().map(suppression_row).collect();
        list(page, report, &heading, &rows)?;
    }
    if unused.is_empty() {
        return Ok(());
    }
    let heading = format!("Unused: {}", count(unused.len() as u64, "suppression"));
    if unused.len() > UNUSED && !report.all {
        return page.folded(&heading);
    }
    let rows: Vec<_> = unused.into_iter().map(suppression_row).collect();
    list(page, report, &heading, &rows)
}

fn suppression_row(rule: &Use) -> Row {
    let matched = (rule.stacks > 0).then(|| format!("{}  ", blocks(rule.amount)));
    Row {
        lead: matched.unwrap_or_default(),
        name: rule.name.clone(),
        location: Some(format!("{}:{}", rule.file, rule.line)),
    }
}

fn list(
    page: &mut Page<impl Write>,
    report: Report,
    heading: &str,
    rows: &[Row],
) -> io::Result<()> {
    let (shown, hidden) = report.shown_and_hidden(rows, IN_BRIEF);
    page.say(PLAIN, heading)?;
    table::write(page, shown)?;
    if !hidden.is_empty() {
        page.say(
            DIM,
            &format!("    and {} more", number(hidden.len() as u64)),
        )?;
    }
    Ok(())
}

/// A suppression for each finding, in a form that can be pasted into a file.
fn new_suppressions(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    for (rank, finding) in (1..).zip(&report.analysis.findings) {
        page.blank();
        page.say(
            DIM,
            &format!("# To suppress #{rank}, {}:", title(report, finding)),
        )?;
        let Some(text) = suppressions::for_finding(report.recording, report.analysis, finding)
        else {
            page.say(PLAIN, "# It has no stack, so use --baseline or --min-rate.")?;
            continue;
        };
        for line in text.lines() {
            page.say(PLAIN, line)?;
        }
    }
    Ok(())
}
