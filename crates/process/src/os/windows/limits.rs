//! How much memory a process has, and may have.

use super::pe::Mapped;
use super::remote::{ASK, IMAGE_BASE, READ, Remote};
use crate::os::Gauge;
use recording::Limit;
use std::task::Poll;
use std::time::{Duration, Instant};
use windows_sys::Win32::System::Memory::MEM_FREE;
use windows_sys::Win32::System::ProcessStatus::{
    K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS_EX,
};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

/// One step of a count of free addresses looks at so many runs of pages, and at more for so long.
const FEWEST_RUNS: usize = 512;
const LONGEST_COUNT: Duration = Duration::from_millis(20);
/// Allocations start at multiples of this, so what lies between the end of one and the next
/// multiple can never be used.
const GRANULE: u64 = 1 << 16;

fn memory_counters(process: &Remote) -> PROCESS_MEMORY_COUNTERS_EX {
    let mut counters = PROCESS_MEMORY_COUNTERS_EX::default();
    let len = size_of_val(&counters) as u32;
    // SAFETY: the call is told the size of the struct.
    unsafe { K32GetProcessMemoryInfo(process.raw(), (&raw mut counters).cast(), len) };
    counters
}

/// Whether private bytes are the pages that are committed. Wine counts only those that were
/// written.
pub fn counts_commits(process: &Remote) -> bool {
    memory_counters(process).PrivateUsage != 0
}

/// Perfmon's Private Bytes.
pub fn private_bytes(pid: u32) -> Option<u64> {
    let counters = memory_counters(&Remote::open(pid, ASK).ok()?);
    // The two are the same on Windows, and Wine has only one.
    let bytes = counters.PrivateUsage.max(counters.PagefileUsage) as u64;
    (bytes > 0).then_some(bytes)
}

/// The system's limit on committed memory, at which allocations begin to fail.
pub fn limit(_pid: u32) -> Option<Limit> {
    let mut status = MEMORYSTATUSEX {
        dwLength: size_of::<MEMORYSTATUSEX>() as u32,
        ..Default::default()
    };
    // SAFETY: the struct states its own size.
    let known = unsafe { GlobalMemoryStatusEx(&mut status) } != 0;
    known.then_some(Limit {
        is_cgroup: false,
        total: status.ullTotalPageFile,
        available: status.ullAvailPageFile,
    })
}

/// The limit that a 32-bit process's addresses set. Counting the free ones may take several calls,
/// between which `gauge` keeps the place.
pub fn address_limit(pid: u32, gauge: &mut Gauge) -> Poll<Option<Limit>> {
    let Some(process) = Remote::open(pid, READ).ok().filter(Remote::is_32_bit) else {
        return Poll::Ready(None);
    };
    let total = address_space(&process);
    let Gauge { address, mut free } = std::mem::take(gauge);
    let start = Instant::now();
    for (index, (range, pages)) in process.runs(address).enumerate() {
        if index >= FEWEST_RUNS && start.elapsed() > LONGEST_COUNT {
            *gauge = Gauge {
                address: range.start,
                free,
            };
            return Poll::Pending;
        }
        if pages.State == MEM_FREE {
            let first_usable = range.start.next_multiple_of(GRANULE);
            free += range.end.min(total).saturating_sub(first_usable);
        }
    }
    // The list of a process that ends meanwhile is cut short.
    let is_whole = process.runs(0).next().is_some() && process.status().is_none();
    if !is_whole {
        return Poll::Pending;
    }
    Poll::Ready(Some(Limit {
        is_cgroup: false,
        total,
        available: free,
    }))
}

/// A 32-bit process has 2 GiB of addresses, or 4 GiB if its executable says that it can handle
/// them.
fn address_space(process: &Remote) -> u64 {
    let base = process.environment_word(IMAGE_BASE);
    let executable = base.and_then(|base| Mapped::at(process, base));
    if executable.is_some_and(|image| image.is_large_address_aware) {
        4 << 30
    } else {
        2 << 30
    }
}

/// Windows has no control groups, and kills nothing when a job is full.
pub fn group_of(_pid: u32) -> Option<String> {
    None
}

/// Windows has no control groups.
pub fn group_limit(_pid: u32) -> Option<Limit> {
    None
}

/// Windows has no limits that a shell passes on.
pub fn size_limits(_pid: u32) -> Option<[u64; 2]> {
    None
}

/// Windows kills nothing for want of memory.
pub fn out_of_memory_kills() -> Option<u64> {
    None
}

/// Windows has no limits that a shell passes on.
pub fn remedy(_: &std::io::Error) -> Option<&'static str> {
    None
}
