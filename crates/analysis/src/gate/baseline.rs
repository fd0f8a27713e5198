//! Recognises the findings of an earlier report in another build.
//!
//! An id is not enough. It shifts when a function gains a second leak, a compiler drops the
//! namespaces of a function that it inlines, and a tail call removes a function from the stack. So
//! each known finding excuses one finding of a process, and the closest likeness goes first.

use super::call_paths::{CallPath, call_paths, have_one_block_size};
use crate::finding::Finding;
use crate::stacks::Place;
use crate::stacks::names::{self, bare};
use crate::verdict::excused::Reason;
use recording::{Amount, Origin, Recording};
use rustc_hash::{FxHashMap, FxHashSet};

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

impl Known {
    fn has_the_resource_of(&self, finding: &Finding) -> bool {
        self.sort.ends_with(finding.resource_name())
    }

    /// Whether it blames this place, and leaks about the same blocks as the finding.
    fn is_at(&self, place: &Place, finding: &Finding) -> bool {
        let is_the_line =
            self.function.is_some() && self.function == place.function && self.line == place.line;
        is_the_line
            && self.has_the_resource_of(finding)
            && have_similar_blocks(self.amount, finding.amount)
    }
}

/// Whether the mean blocks are within a quarter of each other, as those of two runs of a leak are.
fn have_similar_blocks(a: Amount, b: Amount) -> bool {
    let larger = a.mean_size().max(b.mean_size());
    a.mean_size().abs_diff(b.mean_size()) <= larger / 4
}

/// What a finding and a known one have in common, with the most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    /// The text of the blamed line and the size of the blocks. Without names, the id.
    Exact,
    Text,
    SizeAndLineNumber,
    Size,
    LineNumber,
    Function,
    /// The known one blames a library's frame, which is still on the stack.
    LibraryFrame,
}

/// Whether `name` is `tail` within some namespace.
fn is_qualified(name: &str, tail: &str) -> bool {
    name.strip_suffix(tail)
        .is_some_and(|start| start.ends_with("::"))
}

fn without_spaces(text: &str) -> impl Iterator<Item = char> {
    text.split_whitespace().flat_map(str::chars)
}

/// Whether the blamed lines have the same text, if both are at hand.
fn has_the_same_text(recording: &Recording, blame: &Place, known: &Known) -> Option<bool> {
    let line = blame.file.clone().zip(blame.line)?;
    let ours = recording.source_lines.get(&line)?;
    let theirs = known.source_line.as_ref()?;
    Some(without_spaces(ours).eq(without_spaces(theirs)))
}

/// A known finding, ready to be compared.
struct Entry<'a> {
    known: &'a Known,
    /// Its function's short name, which is empty if it has none.
    short: &'a str,
    /// The index of the first with the same culprit. Several processes or reports may have one
    /// finding, and it still excuses only one.
    culprit: usize,
}

impl Entry<'_> {
    /// How alike it is to a finding in a function with the same bare name.
    fn likeness(&self, recording: &Recording, finding: &Finding) -> Option<Likeness> {
        let known = self.known;
        if !known.has_the_resource_of(finding) {
            return None;
        }
        let blame = finding.trace.blame();
        let Some((blame, short)) = blame.zip(blame.and_then(|blame| blame.short.as_deref())) else {
            return (known.id == finding.id).then_some(Likeness::Exact);
        };
        let is_the_function = short == self.short
            || is_qualified(short, self.short)
            || is_qualified(self.short, short);
        let files = blame.file_name().zip(known.file.as_deref());
        let is_another_file = files.is_some_and(|(ours, theirs)| ours != theirs);
        if !is_the_function || is_another_file {
            return None;
        }
        let has_the_size = have_one_block_size(finding.amount, known.amount);
        let has_the_number = blame.line == known.line;
        match has_the_same_text(recording, blame, known) {
            Some(true) if has_the_size => Some(Likeness::Exact),
            Some(true) => Some(Likeness::Text),
            _ if has_the_size && has_the_number => Some(Likeness::SizeAndLineNumber),
            _ if has_the_size => Some(Likeness::Size),
            None if has_the_number => Some(Likeness::LineNumber),
            None => Some(Likeness::Function),
            Some(false) => None,
        }
    }
}

/// A finding that a known one may excuse, each by its index. The best sort first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    likeness: Likeness,
    finding: usize,
    known: usize,
}

