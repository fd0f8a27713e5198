//! The JSON report. `docs/report.schema.json` is its contract: fields may be added, never changed.

mod findings;
mod processes;
mod stacks;

use crate::report::Report;
use crate::units::seconds;
use crate::wording;
use analysis::{Note, suppressions};
use findings::{ExcusedEntry, FindingEntry};
use processes::{CounterEntry, ProcessEntry};
use recording::{Amount, Classes};
use serde::Serialize;
use stacks::{Lifetimes, Stacks};
use std::io::{self, Write};

/// Writes the report.
pub fn write(report: Report, mut out: impl Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut out, &Document::new(report))?;
    writeln!(out)
}

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    verdict: &'static str,
    blind_spots: Vec<BlindSpot<'a>>,
    processes: Vec<ProcessEntry<'a>>,
    unlisted_processes: u64,
    totals: Option<Classes>,
    findings: Vec<FindingEntry<'a>>,
    suspects: Vec<FindingEntry<'a>>,
    excused: Vec<ExcusedEntry<'a>>,
    suppressed: Amount,
    suppressions: Vec<SuppressionEntry<'a>>,
    range: Option<RangeEntry>,
    stacks: Stacks<'a>,
    counters: Vec<CounterEntry<'a>>,
}

impl<'a> Document<'a> {
    fn new(report: Report<'a>) -> Self {
        let analysis = report.analysis;
        let gate = &analysis.gate;
        let blind_spot = |note| BlindSpot::new(report, note);
        let process = |(process, summary)| ProcessEntry::new(report, process, summary);
        let finding = |finding| FindingEntry::new(report, finding);
        let excused = |excused| ExcusedEntry::new(report, excused);
        let range = analysis.range.as_ref().map(|slice| RangeEntry {
            from: seconds(slice.used.0),
            to: seconds(slice.used.1),
            exact: slice.exact,
            lifetimes: report.lifetimes(slice).into(),
        });
        Document {
            schema: 1,
            verdict: wording::verdict(analysis.verdict),
            blind_spots: analysis.blind_spots.iter().map(blind_spot).collect(),
            processes: report.processes().map(process).collect(),
            unlisted_processes: report.recording.unlisted,
            totals: report.classes(),
            findings: analysis.findings.iter().map(finding).collect(),
            suspects: analysis.suspects.iter().map(finding).collect(),
            excused: gate.excused.iter().map(excused).collect(),
            suppressed: gate.suppressed(),
            suppressions: gate
                .suppressions
                .iter()
                .map(SuppressionEntry::new)
                .collect(),
            range,
            stacks: Stacks(report),
            counters: CounterEntry::all(report),
        }
    }
}

#[derive(Serialize)]
struct BlindSpot<'a> {
    code: &'a str,
    message: String,
}

impl<'a> BlindSpot<'a> {
    fn new(report: Report, note: &'a Note) -> Self {
        BlindSpot {
            code: note.code(),
            message: wording::note(report.recording, note),
        }
    }
}

#[derive(Serialize)]
struct SuppressionEntry<'a> {
    name: &'a str,
    file: &'a str,
    line: usize,
    used: bool,
    #[serde(flatten)]
    amount: Amount,
}

impl<'a> SuppressionEntry<'a> {
    fn new(rule: &'a suppressions::Use) -> Self {
        SuppressionEntry {
            name: &rule.name,
            file: &rule.file,
            line: rule.line,
            used: rule.stacks > 0,
            amount: rule.amount,
        }
    }
}

/// The range that was counted, in seconds.
#[derive(Serialize)]
struct RangeEntry {
    from: f64,
    to: f64,
    exact: bool,
    lifetimes: Lifetimes,
}
