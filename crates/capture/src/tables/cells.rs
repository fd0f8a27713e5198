//! Reads the agent's table of live blocks: a root, its branches, and their leaves of cells.

use super::Allocation;
use crate::scan_error::ScanError;
use ledger::table::{BRANCH_LEN, COARSE_BITS, Cell, Shape};
use scan::{Host, Reader, Target};
use std::ops::Range;

const CELL_BYTES: u64 = size_of::<Cell>() as u64;

/// Written cells of one leaf.
struct Piece {
    cells: Range<u64>,
    /// The first address that they cover.
    covered: u64,
}

impl Piece {
    fn bytes(&self) -> u64 {
        self.cells.end - self.cells.start
    }
}

/// The non-zero items, of `unit` bytes, of an array in the process, each after its index.
fn entries(memory: &impl Target, address: u64, len: u64, unit: u64) -> Vec<(u64, u64)> {
    let end = address.saturating_add(unit * len);
    let mut entries = Vec::new();
    Reader::of_units(memory, end, unit).visit(address..end, |at, words| {
        let first_index = (at - address) / unit;
        let items = (first_index..).zip(words.iter().copied());
        entries.extend(items.filter(|(_, word)| *word != 0));
    });
    entries
}

/// The parts of a table's leaves that were ever written, in rising order. The rest is zeros.
fn pieces(memory: &impl Target, root: u64, bits: u32) -> Result<Vec<Piece>, ScanError> {
    let pointer_bytes = memory.word_len();
    let shape = Shape::of(pointer_bytes);
    let leaf_bytes = CELL_BYTES << (shape.leaf_bits - bits);
    // A scribbled table could name the same leaf for ever, so read no more than there is.
    let mut budget = memory.written_bytes();
    let mut pieces = Vec::new();
    for (in_root, branch) in entries(memory, root, shape.root_len() as u64, pointer_bytes) {
        for (in_branch, leaf) in entries(memory, branch, BRANCH_LEN as u64, pointer_bytes) {
            let leaf_covers = (in_root * BRANCH_LEN as u64 + in_branch) << shape.leaf_bits;
            for cells in memory.written_in(leaf..leaf.saturating_add(leaf_bytes)) {
                let first_cell = (cells.start - leaf) / CELL_BYTES;
                let covered = leaf_covers + (first_cell << bits);
                let piece = Piece { cells, covered };
                budget = budget
                    .checked_sub(piece.bytes())
                    .ok_or(ScanError::TableOverwritten)?;
                pieces.push(piece);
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
            let is_its_size = start.is_none() && covered - large.address <= 1 << COARSE_BITS;
            if is_its_size {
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
    let bytes = pieces.iter().map(Piece::bytes).sum();
    let read_piece = |piece: &Piece| {
        let len = piece.bytes() / CELL_BYTES;
        let cells = entries(memory, piece.cells.start, len, CELL_BYTES);
        (piece.covered, cells)
    };
    host.in_order(bytes, &pieces, read_piece, |(covered, cells)| {
        for (index, word) in cells {
            take(covered + (index << bits), Cell(word));
        }
    });
    Ok(())
}
