//! How much memory a process uses, and how much it may.

use super::cgroup;
use super::process::Status;
use super::procfs::{self, number_after};
use super::trace::live_thread;
use procfs_core::VmStat;
use recording::Limit;

/// Anonymous memory, in or out of swap.
pub fn private_bytes(pid: u32) -> Option<u64> {
    // The first thread may have ended.
    private_bytes_by(pid).or_else(|| private_bytes_by(live_thread(pid)))
}

fn private_bytes_by(thread: u32) -> Option<u64> {
    let status = Status::of(thread);
    Some(status.bytes("RssAnon")? + status.bytes("VmSwap").unwrap_or(0))
}

/// The limit that the process will reach first.
pub fn limit(pid: u32) -> Option<Limit> {
    let kibibytes = procfs::text("/proc/meminfo")?;
    let machine = Limit {
        is_cgroup: false,
        total: number_after(&kibibytes, "MemTotal:")? << 10,
        available: number_after(&kibibytes, "MemAvailable:")? << 10,
    };
    [machine]
        .into_iter()
        .chain(cgroup::limits(pid))
        .min_by_key(|limit| limit.available)
}

/// Names the control groups that a process is in.
pub fn group_of(pid: u32) -> Option<String> {
    procfs::text(format!("/proc/{pid}/cgroup"))
}

/// The limit that its groups will reach first.
pub fn group_limit(pid: u32) -> Option<Limit> {
    cgroup::limits(pid)
        .into_iter()
        .min_by_key(|limit| limit.available)
}

/// The soft limits on a process's address space and data size. The largest number is none.
pub fn size_limits(pid: u32) -> Option<[u64; 2]> {
    let limits = procfs::text(format!("/proc/{pid}/limits"))?;
    let address_space = number_after(&limits, "Max address space").unwrap_or(u64::MAX);
    let data_size = number_after(&limits, "Max data size").unwrap_or(u64::MAX);
    Some([address_space, data_size])
}

pub fn locks_memory(pid: u32) -> bool {
    Status::of(pid).bytes("VmLck").is_some_and(|size| size > 0)
}

/// How many processes the kernel has killed for want of memory.
pub fn out_of_memory_kills() -> Option<u64> {
    let VmStat(counts) = procfs::parse("/proc/vmstat")?;
    u64::try_from(*counts.get("oom_kill")?).ok()
}

/// Every program that is watched here has more addresses than it can fill.
pub fn address_limit(_pid: u32, _: &mut crate::os::Gauge) -> std::task::Poll<Option<Limit>> {
    None.into()
}

/// What to do about an error that a limit on unbury itself causes.
pub fn remedy(error: &std::io::Error) -> Option<&'static str> {
    match error.raw_os_error()? {
        libc::EMFILE => Some("raise `ulimit -n` for unbury, which the program may lower again"),
        libc::ENOMEM => Some("raise `ulimit -v` for unbury, which the program may lower again"),
        _ => None,
    }
}
