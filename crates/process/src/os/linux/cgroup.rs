//! The memory limits of a process's control groups, of either version.

use super::container::{Found, Root, path_of};
use super::limits::{field, read};
use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, fstatfs};
use recording::Limit;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

/// The limit of the group whose files `read` reads. Its file cache can be dropped, so that is room.
fn group_limit(read: impl Fn(&str) -> Option<String>) -> Option<Limit> {
    let number = |names: [&str; 2]| names.iter().find_map(|name| field(&read(name)?, ""));
    let (own, used) = (
        number(["memory.max", "memory.limit_in_bytes"])?,
        number(["memory.current", "memory.usage_in_bytes"])?,
    );
    let statistics = read("memory.stat").unwrap_or_default();
    // Version 1 has the figures that include other groups under other names.
    let total = own.min(field(&statistics, "hierarchical_memory_limit ").unwrap_or(own));
    let figure =
        |name: &&str| field(&statistics, &format!("total_{name}")).or(field(&statistics, name));
    let cache: u64 = ["inactive_file ", "active_file "]
        .iter()
        .filter_map(figure)
        .sum();
    Some(Limit {
        is_cgroup: true,
        total,
        available: total.saturating_sub(used.saturating_sub(cache)),
    })
}

/// The folders of a process's memory group and of its parents, as far as some mount shows them.
/// `membership` is the text of `/proc/PID/cgroup`, and `mounts` that of a `mountinfo`. The kernel gives
/// the paths in both as the reader's namespace has them.
fn groups(membership: &str, mounts: &str) -> Vec<PathBuf> {
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let lines = || {
        membership
            .lines()
            .filter_map(|line| line.split_once(':')?.1.split_once(':'))
    };
    let first_version = lines().find(|(controllers, _)| has_memory(controllers));
    let Some((_, group)) =
        first_version.or_else(|| lines().find(|(controllers, _)| controllers.is_empty()))
    else {
        return Vec::new();
    };
    let through = |line: &str| {
        let (place, system) = line.split_once(" - ")?;
        let fits = match Vec::from_iter(system.split(' '))[..] {
            ["cgroup", _, options] => has_memory(options),
            ["cgroup2", ..] => first_version.is_none(),
            _ => false,
        };
        let mut place = place.split(' ').skip(3);
        let (below, point) = (
            Path::new(group).strip_prefix(place.next()?).ok()?,
            Path::new(place.next()?),
        );
        let is_inside = !below.components().any(|part| part == Component::ParentDir);
        (fits && is_inside).then(|| {
            below
                .ancestors()
                .map(|part| point.join(part))
                .collect::<Vec<_>>()
        })
    };
    mounts.lines().filter_map(through).flatten().collect()
}

/// Through unbury's own mounts if they show the group, as the host's do, or else through the process's.
pub fn limits(pid: u32) -> Vec<Limit> {
    static OWN: LazyLock<String> =
        LazyLock::new(|| read("/proc/self/mountinfo").unwrap_or_default());
    let membership = read(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    let own = Vec::from_iter(
        groups(&membership, &OWN)
            .into_iter()
            .filter(|folder| folder.is_dir()),
    );
    let Some(root) = own.is_empty().then(|| Root::foreign(pid)).flatten() else {
        return own
            .iter()
            .filter_map(|folder| group_limit(|name| read(folder.join(name))))
            .collect();
    };
    let limit = |folder: &PathBuf| {
        // The process may have mounted anything there, such as a pipe.
        let is_genuine = |found: &Found| {
            let kind = fstatfs(&found.handle).map(|system| system.filesystem_type());
            kind.is_ok_and(|kind| [CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC].contains(&kind))
        };
        group_limit(|name| {
            read(path_of(
                &root.find(&folder.join(name)).filter(is_genuine)?.handle,
            ))
        })
    };
    let mounts = read(format!("/proc/{pid}/mountinfo")).unwrap_or_default();
    groups(&membership, &mounts)
        .iter()
        .filter_map(limit)
        .collect()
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
            (
                "memory.stat",
                "anon 600\ninactive_file 200\nactive_file 100\n",
            ),
        ] {
            std::fs::write(mount.path().join("slice").join(name), text).unwrap();
        }
        let mounts = format!("1 2 0:3 / {} rw - cgroup2 none rw", mount.path().display());
        let limits: Vec<_> = groups("3:cpu:/other\n0::/slice/unit\n", &mounts)
            .iter()
            .filter_map(|folder| group_limit(|name| read(folder.join(name))))
            .collect();
        assert_eq!(
            limits,
            [Limit {
                is_cgroup: true,
                total: 1000,
                available: 400
            }]
        );
    }

    #[test]
    fn a_mount_counts_only_if_the_group_is_below_its_root() {
        let found = |membership, root, system| {
            groups(
                membership,
                &format!("1 2 0:3 {root} /c rw shared:4 - {system}"),
            )
        };
        let (first, second, none) = (
            "cgroup none rw,cpu,memory",
            "cgroup2 none rw",
            [""; 0].map(PathBuf::from),
        );
        assert_eq!(
            found("4:cpu,memory:/docker/a/b\n0::/x", "/docker/a", first),
            ["/c/b", "/c"].map(PathBuf::from)
        );
        assert_eq!(found("4:cpu,memory:/docker/a\n0::/x", "/", second), none);
        // From a container beside the process's, through its own mount and through that of the process.
        assert_eq!(found("0::/../app", "/", second), none);
        assert_eq!(
            found("0::/../app", "/../app", second),
            [PathBuf::from("/c")]
        );
    }
}
