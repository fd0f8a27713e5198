//! What unbury knows of musl: above all its allocator, mallocng, which is read from its own records.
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
/// The allocator's state begins with a secret, and points to its first page of records within so many words.
const STATE_WORDS: usize = 10;

/// A run of equal slots, which may itself be in a slot of a larger group.
struct Group {
    range: Range<u64>,
    stride: u64,
    /// A bit for each slot that is not free.
    used: u32,
}

impl Group {
    fn parse(&[_, _, start, masks, fields]: &[u64; RECORD_WORDS]) -> Option<Self> {
        let (count, class, pages) = ((fields & 31) + 1, fields >> 6 & 63, fields >> 12);
        (start != 0 && start.is_multiple_of(UNIT) && start < 1 << 56 && pages < 1 << 40)
            .then_some(())?;
        let stride = match count == 1 && pages != 0 {
            true => pages * PAGE - UNIT,
            false => CLASSES.get(class as usize)? * UNIT,
        };
        let len = (UNIT + stride * count).max(pages * PAGE);
        let used = !(masks | masks >> 32) & ((1 << count) - 1);
        Some(Group {
            range: start..start + len,
            stride,
            used: used as u32,
        })
    }

    fn used_slots(&self) -> impl Iterator<Item = Range<u64>> {
        let start = |index: u64| self.range.start + UNIT + index * self.stride;
        (0..32)
            .filter(|index| self.used >> index & 1 == 1)
            .map(move |index| start(index)..start(index + 1))
    }
}

#[derive(Default)]
pub struct Heap {
    /// All that blocks are carved from, and the records.
    pub memory: RangeSet<u64>,
    /// The part of that which is in use, but not as a block that the agent knows.
    pub unknown: RangeSet<u64>,
}

/// The first page of records. Every such page begins with the secret.
fn first_page(memory: &ProcessMemory, libc: Range<u64>) -> Option<[u64; 2]> {
    let data = memory
        .areas
        .iter()
        .filter(|area| area.writable && libc.contains(&area.range.start));
    let data = data
        .map(|area| area.range.clone())
        .reduce(|first, last| first.start..last.end)?;
    let mut words = vec![0; (data.end.min(libc.end) - data.start).min(1 << 20) as usize / 8];
    memory.read(data.start, &mut words);
    words
        .windows(STATE_WORDS)
        .filter(|state| state[0] != 0)
        .find_map(|state| {
            let is_first = |page: &&u64| {
                page.is_multiple_of(PAGE) && memory.written().contains(page) && {
                    let [check, _, count] = memory.words(**page);
                    check == state[0]
                        && count as u32 as usize == (PAGE_WORDS - HEADER_WORDS) / RECORD_WORDS
                }
            };
            Some([*state.iter().find(is_first)?, state[0]])
        })
}

/// The heap of the C library that is at `libc`. It is empty unless that is musl.
pub fn heap(memory: &ProcessMemory, libc: Range<u64>, blocks: &Blocks) -> Heap {
    let (mut heap, mut groups) = (Heap::default(), Vec::new());
    let [mut page, secret] = first_page(memory, libc).unwrap_or_default();
    while page != 0 && page.is_multiple_of(PAGE) && !heap.memory.contains(&page) {
        let words = memory.words::<PAGE_WORDS>(page);
        if words[0] != secret {
            break;
        }
        heap.memory.insert(page..page + PAGE);
        groups.extend(
            words[HEADER_WORDS..]
                .as_chunks()
                .0
                .iter()
                .filter_map(Group::parse),
        );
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
    Some((*code.get(memchr::memmem::find(code.get(..24)?, START)? + START.len())?).into())
}

/// Whether a thread that waits for a futex to change from `value` holds none of musl's locks. Those are
/// the values of a condition or a join, and of a semaphore.
pub fn is_idle_wait(value: u32) -> bool {
    [2, u32::MAX, 1 << 31].contains(&value)
}
