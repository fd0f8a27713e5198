//! Pages: their size, and what `/proc/PID/pagemap` says of each.

use rangemap::RangeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// The smallest page that a kernel may use.
pub const PAGE: u64 = 4096;

/// The bits of an entry of `/proc/PID/pagemap`.
pub const PRESENT: u64 = 1 << 63;
pub const SWAPPED: u64 = 1 << 62;
pub const FILE_OR_SHARED: u64 = 1 << 61;
/// A guard that `madvise` has put into a mapping. It also shows as swapped.
pub const GUARD: u64 = 1 << 58;
pub const EXCLUSIVE: u64 = 1 << 56;

/// How many entries are read at a time, which bounds the buffer for a large mapping.
const ENTRIES_AT_ONCE: u64 = 1 << 16;

/// The size of this kernel's pages.
pub fn page_size() -> u64 {
    // SAFETY: the call only reads what the kernel always passes.
    unsafe { libc::getauxval(libc::AT_PAGESZ) }
}

/// Passes on the entries for `range`, in pieces, each after its first address.
pub fn page_entries(
    pagemap: &File,
    range: Range<u64>,
    mut take: impl FnMut(u64, &[u64]),
) -> io::Result<()> {
    let page = page_size();
    let count = (range.end - range.start) / page;
    let mut entries = vec![0u64; count.min(ENTRIES_AT_ONCE) as usize];
    let mut address = range.start;
    while address < range.end {
        entries.truncate(((range.end - address) / page) as usize);
        let offset = address / page * size_of::<u64>() as u64;
        pagemap.read_exact_at(bytemuck::cast_slice_mut(&mut entries), offset)?;
        take(address, &entries);
        address += entries.len() as u64 * page;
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
    let mut run_start = start;
    for run in entries.chunk_by(|a, b| wanted(*a) == wanted(*b)) {
        let run_end = run_start + run.len() as u64 * page_size();
        if wanted(run[0]) {
            set.insert(run_start..run_end);
        }
        run_start = run_end;
    }
}

/// An empty vector for a table that is read at random. On huge pages that is several times as fast.
pub fn large_table<T>(capacity: usize) -> Vec<T> {
    const HUGE_PAGE: usize = 2 << 20;
    let mut table = Vec::new();
    if crate::allocator::try_reserve_exact(&mut table, capacity).is_err() {
        return table;
    }
    let len = capacity * size_of::<T>();
    // Wherever it starts, it then holds a whole one.
    if len >= 2 * HUGE_PAGE {
        let start = table.as_ptr() as usize & !(page_size() as usize - 1);
        // SAFETY: this advice changes no contents.
        unsafe { libc::madvise(start as *mut _, len, libc::MADV_HUGEPAGE) };
    }
    table
}
