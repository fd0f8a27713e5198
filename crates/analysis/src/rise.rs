//! A rise of private bytes that the sizes of blocks and mappings do not show.
//!
//! Memory is used only once it is written, so the rise may be inside a block that was allocated long ago. Scans
//! tell that, and it is then judged at that block's stack. A rise anywhere else rules out "clean".

use crate::counters::{self, Reading};
use crate::growth::seconds;
use crate::place::Namer;
use crate::{Caveat, Evidence, Finding, Note, Summary, blame, memory};
use recording::{Amount, Breakdown, Filling, Process, Totals, Usage};

/// A smaller rise is within what an allocator's caches and a thread's stack take.
const MATERIAL: f64 = (4 << 20) as f64;
/// A block that fills by less than this is only a suspect.
const LARGE: u64 = 32 << 20;
/// A block that is this full can hardly grow any more.
const FULL: f64 = 0.9;

/// Private bytes that have not levelled off.
#[derive(Clone, Copy)]
pub struct Rise {
    pub gain: f64,
    pub per_second: f64,
    /// When the samples began and ended, in nanoseconds.
    pub span: (u64, u64),
    /// The last sample.
    pub last: u64,
}

fn highest(levels: &[(u64, f64)]) -> f64 {
    levels.iter().map(|(_, level)| *level).fold(0.0, f64::max)
}

impl Rise {
    /// The rise of a process, if the sizes of what it holds rose by less than half as much.
    pub fn beyond_sizes(process: &Process, readings: &[Reading]) -> Option<Rise> {
        let rise = counters::private_rise(readings).filter(|rise| rise.gain >= MATERIAL)?;
        // The first third may be warm-up, and the counter's rate leaves it out too.
        let warm = rise.span.0 + (rise.span.1 - rise.span.0) / 3;
        let rose = |levels: Vec<(u64, f64)>| {
            let (early, late) = levels.split_at(levels.partition_point(|(time, _)| *time <= warm));
            let last = |part: &[(u64, f64)]| part.last().map_or(0.0, |(_, level)| *level);
            // An allocator keeps what a peak took, and a program may free everything as it ends.
            (highest(late) - highest(early))
                .max(last(&levels) - last(early))
                .max(0.0)
        };
        let seen: f64 = memory::levels(process).map(rose).sum();
        (seen < rise.per_second * seconds(rise.span.1 - warm) / 2.0).then_some(rise)
    }

    /// A scan that saw most of the rise, and an earlier one if a good part of the rise came after that.
    fn scans(self, process: &Process) -> Option<(Option<&Usage>, &Usage)> {
        let total = |usage: &Usage| usage.parts.total() as f64;
        let later = process
            .usages
            .last()
            .filter(|usage| total(usage) >= self.last as f64 - self.gain / 2.0)?;
        Some((
            process
                .usages
                .first()
                .filter(|usage| total(later) - total(usage) >= self.gain / 4.0),
            later,
        ))
    }

    /// Whether most of it is inside the blocks, mappings and stacks that were seen.
    fn is_inside(self, process: &Process, totals: Totals) -> bool {
        let inside = |parts: Breakdown| {
            let spare = parts.allocator.min(memory::most_spare(parts, totals));
            [parts.heap, parts.mappings, parts.stacks, spare]
                .into_iter()
                .map(|bytes| bytes as f64)
                .sum::<f64>()
        };
        let outside = |usage: &Usage| usage.parts.total() as f64 - inside(usage.parts);
        match self.scans(process) {
            Some((Some(earlier), later)) => {
                outside(later) - outside(earlier) <= inside(later.parts) - inside(earlier.parts)
            }
            // After an attach, all that is inside has come since.
            Some((None, only))
                if process.identity.attached && inside(only.parts) >= self.gain / 2.0 =>
            {
                true
            }
            Some((None, only)) => outside(only) < self.gain / 2.0,
            // With no scan, all that can be asked is whether they have room for it.
            None => {
                memory::levels(process)
                    .map(|levels| highest(&levels))
                    .sum::<f64>()
                    >= self.gain / 2.0
            }
        }
    }
}

/// Adds the block or mapping that takes in most of a rise to the `findings`, if one does. Returns why
/// the verdict cannot be "clean", if the process grows where unbury does not see.
pub fn explain(namer: &Namer, summary: &Summary, findings: &mut Vec<Finding>) -> Option<Note> {
    let process = &namer.recording.processes[summary.process];
    let rise = Rise::beyond_sizes(process, &summary.counters)?;
    if !rise.is_inside(process, summary.totals) {
        return summary
            .fragmentation
            .is_none()
            .then_some(Note::UnexplainedGrowth(summary.process, rise.gain as u64));
    }
    let filling = filling(namer, summary.process, rise);
    findings
        .extend(filling.filter(|new| !findings.iter().any(|known| known.shares_a_site_with(new))));
    None
}

fn filling(namer: &Namer, index: usize, rise: Rise) -> Option<Finding> {
    let process = &namer.recording.processes[index];
    let (earlier, later) = rise.scans(process)?;
    let gain = |filling: &Filling| {
        let before = earlier.iter().flat_map(|usage| &usage.fillings);
        let mut before =
            before.filter(|old| (old.resource, old.site) == (filling.resource, filling.site));
        filling
            .used
            .saturating_sub(before.next().map_or(0, |old| old.used))
    };
    let whole = earlier.map_or(rise.gain, |earlier| {
        (later.parts.total() - earlier.parts.total()) as f64
    });
    let filling = later
        .fillings
        .iter()
        .find(|filling| gain(filling) as f64 >= whole / 2.0)?;
    if filling.used as f64 >= FULL * filling.size as f64 {
        return None;
    }
    // One that is half full may well be a cache of a fixed size, on its way to that size.
    let is_sure = earlier.is_some() && gain(filling) >= LARGE && filling.used <= filling.size / 2;
    let own = filling
        .resource
        .and_then(|resource| process.resources.get(&resource))
        .unwrap_or(&process.heap);
    let amount = Amount {
        bytes: filling.used,
        blocks: own.totals()[filling.site.index()].live().blocks.max(1),
    };
    let seconds_to_full = filling.size.saturating_sub(filling.used) as f64 / rise.per_second;
    let trace = blame::without_evidence(namer, own.stack(filling.site));
    Some(Finding {
        resource: filling.resource,
        scanned: true,
        caveat: (!is_sure).then_some(Caveat::FixedSize),
        bytes_per_second: Some(rise.per_second),
        sites: vec![(filling.site, amount)],
        ..Finding::new(
            index,
            amount,
            trace,
            Evidence::Filling {
                size: filling.size,
                seconds_to_full,
            },
        )
    })
}
