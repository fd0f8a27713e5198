//! Spares a scan the reading of large roots, where no block needs them.
//!
//! More roots cannot change that every block is reached. So a trial leaves the large ones out, and
//! its result stands if it reaches every block. Skipping them so measured faster than always
//! reading them. A trial that fails is wasted, so it is made only where it costs little.

use crate::blocks::Blocks;
use crate::ranges;
use crate::roots::Roots;
use crate::target::Target;
use rangemap::RangeSet;

/// A root with so many written bytes is left out of the trial.
const LARGE_ROOT: u64 = 1 << 20;
/// The trial may cost one part in so many of reading the large roots.
const TRIAL_SHARE: u64 = 8;
/// A block costs as much as reading this many bytes besides its own.
const BLOCK_COST: u64 = 256;

/// The globals, stacks and other small roots, if a trial with only those is cheap enough.
pub fn without_large(roots: &Roots, target: &impl Target, blocks: &Blocks) -> Option<Roots> {
    let mut small = RangeSet::new();
    let mut small_bytes = 0;
    let mut large_bytes = 0;
    for range in roots.ranges.iter() {
        let bytes = ranges::total_within(target.written(), range);
        if bytes >= LARGE_ROOT {
            large_bytes += bytes;
        } else {
            small_bytes += bytes;
            small.insert(range.clone());
        }
    }
    let mut budget = (large_bytes / TRIAL_SHARE).checked_sub(small_bytes)?;
    for block in blocks.iter() {
        budget = budget.checked_sub(block.size + BLOCK_COST)?;
    }
    Some(Roots {
        ranges: small,
        values: roots.values.clone(),
        dead: roots.dead.clone(),
        inherited: roots.inherited,
        ..Roots::default()
    })
}
