//! What does not count and why, and suppressions for what does.

use super::page::{DIM, PLAIN, Page};
use super::{IN_BRIEF, blocks, title, trace};
use crate::Report;
use crate::units::{count, number, size};
use analysis::gate::{Excused, Reason};
use analysis::suppressions::{self, Use};
use std::cmp::Reverse;
use std::io::{self, Write};

/// Without `--all`, unused suppressions are listed if there are no more than this.
const UNUSED: usize = 3;

type Row = (String, String, String);

fn list(
    page: &mut Page<impl Write>,
    report: Report,
    heading: &str,
    rows: &[Row],
) -> io::Result<()> {
    let (shown, hidden) = rows.split_at(if report.all {
        rows.len()
    } else {
        rows.len().min(IN_BRIEF)
    });
    page.line(&[(PLAIN, heading)])?;
    trace::columns(page, shown)?;
    if !hidden.is_empty() {
        page.line(&[(
            DIM,
            &format!("    and {} more", number(hidden.len() as u64)),
        )])?;
    }
    Ok(())
}

fn findings(
    page: &mut Page<impl Write>,
    report: Report,
    heading: &str,
    is: fn(Reason) -> bool,
) -> io::Result<()> {
    let excused = Vec::from_iter(
        report
            .analysis
            .gate
            .excused
            .iter()
            .filter(|excused| is(excused.reason)),
    );
    if excused.is_empty() {
        return Ok(());
    }
    let row = |Excused { finding, reason }: &&Excused| {
        let before = match reason {
            Reason::Known(Some(bytes)) if size(*bytes) != size(finding.amount.bytes) => {
                format!(", was {}", size(*bytes))
            }
            _ => String::new(),
        };
        let words = title(report, finding) + &before;
        match finding.counter {
            Some(_) => (words, String::new(), String::new()),
            None => trace::brief(&words, &finding.trace),
        }
    };
    page.blank();
    let heading = format!("{heading}: {}", count(excused.len() as u64, "finding"));
    list(
        page,
        report,
        &heading,
        &Vec::from_iter(excused.iter().map(row)),
    )
}

fn uses(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let outcome = &report.analysis.gate;
    let (mut used, unused): (Vec<&Use>, Vec<&Use>) = outcome
        .suppressions
        .iter()
        .partition(|rule| rule.stacks > 0);
    let row = |words: String, rule: &Use| {
        (
            words,
            rule.name.clone(),
            format!("{}:{}", rule.file, rule.line),
        )
    };
    used.sort_by_key(|rule| Reverse(rule.amount.bytes));
    page.blank();
    if !used.is_empty() {
        let rows = Vec::from_iter(
            used.iter()
                .map(|rule| row(format!("{}  ", blocks(rule.amount)), rule)),
        );
        list(
            page,
            report,
            &format!("Suppressed: {}", blocks(outcome.suppressed())),
            &rows,
        )?;
    }
    let heading = format!("Unused: {}", count(unused.len() as u64, "suppression"));
    match unused.len() {
        0 => Ok(()),
        many if many > UNUSED && !report.all => {
            page.line(&[(PLAIN, &heading), (DIM, ", which --all lists")])
        }
        _ => list(
            page,
            report,
            &heading,
            &Vec::from_iter(unused.iter().map(|rule| row(String::new(), rule))),
        ),
    }
}

pub fn excused(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    findings(page, report, "Known from the baseline", |reason| {
        matches!(reason, Reason::Known(_))
    })?;
    findings(page, report, "Below the thresholds", |reason| {
        reason == Reason::BelowThreshold
    })?;
    let minor = report
        .analysis
        .gate
        .excused
        .iter()
        .filter(|excused| excused.reason == Reason::Minor)
        .count();
    if report.all {
        findings(page, report, "Ignored as minor", |reason| {
            reason == Reason::Minor
        })?;
    } else if minor > 0 {
        page.blank();
        page.line(&[
            (
                PLAIN,
                &format!("Ignored as minor: {}", count(minor as u64, "finding")),
            ),
            (DIM, ", which --all lists"),
        ])?;
    }
    if report.analysis.gate.suppressions.is_empty() {
        Ok(())
    } else {
        uses(page, report)
    }
}

pub fn write(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    excused(page, report)?;
    let findings = report
        .analysis
        .findings
        .iter()
        .filter(|_| report.analysis.gate.writes_suppressions);
    for (rank, finding) in (1..).zip(findings) {
        page.blank();
        page.line(&[(
            DIM,
            &format!("# To suppress #{rank}, {}:", title(report, finding)),
        )])?;
        let text = suppressions::for_finding(report.recording, report.analysis, finding);
        let text = text
            .as_deref()
            .unwrap_or("# It has no stack, so use --baseline or --min-rate.");
        text.lines()
            .try_for_each(|line| page.line(&[(PLAIN, line)]))?;
    }
    Ok(())
}
