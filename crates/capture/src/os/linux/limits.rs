//! How much memory a process uses, and how much it may.

use recording::Limit;
use std::path::{Path, PathBuf};

fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}

/// The number after `name` at the start of a line.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

/// Anonymous memory, in or out of swap.
pub fn private_bytes(pid: u32) -> Option<u64> {
    let status = read(format!("/proc/{pid}/status"))?;
    Some((field(&status, "RssAnon:")? + field(&status, "VmSwap:").unwrap_or(0)) << 10)
}

/// The limit of one control group, of either version. Its file cache can be dropped, so that is room.
fn group_limit(folder: &Path) -> Option<Limit> {
    let number = |names: [&str; 2]| names.iter().find_map(|name| field(&read(folder.join(name))?, ""));
    let (total, used) = (
        number(["memory.max", "memory.limit_in_bytes"])?,
        number(["memory.current", "memory.usage_in_bytes"])?,
    );
    let statistics = read(folder.join("memory.stat")).unwrap_or_default();
    let cache: u64 =
        ["inactive_file ", "active_file "].iter().filter_map(|name| field(&statistics, name)).sum();
    Some(Limit { is_cgroup: true, total, available: total.saturating_sub(used.saturating_sub(cache)) })
}

/// The folders of the memory control groups in the text of `/proc/PID/cgroup`, and their parents.
fn groups(membership: &str, mount: &Path) -> Vec<PathBuf> {
    let group = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let base = if controllers.is_empty() {
            mount.into()
        } else {
            mount.join(controllers.split(',').find(|name| *name == "memory")?)
        };
        Some(
            Path::new(path.trim_start_matches('/'))
                .ancestors()
                .map(|part| base.join(part))
                .collect::<Vec<_>>(),
        )
    };
    membership.lines().filter_map(group).flatten().collect()
}

/// The limit that the process will reach first.
pub fn limit(pid: u32) -> Option<Limit> {
    let machine = read("/proc/meminfo")?;
    let machine = Limit {
        is_cgroup: false,
        total: field(&machine, "MemTotal:")? << 10,
        available: field(&machine, "MemAvailable:")? << 10,
    };
    let groups = groups(&read(format!("/proc/{pid}/cgroup"))?, Path::new("/sys/fs/cgroup"));
    [machine]
        .into_iter()
        .chain(groups.iter().filter_map(|folder| group_limit(folder)))
        .min_by_key(|limit| limit.available)
}

/// How many processes the kernel has killed for want of memory.
pub fn out_of_memory_kills() -> Option<u64> {
    field(&read("/proc/vmstat")?, "oom_kill ")
}

/// Every program that is watched here has more addresses than it can fill.
pub fn address_limit(_pid: u32, _: &mut crate::os::Gauge) -> std::task::Poll<Option<Limit>> {
    None.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_groups_limit_counts_and_its_cache_is_room() {
        let mount = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(mount.path().join("slice/unit")).unwrap();
        for (name, text) in [
            ("unit/memory.max", "max\n"),
            ("unit/memory.current", "5\n"),
            ("memory.max", "1000\n"),
            ("memory.current", "900\n"),
            ("memory.stat", "anon 600\ninactive_file 200\nactive_file 100\n"),
        ] {
            std::fs::write(mount.path().join("slice").join(name), text).unwrap();
        }
        let limits: Vec<_> = groups("3:cpu:/other\n0::/slice/unit\n", mount.path())
            .iter()
            .filter_map(|folder| group_limit(folder))
            .collect();
        assert_eq!(limits, [Limit { is_cgroup: true, total: 1000, available: 400 }]);
    }
}
