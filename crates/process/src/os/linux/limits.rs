//! How much memory a process uses, and how much it may.

use recording::Limit;
use std::path::Path;

pub(super) fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}

/// The number after `name` at the start of a line.
pub(super) fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        line.strip_prefix(name)?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    })
}

/// Anonymous memory, in or out of swap.
pub fn private_bytes(pid: u32) -> Option<u64> {
    let of_thread =
        |id: u32| read(format!("/proc/{id}/status")).filter(|status| status.contains("RssAnon:"));
    // The first thread may have ended.
    let status = of_thread(pid).or_else(|| of_thread(super::trace::live_thread(pid)))?;
    Some((field(&status, "RssAnon:")? + field(&status, "VmSwap:").unwrap_or(0)) << 10)
}

/// The limit that the process will reach first.
pub fn limit(pid: u32) -> Option<Limit> {
    let machine = read("/proc/meminfo")?;
    let machine = Limit {
        is_cgroup: false,
        total: field(&machine, "MemTotal:")? << 10,
        available: field(&machine, "MemAvailable:")? << 10,
    };
    [machine]
        .into_iter()
        .chain(super::cgroup::limits(pid))
        .min_by_key(|limit| limit.available)
}

/// Names the control groups that a process is in.
pub fn group_of(pid: u32) -> Option<String> {
    read(format!("/proc/{pid}/cgroup"))
}

/// The limit that its groups will reach first.
pub fn group_limit(pid: u32) -> Option<Limit> {
    super::cgroup::limits(pid)
        .into_iter()
        .min_by_key(|limit| limit.available)
}

/// The soft limits on a process's address space and data size. The largest number is none.
pub fn size_limits(pid: u32) -> Option<[u64; 2]> {
    let limits = read(format!("/proc/{pid}/limits"))?;
    Some(
        ["Max address space", "Max data size"].map(|name| field(&limits, name).unwrap_or(u64::MAX)),
    )
}

pub fn locks_memory(pid: u32) -> bool {
    read(format!("/proc/{pid}/status"))
        .and_then(|status| field(&status, "VmLck:"))
        .is_some_and(|size| size > 0)
}

/// How many processes the kernel has killed for want of memory.
pub fn out_of_memory_kills() -> Option<u64> {
    field(&read("/proc/vmstat")?, "oom_kill ")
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
