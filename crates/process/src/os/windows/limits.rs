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

fn memory_counters(process: &Remote) -> PROCESS_MEMORY_COUNTERS_EX {
    let mut counters = PROCESS_MEMORY_COUNTERS_EX::default();
    // SAFETY: the call is told the size of the struct.
    unsafe {
        K32GetProcessMemoryInfo(
            process.raw(),
            (&raw mut counters).cast(),
            size_of_val(&counters) as u32,
        )
    };
    counters
}

/// Whether private bytes are the pages that are committed. Wine counts only those that were written.
pub fn counts_commits(process: &Remote) -> bool {
    memory_counters(process).PrivateUsage != 0
}

/// Perfmon's Private Bytes.
pub fn private_bytes(pid: u32) -> Option<u64> {
    let counters = memory_counters(&Remote::open(pid, ASK).ok()?);
    // The two are the same on Windows, and Wine has only one.
    Some(counters.PrivateUsage.max(counters.PagefileUsage) as u64).filter(|bytes| *bytes > 0)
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

/// The addresses of a 32-bit process: 2 GiB, or 4 GiB if its executable says that it can handle them.
pub fn address_limit(pid: u32, gauge: &mut Gauge) -> Poll<Option<Limit>> {
    let Some(process) = Remote::open(pid, READ).ok().filter(Remote::is_32_bit) else {
        return None.into();
    };
    let executable = process
        .environment_word(IMAGE_BASE)
        .and_then(|base| Mapped::at(&process, base));
    let total: u64 = if executable.is_some_and(|image| image.is_large_address_aware) {
        4 << 30
    } else {
        2 << 30
    };
    let (Gauge { address, mut free }, start) = (std::mem::take(gauge), Instant::now());
    for (index, (range, pages)) in process.runs(address).enumerate() {
        if index >= FEWEST_RUNS && start.elapsed() > LONGEST_COUNT {
            *gauge = Gauge {
                address: range.start,
                free,
            };
            return Poll::Pending;
        }
        // What lies between the end of an allocation and the next multiple of this can never be used.
        let usable = range
            .end
            .min(total)
            .saturating_sub(range.start.next_multiple_of(1 << 16));
        free += if pages.State == MEM_FREE { usable } else { 0 };
    }
    // The list of a process that ends meanwhile is cut short.
    let is_whole = process.runs(0).next().is_some() && process.status().is_none();
    if is_whole {
        Some(Limit {
            is_cgroup: false,
            total,
            available: free,
        })
        .into()
    } else {
        Poll::Pending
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
