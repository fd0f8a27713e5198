//! Gets a handle for the very file behind a mapping, whatever has become of its path.

use crate::os::linux::container::Root;
use crate::os::linux::files::locate;
use crate::os::linux::maps::{Area, DELETED};
use crate::os::linux::process::executable;
use crate::os::linux::procfs;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The path that a mapping's file has, or had last.
pub fn shown(area: &Area) -> &Path {
    let name = area.name.strip_suffix(DELETED).unwrap_or(&area.name);
    Path::new(OsStr::from_bytes(name))
}

/// The links of a process's descriptors that have this text.
pub fn descriptors_named(pid: u32, name: &OsStr) -> Vec<PathBuf> {
    procfs::entries(format!("/proc/{pid}/fd"))
        .map(|entry| entry.path())
        .filter(|link| link.read_link().is_ok_and(|target| target == name))
        .collect()
}

/// A handle for the file of a mapping.
pub fn of(thread: u32, area: &Area) -> Option<File> {
    exact(thread, area)
        .or_else(|| by_name(thread, area))
        .or_else(|| if_same(&executable(thread), area))
        .or_else(|| by_descriptor(thread, area))
}

/// This is always right, and only root may follow it.
fn exact(thread: u32, area: &Area) -> Option<File> {
    let range = &area.range;
    let link = format!("/proc/{thread}/map_files/{:x}-{:x}", range.start, range.end);
    locate(link).ok()
}

fn by_name(thread: u32, area: &Area) -> Option<File> {
    if area.name.ends_with(DELETED) {
        return None;
    }
    match Root::foreign(thread) {
        Some(root) => Some(root.find(&root.inner(shown(area)))?.handle),
        None => locate(shown(area)).ok(),
    }
}

fn by_descriptor(thread: u32, area: &Area) -> Option<File> {
    let links = descriptors_named(thread, OsStr::from_bytes(&area.name));
    links.iter().find_map(|link| if_same(link, area))
}

/// What `link` leads to, if that is the mapping's file.
fn if_same(link: &Path, area: &Area) -> Option<File> {
    let handle = locate(link).ok()?;
    let is_same = handle.metadata().ok()?.ino() == area.inode;
    is_same.then_some(handle)
}
