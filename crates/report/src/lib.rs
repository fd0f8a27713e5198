//! An analysis as text, JSON, a page or an export, and a recording in UMDH's formats.
//!
//! Every report is a function from one [`Report`] to a writer, and decides nothing about leaks.
//! The analysis is data: all its sentences are in [`wording`], and [`redact`] changes the data.
//! Names, paths and source lines come from programs and files, so each format keeps them as text.

#![forbid(unsafe_code)]

pub mod export;
pub mod html;
pub mod json;
mod redact;
mod safe;
pub mod text;
pub mod umdh;
pub mod units;
pub mod valgrind;
pub mod wording;

pub use redact::{redact, redact_entry};
pub use safe::{printable, shortened};

use analysis::lifetimes::{Lifetimes, Slice};
use analysis::{Analysis, Finding, Kind, Note, Place, Summary, Verdict};
use recording::{Classes, Frame, Process, Recording, SiteId, Source};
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
    fn processes(self) -> impl Iterator<Item = (&'a Process, &'a Summary)> {
        self.analysis
            .summaries
            .iter()
            .map(|summary| (&self.recording.processes[summary.process], summary))
    }

    fn source_line(self, place: &Place) -> Option<&'a str> {
        self.recording
            .source_lines
            .get(&(place.file.clone()?, place.line?))
            .map(String::as_str)
    }

    fn noun(self, finding: &Finding) -> &'static str {
        wording::noun(self.recording, finding)
    }

    fn why(self, finding: &Finding) -> String {
        wording::why(self.recording, finding)
    }

    fn note(self, note: &Note) -> String {
        wording::note(self.recording, note)
    }

    /// UMDH's ids of a finding's stacks, the largest first.
    fn backtrace_ids(self, finding: &Finding) -> impl Iterator<Item = &'a str> {
        let ids = &self.recording.processes[finding.process].backtrace_ids;
        finding
            .sites
            .iter()
            .filter_map(|(site, _)| ids.get(site))
            .map(String::as_str)
    }

    /// How many blocks, handles or threads a finding has, if its source says.
    fn blocks(self, finding: &Finding) -> Option<u64> {
        let is_counted = self.recording.processes[finding.process].source
            != Source::Comparison { counted: false }
            && finding.counter.is_none_or(|counter| !counter.is_size());
        is_counted.then_some(finding.amount.blocks)
    }

    /// The lifetimes of all processes' blocks.
    fn lifetimes(self, slice: &Slice) -> Lifetimes {
        let sites = self
            .processes()
            .flat_map(|(_, summary)| &slice.sites[summary.process]);
        sites.fold(Lifetimes::default(), |sum, site| sum + *site)
    }

    /// The classes over all processes, if any was scanned. Samples can show what is lost, and not what is held.
    fn classes(self) -> Option<Classes> {
        self.processes()
            .filter(|(_, summary)| summary.sampling.is_none())
            .filter_map(|(process, _)| Some(process.scan.as_ref()?.classes))
            .reduce(|a, b| Classes {
                definitely_lost: a.definitely_lost + b.definitely_lost,
                indirectly_lost: a.indirectly_lost + b.indirectly_lost,
                possibly_lost: a.possibly_lost + b.possibly_lost,
                still_reachable: a.still_reachable + b.still_reachable,
            })
    }
}

/// A kind's name in every format that scripts read.
fn kind(kind: Kind) -> &'static str {
    match kind {
        Kind::Lost => "lost",
        Kind::Growing => "growing",
    }
}

fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Leaks => "leaks",
        Verdict::Clean => "clean",
        Verdict::Inconclusive => "inconclusive",
    }
}

/// A process's name in at most `width` characters, and its id if that is known.
fn who(process: &Process, width: usize) -> String {
    let name = shortened(&printable(process.name()), width);
    process
        .pid()
        .map_or(name.clone(), |pid| format!("{name} ({pid})"))
}

/// A place's address, unless another tool named it and gave none.
fn address(place: &Place) -> Option<u64> {
    Some(place.offset).filter(|offset| place.module.is_none() || offset & Frame::IN_FUNCTION == 0)
}

/// The sites of a process, those that hold most first.
fn sites_by_size(process: &Process, summary: &Summary) -> Vec<SiteId> {
    let mut sites: Vec<SiteId> = process.site_ids().collect();
    sites.sort_by_key(|site| {
        Reverse((
            summary.sites[site.index()].live().bytes,
            summary.sites[site.index()].allocated.blocks,
        ))
    });
    sites
}
