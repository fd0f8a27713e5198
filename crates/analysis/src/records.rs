//! The blocks at a process's exit as valgrind's loss records: one for each stack and class.

use crate::place::{Namer, Place};
use crate::suppressions::{Class, Matcher, Suppressions, Use, shown};
use recording::{Amount, FrameId, Holder, Origin, Process, Recording, Scan, SiteId, Totals};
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

/// Whether the runtime allocated a site's blocks and holds them itself, as it does a stream's buffer.
fn runtimes_own(recording: &Recording, process: &Process, scan: &Scan) -> impl Fn(SiteId) -> bool {
    let is_runtime = |frame| {
        recording
            .module_of(frame)
            .is_some_and(|module| module.origin == Origin::Runtime)
    };
    let frames = |site| recording.frames_of(process.heap.stack(site));
    let (mut rooted, mut sites) = (Vec::new(), FxHashMap::<SiteId, bool>::default());
    for holding in &scan.holdings {
        let is_own = frames(holding.object.site).next().is_some_and(is_runtime)
            && match holding.holder {
                Holder::Blocks(earlier) => rooted[earlier as usize],
                Holder::Global(variable) => is_runtime(variable),
                Holder::Runtime => true,
                _ => false,
            };
        rooted.push(is_own);
        *sites.entry(holding.object.site).or_insert(true) &= is_own;
    }
    // The loader hands no block to a program.
    let is_loader = |frame| {
        recording
            .module_of(frame)
            .is_some_and(|module| module.name().starts_with("ld-"))
    };
    move |site| {
        sites.get(&site) == Some(&true)
            || frames(site).next().is_some_and(is_loader)
            || frames(site).all(is_runtime)
    }
}

/// The records of the process with this index.
pub fn of(recording: &Recording, index: usize, wanted: &Wanted) -> Records {
    let (namer, process) = (Namer::new(recording), &recording.processes[index]);
    let (mut totals, mut matcher): (Totals, _) = (
        process.heap.totals().into_iter().sum(),
        Matcher::new(wanted.suppressions, &namer),
    );
    let Some(scan) = process.heap.scan.as_ref().filter(|scan| scan.at_exit) else {
        return Records {
            totals,
            records: None,
            suppressions: matcher.uses,
            consulted: BTreeSet::new(),
        };
    };
    let mut sites: BTreeMap<(SiteId, Class), (Amount, u64)> = BTreeMap::new();
    for loss in &scan.losses {
        let held: Amount = loss.held.iter().map(|(_, amount)| *amount).sum();
        sites.insert((loss.site, Class::Definite), (loss.direct, held.bytes));
        loss.held.iter().for_each(|(site, amount)| {
            sites.entry((*site, Class::Indirect)).or_default().0 += *amount
        });
    }
    let is_runtimes = runtimes_own(recording, process, scan);
    for reached in process
        .reached
        .iter()
        .filter(|reached| !(wanted.frees_runtime && is_runtimes(reached.site)))
    {
        sites.insert((reached.site, Class::Possible), (reached.possibly_lost, 0));
        sites.insert(
            (reached.site, Class::Reachable),
            (reached.still_reachable, 0),
        );
    }
    totals.freed = totals.allocated - sites.values().map(|(amount, _)| *amount).sum();

    let (depth, mut merged) = (wanted.depth.saturating_sub(1), BTreeMap::new());
    for ((site, class), (direct, indirect)) in sites
        .into_iter()
        .filter(|(_, (amount, _))| !amount.is_zero())
    {
        let (stack, rule) = (
            process.heap.stack(site),
            matcher.find(index, process.heap.stack(site), &[class]),
        );
        let frames: Vec<FrameId> = recording.frames_of(stack).take(depth).collect();
        let record = merged.entry((class, frames, rule)).or_insert_with(|| {
            rule.inspect(|rule| matcher.count(*rule, Amount::default()));
            let places = (rule.is_none() && wanted.shown.contains(&class)).then(|| {
                shown(&namer.of(stack))
                    .iter()
                    .take(depth)
                    .cloned()
                    .collect()
            });
            Record {
                class,
                direct: Amount::default(),
                indirect: 0,
                is_suppressed: rule.is_some(),
                places,
            }
        });
        (record.direct, record.indirect) = (
            record.direct + direct,
            record.indirect.saturating_add(indirect),
        );
        rule.inspect(|rule| matcher.uses[*rule].amount += direct);
    }
    let mut records: Vec<Record> = merged.into_values().collect();
    records.sort_by_key(|record| {
        (
            record.direct.bytes.saturating_add(record.indirect),
            record.class,
        )
    });
    Records {
        totals,
        records: Some(records),
        suppressions: matcher.uses,
        consulted: namer.into_consulted(),
    }
}
