//! How much memory a process has, and may have.

use super::remote::{READ, Remote};
use recording::Limit;
use std::sync::Mutex;
use std::time::Instant;
use windows_sys::Win32::System::Memory::{MEM_COMMIT, MEM_PRIVATE};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS_EX};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

/// Adding up a process's pages may take about this fraction of the time.
const SHARE: u32 = 100;

/// Perfmon's Private Bytes.
pub fn private_bytes(pid: u32) -> Option<u64> {
    let (process, mut counters) = (Remote::open(pid, READ).ok()?, PROCESS_MEMORY_COUNTERS_EX::default());
    // SAFETY: the call is told the size of the struct.
    unsafe {
        K32GetProcessMemoryInfo(process.raw(), (&raw mut counters).cast(), size_of_val(&counters) as u32)
    };
    Some(counters.PrivateUsage as u64).filter(|bytes| *bytes > 0).or_else(|| sum_now_and_then(&process))
}

/// Wine has no such counter, and there each run of pages interrupts the process.
fn sum_now_and_then(process: &Remote) -> Option<u64> {
    static NEXT: Mutex<Option<Instant>> = Mutex::new(None);
    let (start, mut next) = (Instant::now(), NEXT.lock().ok()?);
    next.is_none_or(|next| start >= next).then_some(())?;
    let private = process.runs(0).filter(|(_, pages)| (pages.State, pages.Type) == (MEM_COMMIT, MEM_PRIVATE));
    let bytes = private.map(|(range, _)| range.end - range.start).sum();
    *next = Some(start + start.elapsed() * SHARE);
    Some(bytes).filter(|bytes| *bytes > 0)
}

/// The system's limit on committed memory, at which allocations begin to fail.
pub fn limit(_pid: u32) -> Option<Limit> {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the struct states its own size.
    let known = unsafe { GlobalMemoryStatusEx(&mut status) } != 0;
    known.then_some(Limit {
        is_cgroup: false,
        total: status.ullTotalPageFile,
        available: status.ullAvailPageFile,
    })
}

/// Windows kills nothing for want of memory.
pub fn out_of_memory_kills() -> Option<u64> {
    None
}
