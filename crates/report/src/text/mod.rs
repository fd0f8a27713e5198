//! The text report: the answer first, on one screen.

mod counters;
mod figures;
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

use crate::{Report, sites_by_size};
use analysis::units::{count, duration, number, size};
use analysis::{Finding, Kind, Trace, Verdict};
use page::{BAD, DIM, PLAIN, Page, STRONG, WARNING};
use recording::{Amount, Resource, Source};
use std::io::{self, Write};

/// Without `--all`, this many findings are shown in full, and this many more get a line.
const IN_FULL: usize = 3;
const IN_BRIEF: usize = 7;

fn blocks(amount: Amount) -> String {
    format!("{} in {}", size(amount.bytes), count(amount.blocks, "block"))
}

/// Writes the report. `file` is where the recording is, if it can be read again.
pub fn write(report: Report, file: Option<&str>, colour: bool, out: impl Write) -> io::Result<()> {
    let file = file.map(|path| if path.starts_with('-') { format!("./{path}") } else { path.into() });
    write_of(report, file.as_slice(), colour, out)
}

/// The same for a recording that `unbury report` reads from these arguments.
pub fn write_of<'a>(report: Report<'a>, files: &[String], colour: bool, out: impl Write) -> io::Result<()> {
    let (page, analysis) = (&mut Page::new(out, colour), report.analysis);
    headline::write(page, report)?;
    // When there is no answer, the reason is the answer.
    let leading = analysis
        .blind_spots
        .iter()
        .take_while(|spot| spot.severe && analysis.verdict == Verdict::Inconclusive)
        .count();
    for spot in &analysis.blind_spots[..leading] {
        page.blank();
        page.paragraph("", &spot.message)?;
    }
    findings(page, report, &analysis.findings, "#")?;
    findings(page, report, &analysis.suspects, "?")?;
    gate::write(page, report)?;
    for (process, summary) in report
        .processes()
        .filter(|(_, summary)| !summary.outstanding.is_empty() && analysis.verdict == Verdict::Inconclusive)
        .take(IN_FULL)
    {
        page.blank();
        let whose = match analysis.summaries.len() {
            1 => String::new(),
            _ => format!(" by {}", crate::who(process, usize::MAX)),
        };
        let held = blocks(summary.totals.live());
        page.line(&[(PLAIN, &format!("Not freed{whose}, and maybe in use: {held}. The most came from:"))])?;
        let row = |((amount, trace), site): (&'a (Amount, Trace), _)| match process.backtrace_ids.get(site) {
            Some(id) => (format!("{}, {id}", blocks(*amount)), trace),
            None => (blocks(*amount), trace),
        };
        let rows: Vec<_> = summary.outstanding.iter().zip(&summary.largest).map(row).collect();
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
    footer(page, report, leading)?;
    counters::next_step(page, report)?;
    if files.is_empty() || !points_to_sources(report) {
        return Ok(());
    }
    let files: Vec<_> = files.iter().map(|file| quoted(file)).collect();
    page.line(&[(DIM, "See more: "), (PLAIN, &format!("unbury view {}", files.join(" ")))])
}

/// Whether the report ends by naming its sources, because they have more to show.
pub fn points_to_sources(report: Report) -> bool {
    let has_stacks = report.processes().any(|(process, _)| !process.sites.is_empty());
    !report.all && (has_stacks || counters::has_more(report))
}

/// A path as this system's shell reads it back.
fn quoted(path: &str) -> String {
    if path.chars().all(|c| c.is_alphanumeric() || std::path::is_separator(c) || "._-+,:@".contains(c)) {
        path.into()
    } else if cfg!(windows) {
        format!("\"{path}\"")
    } else {
        format!("'{}'", path.replace('\'', r"'\''"))
    }
}

fn title(report: Report, finding: &Finding) -> String {
    if let Some(counter) = finding.counter {
        return counters::title(report, finding, counter);
    }
    let is_traced = report.recording.processes[finding.process].source == Source::Trace;
    let (bytes, things) = (size(finding.amount.bytes), count(finding.amount.blocks, finding.noun));
    let (bytes, things) = match finding.margin.filter(|margin| *margin > 0) {
        Some(margin) => (format!("{bytes} ± {}", size(margin)), format!("about {things}")),
        None => (bytes, things),
    };
    match (finding.kind, finding.resource) {
        (_, Some(Resource::Handle)) if finding.per_second.is_none() => format!("{things} left open"),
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
fn whose(report: Report, finding: &Finding) -> Option<String> {
    let process = &report.recording.processes[finding.process];
    let others = match finding.by_process().len() - 1 {
        0 => String::new(),
        others => format!(", and {} more with the same leak", number(others as u64)),
    };
    (report.analysis.summaries.len() > 1 && finding.counter.is_none())
        .then(|| format!("{} ({}){others}", process.name(), process.identity.pid))
}

fn findings(page: &mut Page<impl Write>, report: Report, findings: &[Finding], mark: &str) -> io::Result<()> {
    let is_suspect = mark != "#";
    let in_full = if report.all {
        findings.len()
    } else {
        findings.len().min(if is_suspect {
            let is_imported = report.processes().any(|(process, _)| process.source != Source::Agent);
            usize::from(
                report.analysis.verdict == Verdict::Clean
                    || is_imported && report.analysis.findings.is_empty(),
            )
        } else {
            IN_FULL
        })
    };
    let (full, rest) = findings.split_at(in_full);
    for (rank, finding) in (1..).zip(full) {
        page.blank();
        let rank = format!("{:<3} ", format!("{mark}{rank}"));
        let title = format!("{}{}", if is_suspect { "Suspect: " } else { "" }, title(report, finding));
        page.line(&[
            (if is_suspect { WARNING } else { BAD }, &rank),
            (STRONG, &title),
            (DIM, &format!("  [{}]", finding.id)),
        ])?;
        trace::blamed(page, report, &finding.trace)?;
        evidence(page, report, finding)?;
    }
    let (brief, hidden) = rest.split_at(rest.len().min(IN_BRIEF));
    if !brief.is_empty() {
        page.blank();
        page.line(&[(
            PLAIN,
            if is_suspect { "Suspects, which do not count as leaks:" } else { "Smaller leaks:" },
        )])?;
        let row = |(rank, one): (usize, &Finding)| {
            let id = report.backtrace_ids(one).next().map(|id| format!(", {id}")).unwrap_or_default();
            let words = format!("{mark}{rank:<2} {}{id}", title(report, one));
            match one.counter {
                Some(_) => (words, String::new(), String::new()),
                None => trace::brief(&words, &one.trace),
            }
        };
        trace::columns(page, &(in_full + 1..).zip(brief).map(row).collect::<Vec<_>>())?;
    }
    if !hidden.is_empty() {
        let amount: Amount = hidden.iter().map(|finding| finding.amount).sum();
        let is_counted =
            hidden.iter().all(|one| one.resource_name() == "heap" && report.blocks(one).is_some());
        let amount = if is_counted { blocks(amount) } else { size(amount.bytes) };
        page.line(&[(DIM, &format!("    and {} more, with {amount}", number(hidden.len() as u64)))])?;
    }
    Ok(())
}

fn evidence(page: &mut Page<impl Write>, report: Report, finding: &Finding) -> io::Result<()> {
    let process = &report.recording.processes[finding.process];
    whose(report, finding).iter().try_for_each(|whose| page.labelled(DIM, "    process     ", whose))?;
    parts::heap(finding).iter().try_for_each(|heap| page.labelled(DIM, "    heap        ", heap))?;
    let ids: Vec<_> = report.backtrace_ids(finding).collect();
    if !ids.is_empty() {
        let (shown, hidden) = ids.split_at(if report.all { ids.len() } else { ids.len().min(IN_FULL) });
        let more = if hidden.is_empty() { String::new() } else { format!(" and {} more", hidden.len()) };
        page.labelled(DIM, "    UMDH's id   ", &(shown.join(", ") + &more))?;
    }
    if !finding.held_by.is_empty() {
        let label = if finding.kind == Kind::Lost { "    loop        " } else { "    held by     " };
        page.labelled(DIM, label, &finding.held_by.join(" → "))?;
    }
    parts::threads(process, finding)
        .iter()
        .try_for_each(|names| page.labelled(DIM, "    threads     ", names))?;
    if let Some(rate) = finding.bytes_per_second {
        let limit = process.limit.zip(finding.seconds_to_limit).map(|(limit, seconds)| {
            let whose = if limit.is_cgroup { "its cgroup's" } else { "the machine's" };
            let total = if limit.total == 0 { "memory".into() } else { size(limit.total) };
            match process.limit_is_on_addresses {
                true => format!("; fills its {total} of addresses in {}", duration(seconds)),
                false => format!("; fills {whose} {total} in {}", duration(seconds)),
            }
        });
        // A counter holds the whole process, and its growth is only the top of that.
        let level = finding.counter.and(finding.curve.iter().min()).unwrap_or(&0);
        let curve: Vec<_> = finding.curve.iter().map(|value| value - level).collect();
        let words =
            format!("{} {}{}", figures::sparkline(&curve), figures::rate(rate), limit.unwrap_or_default());
        page.labelled(DIM, "    growth      ", words.trim_start())?;
    }
    if let Some(rate) = finding.per_second {
        let words = format!("{} {}", figures::sparkline(&finding.curve), figures::count_rate(rate));
        page.labelled(DIM, "    growth      ", words.trim_start())?;
    }
    page.paragraph("    ", &finding.why)
}

fn all_stacks(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    for (process, summary) in report.processes().filter(|(process, _)| !process.sites.is_empty()) {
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
                (PLAIN, &heap.map(|heap| format!(" on {}", process.heaps[heap])).unwrap_or_default()),
            ])?;
            if let Some(slice) = &report.analysis.range {
                range::line(page, slice.sites[summary.process][site.index()])?;
            }
            trace::whole(page, &analysis::places(report.recording, stack), report.recording.end_of(stack))?;
        }
    }
    Ok(())
}

