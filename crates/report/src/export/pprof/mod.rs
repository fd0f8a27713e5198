//! A pprof heap profile: the four sample types that Go's has, and two more for what leaked.

mod tables;
mod wire;

use super::{Context, counts_blocks, culprit, kind, signed, time, verdict};
use crate::Report;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use recording::{Amount, Process};
use std::io::{self, Write};
use tables::Tables;
use wire::{Label, Sample, ValueType};

/// The sample types, of blocks and of bytes in turn.
const TYPES: [&str; 6] = [
    "alloc_objects",
    "alloc_space",
    "inuse_objects",
    "inuse_space",
    "leaked_objects",
    "leaked_space",
];

/// The places in [`TYPES`] of those that every process's source can give.
fn known_types(reports: &[Report]) -> Vec<usize> {
    let all = |test: fn(&Process) -> bool| {
        reports
            .iter()
            .flat_map(|report| report.processes())
            .all(|(one, _)| test(one))
    };
    let (is_traced, is_counted) = (
        all(|process| !process.source.is_census()),
        all(counts_blocks),
    );
    (0..TYPES.len())
        .filter(|index| (is_traced || *index >= 2) && (is_counted || index % 2 == 1))
        .collect()
}

fn labels(tables: &mut Tables, context: Context, process: &Process) -> Vec<Label> {
    let pid = process.pid().map(|pid| pid.to_string());
    let labels = [
        ("host", context.host),
        ("program", Some(process.name())),
        ("pid", pid.as_deref()),
    ];
    labels
        .into_iter()
        .filter_map(|(key, text)| Some(tables.label(key, text?)))
        .collect()
}

fn add(tables: &mut Tables, types: &[usize], report: Report, context: Context) {
    let (recording, none) = (report.recording, Amount::default());
    let sample = |location_id, amounts: [Amount; 3], label| {
        let values = amounts.map(|amount| [amount.blocks, amount.bytes]);
        Sample {
            location_id,
            value: types
                .iter()
                .map(|index| signed(values.as_flattened()[*index]))
                .collect(),
            label,
        }
    };
    tables.begin(recording);
    for (process, summary) in report.processes() {
        let labels = labels(tables, context, process);
        for (site, totals) in process.site_ids().zip(&summary.sites) {
            let stack = tables.stack(recording, process.stack(site));
            tables.profile.sample.push(sample(
                stack,
                [totals.allocated, totals.live(), none],
                labels.clone(),
            ));
        }
    }
    for (id, finding) in report
        .analysis
        .findings
        .iter()
        .flat_map(|whole| whole.by_process().iter().map(|own| (&*whole.id, own)))
    {
        let process = &recording.processes[finding.process];
        let mut labels = labels(tables, context, process);
        let own = [
            ("finding", id),
            ("kind", kind(finding.kind)),
            ("resource", finding.resource_name()),
        ];
        labels.extend(own.map(|(key, text)| tables.label(key, text)));
        let mut parts: Vec<_> = finding
            .sites
            .iter()
            .map(|(site, amount)| {
                let bytes = finding.bytes().map_or(0, |_| amount.bytes);
                (
                    tables.stack(recording, finding.owner(recording).stack(*site)),
                    Amount { bytes, ..*amount },
                )
            })
            .collect();
        if parts.is_empty() {
            let amount = Amount {
                bytes: finding.bytes().unwrap_or(0),
                blocks: report.blocks(finding).unwrap_or(0),
            };
            parts.push((
                vec![
                    tables.named(&culprit(finding)),
                    tables.named(process.name()),
                ],
                amount,
            ));
        }
        let samples = parts
            .into_iter()
            .map(|(stack, amount)| sample(stack, [none, none, amount], labels.clone()));
        tables.profile.sample.extend(samples);
    }
    let name = report
        .processes()
        .next()
        .map_or("the program", |(process, _)| process.name());
    let headline = format!(
        "unbury's verdict on {name}: {}",
        verdict(report.analysis.verdict)
    );
    let severe = report
        .analysis
        .blind_spots
        .iter()
        .filter(|spot| spot.is_severe())
        .map(|spot| report.note(spot));
    for line in [headline].into_iter().chain(severe) {
        let comment = tables.string(&line);
        tables.profile.comment.push(comment);
    }
}

/// Writes the reports as one profile. It opens on the leaks if there are any, unless a report is of all stacks.
pub fn write(reports: &[Report], context: Context, out: impl Write) -> io::Result<()> {
    let (mut tables, types) = (Tables::new(), known_types(reports));
    reports
        .iter()
        .for_each(|report| add(&mut tables, &types, *report, context));
    let shows_leaks = reports
        .iter()
        .any(|report| !report.all && !report.analysis.findings.is_empty());
    let mut findings = reports.iter().flat_map(|report| &report.analysis.findings);
    let default_sample_type = tables.string(match shows_leaks {
        true if findings.any(|finding| finding.bytes().is_some()) => "leaked_space",
        true => "leaked_objects",
        false => "inuse_space",
    });
    let mut value_type = |name, unit| ValueType {
        name: tables.string(name),
        unit: tables.string(unit),
    };
    let sample_type = types
        .iter()
        .map(|index| value_type(TYPES[*index], ["count", "bytes"][index % 2]))
        .collect();
    let period_type = Some(value_type("space", "bytes"));
    let times = reports
        .iter()
        .flat_map(|report| report.processes())
        .filter_map(|(process, _)| time(process));
    let time_nanos = signed(times.max().unwrap_or(0));
    let profile = wire::Profile {
        sample_type,
        time_nanos,
        period_type,
        period: 1,
        default_sample_type,
        ..tables.profile
    };
    let mut packed = GzEncoder::new(out, Compression::fast());
    packed.write_all(&profile.encode_to_vec())?;
    packed.finish().map(drop)
}
