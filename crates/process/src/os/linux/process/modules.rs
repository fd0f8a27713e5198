//! Turns the path that the agent saw for a module into one that unbury can open, and may.

use super::Status;
use super::origin::origin_of;
use crate::facts::Identified;
use crate::os::linux::container::Root;
use crate::os::linux::emulator;
use crate::os::linux::files::identity;
use crate::os::linux::libraries::Libraries;
use crate::os::linux::maps::{self, DELETED};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

/// A folder that cannot exist, for a module whose path is not to be believed.
const UNVERIFIED: &str = "/proc/unverified";
/// The permissions of a file that any user may read.
const OPEN_TO_ALL: u32 = libc::S_IRGRP | libc::S_IROTH;

/// Given the agent's `record` of a module, returns a better path for it and its origin.
pub fn identify_module(
    pid: u32,
    layout: &ledger::Layout,
    record: &ledger::Module,
    libraries: &mut Libraries,
) -> Identified {
    let root = Root::kept(pid);
    let seen: Vec<u8> = record.path.iter().collect();
    let is_guest = emulator::is_guest(pid, layout);
    let mapped = libraries.file_of(pid, record);
    let true_path = mapped
        .as_ref()
        .and_then(|file| file.true_path(&seen, root.as_deref()));
    let path = true_path.unwrap_or_else(|| {
        let start = record.span.get().start;
        locate_module(pid, root.as_deref(), &seen, start, is_guest)
    });
    let through_root = root.and_then(|root| name_through(&root, &path));
    let origin = if is_guest {
        origin_of(Path::new(OsStr::from_bytes(&seen)))
    } else {
        origin_of(&path)
    };
    let has_build_id = record.build_id_len.load(Relaxed) != 0;
    let path = match through_root {
        Some(name) => name,
        None if may_name(pid, &path, has_build_id) => path,
        None => Path::new(UNVERIFIED).join(path.file_name().unwrap_or_default()),
    };
    if let Some(file) = mapped {
        file.keep_as(&path);
    }
    Identified {
        path: path.into_os_string().into_vec(),
        origin,
        pe_image: None,
    }
}

/// In another root, the same path may be another file or none. Then this keeps the root's file, and
/// returns the recording's name for it.
fn name_through(root: &Root, path: &Path) -> Option<PathBuf> {
    let found = root.find(path)?;
    if identity(found.handle.metadata()) == identity(path.metadata()) {
        return None;
    }
    root.keep(&found.path);
    Some(root.name(&found.path))
}

/// Whether a process may have unbury read this file. It writes the path itself, and root can read
/// more than it can. So the file must be one that it has mapped or, once that is unloaded, one that
/// is open to it.
fn may_name(pid: u32, path: &Path, has_build_id: bool) -> bool {
    let is_root = nix::unistd::geteuid().is_root();
    let Ok(file) = path.metadata() else {
        return true;
    };
    if !is_root || file.mode() & OPEN_TO_ALL == OPEN_TO_ALL {
        return true;
    }
    match Status::of(pid).user().map(|user| user.effective) {
        Some(user) => user == 0 || user == file.uid() || has_mapped(pid, &file),
        // It has ended. A file is used only if it has this id, which takes reading it to know.
        None => has_build_id,
    }
}

fn has_mapped(pid: u32, file: &Metadata) -> bool {
    let is_it = |area: &maps::Area| {
        let path = [format!("/proc/{pid}/root").as_bytes(), &area.name].concat();
        let mapped = identity(std::fs::symlink_metadata(OsStr::from_bytes(&path)));
        area.is_file() && mapped == Some((file.dev(), file.ino()))
    };
    maps::read(pid).is_ok_and(|areas| areas.iter().any(is_it))
}

/// The path of the module at `start`, as the process has it.
fn locate_module(
    pid: u32,
    root: Option<&Root>,
    seen: &[u8],
    start: u64,
    is_guest: bool,
) -> PathBuf {
    let seen = seen.strip_suffix(DELETED).unwrap_or(seen);
    let seen = Path::new(OsStr::from_bytes(seen));
    // An emulator looks for a guest's libraries in a folder of their own first.
    if !is_guest && exists(root, seen) {
        return seen.components().collect();
    }
    // A relative name is wrong once the program has changed folder, but the kernel knows the file.
    mapped_path(pid, root, start).unwrap_or_else(|| seen.to_owned())
}

fn exists(root: Option<&Root>, path: &Path) -> bool {
    match root {
        Some(root) => root.find(path).is_some(),
        None => path.is_file(),
    }
}

/// The path of the file that is mapped at `address`, if that is still there.
fn mapped_path(pid: u32, root: Option<&Root>, address: u64) -> Option<PathBuf> {
    let area = maps::read(pid)
        .ok()?
        .into_iter()
        .find(|area| area.range.contains(&address) && area.is_file())?;
    let shown = area.path();
    let inner = root
        .map(|root| root.inner(shown))
        .filter(|path| exists(root, path));
    // It may have been loaded before the process changed its root.
    inner.or_else(|| shown.is_file().then(|| shown.to_owned()))
}
