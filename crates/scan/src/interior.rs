//! The pointers into the middle of a block that are as good as one to its start.
//!
//! These are the four allowances that valgrind makes, and the platform's own.

use crate::block::Block;
use crate::context::{Context, reported_site};
use crate::target::Target;
use recording::Object;

/// How many entries of a possible virtual table are looked at.
const TABLE_ENTRIES: usize = 20;

pub fn is_as_good_as_start(memory: &impl Target, block: Block, offset: u32) -> bool {
    if memory.is_aligned_start(block, block.address + u64::from(offset)) {
        return true;
    }
    let word = memory.word_len() as u32;
    if !offset.is_multiple_of(word) {
        return false;
    }
    let [first, second] = memory.words(block.address);
    let rest = block.size.saturating_sub(offset.into());
    let counted = match offset {
        // `new T[n]` keeps n before the elements, and some allocation wrappers keep the length.
        _ if offset == word || offset == 8 => first > 0 && rest.is_multiple_of(first),
        // The old `std::string` keeps its length, capacity and reference count before the text.
        _ if offset == 3 * word => second.checked_add(1) == Some(rest) && first <= second,
        _ => false,
    };
    // A pointer to an object's second base class.
    counted
        || is_virtual_table(memory, first)
            && is_virtual_table(
                memory,
                memory.words::<1>(block.address + u64::from(offset))[0],
            )
}

fn is_virtual_table(memory: &impl Target, address: u64) -> bool {
    address.is_multiple_of(memory.word_len())
        && memory.is_constant(address)
        && memory
            .words::<TABLE_ENTRIES>(address)
            .into_iter()
            .find(|entry| *entry != 0)
            .is_some_and(|entry| memory.is_code(entry))
}

/// A block's site, and its class if it starts with a pointer to a virtual table.
pub fn object(memory: &impl Target, block: Block, context: &mut impl Context) -> Object {
    let table = Some(memory.words::<1>(block.address)[0])
        .filter(|table| block.size >= memory.word_len() && is_virtual_table(memory, *table));
    Object {
        site: reported_site(block, context),
        class: table.and_then(|table| context.frame(table)),
    }
}
