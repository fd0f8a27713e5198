//! Reads another process's memory, and finds which pages it has written.

mod pages;

pub use pages::{
    EXCLUSIVE, PAGE, PRESENT, SWAPPED, add_runs, large_table, page_entries, page_size,
};

use super::maps::{self, Area};
use super::process::stat_field;
use crate::error::FreezeError;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use pages::{FILE_OR_SHARED, GUARD};
use rangemap::RangeSet;
use scan::Target;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// A mapping this large is checked for being empty before its pages are listed.
const HUGE: u64 = 4 << 30;
/// A shared mapping up to this size is read whole, because its pages may be written and yet absent.
pub const SMALL_SHARED: u64 = 64 << 20;
/// The field of `/proc/PID/stat` that says where the heap that `brk` moves begins.
const BREAK_START: usize = 47;

/// Another process's memory, with a list of its regions as they were when it was opened.
pub struct ProcessMemory {
    id: u32,
    /// Half as fast as `process_vm_readv`. But that waits for a program that handles its own page
    /// faults, and this fails instead.
    file: File,
    /// The pages that are in memory, and so can be read without a fault. It is empty if a sandbox
    /// refuses `process_vm_readv`.
    present: RangeSet<u64>,
    pub(super) areas: Vec<Area>,
    /// Where the heap that `brk` moves begins.
    pub(super) break_start: Option<u64>,
    written: RangeSet<u64>,
}

fn may_hold_pointers(area: &Area) -> bool {
    let name = area.name.as_slice();
    // Reading a device's memory can have effects.
    let is_device = name.starts_with(b"/dev/")
        && !name.starts_with(b"/dev/zero")
        && !name.starts_with(b"/dev/shm/");
    let is_kernels = name.starts_with(b"[v") || name.starts_with(b"anon_inode:");
    may_be_written(area) && !is_device && !is_kernels && !area.is_ledger()
}

/// A page keeps what was written to it when it is protected. But a file that is only read holds no
/// addresses.
fn may_be_written(area: &Area) -> bool {
    /// What the kernel calls shared memory that is no real file.
    const MEMORY: [&[u8]; 3] = [b"/dev/zero", b"/memfd:", b"/SYSV"];
    if area.writable {
        return true;
    }
    if area.shared {
        return MEMORY.iter().any(|start| area.name.starts_with(start));
    }
    let is_files_code = area.executable && area.is_file();
    !is_files_code
}

/// The parts of `area` before, in and after the `heap`, as far as it has them.
fn split_at_heap(area: &Area, heap: &Range<u64>) -> impl Iterator<Item = Area> + use<> {
    let start = heap.start.clamp(area.range.start, area.range.end);
    let end = heap.end.clamp(start, area.range.end);
    let before = Area {
        range: area.range.start..start,
        name: area.name.clone(),
        ..*area
    };
    let inside = Area {
        range: start..end,
        name: b"[heap]".into(),
        executable: false,
        ..*area
    };
    let after = Area {
        range: end..area.range.end,
        name: area.name.clone(),
        ..*area
    };
    [before, inside, after]
        .into_iter()
        .filter(|part| !part.range.is_empty())
}

impl ProcessMemory {
    /// Opens the memory of process `pid` for reading at least `_range`. One file lists all regions.
    pub fn open_part(pid: u32, _range: Range<u64>) -> io::Result<Self> {
        Self::open(pid)
    }

    /// `id` is any live thread of the process.
    pub(super) fn open(id: u32) -> io::Result<Self> {
        let areas = maps::read(id)?;
        let any_huge = areas
            .iter()
            .any(|area| may_hold_pointers(area) && area.size() >= HUGE);
        let untouched = if any_huge {
            maps::untouched(id)?
        } else {
            Vec::new()
        };
        let pagemap = File::open(format!("/proc/{id}/pagemap"));
        let break_start = stat_field(id, BREAK_START).and_then(|address| address.parse().ok());
        let file = File::open(format!("/proc/{id}/mem"))?;
        let mut memory = ProcessMemory {
            id,
            file,
            present: RangeSet::new(),
            areas: Vec::new(),
            break_start,
            written: RangeSet::new(),
        };
        for area in &areas {
            let is_untouched = untouched.binary_search(&area.range.start).is_ok();
            if is_untouched || !may_hold_pointers(area) {
                continue;
            }
            let is_listed = pagemap
                .as_ref()
                .is_ok_and(|pagemap| memory.list_pages(pagemap, area).is_ok());
            let is_read_whole = area.shared && area.size() <= SMALL_SHARED;
            if is_read_whole || (area.writable && !is_listed) {
                memory.written.insert(area.range.clone());
            }
        }
        memory.areas = areas;
        let is_fast_way_refused = memory
            .present
            .first()
            .is_some_and(|first| memory.read_some(first.start, &mut [0]).is_err());
        if is_fast_way_refused {
            memory.present.clear();
        }
        memory.probe()?;
        Ok(memory)
    }

