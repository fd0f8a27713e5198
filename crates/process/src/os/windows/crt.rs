//! What the C runtimes put around the blocks that they get from the heap.

use scan::{Block, Target};

const FENCE: u64 = 0xfdfd_fdfd;
const FENCE_LEN: u64 = 4;

/// The lengths of the debug runtime's header and of its fence after the block. The header has two links,
/// a file and a line, then a kind and the size, then a number and a fence.
pub fn debug_wrapping(memory: &impl Target, block: Block) -> Option<(u64, u64)> {
    let header_len = 4 * memory.word_len() + 16;
    let inner = block.size.checked_sub(header_len + FENCE_LEN)?;
    let is_header = match memory.word_len() {
        // Before Visual Studio 2015, the size came before the kind.
        4 => {
            matches!(memory.words(block.address + 16), [kind, size, _, fence] if [kind, size].contains(&inner) && fence == FENCE)
        }
        _ => {
            matches!(memory.words(block.address + 32), [size, last] if size == inner && last >> 32 == FENCE)
        }
    };
    is_header.then_some((header_len, FENCE_LEN))
}

/// `_aligned_malloc` keeps the block's address in the last whole word before the pointer that it
/// returns, and its debug form in the word before that. Rust's allocator does as the first.
pub fn is_aligned_start(memory: &impl Target, block: Block, pointer: u64) -> bool {
    let (len, word) = (memory.word_len(), pointer & !(memory.word_len() - 1));
    let [earlier, last] = memory.words(word.wrapping_sub(2 * len));
    (word >= block.address + len && last == block.address)
        || (word >= block.address + 2 * len && earlier == block.address)
}
