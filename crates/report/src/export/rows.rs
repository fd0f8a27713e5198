//! The rows of CSV and Parquet.

use super::Context;
use crate::known;
use crate::report::{Report, sites_by_size};
use analysis::lifetimes::Lifetimes;
use analysis::{Finding, Place, Summary};
use recording::{Origin, Process, SiteId, Totals};
use rustc_hash::{FxHashMap, FxHashSet};

enum Subject<'a> {
    Finding(&'a Finding),
    Suspect(&'a Finding),
    Stack {
        site: SiteId,
        places: Vec<Place>,
        /// The finding that counts its blocks.
        owner: Option<&'a Finding>,
    },
    /// A process with no other row, which would else be missing from a fleet.
    Process,
}

pub struct Row<'a> {
    pub report: Report<'a>,
    pub host: Option<&'a str>,
    summary: &'a Summary,
    subject: Subject<'a>,
}

/// The findings, the suspects, the other processes, and with `--all` the stacks. Each stack's row
/// is made when it is asked for, because there may be a million.
pub fn all<'a>(report: Report<'a>, context: Context<'a>) -> impl Iterator<Item = Row<'a>> {
    let host = context.host;
    let with_stacks = report.processes().filter(move |_| report.all);
    let stacks = with_stacks.flat_map(move |(process, summary)| stacks(report, process, summary));
    let subjects = judged(report)
        .into_iter()
        .chain(other_processes(report))
        .chain(stacks);
    subjects.map(move |(summary, subject)| Row {
        report,
        host,
        summary,
        subject,
    })
}

fn judged<'a>(report: Report<'a>) -> Vec<(&'a Summary, Subject<'a>)> {
    let summaries: FxHashMap<_, _> = report
        .processes()
        .map(|(_, summary)| (summary.process, summary))
        .collect();
    let findings = report
        .analysis
        .findings
        .iter()
        .map(|one| (one, Subject::Finding(one)));
    let suspects = report
        .analysis
        .suspects
        .iter()
        .map(|one| (one, Subject::Suspect(one)));
    findings
        .chain(suspects)
        .filter_map(|(one, subject)| Some((*summaries.get(&one.process)?, subject)))
        .collect()
}

fn other_processes<'a>(report: Report<'a>) -> Vec<(&'a Summary, Subject<'a>)> {
    let judged: FxHashSet<_> = report
        .findings_and_suspects()
        .map(|one| one.process)
        .collect();
    let mut others = Vec::new();
    for (process, summary) in report.processes() {
        let has_stack_rows = report.all && !process.heap.sites.is_empty();
        if !judged.contains(&summary.process) && !has_stack_rows {
            others.push((summary, Subject::Process));
        }
    }
    others
}

fn stacks<'a>(
    report: Report<'a>,
    process: &'a Process,
    summary: &'a Summary,
) -> impl Iterator<Item = (&'a Summary, Subject<'a>)> {
    // A site of several findings goes to the worst, which is the first.
    let mut owners = FxHashMap::default();
    for finding in &report.analysis.findings {
        let own = finding
            .by_process()
            .iter()
            .filter(|part| part.process == summary.process);
        for (site, _) in own.flat_map(Finding::heap_sites) {
            owners.entry(*site).or_insert(finding);
        }
    }
    sites_by_size(process, summary)
        .into_iter()
        .map(move |site| {
            let places = analysis::places(report.recording, process.heap.stack(site));
            let owner = owners.get(&site).copied();
            (
                summary,
                Subject::Stack {
                    site,
                    places,
                    owner,
                },
            )
        })
}

impl Row<'_> {
    pub fn type_name(&self) -> &'static str {
        match self.subject {
            Subject::Finding(_) => "finding",
            Subject::Suspect(_) => "suspect",
            Subject::Stack { .. } => "stack",
            Subject::Process => "process",
        }
    }

    pub fn process(&self) -> &Process {
        &self.report.recording.processes[self.summary.process]
    }

    /// The finding or the suspect that the row is about.
    pub fn finding(&self) -> Option<&Finding> {
        match self.subject {
            Subject::Finding(finding) | Subject::Suspect(finding) => Some(finding),
            _ => None,
        }
    }

    /// The same, or for a stack, the finding that it is part of.
    pub fn owner(&self) -> Option<&Finding> {
        match self.subject {
            Subject::Stack { owner, .. } => owner,
            _ => self.finding(),
        }
    }

    pub fn places(&self) -> &[Place] {
        match &self.subject {
            Subject::Finding(finding) | Subject::Suspect(finding) => &finding.trace.places,
            Subject::Stack { places, .. } => places,
            Subject::Process => &[],
        }
    }

    /// The blamed frame, or in a mere stack, the first that is not the runtime's.
    pub fn place(&self) -> Option<&Place> {
        if let Some(finding) = self.finding() {
            return finding.trace.blame();
        }
        let places = self.places();
        places
            .iter()
            .find(|place| place.origin != Origin::Runtime)
            .or(places.first())
    }

    pub fn first_site(&self) -> Option<SiteId> {
        match self.subject {
            Subject::Stack { site, .. } => Some(site),
            _ => self.finding()?.heap_sites().first().map(|(site, _)| *site),
        }
    }

    pub fn totals(&self) -> Option<Totals> {
        match self.subject {
            Subject::Stack { site, .. } => Some(self.summary.sites[site.index()]),
            Subject::Process if known::has_totals(self.process()) => Some(self.summary.totals),
            _ => None,
        }
    }

    pub fn lifetimes(&self) -> Option<Lifetimes> {
        let by_process = &self.report.analysis.range.as_ref()?.sites;
        let own = &by_process[self.summary.process];
        let finding = match self.subject {
            Subject::Process => return own.iter().copied().reduce(|a, b| a + b),
            Subject::Stack { site, .. } => return Some(own[site.index()]),
            Subject::Finding(finding) | Subject::Suspect(finding) => finding,
        };
        let sites = finding.by_process().iter().flat_map(|part| {
            let sites = part.heap_sites().iter();
            sites.map(|(site, _)| by_process[part.process][site.index()])
        });
        sites.reduce(|a, b| a + b)
    }
}
