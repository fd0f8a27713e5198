//! What the C runtimes put around the blocks that they get from the heap.

use scan::{Block, Target};

/// The debug runtime puts these bytes on both sides of a block, to notice an overflow.
const FENCE: u64 = 0xfdfd_fdfd;
const FENCE_LEN: u64 = 4;

/// The lengths of the debug runtime's header and of its fence after the block. The header has two
/// links, a file and a line, then a kind and the size, then a number and a fence.
pub fn debug_wrapping(memory: &impl Target, block: Block) -> Option<(u64, u64)> {
    let header_len = 4 * memory.word_len() + 16;
    let inner = block.size.checked_sub(header_len + FENCE_LEN)?;
    let is_header = if memory.word_len() == 4 {
        let [first, second, _number, fence] = memory.words(block.address + 16);
        // Before Visual Studio 2015, the size came before the kind.
        (first == inner || second == inner) && fence == FENCE
    } else {
        let [size, number_and_fence] = memory.words(block.address + 32);
        size == inner && number_and_fence >> 32 == FENCE
    };
    is_header.then_some((header_len, FENCE_LEN))
}

/// `_aligned_malloc` keeps the block's address in the last whole word before the pointer that it
/// returns, and its debug form in the word before that. Rust's allocator does as the first.
pub fn is_aligned_start(memory: &impl Target, block: Block, pointer: u64) -> bool {
    let word_len = memory.word_len();
    let whole_word = pointer & !(word_len - 1);
    let [earlier, last] = memory.words(whole_word.wrapping_sub(2 * word_len));
    let is_release_form = whole_word >= block.address + word_len && last == block.address;
    let is_debug_form = whole_word >= block.address + 2 * word_len && earlier == block.address;
    is_release_form || is_debug_form
}
