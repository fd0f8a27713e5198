//! A pprof heap profile: the four sample types that Go's has, and two more for what leaked.

mod tables;
mod wire;

use super::{Context, culprit, severe_notes, signed};
use crate::report::Report;
use crate::{known, wording};
use analysis::Finding;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use recording::{Amount, Process};
use std::io::{self, Write};
use tables::Tables;
use wire::{Label, Profile, Sample};

/// What one sample stands for.
#[derive(Default)]
struct Amounts {
    allocated: Amount,
    live: Amount,
    leaked: Amount,
}

struct SampleType {
    name: &'static str,
    unit: &'static str,
    value: fn(&Amounts) -> u64,
    /// Whether a process's source can give it.
    is_known: fn(&Process) -> bool,
}

static SAMPLE_TYPES: [SampleType; 6] = [
    SampleType {
        name: "alloc_objects",
        unit: "count",
        value: |amounts| amounts.allocated.blocks,
        is_known: known::sees_each_call,
    },
    SampleType {
        name: "alloc_space",
        unit: "bytes",
        value: |amounts| amounts.allocated.bytes,
        is_known: known::sees_each_call,
    },
    SampleType {
        name: "inuse_objects",
        unit: "count",
        value: |amounts| amounts.live.blocks,
        is_known: known::counts_blocks,
    },
    SampleType {
        name: "inuse_space",
        unit: "bytes",
        value: |amounts| amounts.live.bytes,
        is_known: |_| true,
    },
    SampleType {
        name: "leaked_objects",
        unit: "count",
        value: |amounts| amounts.leaked.blocks,
        is_known: known::counts_blocks,
    },
    SampleType {
        name: "leaked_space",
        unit: "bytes",
        value: |amounts| amounts.leaked.bytes,
        is_known: |_| true,
    },
];

/// Writes the reports as one profile. It opens on the leaks if there are any, unless a report is of
/// all stacks.
pub fn write(reports: &[Report], context: Context, out: impl Write) -> io::Result<()> {
    let processes: Vec<&Process> = reports
        .iter()
        .flat_map(|report| report.processes())
        .map(|(process, _)| process)
        .collect();
    let is_known_of_all = |own: &&SampleType| processes.iter().all(|one| (own.is_known)(one));
    let mut builder = Builder {
        tables: Tables::new(),
        types: SAMPLE_TYPES.iter().filter(is_known_of_all).collect(),
        host: context.host,
    };
    for report in reports {
        builder.add_report(*report);
    }

    let Builder {
        mut tables, types, ..
    } = builder;
    let latest = processes
        .iter()
        .filter_map(|process| known::time(process))
        .max();
    let profile = Profile {
        default_sample_type: tables.string(default_type(reports)),
        sample_type: types
            .iter()
            .map(|own| tables.value_type(own.name, own.unit))
            .collect(),
        period_type: Some(tables.value_type("space", "bytes")),
        period: 1,
        time_nanos: signed(latest.unwrap_or(0)),
        ..tables.profile
    };
    let mut packed = GzEncoder::new(out, Compression::fast());
    packed.write_all(&profile.encode_to_vec())?;
    packed.finish()?;
    Ok(())
}

fn default_type(reports: &[Report]) -> &'static str {
    let shows_leaks = |report: &Report| !report.all && !report.analysis.findings.is_empty();
    let mut findings = reports.iter().flat_map(|report| &report.analysis.findings);
    if !reports.iter().any(shows_leaks) {
        "inuse_space"
    } else if findings.any(|finding| finding.bytes().is_some()) {
        "leaked_space"
    } else {
        "leaked_objects"
    }
}

struct Builder<'a> {
    tables: Tables,
    types: Vec<&'static SampleType>,
    host: Option<&'a str>,
}

impl Builder<'_> {
    fn add_report(&mut self, report: Report) {
        self.tables.begin(report.recording);
        for (process, summary) in report.processes() {
            let labels = self.labels(process);
            for (site, totals) in process.heap.sites.iter().zip(&summary.sites) {
                let stack = self.tables.stack(report.recording, site.stack);
                let amounts = Amounts {
                    allocated: totals.allocated,
                    live: totals.live(),
                    ..Amounts::default()
                };
                self.add_sample(stack, amounts, &labels);
            }
        }
        for finding in &report.analysis.findings {
            for part in finding.by_process() {
                self.add_finding(report, &finding.id, part);
            }
        }
        self.add_comments(report);
    }

    /// `finding` is one process's part of the finding that has this `id`.
    fn add_finding(&mut self, report: Report, id: &str, finding: &Finding) {
        let process = report.process_of(finding);
        let mut labels = self.labels(process);
        labels.push(self.tables.label("finding", id));
        labels.push(self.tables.label("kind", wording::kind(finding.kind)));
        labels.push(self.tables.label("resource", finding.resource_name()));
        for (site, amount) in &finding.sites {
            let stack = finding.profile(report.recording).stack(*site);
            let stack = self.tables.stack(report.recording, stack);
            // The bytes of handles are only a weight for ranking them.
            let bytes = if finding.bytes().is_some() {
                amount.bytes
            } else {
                0
            };
            let leaked = Amount { bytes, ..*amount };
            self.add_sample(
                stack,
                Amounts {
                    leaked,
                    ..Amounts::default()
                },
                &labels,
            );
        }
        if finding.sites.is_empty() {
            let stack = vec![
                self.tables.named(&culprit(finding)),
                self.tables.named(process.name()),
            ];
            let leaked = Amount {
                bytes: finding.bytes().unwrap_or(0),
                blocks: report.blocks(finding).unwrap_or(0),
            };
            self.add_sample(
                stack,
                Amounts {
                    leaked,
                    ..Amounts::default()
                },
                &labels,
            );
        }
    }

    fn add_sample(&mut self, location_id: Vec<u64>, amounts: Amounts, labels: &[Label]) {
        let value = self
            .types
            .iter()
            .map(|own| signed((own.value)(&amounts)))
            .collect();
        self.tables.profile.sample.push(Sample {
            location_id,
            value,
            label: labels.into(),
        });
    }

    fn labels(&mut self, process: &Process) -> Vec<Label> {
        let mut labels = Vec::new();
        if let Some(host) = self.host {
            labels.push(self.tables.label("host", host));
        }
        labels.push(self.tables.label("program", process.name()));
        if let Some(pid) = process.pid() {
            labels.push(self.tables.label("pid", &pid.to_string()));
        }
        labels
    }

    /// The verdict, and what may make it wrong.
    fn add_comments(&mut self, report: Report) {
        let name = report
            .processes()
            .next()
            .map_or("the program", |(process, _)| process.name());
        let verdict = wording::verdict(report.analysis.verdict);
        let headline = format!("unbury's verdict on {name}: {verdict}");
        for line in [headline].into_iter().chain(severe_notes(report)) {
            let comment = self.tables.string(&line);
            self.tables.profile.comment.push(comment);
        }
    }
}
