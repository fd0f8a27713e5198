//! The findings and the suspects, the costliest first.

use super::page::{BAD, DIM, PLAIN, Page, STRONG, WARNING};
use super::{IN_BRIEF, IN_FULL, blocks, counters, figures, parts, trace};
use crate::units::{count, duration, number, size};
use crate::{Report, wording};
use analysis::{Caveat, Finding, Kind, Verdict};
use recording::{Amount, Resource, Source};
use std::io::{self, Write};

pub fn title(report: Report, finding: &Finding) -> String {
    if let Some(counter) = finding.counter {
        return counters::title(report, finding, counter);
    }
    let is_traced = report.recording.processes[finding.process].source == Source::Trace;
    let (bytes, things) = (
        size(finding.amount.bytes),
        count(finding.amount.blocks, report.noun(finding)),
    );
    let (bytes, things) = match finding.margin.filter(|margin| *margin > 0) {
        Some(margin) => (
            format!("{bytes} ± {}", size(margin)),
            format!("about {things}"),
        ),
        None => (bytes, things),
    };
    match (finding.kind, finding.resource) {
        (_, Some(Resource::Handle)) if finding.per_second.is_none() => {
            format!("{things} left open")
        }
        (_, Some(Resource::Handle)) => format!("{things} piled up"),
        (_, Some(Resource::Thread)) => format!("{bytes} of stacks in {things} never joined"),
        (Kind::Growing, None) if is_traced && finding.bytes_per_second.is_none() => {
            format!("{bytes} never freed in {things}")
        }
        (Kind::Growing, _) if report.blocks(finding).is_none_or(|blocks| blocks == 0) => {
            format!("{bytes} piled up")
        }
        (Kind::Growing, _) => format!("{bytes} piled up in {things}"),
        (Kind::Lost, _) => format!("{bytes} lost in {things}"),
    }
}

/// Which processes have a finding, if there are several to choose from.
pub fn whose(report: Report, finding: &Finding) -> Option<String> {
    let process = &report.recording.processes[finding.process];
    let others = match finding.by_process().len() - 1 {
        0 => String::new(),
        others => format!(", and {} more with the same leak", number(others as u64)),
    };
    (report.analysis.summaries.len() > 1 && finding.counter.is_none())
        .then(|| format!("{} ({}){others}", process.name(), process.identity.pid))
}

fn mark(finding: &Finding, rank: usize) -> String {
    format!(
        "{}{rank:<2} ",
        if finding.caveat.is_some() { '?' } else { '#' }
    )
}

fn in_full(
    page: &mut Page<impl Write>,
    report: Report,
    finding: &Finding,
    rank: usize,
) -> io::Result<()> {
    let (style, lead) = match (finding.caveat, finding.minor) {
        (Some(_), _) => (WARNING, "Suspect: "),
        (None, Some(_)) => (WARNING, "Minor: "),
        (None, None) => (BAD, ""),
    };
    page.blank();
    page.line(&[
        (style, &mark(finding, rank)),
        (STRONG, &format!("{lead}{}", title(report, finding))),
        (DIM, &format!("  [{}]", finding.id)),
    ])?;
    trace::blamed(page, report, &finding.trace)?;
    evidence(page, report, finding)
}

/// The size of several findings together.
fn total(report: Report, findings: &[Finding]) -> String {
    let amount: Amount = findings.iter().map(|finding| finding.amount).sum();
    let is_counted = findings
        .iter()
        .all(|one| one.resource_name() == "heap" && report.blocks(one).is_some());
    if is_counted {
        blocks(amount)
    } else {
        size(amount.bytes)
    }
}

/// A line for each of the `findings` after the `shown` ones.
fn in_brief(
    page: &mut Page<impl Write>,
    report: Report,
    heading: &str,
    findings: &[Finding],
    shown: usize,
) -> io::Result<()> {
    let rest = &findings[shown..];
    let (brief, hidden) = rest.split_at(rest.len().min(IN_BRIEF));
    if brief.is_empty() {
        return Ok(());
    }
    page.blank();
    page.line(&[(PLAIN, heading)])?;
    let row = |(rank, one): (usize, &Finding)| {
        let id = report
            .backtrace_ids(one)
            .next()
            .map(|id| format!(", {id}"))
            .unwrap_or_default();
        let job = if one.caveat == Some(Caveat::Job) {
            ", maybe as its job"
        } else {
            ""
        };
        let words = format!("{}{}{id}{job}", mark(one, rank), title(report, one));
        match one.counter {
            Some(_) => (words, String::new(), String::new()),
            None => trace::brief(&words, &one.trace),
        }
    };
    trace::columns(page, &(shown + 1..).zip(brief).map(row).collect::<Vec<_>>())?;
    if hidden.is_empty() {
        return Ok(());
    }
    page.line(&[(
        DIM,
        &format!(
            "    and {} more, with {}",
            number(hidden.len() as u64),
            total(report, hidden)
        ),
    )])
}

