//! Reads another process's memory.

use super::crt;
use super::remote::{READ, Remote};
use rangemap::RangeSet;
use scan::{Block, Target};
use std::io;
use std::ops::Range;
use windows_sys::Win32::System::Memory::*;

const PAGE: u64 = 4096;
/// A larger view of a file or a section is not read: nothing says which of its pages were written,
/// and reading them all could take hours.
const LARGEST_VIEW: u64 = 64 << 20;

const WRITABLE: u32 =
    PAGE_READWRITE | PAGE_WRITECOPY | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
const EXECUTABLE: u32 =
    PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
/// Touching a guard page disarms it, and the others are a device's memory.
const UNTOUCHABLE: u32 = PAGE_NOACCESS | PAGE_GUARD | PAGE_NOCACHE | PAGE_WRITECOMBINE;

/// A run of committed pages that are alike.
pub struct Area {
    pub range: Range<u64>,
    /// The start of the allocation that it is part of.
    pub allocation: u64,
    /// `MEM_PRIVATE`, `MEM_IMAGE` or `MEM_MAPPED`.
    pub kind: u32,
    protection: u32,
}

impl Area {
    fn may_hold_pointers(&self) -> bool {
        if !self.may_be_read() {
            return false;
        }
        let is_large_view =
            self.kind == MEM_MAPPED && self.range.end - self.allocation > LARGEST_VIEW;
        let is_writable = self.protection & WRITABLE != 0;
        // A private page may have been written before it was made read-only.
        self.kind == MEM_PRIVATE || (is_writable && !is_large_view)
    }

    fn may_be_read(&self) -> bool {
        self.protection & UNTOUCHABLE == 0
    }
}

/// Another process's memory, with a list of its regions as they were when it was opened.
pub struct ProcessMemory {
    pub(super) process: Remote,
    /// In the order of their addresses.
    pub(super) areas: Vec<Area>,
    written: RangeSet<u64>,
}

impl ProcessMemory {
    /// Opens the memory of process `pid` for reading at least `range`.
    ///
    /// Each region takes a call to list, and a process has hundreds. Where those calls are slow,
    /// listing them all would hold up the recorder for seconds.
    pub fn open_part(pid: u32, range: Range<u64>) -> io::Result<Self> {
        Ok(Self::part_of(Remote::open(pid, READ)?, range))
    }

    pub(super) fn of(process: Remote) -> Self {
        Self::part_of(process, 0..u64::MAX)
    }

    fn part_of(process: Remote, wanted: Range<u64>) -> Self {
        let committed = process
            .runs(wanted.start)
            .take_while(|(range, _)| range.start < wanted.end)
            .filter(|(_, pages)| pages.State == MEM_COMMIT);
        let areas: Vec<_> = committed
            .map(|(range, pages)| Area {
                range,
                allocation: pages.AllocationBase as u64,
                kind: pages.Type,
                protection: pages.Protect,
            })
            .collect();
        let written = areas
            .iter()
            .filter(|area| area.may_hold_pointers())
            .map(|area| area.range.clone())
            .collect();
        ProcessMemory {
            process,
            areas,
            written,
        }
    }

    /// The area that `address` is in.
    pub(super) fn area(&self, address: u64) -> Option<&Area> {
        let below = self.areas.partition_point(|area| area.range.end <= address);
        let next = self.areas.get(below)?;
        next.range.contains(&address).then_some(next)
    }

    /// Each allocation, from its start to the end of its last committed page, and its kind.
    pub fn allocations(&self) -> impl Iterator<Item = (Range<u64>, u32)> + '_ {
        let groups = self.areas.chunk_by(|a, b| a.allocation == b.allocation);
        groups.map(|areas| {
            let first = &areas[0];
            let last = &areas[areas.len() - 1];
            (first.allocation..last.range.end, first.kind)
        })
    }

    fn is_in_image(&self, address: u64, wanted: impl Fn(u32) -> bool) -> bool {
        self.area(address)
            .is_some_and(|area| area.kind == MEM_IMAGE && wanted(area.protection))
    }
}

impl Target for ProcessMemory {
    fn read(&self, address: u64, words: &mut [u64]) {
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(words);
        // A read that fails anywhere fails as a whole, so each area is read by itself.
        let mut start = address;
        while !rest.is_empty() {
            let area = self.area(start).filter(|area| area.may_be_read());
            let end = match area {
                Some(area) => area.range.end,
                None => (start | (PAGE - 1)).saturating_add(1),
            };
            // At the very last address, `end` cannot be beyond it.
            let len = (end - start).max(1) as usize;
            let (part, later) = rest.split_at_mut(len.min(rest.len()));
            if area.is_none() || !self.process.read_into(start, part) {
                part.fill(0);
            }
            start = end;
            rest = later;
        }
    }

    fn written(&self) -> &RangeSet<u64> {
        &self.written
    }

    fn word_len(&self) -> u64 {
        self.process.word_len
    }

    fn is_constant(&self, address: u64) -> bool {
        self.is_in_image(address, |protection| {
            protection & (WRITABLE | EXECUTABLE) == 0
        })
    }

    fn is_code(&self, address: u64) -> bool {
        self.is_in_image(address, |protection| protection & EXECUTABLE != 0)
    }

    fn wrapping(&self, block: Block) -> Option<(u64, u64)> {
        crt::debug_wrapping(self, block)
    }

    fn is_aligned_start(&self, block: Block, pointer: u64) -> bool {
        crt::is_aligned_start(self, block, pointer)
    }
}

/// An empty table with this capacity.
pub fn large_table<T>(capacity: usize) -> Vec<T> {
    let mut table = Vec::new();
    // The capacity is an estimate from the ledger, which may have been scribbled on.
    let _ = crate::allocator::try_reserve_exact(&mut table, capacity);
    table
}
