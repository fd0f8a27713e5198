//! The pointers into the middle of a block that are as good as one to its start.
//!
//! These are the four allowances that valgrind makes, and the platform's own.

use crate::block::Block;
use crate::context::{Context, reported_site};
use crate::target::Target;
use recording::Object;

/// How many entries of a possible virtual table are looked at.
const TABLE_ENTRIES: usize = 20;
/// Some allocation wrappers keep the length in so many bytes, however long a word is.
const LENGTH_PREFIX: u64 = 8;
/// The old `std::string` keeps its length, capacity and reference count before the text.
const STRING_HEADER_WORDS: u64 = 3;

/// Whether a program may well hold `block` by a pointer `offset` bytes into it. This reads memory.
pub fn is_as_good_as_start(memory: &impl Target, block: Block, offset: u64) -> bool {
    let pointer = block.address + offset;
    if memory.is_aligned_start(block, pointer) {
        return true;
    }
    let word_len = memory.word_len();
    if !offset.is_multiple_of(word_len) {
        return false;
    }
    let [first, second] = memory.words(block.address);
    let rest = block.size.saturating_sub(offset);

    // `new T[n]` keeps n before the elements, and a wrapper the length before the bytes.
    let follows_one_number = offset == word_len || offset == LENGTH_PREFIX;
    if follows_one_number && first > 0 && rest.is_multiple_of(first) {
        return true;
    }
    if offset == STRING_HEADER_WORDS * word_len && is_string_header(first, second, rest) {
        return true;
    }
    // An object and its second base class each start with a pointer to a virtual table.
    is_virtual_table(memory, first) && is_virtual_table(memory, word_at(memory, pointer))
}

/// A block's site, and its class if it starts with a pointer to a virtual table.
pub fn object(memory: &impl Target, block: Block, context: &mut impl Context) -> Object {
    let site = reported_site(block, context);
    let first = word_at(memory, block.address);
    let has_class = block.size >= memory.word_len() && is_virtual_table(memory, first);
    let class = if has_class {
        context.frame(first)
    } else {
        None
    };
    Object { site, class }
}

/// The `room` for a string's text has one byte more than its capacity, for the closing zero.
fn is_string_header(length: u64, capacity: u64, room: u64) -> bool {
    length <= capacity && capacity.checked_add(1) == Some(room)
}

/// Whether `address` has constant data whose first entry, past any zeros, is a function.
fn is_virtual_table(memory: &impl Target, address: u64) -> bool {
    if !address.is_multiple_of(memory.word_len()) || !memory.is_constant(address) {
        return false;
    }
    let entries = memory.words::<TABLE_ENTRIES>(address);
    let first = entries.into_iter().find(|entry| *entry != 0);
    first.is_some_and(|entry| memory.is_code(entry))
}

fn word_at(memory: &impl Target, address: u64) -> u64 {
    let [word] = memory.words(address);
    word
}