fn footer(page: &mut Page<impl Write>, report: Report, spots_shown: usize) -> io::Result<()> {
    if let Some(classes) = report.classes() {
        let (in_use, unsure) = (classes.still_reachable, classes.possibly_lost);
        let allocations: Amount = report.processes().map(|(_, summary)| summary.totals.allocated).sum();
        let growing: Amount = report
            .analysis
            .findings
            .iter()
            .filter(|one| one.kind == Kind::Growing && one.resource.is_none())
            .map(|one| one.amount)
            .sum();
        let at_exit =
            report.processes().filter_map(|(process, _)| process.scan.as_ref()).all(|scan| scan.at_exit);
        let moment = if at_exit { "at exit" } else { "at the last scan" };
        let rest = if in_use.is_zero() {
            format!("nothing else was in use {moment}")
        } else {
            format!("{} still in use {moment}", blocks(in_use))
        };
        // Growth is reachable too, so with it these classes are not all innocent.
        if !growing.is_zero() {
            page.paragraph(
                "",
                &format!(
                    "In all, {} were in use {moment}, after {}.",
                    blocks(in_use + unsure),
                    count(allocations.blocks, "allocation")
                ),
            )?;
        } else if !allocations.is_zero() {
            page.paragraph(
                "",
                &format!("Not leaks: {rest}, after {}.", count(allocations.blocks, "allocation")),
            )?;
        }
        if !unsure.is_zero() && growing.is_zero() {
            page.paragraph(
                "",
                &format!("Probably not leaks: {}, held only by pointers into the middle.", blocks(unsure)),
            )?;
        }
    }
    memory::write(page, report)?;
    for spot in &report.analysis.blind_spots[spots_shown..] {
        page.labelled(WARNING, "Note: ", &spot.message)?;
    }
    Ok(())
}
