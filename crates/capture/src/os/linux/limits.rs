//! How much memory a process uses, and how much it may.

use recording::Limit;
use std::path::Path;

pub(super) fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}

/// The number after `name` at the start of a line.
pub(super) fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// Anonymous memory, in or out of swap.
pub fn private_bytes(pid: u32) -> Option<u64> {
    let status = read(format!("/proc/{pid}/status"))?;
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
    [machine].into_iter().chain(super::cgroup::limits(pid)).min_by_key(|limit| limit.available)
}

/// How many processes the kernel has killed for want of memory.
pub fn out_of_memory_kills() -> Option<u64> {
    field(&read("/proc/vmstat")?, "oom_kill ")
}

/// Every program that is watched here has more addresses than it can fill.
pub fn address_limit(_pid: u32) -> Option<Limit> {
    None
}
