//! Reads another process's memory, and finds which pages it has written.

use super::maps::{self, Area};
use super::process::stat_field;
use crate::error::FreezeError;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rangemap::RangeSet;
use scan::Target;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// The smallest page that a kernel may use.
pub const PAGE: u64 = 4096;
/// A mapping this large is checked for being empty before its pages are listed.
const HUGE: u64 = 4 << 30;
/// A shared mapping up to this size is read whole, because its pages may be written and yet absent.
pub const SMALL_SHARED: u64 = 64 << 20;
/// The field of `/proc/PID/stat`.
const BREAK_START: usize = 47;
/// The bits of an entry of `/proc/PID/pagemap`.
pub const PRESENT: u64 = 1 << 63;
pub const SWAPPED: u64 = 1 << 62;
const FILE_OR_SHARED: u64 = 1 << 61;
/// A guard that `madvise` has put into a mapping. It also shows as swapped.
const GUARD: u64 = 1 << 58;
pub const EXCLUSIVE: u64 = 1 << 56;

/// Another process's memory, with a list of its regions as they were when it was opened.
pub struct ProcessMemory {
    id: u32,
    /// Half as fast as `process_vm_readv`. But that waits for a program that handles its own page faults,
    /// and this fails instead.
    file: File,
    /// The pages that are in memory, and so can be read without a fault. It is empty if a sandbox
    /// refuses `process_vm_readv`.
    present: RangeSet<u64>,
    pub(super) areas: Vec<Area>,
    /// Where the heap that `brk` moves begins.
    pub(super) break_start: Option<u64>,
    written: RangeSet<u64>,
}

/// The size of this kernel's pages.
pub fn page_size() -> u64 {
    // SAFETY: the call only reads what the kernel always passes.
    unsafe { libc::getauxval(libc::AT_PAGESZ) }
}

fn may_hold_pointers(area: &Area) -> bool {
    let name = area.name.as_slice();
    // Reading a device's memory can have effects.
    let device = name.starts_with(b"/dev/")
        && !name.starts_with(b"/dev/zero")
        && !name.starts_with(b"/dev/shm/");
    let special = name.starts_with(b"[v") || name.starts_with(b"anon_inode:");
    // A page keeps what was written to it when it is protected. But a file that is only read holds no addresses.
    let is_memory = ["/dev/zero", "/memfd:", "/SYSV"]
        .iter()
        .any(|start| name.starts_with(start.as_bytes()));
    let may_be_written = area.writable
        || if area.shared {
            is_memory
        } else {
            !(area.executable && area.is_file())
        };
    may_be_written && !(device || special || area.is_ledger())
}

/// Passes on the entries of `/proc/PID/pagemap` for `range`, in pieces, each after its first address.
pub fn page_entries(
    pagemap: &File,
    range: Range<u64>,
    mut take: impl FnMut(u64, &[u64]),
) -> io::Result<()> {
    let page = page_size();
    let mut entries = vec![0u64; ((range.end - range.start) / page).min(1 << 16) as usize];
    let mut at = range.start;
    while at < range.end {
        entries.truncate(((range.end - at) / page) as usize);
        pagemap.read_exact_at(bytemuck::cast_slice_mut(&mut entries), at / page * 8)?;
        take(at, &entries);
        at += entries.len() as u64 * page;
    }
    Ok(())
}

/// Adds the runs of `entries` that are `wanted` to `set`. The first is for the page at `start`.
pub fn add_runs(
    set: &mut RangeSet<u64>,
    start: u64,
    entries: &[u64],
    wanted: impl Fn(u64) -> bool,
) {
    let mut at = start;
    for run in entries.chunk_by(|a, b| wanted(*a) == wanted(*b)) {
        let end = at + run.len() as u64 * page_size();
        if wanted(run[0]) {
            set.insert(at..end);
        }
        at = end;
    }
}

impl ProcessMemory {
    /// Opens the memory of process `pid` for reading at least `_range`. One file lists all regions.
    pub fn open_part(pid: u32, _range: Range<u64>) -> io::Result<Self> {
        Self::open(pid)
    }

