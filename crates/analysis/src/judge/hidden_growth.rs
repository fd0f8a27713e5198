//! A rise of private bytes that the sizes of blocks and mappings do not show.
//!
//! Memory is used only once it is written, so the rise may be inside a block that was allocated
//! long ago. Scans tell that, and it is then judged at that block's stack. A rise anywhere else
//! rules out "clean".

use super::notes::Note;
use crate::counters::{self, FittedRun, Reading};
use crate::finding::{Caveat, Evidence, Finding};
use crate::model::Decision;
use crate::scope::Scope;
use crate::series::seconds;
use crate::summary::memory::{self, Level};
use recording::{Amount, Breakdown, Filling, Process, Totals, Usage};

/// A smaller rise is within what an allocator's caches and a thread's stack take.
const MATERIAL: f64 = (4 << 20) as f64;
/// A block that fills by less than this is only a suspect.
const LARGE: u64 = 32 << 20;
/// A block that is this full can hardly grow any more.
const FULL: f64 = 0.9;

/// Private bytes that have not levelled off, and rose more than twice as much as all sizes.
#[derive(Clone, Copy)]
pub struct HiddenGrowth {
    gain: f64,
    per_second: f64,
    /// The last sample.
    last: u64,
}

/// The scans that saw a rise.
struct Scans<'a> {
    /// One after which a good part of it came, if there is such.
    earlier: Option<&'a Usage>,
    /// One that saw most of it.
    later: &'a Usage,
}

impl Scans<'_> {
    /// By how much a site's blocks filled between the two.
    fn gain(&self, filling: &Filling) -> u64 {
        let mut earlier = self.earlier.iter().flat_map(|usage| &usage.fillings);
        let before =
            earlier.find(|old| old.resource == filling.resource && old.site == filling.site);
        filling
            .used
            .saturating_sub(before.map_or(0, |old| old.used))
    }
}

fn highest(levels: &[Level]) -> f64 {
    levels.iter().map(|level| level.bytes).fold(0.0, f64::max)
}

fn latest(levels: &[Level]) -> f64 {
    levels.last().map_or(0.0, |level| level.bytes)
}

/// By how much some levels rose after a time. An allocator keeps what a peak took, and a program
/// may free everything as it ends, so a higher peak counts as well as a higher end.
fn rise_after(levels: &[Level], time: u64) -> f64 {
    let (early, late) = levels.split_at(levels.partition_point(|level| level.time <= time));
    let of_the_peak = highest(late) - highest(early);
    let of_the_end = latest(levels) - latest(early);
    of_the_peak.max(of_the_end).max(0.0)
}

/// The memory inside the blocks, mappings and stacks that were seen.
fn seen_bytes(parts: Breakdown, totals: Totals) -> f64 {
    let spare = parts.allocator.min(memory::most_spare(parts, totals));
    let seen = [parts.heap, parts.mappings, parts.stacks, spare];
    seen.into_iter().map(|bytes| bytes as f64).sum()
}

fn all_bytes(usage: &Usage) -> f64 {
    usage.parts.total() as f64
}

impl HiddenGrowth {
    pub fn of(process: &Process, readings: &[Reading]) -> Option<Self> {
        let private = counters::private_bytes(readings)?;
        let FittedRun { span, fit } = private.run;
        let is_material_leak =
            private.decide(std::iter::empty()) == Decision::Leak && fit.bytes >= MATERIAL;
        if !is_material_leak {
            return None;
        }
        // The first third may be warm-up, and the counter's rate leaves it out too.
        let warm = span.start + (span.end - span.start) / 3;
        let private_rise = fit.per_second * seconds(span.end - warm);
        let seen_rise: f64 = memory::levels(process)
            .map(|levels| rise_after(&levels, warm))
            .sum();
        (seen_rise < private_rise / 2.0).then_some(HiddenGrowth {
            gain: fit.bytes,
            per_second: fit.per_second,
            last: span.last,
        })
    }

    fn scans(self, process: &Process) -> Option<Scans<'_>> {
        let halfway = self.last as f64 - self.gain / 2.0;
        let later = process
            .usages
            .last()
            .filter(|usage| all_bytes(usage) >= halfway)?;
        let is_well_before =
            |usage: &&Usage| all_bytes(later) - all_bytes(usage) >= self.gain / 4.0;
        Some(Scans {
            earlier: process.usages.first().filter(is_well_before),
            later,
        })
    }

    /// Whether most of it is inside the blocks, mappings and stacks that were seen.
    fn is_inside(self, process: &Process, totals: Totals) -> bool {
        let half = self.gain / 2.0;
        let Some(Scans { earlier, later }) = self.scans(process) else {
            // With no scan, all that can be asked is whether they have room for it.
            let room: f64 = memory::levels(process).map(|levels| highest(&levels)).sum();
            return room >= half;
        };
        let inside = |usage: &Usage| seen_bytes(usage.parts, totals);
        let outside = |usage: &Usage| all_bytes(usage) - inside(usage);
        if let Some(earlier) = earlier {
            return outside(later) - outside(earlier) <= inside(later) - inside(earlier);
        }
        // After an attach, all that is inside has come since.
        process.identity.attached && inside(later) >= half || outside(later) < half
    }

    /// The block or mapping that takes in most of it, if one does and still has room.
    fn filling(self, heap: &Scope) -> Option<Finding> {
        let scans = self.scans(heap.process)?;
        let whole_gain = match scans.earlier {
            Some(earlier) => (scans.later.parts.total() - earlier.parts.total()) as f64,
            None => self.gain,
        };
        let takes_most = |filling: &&Filling| scans.gain(filling) as f64 >= whole_gain / 2.0;
        let filling = scans.later.fillings.iter().find(takes_most)?;
        if filling.used as f64 >= FULL * filling.size as f64 {
            return None;
        }
        // One that is half full may well be a cache of a fixed size, on its way to that size.
        let is_mostly_empty = filling.used <= filling.size / 2;
        let is_sure = scans.earlier.is_some() && scans.gain(filling) >= LARGE && is_mostly_empty;

        let of_resource = filling.resource.map(|resource| heap.of_resource(resource));
        let scope = of_resource.as_ref().unwrap_or(heap);
        let amount = Amount {
            bytes: filling.used,
            blocks: scope.totals_of(filling.site).live().blocks.max(1),
        };
        let evidence = Evidence::Filling {
            size: filling.size,
            seconds_to_full: filling.size.saturating_sub(filling.used) as f64 / self.per_second,
        };
        Some(Finding {
            scanned: true,
            caveat: (!is_sure).then_some(Caveat::FixedSize),
            bytes_per_second: Some(self.per_second),
            sites: vec![(filling.site, amount)],
            ..scope.finding(amount, scope.plain_trace(filling.site), evidence)
        })
    }
}

/// Adds the block or mapping that takes in most of a rise to the `findings`, if one does. Returns
/// why the verdict cannot be "clean", if the process grows where unbury does not see.
pub fn explain(heap: &Scope, findings: &mut Vec<Finding>) -> Option<Note> {
    let summary = heap.summary;
    let growth = HiddenGrowth::of(heap.process, &summary.counters)?;
    if !growth.is_inside(heap.process, summary.totals) {
        let note = Note::UnexplainedGrowth(summary.process, growth.gain as u64);
        return summary.fragmentation.is_none().then_some(note);
    }
    if let Some(filling) = growth.filling(heap)
        && !findings
            .iter()
            .any(|known| known.shares_a_site_with(&filling))
    {
        findings.push(filling);
    }
    None
}
