//! What unbury knows of musl: above all its allocator, mallocng, which is read from its own
//! records.
//!
//! The loader and `atexit` allocate from it unseen, and it also takes the spare ends of libraries'
//! pages. So its memory cannot be left out of the roots whole, and each slot is judged.

use super::memory::{PAGE, ProcessMemory};
use rangemap::RangeSet;
use scan::{Blocks, Target};
use std::ops::Range;

/// A symbol that only musl defines, and one that it has had since 1.2.2.
pub const MARK: &str = "_dl_debug_addr";
pub const RECENT: &str = "_Fork";
/// The signal by which it has every thread do something. It waits for each, with a lock held.
pub const BROADCAST: i32 = 34;

/// Slots are multiples of this, and a group's header is one.
const UNIT: u64 = 16;
/// The units in a slot of each size class.
const CLASSES: [u64; 48] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 18, 20, 25, 31, 36, 42, 50, 63, 72, 84, 102, 127, 146,
    170, 204, 255, 292, 340, 409, 511, 584, 682, 818, 1023, 1169, 1364, 1637, 2047, 2340, 2730,
    3276, 4095, 4680, 5460, 6552, 8191,
];
const PAGE_WORDS: usize = PAGE as usize / 8;
/// A page of records has this many words of header, and each record has this many.
const HEADER_WORDS: usize = 3;
const RECORD_WORDS: usize = 5;
const RECORDS_PER_PAGE: usize = (PAGE_WORDS - HEADER_WORDS) / RECORD_WORDS;
/// The allocator's state begins with a secret, and points to its first page of records within so
/// many words.
const STATE_WORDS: usize = 10;
/// musl's variables are within this many bytes.
const LARGEST_DATA: u64 = 1 << 20;
/// A group has at most this many slots.
const MOST_SLOTS: u64 = 32;

/// A run of equal slots, which may itself be in a slot of a larger group.
struct Group {
    range: Range<u64>,
    stride: u64,
    /// A bit for each slot that is not free.
    used: u32,
}

impl Group {
    fn parse(record: &[u64; RECORD_WORDS]) -> Option<Self> {
        let &[_previous, _next, start, masks, fields] = record;
        // The bit fields of musl's `struct meta`. Only a group with a mapping of its own has pages.
        let count = (fields & 31) + 1;
        let class = (fields >> 6) & 63;
        let pages = fields >> 12;
        let is_address = start != 0 && start.is_multiple_of(UNIT) && start < 1 << 56;
        // A damaged record must not overflow the sums below.
        if !is_address || pages >= 1 << 40 {
            return None;
        }
        let is_one_large_block = count == 1 && pages != 0;
        let stride = if is_one_large_block {
            pages * PAGE - UNIT
        } else {
            CLASSES.get(class as usize)? * UNIT
        };
        let len = (UNIT + stride * count).max(pages * PAGE);
        // One half has the slots that are available, and the other those that were freed since.
        let free = masks | (masks >> 32);
        let used = !free & ((1 << count) - 1);
        Some(Group {
            range: start..start + len,
            stride,
            used: used as u32,
        })
    }

    fn slot_start(&self, index: u64) -> u64 {
        self.range.start + UNIT + index * self.stride
    }

    fn used_slots(&self) -> impl Iterator<Item = Range<u64>> {
        (0..MOST_SLOTS)
            .filter(|index| (self.used >> index) & 1 == 1)
            .map(|index| self.slot_start(index)..self.slot_start(index + 1))
    }
}

#[derive(Default)]
pub struct Heap {
    /// All that blocks are carved from, and the records.
    pub memory: RangeSet<u64>,
    /// The part of that which is in use, but not as a block that the agent knows.
    pub unknown: RangeSet<u64>,
}

/// Whether `page` is one of records. Every such page begins with the secret.
fn has_records(memory: &ProcessMemory, page: u64, secret: u64) -> bool {
    if !page.is_multiple_of(PAGE) || !memory.written().contains(&page) {
        return false;
    }
    let [check, _next, count] = memory.words(page);
    check == secret && count as u32 as usize == RECORDS_PER_PAGE
}

/// The first page of records, and the secret.
fn first_page(memory: &ProcessMemory, libc: Range<u64>) -> Option<(u64, u64)> {
    let data = memory
        .areas
        .iter()
        .filter(|area| area.writable && libc.contains(&area.range.start))
        .map(|area| area.range.clone())
        .reduce(|first, last| first.start..last.end)?;
    let len = (data.end.min(libc.end) - data.start).min(LARGEST_DATA);
    let mut words = vec![0; len as usize / 8];
    memory.read(data.start, &mut words);
    for state in words.windows(STATE_WORDS) {
        let secret = state[0];
        if secret != 0
            && let Some(page) = state
                .iter()
                .find(|page| has_records(memory, **page, secret))
        {
            return Some((*page, secret));
        }
    }
    None
}

/// The heap of the C library that is at `libc`. It is empty unless that is musl.
pub fn heap(memory: &ProcessMemory, libc: Range<u64>, blocks: &Blocks) -> Heap {
    let mut heap = Heap::default();
    let Some((mut page, secret)) = first_page(memory, libc) else {
        return heap;
    };
    let mut groups = Vec::new();
    while page != 0 && page.is_multiple_of(PAGE) && !heap.memory.contains(&page) {
        let words = memory.words::<PAGE_WORDS>(page);
        if words[0] != secret {
            break;
        }
        heap.memory.insert(page..page + PAGE);
        let (records, _) = words[HEADER_WORDS..].as_chunks();
        groups.extend(records.iter().filter_map(Group::parse));
        page = words[1];
    }
    // Each group then comes after the one that it is in.
    groups.sort_unstable_by_key(|group| group.range.start);
    for group in groups {
        heap.memory.insert(group.range.clone());
        heap.unknown.remove(group.range.clone());
        heap.unknown.extend(
            group
                .used_slots()
                .filter(|slot| blocks.within(slot.clone()).next().is_none()),
        );
    }
    heap
}

/// Where `errno` is from the thread pointer, given the code of x86-64 musl's `__errno_location`.
pub fn errno_offset(code: &[u8]) -> Option<u64> {
    // mov rax, fs:[0]; add rax, offset
    const START: &[u8] = b"\x64\x48\x8b\x04\x25\0\0\0\0\x48\x83\xc0";
    // Both instructions are within so many bytes of the function's start.
    const WITHIN: usize = 24;
    let operand = memchr::memmem::find(code.get(..WITHIN)?, START)? + START.len();
    Some(u64::from(*code.get(operand)?))
}

/// Whether a thread that waits for a futex to change from `value` holds none of musl's locks. Those
/// are the values of a condition or a join, and of a semaphore.
pub fn is_idle_wait(value: u32) -> bool {
    [2, u32::MAX, 1 << 31].contains(&value)
}
