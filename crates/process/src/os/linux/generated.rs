//! Pointers in the code that a program generates. They are operands, and so are not aligned.

use super::memory::{PAGE, ProcessMemory};
use super::processor::Processor;
use rangemap::RangeSet;
use scan::{Blocks, Target};

/// Enough for a constant that begins on a page and ends on the next.
const OVERLAP_WORDS: usize = 2;

/// The page and the value of each constant that points into a block, in the `roots` that are code.
pub fn pointers(
    processor: Processor,
    memory: &ProcessMemory,
    roots: &RangeSet<u64>,
    blocks: &Blocks,
) -> Vec<(u64, u64)> {
    let areas = memory
        .areas
        .iter()
        .filter(|area| area.executable && area.is_anonymous());
    let pieces = areas.flat_map(|area| {
        roots
            .overlapping(&area.range)
            .map(|root| root.start.max(area.range.start)..root.end.min(area.range.end))
    });
    let mut found = Vec::new();
    let mut words = [0; PAGE as usize / 8 + OVERLAP_WORDS];
    for piece in pieces {
        for start in piece.clone().step_by(PAGE as usize) {
            memory.read(start, &mut words);
            let code: &[u8] = bytemuck::cast_slice(&words);
            let constants = (0..PAGE.min(piece.end - start))
                .step_by(processor.instruction_step())
                .filter_map(|at| processor.loaded_constant(&code[at as usize..]));
            found.extend(
                constants
                    .filter(|value| blocks.find(*value).is_some())
                    .map(|value| (start, value)),
            );
        }
    }
    found
}
