//! Reads the agent's table of live blocks.

use super::reader::{Reader, written, written_bytes};
use super::{Memory, ScanError, parallel};
use ledger::table::*;
use std::ops::Range;

/// Written cells of one leaf.
struct Piece {
    cells: Range<u64>,
    /// The first address that they cover.
    covered: u64,
}

/// The non-zero items, of `unit` bytes, of an array in the process, each after its index.
fn entries(memory: &impl Memory, address: u64, len: u64, unit: u64) -> Vec<(u64, u64)> {
    let (end, mut entries) = (address.saturating_add(unit * len), Vec::new());
    Reader::of_units(memory, end, unit).visit(address..end, |at, words| {
        entries.extend(
            ((at - address) / unit..)
                .zip(words.iter().copied())
                .filter(|(_, word)| *word != 0),
        )
    });
    entries
}

fn pieces(memory: &impl Memory, root: u64, bits: u32) -> Result<Vec<Piece>, ScanError> {
    let overwritten = || ScanError("the program overwrote unbury's table of blocks.".into());
    // A scribbled table could name the same leaf for ever, so read no more than there is.
    let (mut pieces, mut budget) = (Vec::new(), written_bytes(memory));
    let (shape, pointer) = (Shape::of(memory.word_len()), memory.word_len());
    for (high, branch) in entries(memory, root, shape.root_len() as u64, pointer) {
        for (low, leaf) in entries(memory, branch, BRANCH_LEN as u64, pointer) {
            let base = (high * BRANCH_LEN as u64 + low) << shape.leaf_bits;
            for cells in written(
                memory,
                leaf..leaf.saturating_add(8 << (shape.leaf_bits - bits)),
            ) {
                budget = budget
                    .checked_sub(cells.end - cells.start)
                    .ok_or_else(overwritten)?;
                pieces.push(Piece {
                    covered: base + (((cells.start - leaf) / 8) << bits),
                    cells,
                });
            }
        }
    }
    Ok(pieces)
}

/// Passes on each cell in use and the address that it covers, in rising order. A cell of this table
/// covers `1 << bits` bytes.
pub fn read(
    memory: &impl Memory,
    root: u64,
    bits: u32,
    mut take: impl FnMut(u64, Cell),
) -> Result<(), ScanError> {
    let pieces = pieces(memory, root, bits)?;
    let bytes = pieces
        .iter()
        .map(|piece| piece.cells.end - piece.cells.start)
        .sum();
    let work = |Piece { cells, covered }: &Piece| {
        (
            *covered,
            entries(memory, cells.start, (cells.end - cells.start) / 8, 8),
        )
    };
    parallel::in_order(
        parallel::threads_for(bytes),
        &pieces,
        work,
        |(covered, cells)| {
            cells
                .into_iter()
                .for_each(|(index, word)| take(covered + (index << bits), Cell(word)))
        },
    );
    Ok(())
}
