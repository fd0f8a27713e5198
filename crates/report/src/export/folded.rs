//! Folded stacks, for flame graphs: the program and its frames, outermost first, and then bytes.

use super::culprit;
use crate::report::Report;
use crate::safe::printable;
use analysis::Finding;
use recording::{Process, Stack};
use std::collections::BTreeMap;
use std::io::{self, Write};

/// Writes the findings' stacks with their leaked bytes, or with `--all`, every stack with its live
/// bytes.
pub fn write(report: Report, mut out: impl Write) -> io::Result<()> {
    let mut weights = Weights::default();
    if report.all {
        weights.add_live_stacks(report);
    }
    for finding in report
        .analysis
        .findings
        .iter()
        .flat_map(Finding::by_process)
    {
        // Handles have no bytes to be weighed by.
        if finding.bytes().is_some() {
            weights.add_finding(report, finding);
        }
    }
    for (line, bytes) in weights.0 {
        writeln!(out, "{line} {bytes}")?;
    }
    Ok(())
}

/// The bytes of each line.
#[derive(Default)]
struct Weights(BTreeMap<String, u64>);

impl Weights {
    fn add(&mut self, bytes: u64, line: impl FnOnce() -> String) {
        if bytes > 0 {
            let weight = self.0.entry(line()).or_default();
            *weight = weight.saturating_add(bytes);
        }
    }

    fn add_live_stacks(&mut self, report: Report) {
        for (process, summary) in report.processes() {
            for (site, totals) in process.heap.sites.iter().zip(&summary.sites) {
                self.add(totals.live().bytes, || line(report, process, site.stack));
            }
        }
    }

    fn add_finding(&mut self, report: Report, finding: &Finding) {
        let process = report.process_of(finding);
        if finding.sites.is_empty() {
            let line = || format!("{};{}", frame(process.name()), frame(&culprit(finding)));
            self.add(finding.amount.bytes, line);
        }
        let is_among_live_stacks = report.all && finding.resource.is_none();
        if is_among_live_stacks {
            return;
        }
        for (site, amount) in &finding.sites {
            let stack = finding.profile(report.recording).stack(*site);
            self.add(amount.bytes, || line(report, process, stack));
        }
    }
}

/// The format has no escape for its separator.
fn frame(name: &str) -> String {
    printable(name).replace(';', ":")
}

fn line(report: Report, process: &Process, stack: Stack) -> String {
    let mut line = frame(process.name());
    for place in analysis::places(report.recording, stack).iter().rev() {
        line.push(';');
        line += &frame(&place.label());
    }
    line
}
