//! How much memory a process has, and may have.

use super::pe::Mapped;
use super::remote::{ASK, IMAGE_BASE, READ, Remote};
use recording::Limit;
use windows_sys::Win32::System::Memory::MEM_FREE;
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS_EX};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

/// Perfmon's Private Bytes.
pub fn private_bytes(pid: u32) -> Option<u64> {
    let (process, mut counters) = (Remote::open(pid, ASK).ok()?, PROCESS_MEMORY_COUNTERS_EX::default());
    // SAFETY: the call is told the size of the struct.
    unsafe {
        K32GetProcessMemoryInfo(process.raw(), (&raw mut counters).cast(), size_of_val(&counters) as u32)
    };
    // The two are the same on Windows, and Wine has only one.
    Some(counters.PrivateUsage.max(counters.PagefileUsage) as u64).filter(|bytes| *bytes > 0)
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

/// The addresses of a 32-bit process: 2 GiB, or 4 GiB if its executable says that it can handle them.
pub fn address_limit(pid: u32) -> Option<Limit> {
    let process = Remote::open(pid, READ).ok().filter(Remote::is_32_bit)?;
    let executable = Mapped::at(&process, process.environment_word(IMAGE_BASE)?)?;
    let total: u64 = if executable.is_large_address_aware { 4 << 30 } else { 2 << 30 };
    let free = process.runs(0).filter(|(_, pages)| pages.State == MEM_FREE);
    // What lies between the end of an allocation and the next multiple of this can never be used.
    let usable =
        free.map(|(range, _)| range.end.min(total).saturating_sub(range.start.next_multiple_of(1 << 16)));
    let available = usable.sum();
    process.status().is_none().then_some(Limit { is_cgroup: false, total, available })
}

/// Windows kills nothing for want of memory.
pub fn out_of_memory_kills() -> Option<u64> {
    None
}
