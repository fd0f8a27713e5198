//! The blocks at a process's exit as valgrind's loss records: one for each stack and class.

use crate::stacks::{Namer, Place, is_in_runtime};
use crate::suppressions::{Class, Matcher, Suppressions, Use, shown};
use recording::{Amount, FrameId, Holder, Process, Recording, Scan, SiteId, Totals};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// Which records matter.
pub struct Wanted<'a> {
    /// How many frames tell stacks apart, with the allocator's.
    pub depth: usize,
    /// The classes whose records are shown.
    pub shown: &'a [Class],
    /// Whether the runtime's own blocks count as freed. Valgrind asks it to free them.
    pub frees_runtime: bool,
    /// What is neither shown nor an error.
    pub suppressions: &'a Suppressions,
}

/// The blocks of one class and stack.
#[derive(Clone, Debug)]
pub struct Record {
    /// Their class.
    pub class: Class,
    /// The blocks.
    pub direct: Amount,
    /// The bytes that definitely lost ones alone hold.
    pub indirect: u64,
    /// Whether a suppression covers them.
    pub is_suppressed: bool,
    /// The stack below the allocator, if the record is shown.
    pub places: Option<Vec<Place>>,
}

/// A process's heap at its exit.
#[derive(Clone, Debug)]
pub struct Records {
    /// What it allocated and freed.
    pub totals: Totals,
    /// Smallest first, if there was a scan.
    pub records: Option<Vec<Record>>,
    /// Every suppression for leaks, used or not.
    pub suppressions: Vec<Use>,
    /// The frames whose names were asked for.
    pub consulted: BTreeSet<FrameId>,
}

/// The sites whose blocks the runtime allocated and holds itself, as it does a stream's buffer.
struct RuntimesSites<'a> {
    recording: &'a Recording,
    process: &'a Process,
    /// For each site that the scan reached, whether all paths to it stay within the runtime.
    is_held_by_it: FxHashMap<SiteId, bool>,
}

impl<'a> RuntimesSites<'a> {
    fn new(recording: &'a Recording, process: &'a Process, scan: &Scan) -> Self {
        let mut is_held_by_it = FxHashMap::default();
        let mut is_runtimes_holding: Vec<bool> = Vec::new();
        for holding in &scan.holdings {
            let site = holding.object.site;
            let caller = recording.frames_of(process.heap.stack(site)).next();
            let is_its_block = caller.is_some_and(|frame| is_in_runtime(recording, frame));
            let is_its_holder = match holding.holder {
                Holder::Blocks(earlier) => is_runtimes_holding[earlier as usize],
                Holder::Global(variable) => is_in_runtime(recording, variable),
                Holder::Runtime => true,
                _ => false,
            };
            let is_runtimes = is_its_block && is_its_holder;
            is_runtimes_holding.push(is_runtimes);
            *is_held_by_it.entry(site).or_insert(true) &= is_runtimes;
        }
        RuntimesSites {
            recording,
            process,
            is_held_by_it,
        }
    }

    fn contains(&self, site: SiteId) -> bool {
        let recording = self.recording;
        let mut frames = recording.frames_of(self.process.heap.stack(site));
        let caller = frames
            .clone()
            .next()
            .and_then(|frame| recording.module_of(frame));
        // The loader hands no block to a program.
        let is_the_loaders = caller.is_some_and(|module| module.name().starts_with("ld-"));
        self.is_held_by_it.get(&site) == Some(&true)
            || is_the_loaders
            || frames.all(|frame| is_in_runtime(recording, frame))
    }
}

/// The blocks of one site and class.
#[derive(Clone, Copy, Default)]
struct Blocks {
    direct: Amount,
    /// The bytes that they alone hold.
    indirect: u64,
}

impl From<Amount> for Blocks {
    fn from(direct: Amount) -> Self {
        Blocks {
            direct,
            indirect: 0,
        }
    }
}

/// What was left at the exit, by site and class.
fn left_at_exit(
    recording: &Recording,
    process: &Process,
    scan: &Scan,
    frees_runtime: bool,
) -> BTreeMap<(SiteId, Class), Blocks> {
    let mut left: BTreeMap<(SiteId, Class), Blocks> = BTreeMap::new();
    for loss in &scan.losses {
        let definite = Blocks {
            direct: loss.direct,
            indirect: loss.indirect().bytes,
        };
        left.insert((loss.site, Class::Definite), definite);
        for (site, amount) in &loss.held {
            left.entry((*site, Class::Indirect)).or_default().direct += *amount;
        }
    }
    let freed = frees_runtime.then(|| RuntimesSites::new(recording, process, scan));
    for reached in &process.reached {
        if freed
            .as_ref()
            .is_some_and(|sites| sites.contains(reached.site))
        {
            continue;
        }
        left.insert(
            (reached.site, Class::Possible),
            reached.possibly_lost.into(),
        );
        left.insert(
            (reached.site, Class::Reachable),
            reached.still_reachable.into(),
        );
    }
    left.retain(|_, blocks| !blocks.direct.is_zero());
    left
}

/// The records of the process with this index.
pub fn of(recording: &Recording, index: usize, wanted: &Wanted) -> Records {
    let process = &recording.processes[index];
    let namer = Namer::new(recording);
    let mut matcher = Matcher::new(wanted.suppressions, &namer);
    let mut totals: Totals = process.heap.totals().into_iter().sum();
    let Some(scan) = process.heap.scan.as_ref().filter(|scan| scan.at_exit) else {
        return Records {
            totals,
            records: None,
            suppressions: matcher.uses,
            consulted: BTreeSet::new(),
        };
    };
    let left = left_at_exit(recording, process, scan, wanted.frees_runtime);
    totals.freed = totals.allocated - left.values().map(|blocks| blocks.direct).sum();

    // A recorded stack has no frame for the allocator.
    let depth = wanted.depth.saturating_sub(1);
    let mut merged = BTreeMap::new();
    for ((site, class), blocks) in left {
        let stack = process.heap.stack(site);
        let rule = matcher.find(index, stack, &[class]);
        let frames = Vec::from_iter(recording.frames_of(stack).take(depth));
        let record = merged.entry((class, frames, rule)).or_insert_with(|| {
            // Valgrind counts the records that a suppression covers, not the sites.
            if let Some(rule) = rule {
                matcher.uses[rule].stacks += 1;
            }
            let is_shown = rule.is_none() && wanted.shown.contains(&class);
            let places = || {
                shown(&namer.of(stack))
                    .iter()
                    .take(depth)
                    .cloned()
                    .collect()
            };
            Record {
                class,
                direct: Amount::default(),
                indirect: 0,
                is_suppressed: rule.is_some(),
                places: is_shown.then(places),
            }
        });
        record.direct += blocks.direct;
        record.indirect = record.indirect.saturating_add(blocks.indirect);
        if let Some(rule) = rule {
            matcher.uses[rule].amount += blocks.direct;
        }
    }
    let mut records: Vec<Record> = merged.into_values().collect();
    records.sort_by_key(|record| {
        let bytes = record.direct.bytes.saturating_add(record.indirect);
        (bytes, record.class)
    });
    Records {
        totals,
        records: Some(records),
        suppressions: matcher.uses,
        consulted: namer.into_consulted(),
    }
}
