//! One finding for a leak that several processes have.

use super::{Finding, rank};
use crate::stacks::Culprit;
use recording::Resource;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// What two findings for one leak agree in. A finding without a stack is like no other.
fn identity(finding: &Finding) -> Option<(Option<Resource>, Culprit)> {
    Some((finding.resource, finding.trace.blame()?.culprit()))
}

/// Merges the findings that several processes have for one culprit into the largest, and the same
/// for the suspects. A suspect is dropped if another process proves it.
pub fn merge_processes(findings: &mut Vec<Finding>, suspects: &mut Vec<Finding>) {
    merge(findings);
    let mut proven_in = FxHashMap::default();
    for finding in findings.iter() {
        if let Some(identity) = identity(finding) {
            proven_in.entry(identity).or_insert(finding.process);
        }
    }
    suspects.retain(|suspect| {
        let process = identity(suspect).and_then(|identity| proven_in.get(&identity));
        process.is_none_or(|process| *process == suspect.process)
    });
    merge(suspects);
}

fn merge(findings: &mut Vec<Finding>) {
    findings.sort_by_key(|finding| Reverse(finding.weight()));
    let mut largest_of = FxHashMap::default();
    for finding in std::mem::take(findings) {
        let Some(identity) = identity(&finding) else {
            findings.push(finding);
            continue;
        };
        let largest = *largest_of
            .entry((identity, finding.kind))
            .or_insert(findings.len());
        match findings.get_mut(largest) {
            Some(largest) if largest.process != finding.process => largest.take_in(finding),
            _ => findings.push(finding),
        }
    }
}

/// The sum of the rates that are known.
fn add_rates(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(|a, b| a + b)
}

impl Finding {
    /// Adds another process's finding for the same leak.
    fn take_in(&mut self, other: Finding) {
        if self.members.is_empty() {
            self.members.push(self.clone());
        }
        let rate = add_rates(self.bytes_per_second, other.bytes_per_second);
        let own_share = self
            .bytes_per_second
            .zip(rate)
            .map_or(1.0, |(own, all)| own / all);
        self.seconds_to_limit = self.seconds_to_limit.map(|seconds| seconds * own_share);
        self.bytes_per_second = rate;
        self.per_second = add_rates(self.per_second, other.per_second);
        self.amount += other.amount;
        self.reserved = self.reserved.saturating_add(other.reserved);
        // The errors of two processes' samples are independent, so their squares add up.
        let margins = self.margin.zip(other.margin);
        self.margin = margins.map(|(a, b)| (a as f64).hypot(b as f64) as u64);
        self.recurs |= other.recurs;
        self.minor = self.minor.filter(|_| other.minor.is_some());
        self.members.push(other);
    }
}

/// Lets `keep` work on each process's own finding, and merges what is left again.
pub fn retain_each(findings: &mut Vec<Finding>, mut keep: impl FnMut(&mut Finding) -> bool) {
    for whole in std::mem::take(findings) {
        for own in whole.by_process() {
            let mut own = Finding {
                id: whole.id.clone(),
                ..own.clone()
            };
            if keep(&mut own) {
                findings.push(own);
            }
        }
    }
    merge(findings);
    rank(findings);
}