/// The known findings, and which of them have excused a finding.
struct Baseline<'a> {
    entries: Vec<Entry<'a>>,
    by_bare_name: FxHashMap<&'a str, Vec<usize>>,
    /// Each process and culprit that is used up.
    spent: FxHashSet<(usize, usize)>,
    /// The same for single paths.
    spent_paths: FxHashSet<(usize, usize, &'a [String])>,
}

impl<'a> Baseline<'a> {
    fn new(all: &'a [Known], short_names: &'a [String]) -> Self {
        let mut entries = Vec::new();
        let mut by_bare_name = FxHashMap::<&str, Vec<usize>>::default();
        let mut culprits = FxHashMap::default();
        for (index, (known, short)) in all.iter().zip(short_names).enumerate() {
            // Without a name, only the id tells one from another.
            let id = short.is_empty().then_some(&known.id);
            let key = (bare(short), &known.file, known.line, &known.sort, id);
            let culprit = *culprits.entry(key).or_insert(index);
            entries.push(Entry {
                known,
                short,
                culprit,
            });
            by_bare_name.entry(bare(short)).or_default().push(index);
        }
        Baseline {
            entries,
            by_bare_name,
            spent: FxHashSet::default(),
            spent_paths: FxHashSet::default(),
        }
    }

    /// The indices of the entries whose functions have the same bare name.
    fn namesakes(&self, short: &str) -> &[usize] {
        self.by_bare_name
            .get(bare(short))
            .map_or(&[], Vec::as_slice)
    }

    /// The entries that are like a finding, and how.
    fn like(&self, recording: &Recording, finding: &Finding) -> Vec<(usize, Likeness)> {
        let mut like = Vec::new();
        let blamed = finding
            .trace
            .blame()
            .and_then(|blame| blame.short.as_deref());
        for &known in self.namesakes(blamed.unwrap_or_default()) {
            if let Some(likeness) = self.entries[known].likeness(recording, finding) {
                like.push((known, likeness));
            }
        }
        // Which frame is blamed depends on whose code it is, and on the evidence.
        for place in &finding.trace.places {
            let Some(short) = place
                .short
                .as_deref()
                .filter(|_| place.origin == Origin::System)
            else {
                continue;
            };
            for &known in self.namesakes(short) {
                if self.entries[known].known.is_at(place, finding) {
                    like.push((known, Likeness::LibraryFrame));
                }
            }
        }
        like
    }

    /// Whether each of a finding's paths is like an unspent one. Those are then spent.
    fn take_paths(&mut self, process: usize, paths: &[CallPath]) -> bool {
        let found: Option<Vec<_>> = paths
            .iter()
            .map(|path| self.path_like(process, path))
            .collect();
        let Some(found) = found else {
            return false;
        };
        self.spent_paths.extend(found);
        !paths.is_empty()
    }

    fn path_like(&self, process: usize, path: &CallPath) -> Option<(usize, usize, &'a [String])> {
        for entry in &self.entries {
            if self.spent.contains(&(process, entry.culprit)) {
                continue;
            }
            for old in &entry.known.paths {
                let key = (process, entry.culprit, old.functions.as_slice());
                if path.is_like(old) && !self.spent_paths.contains(&key) {
                    return Some(key);
                }
            }
        }
        None
    }
}

/// For each finding, why it does not count if it is among the `known` ones.
pub fn find(recording: &Recording, known: &[Known], findings: &[Finding]) -> Vec<Option<Reason>> {
    let mut reasons = vec![None; findings.len()];
    if known.is_empty() {
        return reasons;
    }
    let short_name = |known: &Known| names::shorten(known.function.as_deref().unwrap_or_default());
    let short_names = Vec::from_iter(known.iter().map(short_name));
    let mut baseline = Baseline::new(known, &short_names);

    let mut pairs = Vec::new();
    for (index, finding) in findings.iter().enumerate() {
        for (known, likeness) in baseline.like(recording, finding) {
            pairs.push(Pair {
                likeness,
                finding: index,
                known,
            });
        }
    }
    pairs.sort_unstable();
    for pair in pairs {
        let entry = &baseline.entries[pair.known];
        let process = findings[pair.finding].process;
        if reasons[pair.finding].is_none() && baseline.spent.insert((process, entry.culprit)) {
            reasons[pair.finding] = Some(Reason::Known(Some(entry.known.amount.bytes)));
        }
    }
    // A helper that is gone from the stacks leaves one finding for each of its callers.
    for (finding, reason) in findings.iter().zip(&mut reasons) {
        if reason.is_none() && baseline.take_paths(finding.process, &call_paths(recording, finding))
        {
            *reason = Some(Reason::Known(None));
        }
    }
    reasons
}
