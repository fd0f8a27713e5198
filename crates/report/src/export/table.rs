//! The rows and columns of CSV and Parquet. Columns may be added at the end, never changed.

use super::{Context, counts_blocks, has_totals, kind, time, verdict};
use crate::{Report, sites_by_size};
use analysis::lifetimes::Lifetimes;
use analysis::{Finding, Place, Summary};
use recording::{Counter, Process, SiteId, Totals};
use rustc_hash::{FxHashMap, FxHashSet};

/// How a column gets its value from a row, and so its type.
#[derive(Clone, Copy)]
pub enum Column {
    Text(fn(&Row) -> Option<String>),
    Integer(fn(&Row) -> Option<u64>),
    Real(fn(&Row) -> Option<f64>),
    /// Nanoseconds since 1970.
    Time(fn(&Row) -> Option<u64>),
}

use Column::{Integer, Real, Text, Time};

pub const COLUMNS: &[(&str, Column)] = &[
    ("host", Text(|row| row.host.map(String::from))),
    ("program", Text(|row| Some(row.process().name().into()))),
    ("pid", Integer(|row| row.process().pid().map(u64::from))),
    ("time", Time(|row| time(row.process()))),
    (
        "verdict",
        Text(|row| Some(verdict(row.report.analysis.verdict).into())),
    ),
    ("type", Text(|row| Some(row.subject.name().into()))),
    ("id", Text(|row| Some(row.owner()?.id.clone()))),
    ("kind", Text(|row| Some(kind(row.finding()?.kind).into()))),
    (
        "resource",
        Text(|row| Some(row.finding()?.resource_name().into())),
    ),
    ("bytes", Integer(|row| row.finding()?.bytes())),
    ("blocks", Integer(|row| row.report.blocks(row.finding()?))),
    (
        "bytes_per_second",
        Real(|row| row.finding()?.bytes_per_second),
    ),
    (
        "seconds_to_limit",
        Real(|row| row.finding()?.seconds_to_limit),
    ),
    (
        "function",
        Text(|row| {
            row.place()
                .map(|place| place.function.clone().unwrap_or_else(|| place.label()))
        }),
    ),
    (
        "file",
        Text(|row| row.place()?.file_name().map(String::from)),
    ),
    ("line", Integer(|row| row.place()?.line.map(u64::from))),
    ("module", Text(|row| row.place()?.module.clone())),
    (
        "counter",
        Text(|row| row.finding()?.counter.map(Counter::name).map(String::from)),
    ),
    ("why", Text(|row| Some(row.report.why(row.finding()?)))),
    (
        "held_by",
        Text(|row| joined(crate::wording::held_by(row.finding()?).into_iter(), " -> ")),
    ),
    (
        "stack",
        Text(|row| joined(row.places().iter().map(Place::label), " <- ")),
    ),
    (
        "backtrace_id",
        Text(|row| {
            row.process()
                .backtrace_ids
                .get(row.sites().first()?)
                .cloned()
        }),
    ),
    (
        "blind_spots",
        Text(|row| {
            joined(
                row.report
                    .analysis
                    .blind_spots
                    .iter()
                    .map(|spot| spot.code().into()),
                " ",
            )
        }),
    ),
    (
        "seconds",
        Real(|row| Some(row.process().duration() as f64 / 1e9).filter(|seconds| *seconds > 0.0)),
    ),
    (
        "live_bytes",
        Integer(|row| Some(row.totals()?.live().bytes)),
    ),
    (
        "live_blocks",
        Integer(|row| {
            Some(
                row.totals()
                    .filter(|_| counts_blocks(row.process()))?
                    .live()
                    .blocks,
            )
        }),
    ),
    (
        "allocations",
        Integer(|row| {
            Some(
                row.totals()
                    .filter(|_| !row.process().source.is_census())?
                    .allocated
                    .blocks,
            )
        }),
    ),
    (
        "aifi_bytes",
        Integer(|row| Some(row.lifetimes()?.aifi.bytes)),
    ),
    (
        "aifo_bytes",
        Integer(|row| Some(row.lifetimes()?.aifo.bytes)),
    ),
    (
        "aofi_bytes",
        Integer(|row| Some(row.lifetimes()?.aofi.bytes)),
    ),
    (
        "aofo_bytes",
        Integer(|row| Some(row.lifetimes()?.aofo.bytes)),
    ),
    (
        "processes",
        Integer(|row| Some(row.finding()?.by_process().len() as u64)),
    ),
    (
        "minor",
        Integer(|row| Some(row.finding()?.minor.is_some().into())),
    ),
];

