//! Ids that name a leak, across rebuilds and whatever else leaks beside it.
//!
//! Users keep ids in their baselines, so what goes into the hash must not change.

use crate::finding::{Finding, Kind};
use crate::summary::Summary;
use recording::{Recording, Totals};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;

/// What tells a leak from the others in its function, and holds when lines move: the text of its
/// line, or without the source, the size of its blocks if they have one.
fn mark(recording: &Recording, finding: &Finding, totals: &[Totals]) -> Option<String> {
    // Code without a name goes by its address, which is its own already.
    let blame = finding
        .trace
        .blame()
        .filter(|place| place.function.is_some())?;
    if let Some(mark) = blame.line_mark(recording) {
        return Some(format!("line {mark}"));
    }
    let site = finding.site_ids().find(|site| {
        let mut frames = recording.frames_of(finding.stack(recording, *site));
        frames.any(|frame| frame == blame.frame)
    })?;
    let totals = totals[site.index()];
    let all = totals.allocated;
    let size = all.bytes.checked_div(all.blocks)?;
    // A few sizes may divide evenly by chance, but not both these and the leaked ones.
    let has_one_size =
        all.bytes.is_multiple_of(all.blocks) && totals.live().bytes.checked_rem(size)? == 0;
    has_one_size.then(|| size.to_string())
}

/// What is hashed: the blamed function, its file's name and its [`mark`]. For a counter it is the
/// program's name and the counter's.
fn name(recording: &Recording, finding: &Finding, totals: &[Totals]) -> String {
    let mut name = if let Some(blame) = finding.trace.blame() {
        let file = blame.file_name().unwrap_or_default();
        format!("{}\0{file}", blame.label())
    } else if let Some(counter) = finding.counter {
        let program = recording.processes[finding.process].name();
        format!("{program}\0{}", counter.name())
    } else {
        String::new()
    };
    if finding.resource.is_some() {
        name += finding.resource_name();
    }
    name.extend(mark(recording, finding, totals));
    name
}

/// Gives out ids, each only once.
#[derive(Default)]
struct Ids {
    taken: FxHashSet<u32>,
    next_ordinal: FxHashMap<String, u32>,
}

impl Ids {
    fn next(&mut self, name: &str) -> String {
        let ordinal = self.next_ordinal.entry(name.into()).or_default();
        loop {
            let id = crc32fast::hash(format!("{name}\0{ordinal}").as_bytes());
            *ordinal += 1;
            if self.taken.insert(id) {
                return format!("{id:08x}");
            }
        }
    }
}

/// Gives each a hash of its [`name`]. Leaks that agree in that are numbered in the order of their
/// lines, the findings before the suspects.
pub fn assign(
    recording: &Recording,
    summaries: &[Summary],
    findings: &mut [Finding],
    suspects: &mut [Finding],
) {
    let mut ids = Ids::default();
    // The totals of each profile's sites, by process and resource.
    let mut totals = FxHashMap::default();
    for summary in summaries {
        totals.insert((summary.process, None), Cow::from(&summary.sites));
    }
    for list in [findings, suspects] {
        list.sort_by_key(|one| {
            let position = one.trace.blame().map(|place| (place.line, place.offset));
            (one.kind == Kind::Growing, position)
        });
        for finding in list {
            let totals = totals
                .entry((finding.process, finding.resource))
                .or_insert_with(|| finding.profile(recording).totals().into());
            finding.id = ids.next(&name(recording, finding, totals));
        }
    }
}
