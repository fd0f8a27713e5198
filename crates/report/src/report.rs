//! What every format is made from, and the look-ups that they share.

use crate::known;
use analysis::lifetimes::{Lifetimes, Slice};
use analysis::{Analysis, Finding, Place, Summary};
use recording::{Classes, Process, Recording, SiteId};
use std::cmp::Reverse;

/// What to report.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    /// The source.
    pub recording: &'a Recording,
    /// What it shows.
    pub analysis: &'a Analysis,
    /// Whether to list every stack, and not only findings.
    pub all: bool,
}

impl<'a> Report<'a> {
    /// Those that were analysed, the main one first.
    pub(crate) fn processes(self) -> impl Iterator<Item = (&'a Process, &'a Summary)> {
        let summaries = self.analysis.summaries.iter();
        summaries.map(|summary| (&self.recording.processes[summary.process], summary))
    }

    pub(crate) fn has_several_processes(self) -> bool {
        self.analysis.summaries.len() > 1
    }

    pub(crate) fn process_of(self, finding: &Finding) -> &'a Process {
        &self.recording.processes[finding.process]
    }

    pub(crate) fn findings_and_suspects(self) -> impl Iterator<Item = &'a Finding> {
        self.analysis.findings.iter().chain(&self.analysis.suspects)
    }

    /// Orders processes: first by their worst finding or suspect, then by their gain in memory.
    pub(crate) fn rank_by_counters(self, summary: &Summary) -> impl Ord + use<> {
        let worst = self
            .findings_and_suspects()
            .position(|one| one.process == summary.process);
        let memory = summary.counters.first().map(|reading| reading.whole);
        let gain = memory.map(|span| span.last.saturating_sub(span.first));
        (worst.unwrap_or(usize::MAX), Reverse(gain))
    }

    /// The items that are listed and the rest, if without `--all` only the first `most` are.
    pub(crate) fn shown_and_hidden<T>(self, items: &[T], most: usize) -> (&[T], &[T]) {
        let shown = if self.all {
            items.len()
        } else {
            items.len().min(most)
        };
        items.split_at(shown)
    }

    pub(crate) fn source_line(self, place: &Place) -> Option<&'a str> {
        let key = (place.file.clone()?, place.line?);
        self.recording.source_lines.get(&key).map(String::as_str)
    }

    /// UMDH's ids of a finding's stacks, the largest first.
    pub(crate) fn backtrace_ids(self, finding: &Finding) -> impl Iterator<Item = &'a str> {
        let ids = &self.process_of(finding).backtrace_ids;
        finding
            .sites
            .iter()
            .filter_map(|(site, _)| Some(ids.get(site)?.as_str()))
    }

    /// How many blocks, handles or threads a finding has, if its source says.
    pub(crate) fn blocks(self, finding: &Finding) -> Option<u64> {
        let is_only_a_size = finding.counter.is_some_and(|counter| counter.is_size());
        let is_counted = known::counts_blocks(self.process_of(finding)) && !is_only_a_size;
        is_counted.then_some(finding.amount.blocks)
    }

    /// The lifetimes of all processes' blocks.
    pub(crate) fn lifetimes(self, slice: &Slice) -> Lifetimes {
        let sites = self
            .processes()
            .flat_map(|(_, summary)| &slice.sites[summary.process]);
        sites.fold(Lifetimes::default(), |sum, site| sum + *site)
    }

    /// The classes over all processes, if any was scanned. Samples can show what is lost, and not
    /// what is held.
    pub(crate) fn classes(self) -> Option<Classes> {
        self.processes()
            .filter(|(_, summary)| summary.sampling.is_none())
            .filter_map(|(process, _)| Some(process.heap.scan.as_ref()?.classes))
            .reduce(|a, b| Classes {
                definitely_lost: a.definitely_lost + b.definitely_lost,
                indirectly_lost: a.indirectly_lost + b.indirectly_lost,
                possibly_lost: a.possibly_lost + b.possibly_lost,
                still_reachable: a.still_reachable + b.still_reachable,
            })
    }
}

/// The sites of a process, those that hold most first.
pub fn sites_by_size(process: &Process, summary: &Summary) -> Vec<SiteId> {
    let mut sites: Vec<SiteId> = process.heap.site_ids().collect();
    sites.sort_by_key(|site| {
        let totals = summary.sites[site.index()];
        Reverse((totals.live().bytes, totals.allocated.blocks))
    });
    sites
}
