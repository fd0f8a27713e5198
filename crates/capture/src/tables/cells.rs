//! Reads the agent's table of live blocks.

use super::Allocation;
use crate::scan_error::ScanError;
use ledger::table::{BRANCH_LEN, COARSE_BITS, Cell, Shape};
use scan::{Host, Reader, Target};
use std::ops::Range;

/// Written cells of one leaf.
struct Piece {
    cells: Range<u64>,
    /// The first address that they cover.
    covered: u64,
}

/// The non-zero items, of `unit` bytes, of an array in the process, each after its index.
fn entries(memory: &impl Target, address: u64, len: u64, unit: u64) -> Vec<(u64, u64)> {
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

fn pieces(memory: &impl Target, root: u64, bits: u32) -> Result<Vec<Piece>, ScanError> {
    // A scribbled table could name the same leaf for ever, so read no more than there is.
    let (mut pieces, mut budget) = (Vec::new(), memory.written_bytes());
    let (shape, pointer) = (Shape::of(memory.word_len()), memory.word_len());
    for (high, branch) in entries(memory, root, shape.root_len() as u64, pointer) {
        for (low, leaf) in entries(memory, branch, BRANCH_LEN as u64, pointer) {
            let base = (high * BRANCH_LEN as u64 + low) << shape.leaf_bits;
            for cells in memory.written_in(leaf..leaf.saturating_add(8 << (shape.leaf_bits - bits)))
            {
                budget = budget
                    .checked_sub(cells.end - cells.start)
                    .ok_or(ScanError::TableOverwritten)?;
                pieces.push(Piece {
                    covered: base + (((cells.start - leaf) / 8) << bits),
                    cells,
                });
            }
        }
    }
    Ok(pieces)
}

/// Passes on what a table has, in rising order. A cell of this table covers `1 << bits` bytes.
pub fn read(
    memory: &impl Target,
    root: u64,
    bits: u32,
    host: &impl Host,
    mut take: impl FnMut(Allocation),
) -> Result<(), ScanError> {
    let largest_size = 1 << Shape::of(memory.word_len()).address_bits;
    // A large block waits here for the next cell, which has its size. Without one, that stays zero.
    let mut waiting: Option<Allocation> = None;
    each_cell(memory, root, bits, host, |covered, cell| {
        let start = cell.start(covered);
        if let Some(mut large) = waiting.take() {
            if start.is_none() && covered - large.address <= 1 << COARSE_BITS {
                large.size = cell.as_size().min(largest_size);
            }
            take(large);
        }
        let Some(address) = start else { return };
        let allocation = Allocation {
            address,
            size: cell.size().unwrap_or(0),
            stack: cell.stack(),
            born: cell.born(),
            weight: 1,
        };
        if cell.size().is_some() {
            take(allocation);
        } else {
            waiting = Some(allocation);
        }
    })?;
    if let Some(large) = waiting {
        take(large);
    }
    Ok(())
}

/// Passes on each cell in use and the address that it covers, in rising order.
fn each_cell(
    memory: &impl Target,
    root: u64,
    bits: u32,
    host: &impl Host,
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
    host.in_order(bytes, &pieces, work, |(covered, cells)| {
        cells
            .into_iter()
            .for_each(|(index, word)| take(covered + (index << bits), Cell(word)))
    });
    Ok(())
}