/// The minor findings, which follow `before` others.
fn minor(
    page: &mut Page<impl Write>,
    report: Report,
    findings: &[Finding],
    before: usize,
) -> io::Result<()> {
    if report.all || findings.is_empty() {
        return (before + 1..)
            .zip(findings)
            .try_for_each(|(rank, one)| in_full(page, report, one, rank));
    }
    let leaks = count(findings.len() as u64, "leak");
    let bytes = size(
        findings
            .iter()
            .map(|finding| finding.amount)
            .sum::<Amount>()
            .bytes,
    );
    page.blank();
    page.line(&[
        (
            PLAIN,
            &format!("Minor: {leaks} of {bytes} in installed code, one-offs or trifles"),
        ),
        (DIM, ", which --all lists"),
    ])
}

pub fn write(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    let analysis = report.analysis;
    let (serious, minors) = analysis.serious_and_minor();
    let suspects = &analysis.suspects;
    // Growth that may cost much comes before a certainty that costs little.
    let pressing = analysis
        .undecided()
        .and_then(|first| suspects.iter().position(|one| one.id == first.id));
    if let Some(index) = pressing {
        in_full(page, report, &suspects[index], index + 1)?;
    }
    let shown = if report.all {
        serious.len()
    } else {
        serious.len().min(IN_FULL)
    };
    (1..)
        .zip(&serious[..shown])
        .try_for_each(|(rank, one)| in_full(page, report, one, rank))?;
    in_brief(page, report, "Smaller leaks:", serious, shown)?;

    let is_imported = report
        .processes()
        .any(|(process, _)| process.source != Source::Agent);
    // What a job builds is no news.
    let is_a_jobs = suspects
        .first()
        .is_some_and(|first| first.caveat == Some(Caveat::Job));
    let is_the_news = serious.is_empty()
        && !is_a_jobs
        && (is_imported || analysis.verdict != Verdict::Inconclusive);
    let shown = if report.all {
        suspects.len()
    } else {
        pressing.map_or(usize::from(is_the_news), |index| index + 1)
    };
    let shown = shown.min(suspects.len());
    let others = (0..shown).filter(|index| Some(*index) != pressing);
    others
        .into_iter()
        .try_for_each(|index| in_full(page, report, &suspects[index], index + 1))?;
    in_brief(
        page,
        report,
        "Suspects, which do not count as leaks:",
        suspects,
        shown,
    )?;
    minor(page, report, minors, serious.len())
}

pub fn evidence(page: &mut Page<impl Write>, report: Report, finding: &Finding) -> io::Result<()> {
    let process = &report.recording.processes[finding.process];
    whose(report, finding)
        .iter()
        .try_for_each(|whose| page.labelled(DIM, "    process     ", whose))?;
    parts::heap(finding)
        .iter()
        .try_for_each(|heap| page.labelled(DIM, "    heap        ", heap))?;
    let ids: Vec<_> = report.backtrace_ids(finding).collect();
    if !ids.is_empty() {
        let (shown, hidden) = ids.split_at(if report.all {
            ids.len()
        } else {
            ids.len().min(IN_FULL)
        });
        let more = if hidden.is_empty() {
            String::new()
        } else {
            format!(" and {} more", hidden.len())
        };
        page.labelled(DIM, "    UMDH's id   ", &(shown.join(", ") + &more))?;
    }
    if !finding.held_by.is_empty() {
        let label = if finding.kind == Kind::Lost {
            "    loop        "
        } else {
            "    held by     "
        };
        page.labelled(DIM, label, &wording::held_by(finding).join(" → "))?;
    }
    parts::threads(process, finding)
        .iter()
        .try_for_each(|names| page.labelled(DIM, "    threads     ", names))?;
    if let Some(rate) = finding.bytes_per_second {
        let limit = process
            .limit
            .zip(figures::forecast(finding.seconds_to_limit))
            .map(|(limit, seconds)| {
                let whose = if limit.is_cgroup {
                    "its cgroup's"
                } else {
                    "the machine's"
                };
                let total = if limit.total == 0 {
                    "memory".into()
                } else {
                    size(limit.total)
                };
                match process.limit_is_on_addresses {
                    true => format!("; fills its {total} of addresses in {}", duration(seconds)),
                    false => format!("; fills {whose} {total} in {}", duration(seconds)),
                }
            });
        // A counter holds the whole process, and its growth is only the top of that.
        let level = finding
            .counter
            .and(finding.curve.iter().min())
            .unwrap_or(&0);
        let curve: Vec<_> = finding.curve.iter().map(|value| value - level).collect();
        let words = format!(
            "{} {}{}",
            figures::sparkline(&curve),
            figures::rate_within(rate, finding.rate_interval),
            limit.unwrap_or_default()
        );
        page.labelled(DIM, "    growth      ", words.trim_start())?;
    }
    if let Some(rate) = finding.per_second {
        let words = format!(
            "{} {}",
            figures::sparkline(&finding.curve),
            figures::count_rate(rate)
        );
        page.labelled(DIM, "    growth      ", words.trim_start())?;
    }
    page.paragraph("    ", &report.why(finding))
}
