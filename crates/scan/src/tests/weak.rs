//! Blocks that only pointers in unusual forms lead to.

use super::heap::{CODE, CONSTANTS, Heap, Memory, set_of};
use crate::{Block, Options, Roots};

/// No integer equals an address here by chance, and any may equal one in the low heap.
const HIGH_HEAP: u64 = 1 << 40;
const LOW_HEAP: u64 = 1 << 24;
/// A root with an entry of sixteen bytes for each block.
const TABLE: u64 = 1 << 42;

const BLOCKS: u64 = 100;
const SIZE: u64 = 56;
const TAG: u64 = 0x4123 << 48;

const FIRST_VIRTUAL_TABLE: u64 = CONSTANTS.start + 0x100;
const SECOND_VIRTUAL_TABLE: u64 = CONSTANTS.start + 0x200;

/// What each block has, and how far into it the table points.
#[derive(Clone, Copy, Debug)]
struct Shape {
    /// Each value after its offset.
    fields: &'static [(u64, u64)],
    pointer_offset: u64,
}

const SECOND_BASE_CLASS: Shape = Shape {
    fields: &[(0, FIRST_VIRTUAL_TABLE), (40, SECOND_VIRTUAL_TABLE)],
    pointer_offset: 40,
};
/// Three elements after their number.
const ARRAY: Shape = Shape {
    fields: &[(0, 3)],
    pointer_offset: 8,
};
/// A text after its length and its capacity.
const STRING: Shape = Shape {
    fields: &[(0, 5), (8, 31)],
    pointer_offset: 24,
};

/// The two cells of the table's entry for a pointer.
type Encode = fn(u64) -> [u64; 2];

fn tagged(pointer: u64) -> [u64; 2] {
    [pointer | TAG, 0]
}

fn tagged_at_both_ends(pointer: u64) -> [u64; 2] {
    [pointer | TAG | 1, 0]
}

/// It starts three bytes into the entry.
fn unaligned(pointer: u64) -> [u64; 2] {
    [pointer << 24, pointer >> 40]
}

/// Scans [`BLOCKS`] blocks at `start`, of which the table has the last `held`. Returns how many are
/// lost. All others must be possibly lost.
fn lost_blocks(start: u64, shape: Shape, encode: Encode, held: u64) -> u64 {
    let mut memory = Memory::with([
        (FIRST_VIRTUAL_TABLE, CODE.start),
        (SECOND_VIRTUAL_TABLE, CODE.start + 0x10),
    ]);
    let mut blocks = Vec::new();
    for index in 0..BLOCKS {
        let address = start + 64 * index;
        blocks.push(Block::new(address, SIZE));
        for (offset, value) in shape.fields {
            memory.cells.insert(address + offset, *value);
        }
        if index >= BLOCKS - held {
            let [first, second] = encode(address + shape.pointer_offset);
            memory.cells.insert(TABLE + 16 * index, first);
            memory.cells.insert(TABLE + 16 * index + 8, second);
        }
    }
    let roots = Roots {
        ranges: set_of(TABLE..TABLE + 16 * BLOCKS),
        ..Roots::default()
    };

    let found = Heap::new(memory, blocks, roots).classify(Options::default());

    let classes = found.scan.classes;
    assert_eq!(classes.possibly_lost, found.weakly_held);
    let lost = classes.definitely_lost.blocks;
    assert_eq!(lost + classes.possibly_lost.blocks, BLOCKS);
    lost
}

#[test]
fn a_whole_pointer_in_an_unusual_form_has_the_allowances_of_an_ordinary_one() {
    for encode in [tagged, tagged_at_both_ends, unaligned] {
        for shape in [SECOND_BASE_CLASS, ARRAY, STRING] {
            let lost = lost_blocks(HIGH_HEAP, shape, encode, BLOCKS);
            assert_eq!(lost, 0, "{shape:?}");
        }
    }
}

#[test]
fn one_to_any_other_place_in_a_block_holds_nothing() {
    let between_base_classes = Shape {
        pointer_offset: 32,
        ..SECOND_BASE_CLASS
    };
    let no_first_base_class = Shape {
        fields: &[(40, SECOND_VIRTUAL_TABLE)],
        ..SECOND_BASE_CLASS
    };
    let number_that_does_not_fit = Shape {
        fields: &[(0, 5)],
        ..ARRAY
    };
    for encode in [tagged, unaligned] {
        for shape in [
            between_base_classes,
            no_first_base_class,
            number_that_does_not_fit,
        ] {
            let lost = lost_blocks(HIGH_HEAP, shape, encode, BLOCKS);
            assert_eq!(lost, BLOCKS, "{shape:?}");
        }
    }
}

#[test]
fn a_leak_stays_lost_whole_if_such_pointers_reach_only_part_of_it() {
    let lost = lost_blocks(HIGH_HEAP, SECOND_BASE_CLASS, tagged, BLOCKS / 2);
    assert_eq!(lost, BLOCKS);
}

#[test]
fn a_value_that_may_be_an_integer_must_lead_to_the_start_of_a_block() {
    let start = Shape {
        pointer_offset: 0,
        ..ARRAY
    };
    assert_eq!(lost_blocks(LOW_HEAP, start, tagged, BLOCKS), 0);
    assert_eq!(lost_blocks(LOW_HEAP, ARRAY, tagged, BLOCKS), BLOCKS);
}
