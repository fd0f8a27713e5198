//! Makes one report of a tree of processes.

use crate::lost::culprit;
use crate::{Caveat, Finding};
use recording::{Origin, Process, Recording};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// So many of the bystanders' leaks are kept as suspects.
const MAX_BYSTANDERS: usize = 3;
/// A tool's steady loss counts from this size on. A few bytes for each of its inputs do not.
const STEADY_BYTES: u64 = 8 << 10;

/// Merges the findings that several processes have for one culprit into the largest. A suspect is
/// dropped if another process proves it.
pub fn merge(findings: &mut Vec<Finding>, suspects: &mut Vec<Finding>) {
    let key = |finding: &Finding| Some((finding.resource, culprit(finding.trace.blame()?)));
    let mut proven = FxHashMap::default();
    for (list, is_proof) in [(findings, true), (suspects, false)] {
        list.sort_by_key(|finding| Reverse(finding.weight()));
        let (mut merged, mut places) = (Vec::<Finding>::new(), FxHashMap::default());
        for finding in list.drain(..) {
            let Some(key) = key(&finding) else {
                merged.push(finding);
                continue;
            };
            if !is_proof
                && proven
                    .get(&key)
                    .is_some_and(|process| *process != finding.process)
            {
                continue;
            }
            if is_proof {
                proven.entry(key.clone()).or_insert(finding.process);
            }
            let place = *places.entry((key, finding.kind)).or_insert(merged.len());
            match merged
                .get_mut(place)
                .filter(|lead| lead.process != finding.process)
            {
                Some(lead) => lead.take_in(finding),
                None => merged.push(finding),
            }
        }
        *list = merged;
    }
}

impl Finding {
    fn take_in(&mut self, other: Finding) {
        if self.members.is_empty() {
            self.members.push(self.clone());
        }
        let sum = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(|a, b| a + b);
        let rate = sum(self.bytes_per_second, other.bytes_per_second);
        let share = self
            .bytes_per_second
            .zip(rate)
            .map_or(1.0, |(own, all)| own / all);
        self.seconds_to_limit = self.seconds_to_limit.map(|seconds| seconds * share);
        (self.bytes_per_second, self.per_second) = (rate, sum(self.per_second, other.per_second));
        self.amount += other.amount;
        self.reserved = self.reserved.saturating_add(other.reserved);
        self.margin = self
            .margin
            .zip(other.margin)
            .map(|(a, b)| (a as f64).hypot(b as f64) as u64);
        self.recurs |= other.recurs;
        self.minor = self.minor.filter(|_| other.minor.is_some());
        self.members.push(other);
    }
}

/// Lets `keep` work on each process's own finding, and merges what is left again.
pub fn retain_each(findings: &mut Vec<Finding>, mut keep: impl FnMut(&mut Finding) -> bool) {
    let apart = |whole: Finding| -> Vec<_> {
        whole
            .by_process()
            .iter()
            .map(|own| Finding {
                id: whole.id.clone(),
                ..own.clone()
            })
            .collect()
    };
    *findings = findings.drain(..).flat_map(apart).collect();
    findings.retain_mut(&mut keep);
    merge(findings, &mut Vec::new());
    crate::rank(findings);
}

/// Whether code that the user built is on any of a process's stacks.
fn runs_built_code(recording: &Recording, process: &Process) -> bool {
    let frames = process
        .heap
        .sites
        .iter()
        .flat_map(|site| recording.frames_of(site.stack));
    frames
        .filter_map(|frame| recording.module_of(frame))
        .any(|module| module.origin == Origin::Program)
}

/// Makes suspects of what only comes with running the program: a shell's leaks, and where the tree
/// has a program of the user's own, what installed tools lose and do not go on losing. Returns
/// those that are too many to list.
pub fn excuse_bystanders(
    recording: &Recording,
    findings: &mut Vec<Finding>,
    suspects: &mut Vec<Finding>,
) -> Vec<Finding> {
    let is_tree = recording.unlisted > 0
        || recording
            .processes
            .iter()
            .any(|process| process.parent.is_some())
        || recording
            .blind_spots
            .iter()
            .any(|spot| spot.code == "children_not_followed");
    let has_own = recording
        .processes
        .iter()
        .any(|process| !process.role.is_systems);
    let has_built = recording
        .modules
        .iter()
        .any(|module| module.origin == Origin::Program);
    let mut runs_built = FxHashMap::default();
    let is_bystander = |finding: &mut Finding| {
        let process = &recording.processes[finding.process];
        let is_theirs = finding
            .trace
            .blame()
            .is_none_or(|place| place.origin != Origin::Program);
        let is_steady = finding.bytes_per_second.or(finding.per_second).is_some()
            && finding.weight() >= STEADY_BYTES;
        let is_a_system_tools = has_own
            && process.role.is_systems
            && is_theirs
            && (!is_steady || finding.minor.is_some());
        let is_an_installed_tools = has_built
            && finding.minor.is_some()
            && !*runs_built
                .entry(finding.process)
                .or_insert_with(|| runs_built_code(recording, process));
        is_tree && (process.identity.is_shell || is_a_system_tools || is_an_installed_tools)
    };
    let mut theirs = findings.extract_if(.., is_bystander);
    let as_suspect = |finding| Finding {
        caveat: Some(Caveat::Helper),
        minor: None,
        ..finding
    };
    suspects.extend(theirs.by_ref().take(MAX_BYSTANDERS).map(as_suspect));
    theirs.collect()
}
