//! Recognises the findings of an earlier report in another build.
//!
//! An id is not enough. It shifts when a function gains a second leak, a compiler drops the
//! namespaces of a function that it inlines, and a tail call removes a function from the stack. So
//! each known finding excuses one finding of a process, and the closest likeness goes first.

use super::{Reason, parts};
use crate::place::{Namer, Place};
use crate::suppressions::bare;
use crate::{Finding, names};
use recording::{Amount, Origin, Recording};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// A finding has this many paths, the largest, each with this many functions.
const PATHS: usize = 32;
const DEPTH: usize = 6;
/// Two paths are compared by this many functions of one, and the other may begin this many earlier.
const COMPARED: usize = 3;
const TAIL_CALLS: usize = 2;

/// The blocks of a finding that were allocated through the same functions.
#[derive(Clone, Debug, PartialEq)]
pub struct CallPath {
    /// Their bare names, innermost first, without the runtime's.
    pub functions: Vec<String>,
    /// The blocks, without what they hold.
    pub amount: Amount,
}

/// A finding of an earlier report.
#[derive(Clone, Debug, Default)]
pub struct Known {
    /// Its id.
    pub id: String,
    /// What tells it from another finding on its line: its kind and its resource.
    pub sort: String,
    /// The blamed function's full name.
    pub function: Option<String>,
    /// Its source file's name.
    pub file: Option<String>,
    /// The blamed line's number.
    pub line: Option<u32>,
    /// That line's text.
    pub source_line: Option<String>,
    /// What it leaked.
    pub amount: Amount,
    /// How its blocks were allocated.
    pub paths: Vec<CallPath>,
}

/// The paths of a finding, largest first. Code without symbols goes by its module's name.
pub fn call_paths(recording: &Recording, finding: &Finding) -> Vec<CallPath> {
    let (namer, mut paths) = (
        Namer::new(recording),
        BTreeMap::<Vec<String>, Amount>::new(),
    );
    let name = |place: &Place| {
        place
            .short
            .as_deref()
            .map(bare)
            .or(place.module.as_deref())
            .map(String::from)
    };
    for part in parts::of(&namer, finding) {
        let places = namer.of(finding.owner(recording).stack(part.site));
        let own = places
            .iter()
            .filter(|place| place.origin != Origin::Runtime);
        *paths
            .entry(own.filter_map(name).take(DEPTH).collect())
            .or_default() += part.direct;
    }
    let mut paths = Vec::from_iter(
        paths
            .into_iter()
            .map(|(functions, amount)| CallPath { functions, amount }),
    );
    paths.sort_by_key(|path| std::cmp::Reverse(path.amount.bytes));
    paths.truncate(PATHS);
    paths
}

fn same_block_size(a: Amount, b: Amount) -> bool {
    a.bytes.checked_div(a.blocks) == b.bytes.checked_div(b.blocks)
}

/// Whether the mean blocks are within a quarter of each other, as those of two runs of one leak are.
fn has_similar_blocks(a: Amount, b: Amount) -> bool {
    let [a, b] = [a, b].map(|amount| amount.bytes / amount.blocks.max(1));
    a.abs_diff(b) <= a.max(b) / 4
}

impl CallPath {
    /// Whether it is `whole` with some functions left out.
    fn is_within(&self, whole: &CallPath) -> bool {
        let Some((first, callers)) = self.functions.split_first() else {
            return false;
        };
        let Some(start) = whole
            .functions
            .iter()
            .take(TAIL_CALLS + 1)
            .position(|name| name == first)
        else {
            return false;
        };
        let mut rest = whole.functions[start + 1..].iter();
        callers
            .iter()
            .take(COMPARED - 1)
            .all(|caller| rest.any(|name| name == caller))
    }

    fn is_like(&self, other: &CallPath) -> bool {
        let (ours, theirs) = (self.amount.blocks, other.amount.blocks);
        // With the innermost function gone, only the figures tell it from a new leak in the caller.
        let is_close =
            self.functions.first() == other.functions.first() || ours.abs_diff(theirs) <= ours / 10;
        same_block_size(self.amount, other.amount)
            && is_close
            && (self.is_within(other) || other.is_within(self))
    }
}