enum Subject<'a> {
    Finding(&'a Finding),
    Suspect(&'a Finding),
    /// A site, its stack, and the finding that counts its blocks.
    Stack(SiteId, Vec<Place>, Option<&'a Finding>),
    /// A process with no other row, which would else be missing from a fleet.
    Process,
}

pub struct Row<'a> {
    report: Report<'a>,
    host: Option<&'a str>,
    summary: &'a Summary,
    subject: Subject<'a>,
}

fn joined(parts: impl Iterator<Item = String>, between: &str) -> Option<String> {
    Some(Vec::from_iter(parts).join(between)).filter(|text| !text.is_empty())
}

impl Subject<'_> {
    fn name(&self) -> &'static str {
        match self {
            Subject::Finding(_) => "finding",
            Subject::Suspect(_) => "suspect",
            Subject::Stack(..) => "stack",
            Subject::Process => "process",
        }
    }
}

impl Row<'_> {
    fn process(&self) -> &Process {
        &self.report.recording.processes[self.summary.process]
    }

    fn finding(&self) -> Option<&Finding> {
        match self.subject {
            Subject::Finding(finding) | Subject::Suspect(finding) => Some(finding),
            _ => None,
        }
    }

    fn owner(&self) -> Option<&Finding> {
        if let Subject::Stack(_, _, owner) = self.subject {
            owner
        } else {
            self.finding()
        }
    }

    fn places(&self) -> &[Place] {
        match &self.subject {
            Subject::Stack(_, places, _) => places,
            _ => self.finding().map_or(&[], |finding| &finding.trace.places),
        }
    }

    /// The blamed frame, or in a mere stack, the first that is not the runtime's.
    fn place(&self) -> Option<&Place> {
        match self.finding() {
            Some(finding) => finding.trace.blame(),
            None => {
                let places = self.places();
                places
                    .iter()
                    .find(|place| place.origin != recording::Origin::Runtime)
                    .or(places.first())
            }
        }
    }

    fn sites(&self) -> Vec<SiteId> {
        match self.subject {
            Subject::Stack(site, ..) => vec![site],
            _ => self
                .finding()
                .iter()
                .flat_map(|finding| finding.heap_sites())
                .map(|(site, _)| *site)
                .collect(),
        }
    }

    fn totals(&self) -> Option<Totals> {
        match self.subject {
            Subject::Stack(site, ..) => Some(self.summary.sites[site.index()]),
            Subject::Process => has_totals(self.process()).then_some(self.summary.totals),
            _ => None,
        }
    }

    fn lifetimes(&self) -> Option<Lifetimes> {
        let all = &self.report.analysis.range.as_ref()?.sites;
        match self.subject {
            Subject::Process => all[self.summary.process]
                .iter()
                .copied()
                .reduce(|a, b| a + b),
            Subject::Stack(site, ..) => Some(all[self.summary.process][site.index()]),
            Subject::Finding(whole) | Subject::Suspect(whole) => (whole.by_process().iter())
                .flat_map(|part| {
                    part.heap_sites()
                        .iter()
                        .map(|(site, _)| all[part.process][site.index()])
                })
                .reduce(|a, b| a + b),
        }
    }
}

/// The findings, the suspects, the other processes, and with `--all` the stacks. Each row is made
/// when it is asked for, because there may be a million.
pub fn rows<'a>(
    report: Report<'a>,
    Context { host, .. }: Context<'a>,
) -> impl Iterator<Item = Row<'a>> {
    let (findings, suspects) = (&report.analysis.findings, &report.analysis.suspects);
    let row = move |summary, subject| Row {
        report,
        host,
        summary,
        subject,
    };
    let summaries: FxHashMap<_, _> = report
        .processes()
        .map(|(_, summary)| (summary.process, summary))
        .collect();
    let judged = (findings
        .iter()
        .map(|one| (one.process, Subject::Finding(one))))
    .chain(
        suspects
            .iter()
            .map(|one| (one.process, Subject::Suspect(one))),
    )
    .filter_map(move |(process, subject)| Some(row(summaries.get(&process)?, subject)));

    let listed: FxHashSet<_> = findings
        .iter()
        .chain(suspects)
        .map(|one| one.process)
        .collect();
    let others = report.processes().filter(move |(process, summary)| {
        !listed.contains(&summary.process) && (!report.all || process.sites.is_empty())
    });

    let stacks =
        report
            .processes()
            .filter(move |_| report.all)
            .flat_map(move |(process, summary)| {
                // From the last, so that a site of several findings goes to the worst.
                let parts = findings
                    .iter()
                    .rev()
                    .flat_map(|one| one.by_process().iter().map(move |part| (part, one)));
                let own = parts.filter(|(part, _)| part.process == summary.process);
                let owners: FxHashMap<_, _> = own
                    .flat_map(|(part, one)| {
                        part.heap_sites().iter().map(move |(site, _)| (*site, one))
                    })
                    .collect();
                sites_by_size(process, summary)
                    .into_iter()
                    .map(move |site| {
                        let places = analysis::places(report.recording, process.stack(site));
                        row(
                            summary,
                            Subject::Stack(site, places, owners.get(&site).copied()),
                        )
                    })
            });
    judged
        .chain(others.map(move |(_, summary)| row(summary, Subject::Process)))
        .chain(stacks)
}
