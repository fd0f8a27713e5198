//! Ids that name a leak, across rebuilds and whatever else leaks beside it.

use crate::{Finding, Kind, Summary};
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
    let is_blamed = |site| {
        recording
            .frames_of(finding.owner(recording).stack(site))
            .any(|frame| frame == blame.frame)
    };
    let (site, _) = finding.sites.iter().find(|(site, _)| is_blamed(*site))?;
    let all = totals[site.index()].allocated;
    let size = all.bytes.checked_div(all.blocks)?;
    // A few sizes may divide evenly by chance, but not both these and the leaked ones.
    let has_one_size = all.bytes.is_multiple_of(all.blocks)
        && totals[site.index()].live().bytes.checked_rem(size)? == 0;
    has_one_size.then(|| size.to_string())
}

/// An id is a hash of the blamed function, its file's name and its [`mark`]. A counter's comes from
/// the program's name. Leaks that agree in all that are numbered, the findings before the suspects.
pub fn assign(
    recording: &Recording,
    summaries: &[Summary],
    findings: &mut [Finding],
    suspects: &mut [Finding],
) {
    let mut taken = FxHashSet::default();
    let mut next: FxHashMap<String, u32> = FxHashMap::default();
    let of_heaps = summaries
        .iter()
        .map(|summary| ((summary.process, None), Cow::from(&summary.sites)));
    let mut totals: FxHashMap<_, Cow<[Totals]>> = of_heaps.collect();
    for list in [findings, suspects] {
        list.sort_by_key(|one| {
            (
                one.kind == Kind::Growing,
                one.trace.blame().map(|place| (place.line, place.offset)),
            )
        });
        for finding in list {
            let owner = finding.owner(recording);
            let totals = totals
                .entry((finding.process, finding.resource))
                .or_insert_with(|| owner.totals().into());
            let mut name = match (finding.trace.blame(), finding.counter) {
                (Some(place), _) => format!(
                    "{}\0{}",
                    place.label(),
                    place.file_name().unwrap_or_default()
                ),
                (None, Some(counter)) => format!(
                    "{}\0{}",
                    recording.processes[finding.process].name(),
                    counter.name()
                ),
                (None, None) => String::new(),
            };
            name.extend(finding.resource.map(|_| finding.resource_name()));
            name.extend(mark(recording, finding, totals));
            let ordinal = next.entry(name.clone()).or_default();
            finding.id = loop {
                let id = crc32fast::hash(format!("{name}\0{ordinal}").as_bytes());
                *ordinal += 1;
                if taken.insert(id) {
                    break format!("{id:08x}");
                }
            };
        }
    }
}
