//! What the C runtimes put around the blocks that they get from the heap.

use crate::scan::{Block, Memory};

/// The debug runtime's header: two links, a file, a line and a kind, the size, a number and a fence.
const HEADER_LEN: u64 = 48;
const FENCE: u64 = 0xfdfd_fdfd;
const FENCE_LEN: u64 = 4;

/// The lengths of the debug runtime's header and of its fence after the block.
pub fn debug_wrapping(memory: &impl Memory, block: Block) -> Option<(u64, u64)> {
    let inner = block.size.checked_sub(HEADER_LEN + FENCE_LEN)?;
    let [size, last] = memory.words(block.address + 32);
    (size == inner && last >> 32 == FENCE).then_some((HEADER_LEN, FENCE_LEN))
}

/// `_aligned_malloc` keeps the block's address in the last whole word before the pointer that it
/// returns, and its debug form in the word before that. Rust's allocator does as the first.
pub fn is_aligned_start(memory: &impl Memory, block: Block, pointer: u64) -> bool {
    let (word, [earlier, last]) = (pointer & !7, memory.words((pointer & !7).wrapping_sub(16)));
    (word >= block.address + 8 && last == block.address)
        || (word >= block.address + 16 && earlier == block.address)
}