/// How alike two findings in functions with one bare name are, with zero the best.
fn distance(
    recording: &Recording,
    finding: &Finding,
    (known, short): (&Known, &str),
) -> Option<u8> {
    known
        .sort
        .ends_with(finding.resource_name())
        .then_some(())?;
    let Some((blame, own)) = finding
        .trace
        .blame()
        .and_then(|blame| Some((blame, blame.short.as_deref()?)))
    else {
        return (known.id == finding.id).then_some(0);
    };
    let ends_with = |long: &str, tail: &str| {
        long.strip_suffix(tail)
            .is_some_and(|start| start.ends_with("::"))
    };
    if !(own == short || ends_with(own, short) || ends_with(short, own))
        || blame
            .file_name()
            .zip(known.file.as_deref())
            .is_some_and(|(ours, theirs)| ours != theirs)
    {
        return None;
    }
    let text = blame
        .file
        .clone()
        .zip(blame.line)
        .and_then(|at| recording.source_lines.get(&at));
    let same_text = text.zip(known.source_line.as_ref()).map(|(ours, theirs)| {
        ours.split_whitespace()
            .flat_map(str::chars)
            .eq(theirs.split_whitespace().flat_map(str::chars))
    });
    match (
        same_text,
        same_block_size(finding.amount, known.amount),
        blame.line == known.line,
    ) {
        (Some(true), true, _) => Some(0),
        (Some(true), false, _) => Some(1),
        (_, true, true) => Some(2),
        (_, true, false) => Some(3),
        (None, false, true) => Some(4),
        (None, false, false) => Some(5),
        (Some(false), false, _) => None,
    }
}

/// For each finding, why it does not count if the baseline has it.
pub fn find(
    recording: &Recording,
    baseline: &[Known],
    findings: &[Finding],
) -> Vec<Option<Reason>> {
    let shorts: Vec<String> = baseline
        .iter()
        .map(|known| {
            known
                .function
                .as_deref()
                .map(names::shorten)
                .unwrap_or_default()
        })
        .collect();
    // Several processes or reports may have one finding, and it still excuses only one.
    let (mut culprits, mut by_name) = (
        FxHashMap::default(),
        FxHashMap::<&str, Vec<usize>>::default(),
    );
    let mut first_like = Vec::new();
    for (index, (known, short)) in baseline.iter().zip(&shorts).enumerate() {
        let id = Some(&known.id).filter(|_| short.is_empty());
        first_like.push(
            *culprits
                .entry((bare(short), &known.file, known.line, &known.sort, id))
                .or_insert(index),
        );
        by_name.entry(bare(short)).or_default().push(index);
    }
    let mut pairs = Vec::new();
    for (index, finding) in findings.iter().enumerate() {
        let name = finding
            .trace
            .blame()
            .and_then(|blame| blame.short.as_deref())
            .map_or("", bare);
        for &known in by_name.get(name).into_iter().flatten() {
            let distance = distance(recording, finding, (&baseline[known], &shorts[known]));
            pairs.extend(distance.map(|distance| (distance, index, known)));
        }
    }
    // Which frame is blamed depends on whose code it is, and on the evidence. A baseline may blame a
    // library's frame that is still on the stack.
    for (index, finding) in findings.iter().enumerate() {
        for place in finding
            .trace
            .places
            .iter()
            .filter(|place| place.origin == Origin::System)
        {
            let is_there = |known: &&usize| {
                let known = &baseline[**known];
                known.function.is_some()
                    && has_similar_blocks(known.amount, finding.amount)
                    && (&known.function, known.line) == (&place.function, place.line)
                    && known.sort.ends_with(finding.resource_name())
            };
            let namesakes = place
                .short
                .as_deref()
                .and_then(|short| by_name.get(bare(short)));
            pairs.extend(
                namesakes
                    .into_iter()
                    .flatten()
                    .filter(is_there)
                    .map(|known| (u8::MAX, index, *known)),
            );
        }
    }
    pairs.sort_unstable();
    let (mut reasons, mut spent) = (vec![None; findings.len()], FxHashSet::default());
    for (_, index, known) in pairs {
        if reasons[index].is_none() && spent.insert((findings[index].process, first_like[known])) {
            reasons[index] = Some(Reason::Known(Some(baseline[known].amount.bytes)));
        }
    }
    // A helper that is gone from the stacks leaves one finding for each of its callers.
    let mut spent_paths = FxHashSet::default();
    for (finding, reason) in findings.iter().zip(&mut reasons) {
        if reason.is_some() || baseline.is_empty() {
            continue;
        }
        let like = |path: &CallPath| {
            let open = baseline
                .iter()
                .zip(&first_like)
                .filter(|(_, first)| !spent.contains(&(finding.process, **first)));
            open.flat_map(|(known, first)| {
                known
                    .paths
                    .iter()
                    .map(move |old| (old, (finding.process, *first, &old.functions)))
            })
            .find(|(old, key)| path.is_like(old) && !spent_paths.contains(key))
            .map(|(_, key)| key)
        };
        let found: Option<Vec<_>> = call_paths(recording, finding).iter().map(like).collect();
        if let Some(found) = found.filter(|found| !found.is_empty()) {
            *reason = Some(Reason::Known(None));
            spent_paths.extend(found);
        }
    }
    reasons
}