    /// `id` is any live thread of the process.
    pub(super) fn open(id: u32) -> io::Result<Self> {
        let areas = maps::read(id)?;
        let size = |range: &Range<u64>| range.end - range.start;
        let any_huge = areas
            .iter()
            .any(|area| may_hold_pointers(area) && size(&area.range) >= HUGE);
        let untouched = if any_huge {
            maps::untouched(id)?
        } else {
            Vec::new()
        };
        let pagemap = File::open(format!("/proc/{id}/pagemap"));
        let break_start = stat_field(id, BREAK_START).and_then(|address| address.parse().ok());
        let file = File::open(format!("/proc/{id}/mem"))?;
        let (present, written) = Default::default();
        let mut memory = ProcessMemory {
            id,
            file,
            present,
            areas: Vec::new(),
            break_start,
            written,
        };
        for area in areas.iter().filter(|area| {
            may_hold_pointers(area) && untouched.binary_search(&area.range.start).is_err()
        }) {
            let is_listed = pagemap
                .as_ref()
                .is_ok_and(|pagemap| memory.list_pages(pagemap, area).is_ok());
            let is_read_whole = area.shared && size(&area.range) <= SMALL_SHARED;
            if is_read_whole || area.writable && !is_listed {
                memory.written.insert(area.range.clone());
            }
        }
        memory.areas = areas;
        if memory
            .present
            .first()
            .is_some_and(|first| memory.read_some(first.start, &mut [0]).is_err())
        {
            memory.present.clear();
        }
        memory.probe()?;
        Ok(memory)
    }

    fn list_pages(&mut self, pagemap: &File, area: &Area) -> io::Result<()> {
        let holds_data = |entry| {
            entry & (PRESENT | SWAPPED) != 0
                && entry & GUARD == 0
                && (area.shared || entry & FILE_OR_SHARED == 0)
        };
        page_entries(pagemap, area.range.clone(), |start, entries| {
            add_runs(&mut self.written, start, entries, holds_data);
            // Only the file reads a page that is protected.
            add_runs(&mut self.present, start, entries, |entry| {
                entry & PRESENT != 0 && area.readable
            });
        })
    }

    fn probe(&self) -> io::Result<()> {
        let area = self
            .areas
            .iter()
            .find(|area| area.readable && area.writable && !area.is_file());
        match self.read_some(area.ok_or(io::ErrorKind::NotFound)?.range.start, &mut [0])? {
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
        Ok(process_vm_readv(
            Pid::from_raw(self.id as i32),
            &mut [IoSliceMut::new(&mut bytes[..len])],
            &remote,
        )?)
    }

    /// Takes `more` addresses for written, and `fewer` for never written.
    pub(super) fn amend_written(&mut self, more: Vec<Range<u64>>, fewer: Vec<Range<u64>>) {
        self.written.extend(more);
        scan::ranges::remove(&mut self.written, fewer);
    }

    /// Makes `range` the heap that `brk` moves, where the kernel does not know that one.
    pub(super) fn set_heap(&mut self, range: Range<u64>) {
        let split = |area: Area| {
            let [start, end] = [range.start, range.end.max(range.start)]
                .map(|at| at.clamp(area.range.start, area.range.end));
            let part = |range, name: &[u8]| Area {
                range,
                name: name.into(),
                ..area
            };
            let parts = [
                part(area.range.start..start, &area.name),
                Area {
                    executable: false,
                    ..part(start..end, b"[heap]")
                },
                part(end..area.range.end, &area.name),
            ];
            parts.into_iter().filter(|part| !part.range.is_empty())
        };
        (self.areas, self.break_start) = (
            std::mem::take(&mut self.areas)
                .into_iter()
                .flat_map(split)
                .collect(),
            None,
        );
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
            let len = self
                .read_some(address, rest)
                .ok()
                .filter(|len| *len > 0)
                .unwrap_or_else(|| {
                    let unreadable = rest.len().min((PAGE - address % PAGE) as usize);
                    rest[..unreadable].fill(0);
                    unreadable
                });
            (address, rest) = (address.wrapping_add(len as u64), &mut rest[len..]);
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

/// An empty vector for a table that is read at random. On huge pages that is several times as fast.
pub fn large_table<T>(capacity: usize) -> Vec<T> {
    const HUGE_PAGE: usize = 2 << 20;
    let mut table = Vec::new();
    if crate::allocator::try_reserve_exact(&mut table, capacity).is_ok()
        && capacity * size_of::<T>() >= 2 * HUGE_PAGE
    {
        let start = table.as_ptr() as usize & !(page_size() as usize - 1);
        // SAFETY: this advice changes no contents.
        unsafe {
            libc::madvise(
                start as *mut _,
                capacity * size_of::<T>(),
                libc::MADV_HUGEPAGE,
            )
        };
    }
    table
}
