//! One [`Analysis`] of all the processes in a recording.
//!
//! Each process is summarised and judged. Then the leaks that several have are merged, `bystanders`
//! sets aside those of shells and tools, `ids` names each finding, and `shortlist` keeps the
//! suspects few enough to read.

mod analysis;
mod bystanders;
pub mod excused;
mod ids;
mod shortlist;

pub use analysis::{Analysis, Verdict};

use crate::finding::{self, Finding};
use crate::judge::{self, Note};
use crate::scope::Scope;
use crate::series::Workload;
use crate::stacks::Namer;
use crate::summary::Summary;
use recording::{End, Recording, Source};
use std::borrow::Borrow;

/// Analyses a recording.
pub fn analyse(recording: &Recording) -> Analysis {
    analyse_since(recording, &[])
}

/// What leaked between the first and the last of several snapshots of one run, oldest first. The
/// result refers to the last. With fewer than two, nothing can be said to have grown.
pub fn diff(snapshots: &[impl Borrow<Recording>]) -> Analysis {
    let snapshots: Vec<&Recording> = snapshots.iter().map(Borrow::borrow).collect();
    match &snapshots[..] {
        [] => analyse(&Recording::default()),
        [only] => Analysis {
            verdict: Verdict::Inconclusive,
            ..analyse_since(only, &snapshots)
        },
        [earlier @ .., last] => analyse_since(last, earlier),
    }
}

/// Analyses a recording since the first of the `earlier` snapshots, or since its start.
fn analyse_since(recording: &Recording, earlier: &[&Recording]) -> Analysis {
    let namer = Namer::new(recording);
    let mut blind_spots = Vec::from_iter(recording.blind_spots.iter().cloned().map(Note::Recorded));
    let (mut summaries, mut findings) = judge_each_process(&namer, earlier, &mut blind_spots);
    let mut suspects = Vec::from_iter(findings.extract_if(.., |one| one.is_suspect()));
    // The process that the user named comes first, also if it became its last program late.
    summaries.sort_by_key(|summary| recording.processes[summary.process].parent.is_some());

    let mut left_out = Vec::new();
    // Only the agent follows a tree of processes. Those in another tool's file are strangers.
    let main_source = recording.main_process().map(|process| process.source);
    if main_source == Some(Source::Agent) {
        finding::merge_processes(&mut findings, &mut suspects);
        left_out = bystanders::excuse(recording, &mut findings, &mut suspects);
    }
    ids::assign(recording, &summaries, &mut findings, &mut suspects);
    finding::rank(&mut findings);
    finding::rank(&mut suspects);
    left_out.extend(shortlist::cut(recording, &mut suspects));

    blind_spots.extend(sampling_note(recording, &summaries));
    blind_spots.extend(judge::counters::note(recording, &summaries));
    blind_spots.extend(shortlist::note(&left_out));
    blind_spots.sort_by_key(|spot| !spot.is_severe());
    let verdict = if !findings.is_empty() {
        Verdict::Leaks
    } else if summaries.is_empty() {
        Verdict::Inconclusive
    } else {
        Verdict::without_findings(&blind_spots)
    };
    Analysis {
        verdict,
        findings,
        suspects,
        blind_spots,
        gate: excused::Outcome::default(),
        summaries,
        consulted: namer.into_consulted(),
        range: None,
    }
}

/// The summaries of the processes, and all their findings and suspects.
fn judge_each_process(
    namer: &Namer,
    earlier: &[&Recording],
    notes: &mut Vec<Note>,
) -> (Vec<Summary>, Vec<Finding>) {
    let mut summaries = Vec::new();
    let mut with_stacks = Vec::new();
    for (index, process) in namer.recording.processes.iter().enumerate() {
        // An `exec` frees everything.
        if process.end == Some(End::Replaced) {
            continue;
        }
        let workload = Workload::new(process);
        let summary = Summary::new(namer, index, &workload);
        if process.source != Source::Counters {
            let heap = Scope::of_heap(namer, &summary);
            with_stacks.extend(judge::process(&heap, &workload, earlier, notes));
        }
        summaries.push(summary);
    }
    let mut findings = judge::counters::findings(namer, &summaries);
    findings.extend(with_stacks);
    (summaries, findings)
}

/// One note speaks for all sampled processes, with the figures of the one that ran longest.
fn sampling_note(recording: &Recording, summaries: &[Summary]) -> Option<Note> {
    let duration = |summary: &&Summary| {
        recording.processes[summary.process]
            .heap
            .timeline
            .duration()
    };
    let sampled = summaries
        .iter()
        .filter(|summary| summary.sampling.is_some());
    let longest = sampled.max_by_key(duration)?;
    Some(Note::Sampled(longest.process, longest.sampling?))
}
