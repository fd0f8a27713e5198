//! The memory limits of a process's control groups, of either version.

use super::container::Root;
use super::files::path_of;
use super::procfs::{self, number_after};
use nix::sys::statfs::{CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, fstatfs};
use procfs_core::process::MountInfo;
use procfs_core::{FromRead, ProcessCGroups};
use recording::Limit;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq)]
enum Version {
    First,
    Second,
}

/// A mount of the groups that can limit memory.
struct Mount {
    version: Version,
    /// The group that is at `point`.
    root: PathBuf,
    point: PathBuf,
}

impl Mount {
    /// Those in the text of a `mountinfo`. A line that cannot be parsed hides no other.
    fn all_in(text: &str) -> Vec<Mount> {
        // A host may have thousands of mounts, and the library copies every option of each.
        let lines = text.lines().filter(|line| line.contains(" - cgroup"));
        lines.filter_map(Mount::parse).collect()
    }

    fn parse(line: &str) -> Option<Mount> {
        let mount = MountInfo::from_line(line).ok()?;
        let version = match mount.fs_type.as_str() {
            "cgroup" if mount.super_options.contains_key("memory") => Version::First,
            "cgroup2" => Version::Second,
            _ => return None,
        };
        Some(Mount {
            version,
            root: mount.root.into(),
            point: mount.mount_point,
        })
    }

    fn seen_by(process: &str) -> Vec<Mount> {
        let text = procfs::text(format!("/proc/{process}/mountinfo"));
        Mount::all_in(&text.unwrap_or_default())
    }
}

/// The group that accounts for a process's memory.
struct Group {
    version: Version,
    path: PathBuf,
}

impl Group {
    /// `membership` is the text of `/proc/PID/cgroup`.
    fn find(membership: &str) -> Option<Group> {
        let ProcessCGroups(groups) = ProcessCGroups::from_read(membership.as_bytes()).ok()?;
        // Where both versions are mounted, the controller belongs to the first if that lists it.
        let first = groups
            .iter()
            .find(|group| group.controllers.iter().any(|name| name == "memory"));
        let (version, group) = match first {
            Some(group) => (Version::First, group),
            None => (
                Version::Second,
                groups.iter().find(|group| group.controllers.is_empty())?,
            ),
        };
        Some(Group {
            version,
            path: PathBuf::from(&group.pathname),
        })
    }
}

/// The limit of the group whose files `read` reads. Its file cache can be dropped, so that is room.
fn group_limit(read: impl Fn(&str) -> Option<String>) -> Option<Limit> {
    let own = first_number(&read, ["memory.max", "memory.limit_in_bytes"])?;
    let used = first_number(&read, ["memory.current", "memory.usage_in_bytes"])?;
    let statistics = read("memory.stat").unwrap_or_default();
    // Version 1 has the figures that include other groups under other names.
    let inherited = number_after(&statistics, "hierarchical_memory_limit ");
    let total = own.min(inherited.unwrap_or(own));
    let mut cache = 0;
    for name in ["inactive_file ", "active_file "] {
        let with_children = number_after(&statistics, &format!("total_{name}"));
        cache += with_children
            .or(number_after(&statistics, name))
            .unwrap_or(0);
    }
    Some(Limit {
        is_cgroup: true,
        total,
        available: total.saturating_sub(used.saturating_sub(cache)),
    })
}

/// The number in a file that each version has its own name for.
fn first_number(read: impl Fn(&str) -> Option<String>, names: [&str; 2]) -> Option<u64> {
    names.iter().find_map(|name| number_after(&read(name)?, ""))
}

/// The folders of a process's memory group and of its parents, as far as some mount shows them.
/// The kernel gives the paths of groups and mounts as the reader's namespace has them.
fn groups(membership: &str, mounts: &[Mount]) -> Vec<PathBuf> {
    let Some(group) = Group::find(membership) else {
        return Vec::new();
    };
    let mut folders = Vec::new();
    for mount in mounts.iter().filter(|mount| mount.version == group.version) {
        let Ok(below) = group.path.strip_prefix(&mount.root) else {
            continue;
        };
        let is_inside = !below.components().any(|part| part == Component::ParentDir);
        if is_inside {
            folders.extend(below.ancestors().map(|part| mount.point.join(part)));
        }
    }
    folders
}

/// Reads a group's file in another root. The process may have mounted anything there, such as a
/// pipe.
fn read_in(root: &Root, path: &Path) -> Option<String> {
    let found = root.find(path)?;
    let kind = fstatfs(&found.handle).ok()?.filesystem_type();
    if kind != CGROUP_SUPER_MAGIC && kind != CGROUP2_SUPER_MAGIC {
        return None;
    }
    procfs::text(path_of(&found.handle))
}

/// Through unbury's own mounts if they show the group, as the host's do, or else through the
/// process's.
pub fn limits(pid: u32) -> Vec<Limit> {
    static OWN_MOUNTS: LazyLock<Vec<Mount>> = LazyLock::new(|| Mount::seen_by("self"));
    let membership = procfs::text(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    let mut own = groups(&membership, &OWN_MOUNTS);
    own.retain(|folder| folder.is_dir());
    if !own.is_empty() {
        return own
            .iter()
            .filter_map(|folder| group_limit(|name| procfs::text(folder.join(name))))
            .collect();
    }
    let Some(root) = Root::foreign(pid) else {
        return Vec::new();
    };
    groups(&membership, &Mount::seen_by(&pid.to_string()))
        .iter()
        .filter_map(|folder| group_limit(|name| read_in(&root, &folder.join(name))))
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
        let limits: Vec<_> = groups("3:cpu:/other\n0::/slice/unit\n", &Mount::all_in(&mounts))
            .iter()
            .filter_map(|folder| group_limit(|name| procfs::text(folder.join(name))))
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
            let mounts = Mount::all_in(&format!("1 2 0:3 {root} /c rw shared:4 - {system}"));
            groups(membership, &mounts)
        };
        let first = "cgroup none rw,cpu,memory";
        let second = "cgroup2 none rw";
        let none: [PathBuf; 0] = [];
        assert_eq!(
            found("4:cpu,memory:/docker/a/b\n0::/x", "/docker/a", first),
            ["/c/b", "/c"].map(PathBuf::from)
        );
        assert_eq!(found("4:cpu,memory:/docker/a\n0::/x", "/", second), none);
        // From a container beside the process's: through its own mount, then through the process's.
        assert_eq!(found("0::/../app", "/", second), none);
        assert_eq!(
            found("0::/../app", "/../app", second),
            [PathBuf::from("/c")]
        );
    }
}
