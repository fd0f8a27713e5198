//! Sets aside the leaks of shells and tools that only help to run the user's program.

use crate::finding::{Caveat, Finding};
use crate::stacks::{Place, has_built_module, runs_built_code};
use recording::Recording;
use rustc_hash::FxHashMap;

/// So many of the bystanders' leaks are kept as suspects.
const MAX_BYSTANDERS: usize = 3;
/// A tool's steady loss counts from this size on. A few bytes for each of its inputs do not.
const STEADY_BYTES: u64 = 8 << 10;

/// Whether the process that the user named started others, whether or not they were recorded.
fn is_a_tree(recording: &Recording) -> bool {
    let has_children = recording
        .processes
        .iter()
        .any(|process| process.parent.is_some());
    let has_unfollowed = recording
        .blind_spots
        .iter()
        .any(|spot| spot.code == "children_not_followed");
    has_children || has_unfollowed || recording.unlisted > 0
}

/// Tells the bystanders in a tree of processes.
struct Tree<'a> {
    recording: &'a Recording,
    /// Whether any of its programs did not come with the system.
    has_own_program: bool,
    has_built_module: bool,
    /// For each process that was asked about, whether the user's code is on any of its stacks.
    runs_built_code: FxHashMap<usize, bool>,
}

impl Tree<'_> {
    fn is_bystanders(&mut self, finding: &Finding) -> bool {
        let is_shell = self.recording.processes[finding.process].identity.is_shell;
        is_shell || self.is_a_system_tools(finding) || self.is_an_installed_tools(finding)
    }

    fn is_a_system_tools(&self, finding: &Finding) -> bool {
        let is_a_tool =
            self.has_own_program && self.recording.processes[finding.process].role.is_systems;
        let is_in_own_code = finding.trace.blame().is_some_and(Place::is_own);
        let has_a_rate = finding.bytes_per_second.or(finding.per_second).is_some();
        let goes_on = has_a_rate && finding.weight() >= STEADY_BYTES && finding.minor.is_none();
        is_a_tool && !is_in_own_code && !goes_on
    }

    fn is_an_installed_tools(&mut self, finding: &Finding) -> bool {
        if !self.has_built_module || finding.minor.is_none() {
            return false;
        }
        let recording = self.recording;
        let runs_built_code = self
            .runs_built_code
            .entry(finding.process)
            .or_insert_with(|| {
                let sites = &recording.processes[finding.process].heap.sites;
                sites
                    .iter()
                    .any(|site| runs_built_code(recording, site.stack))
            });
        !*runs_built_code
    }
}

/// Makes suspects of what only comes with running the program: a shell's leaks, and where the tree
/// has a program of the user's own, what installed tools lose and do not go on losing. Returns
/// those that are too many to list.
pub fn excuse(
    recording: &Recording,
    findings: &mut Vec<Finding>,
    suspects: &mut Vec<Finding>,
) -> Vec<Finding> {
    if !is_a_tree(recording) {
        return Vec::new();
    }
    let mut tree = Tree {
        recording,
        has_own_program: recording.processes.iter().any(|one| !one.role.is_systems),
        has_built_module: has_built_module(recording),
        runs_built_code: FxHashMap::default(),
    };
    let mut theirs = findings.extract_if(.., |finding| tree.is_bystanders(finding));
    for finding in theirs.by_ref().take(MAX_BYSTANDERS) {
        suspects.push(Finding {
            caveat: Some(Caveat::Helper),
            minor: None,
            ..finding
        });
    }
    theirs.collect()
}