    fn list_pages(&mut self, pagemap: &File, area: &Area) -> io::Result<()> {
        let holds_data = |entry| {
            let exists = entry & (PRESENT | SWAPPED) != 0 && entry & GUARD == 0;
            // In a private mapping, a page that is still the file's has not been written.
            let may_be_changed = area.shared || entry & FILE_OR_SHARED == 0;
            exists && may_be_changed
        };
        page_entries(pagemap, area.range.clone(), |start, entries| {
            add_runs(&mut self.written, start, entries, holds_data);
            // Only the file reads a page that is protected.
            add_runs(&mut self.present, start, entries, |entry| {
                entry & PRESENT != 0 && area.readable
            });
        })
    }

    /// Reads one byte that any live process has.
    fn probe(&self) -> io::Result<()> {
        let area = self
            .areas
            .iter()
            .find(|area| area.readable && area.writable && !area.is_file())
            .ok_or(io::ErrorKind::NotFound)?;
        match self.read_some(area.range.start, &mut [0])? {
            0 => Err(io::ErrorKind::NotFound.into()),
            _ => Ok(()),
        }
    }

    /// Reads of a process that has died give zeros, which would make everything look lost.
    pub(super) fn check_alive(&self) -> Result<(), FreezeError> {
        self.probe().map_err(|_| FreezeError::Died)
    }

    fn read_some(&self, address: u64, bytes: &mut [u8]) -> io::Result<usize> {
        let Some(present) = self.present.get(&address) else {
            return self.file.read_at(bytes, address);
        };
        let len = bytes.len().min((present.end - address) as usize);
        let remote = [RemoteIoVec {
            base: address as usize,
            len,
        }];
        let mut local = [IoSliceMut::new(&mut bytes[..len])];
        let thread = Pid::from_raw(self.id as i32);
        Ok(process_vm_readv(thread, &mut local, &remote)?)
    }

    /// Takes `more` addresses for written, and `fewer` for never written.
    pub(super) fn amend_written(&mut self, more: Vec<Range<u64>>, fewer: Vec<Range<u64>>) {
        self.written.extend(more);
        scan::ranges::remove(&mut self.written, fewer);
    }

    /// Makes `range` the heap that `brk` moves, where the kernel does not know that one.
    pub(super) fn set_heap(&mut self, range: Range<u64>) {
        let parts = self
            .areas
            .iter()
            .flat_map(|area| split_at_heap(area, &range));
        self.areas = parts.collect();
        self.break_start = None;
    }

    /// The mapping that holds `address`.
    pub(super) fn area(&self, address: u64) -> Option<&Area> {
        let index = self.areas.partition_point(|area| area.range.end <= address);
        self.areas
            .get(index)
            .filter(|area| area.range.contains(&address))
    }
}

impl Target for ProcessMemory {
    fn read(&self, mut address: u64, words: &mut [u64]) {
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(words);
        while !rest.is_empty() {
            let len = match self.read_some(address, rest) {
                Ok(len @ 1..) => len,
                // The rest of a page that cannot be read counts as zeros.
                _ => {
                    let unreadable = rest.len().min((PAGE - address % PAGE) as usize);
                    rest[..unreadable].fill(0);
                    unreadable
                }
            };
            address = address.wrapping_add(len as u64);
            rest = &mut rest[len..];
        }
    }

    fn written(&self) -> &RangeSet<u64> {
        &self.written
    }

    fn is_constant(&self, address: u64) -> bool {
        self.area(address)
            .is_some_and(|area| area.is_file() && area.readable && !area.shared)
    }

    fn block_size(&self, address: u64) -> Option<u64> {
        super::glibc::block_size(self, address)
    }

    fn is_saved_stack_pointer(&self, place: u64, stack_pointer: u64) -> bool {
        super::fibers::is_saved_stack_pointer(self, place, stack_pointer)
    }

    fn is_code(&self, address: u64) -> bool {
        self.area(address)
            .is_some_and(|area| area.is_file() && area.executable)
    }
}
