//! Folded stacks, for flame graphs: the program and its frames, outermost first, and then bytes.

use super::culprit;
use crate::{Report, printable};
use analysis::Finding;
use analysis::Place;
use recording::{Process, Stack};
use std::collections::BTreeMap;
use std::io::{self, Write};

/// The format has no escape for its separator.
fn frame(name: &str) -> String {
    printable(name).replace(';', ":")
}

fn line(report: Report, process: &Process, stack: Stack) -> String {
    let places = analysis::places(report.recording, stack);
    let frames = places
        .iter()
        .rev()
        .map(Place::label)
        .map(|name| frame(&name));
    Vec::from_iter([frame(process.name())].into_iter().chain(frames)).join(";")
}

/// Writes the findings' stacks with their leaked bytes, or with `--all`, every stack with its live bytes.
pub fn write(report: Report, mut out: impl Write) -> io::Result<()> {
    let mut weights: BTreeMap<String, u64> = BTreeMap::new();
    let mut add = |line, bytes| {
        let weight = weights.entry(line).or_default();
        *weight = weight.saturating_add(bytes);
    };
    for (process, summary) in report.processes().filter(|_| report.all) {
        for (site, totals) in process
            .site_ids()
            .zip(&summary.sites)
            .filter(|(_, totals)| totals.live().bytes > 0)
        {
            add(
                line(report, process, process.stack(site)),
                totals.live().bytes,
            );
        }
    }
    for finding in report
        .analysis
        .findings
        .iter()
        .flat_map(Finding::by_process)
        .filter(|finding| finding.bytes().is_some())
    {
        let process = &report.recording.processes[finding.process];
        if finding.sites.is_empty() {
            add(
                format!("{};{}", frame(process.name()), frame(&culprit(finding))),
                finding.amount.bytes,
            );
        }
        for (site, amount) in finding
            .sites
            .iter()
            .filter(|_| !report.all || finding.resource.is_some())
        {
            add(
                line(
                    report,
                    process,
                    finding.owner(report.recording).stack(*site),
                ),
                amount.bytes,
            );
        }
    }
    weights
        .iter()
        .filter(|(_, bytes)| **bytes > 0)
        .try_for_each(|(line, bytes)| writeln!(out, "{line} {bytes}"))
}
