//! Paths on Linux.

use super::{Variables, split_drive};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Stands for a user who owns nothing.
const ANYONE: u32 = u32::MAX;
const ROOT: u32 = 0;
// Permissions, as they are for "others" in a mode.
const READ: u32 = 0o4;
const ENTER: u32 = 0o1;

pub fn to_path(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

/// Wine's drive `Z:` is the root. No other drive or share is here.
pub fn from_windows(path: &str) -> Option<PathBuf> {
    match split_drive(path) {
        Some(('Z', rest)) => Some(rest.replace('\\', "/").into()),
        None if !path.starts_with(r"\\") => Some(path.replace('\\', "/").into()),
        _ => None,
    }
}

pub fn child(folder: &Path, name: &str) -> PathBuf {
    let exact = folder.join(name);
    if exact.exists() {
        return exact;
    }
    let lower = name.to_lowercase();
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    let in_another_case =
        entries.find(|entry| entry.file_name().to_string_lossy().to_lowercase() == lower);
    in_another_case.map_or(exact, |entry| entry.path())
}

pub fn user_cache(variable: Variables) -> Option<PathBuf> {
    variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))
}

pub fn default_folder(_: Variables) -> Option<PathBuf> {
    None
}

fn this_user() -> Option<u32> {
    Some(Path::new("/proc/self").metadata().ok()?.uid())
}

fn is_root() -> bool {
    this_user() == Some(ROOT)
}

pub fn is_private(path: &Path) -> bool {
    const WRITABLE_BY_GROUP_OR_OTHERS: u32 = 0o022;
    path.metadata().is_ok_and(|file| {
        Some(file.uid()) == this_user() && file.mode() & WRITABLE_BY_GROUP_OR_OTHERS == 0
    })
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    // Under `sudo -E`, root would leave folders in a user's home that the user cannot write.
    let nearest = folder.ancestors().find_map(|above| above.metadata().ok());
    let owner = nearest.map(|nearest| nearest.uid());
    if owner.is_none_or(|owner| owner == ROOT || Some(owner) == this_user()) {
        std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
    }
    if !is_private(folder) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Ok(())
}

pub fn lesser_author(path: &Path) -> Option<u32> {
    if !is_root() {
        return None;
    }
    // In a container's files, neither owners nor paths mean what they do here.
    if path.starts_with("/proc") {
        return Some(ANYONE);
    }
    // Whoever owns a folder or a link on the way could have put the file there.
    let on_the_way = path
        .ancestors()
        .filter_map(|part| part.symlink_metadata().ok());
    let all = path.metadata().into_iter().chain(on_the_way);
    all.map(|part| part.uid()).find(|owner| *owner != ROOT)
}

pub fn lesser_owner(path: &Path) -> Option<u32> {
    if !is_root() {
        return None;
    }
    let owner = path.metadata().map_or(ANYONE, |file| file.uid());
    (owner != ROOT).then_some(owner)
}

/// The user's groups are not known, so what only a group may do is refused.
fn allows(user: u32, file: io::Result<Metadata>, access: u32) -> bool {
    let Ok(file) = file else {
        return false;
    };
    let for_owner = access << 6;
    let for_group_and_others = access << 3 | access;
    let wanted = if file.uid() == user {
        for_owner
    } else {
        for_group_and_others
    };
    file.mode() & wanted == wanted
}

pub fn is_open_to(user: Option<u32>, file: &File) -> bool {
    user.is_none_or(|user| allows(user, file.metadata(), READ))
}

pub fn open_as(user: Option<u32>, path: &Path) -> Option<File> {
    let Some(user) = user else {
        return File::open(path).ok();
    };
    if !allows(user, path.metadata(), READ) {
        return None;
    }
    // The user may have changed a link meanwhile, so judge what was opened.
    let file = File::open(path).ok()?;
    let real = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    let can_read = allows(user, file.metadata(), READ);
    let can_reach = real
        .ancestors()
        .skip(1)
        .all(|folder| allows(user, folder.metadata(), ENTER));
    (can_read && can_reach).then_some(file)
}
