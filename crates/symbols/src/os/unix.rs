//! Paths on Linux.

use super::{Variables, split_drive};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Stands for a user who owns nothing.
const ANYONE: u32 = u32::MAX;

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
    let (exact, lower) = (folder.join(name), name.to_lowercase());
    let in_another_case = || {
        let mut entries = folder.read_dir().ok()?.flatten();
        Some(
            entries
                .find(|entry| entry.file_name().to_string_lossy().to_lowercase() == lower)?
                .path(),
        )
    };
    if exact.exists() {
        exact
    } else {
        in_another_case().unwrap_or(exact)
    }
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

pub fn is_private(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| Some(file.uid()) == this_user() && file.mode() & 0o022 == 0)
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    // Under `sudo -E`, root would leave folders in a user's home that the user cannot write.
    let owner = folder
        .ancestors()
        .find_map(|above| above.metadata().ok())
        .map(|nearest| nearest.uid());
    if owner.is_none_or(|owner| owner == 0 || Some(owner) == this_user()) {
        std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
    }
    is_private(folder)
        .then_some(())
        .ok_or(io::ErrorKind::PermissionDenied.into())
}

pub fn lesser_author(path: &Path) -> Option<u32> {
    this_user().filter(|me| *me == 0)?;
    // In a container's files, neither owners nor paths mean what they do here.
    if path.starts_with("/proc") {
        return Some(ANYONE);
    }
    let owners = path
        .ancestors()
        .filter_map(|part| part.symlink_metadata().ok())
        .map(|part| part.uid());
    path.metadata()
        .map(|file| file.uid())
        .into_iter()
        .chain(owners)
        .find(|owner| *owner != 0)
}

pub fn lesser_owner(path: &Path) -> Option<u32> {
    this_user().filter(|me| *me == 0)?;
    path.metadata().map_or(Some(ANYONE), |file| {
        Some(file.uid()).filter(|owner| *owner != 0)
    })
}

/// The user's groups are not known, so what only a group may do is refused.
fn allows(user: u32, file: &Metadata, access: u32) -> bool {
    let wanted = access * if file.uid() == user { 0o100 } else { 0o011 };
    file.mode() & wanted == wanted
}

pub fn is_open_to(user: Option<u32>, file: &File) -> bool {
    user.is_none_or(|user| file.metadata().is_ok_and(|file| allows(user, &file, 4)))
}

pub fn open_as(user: Option<u32>, path: &Path) -> Option<File> {
    let Some(user) = user else {
        return File::open(path).ok();
    };
    let allows = |file: Metadata, access: u32| allows(user, &file, access);
    allows(path.metadata().ok()?, 4).then_some(())?;
    // The user may have changed a link meanwhile, so judge what was opened.
    let file = File::open(path).ok()?;
    let real = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    let mut folders = real.ancestors().skip(1);
    (allows(file.metadata().ok()?, 4)
        && folders.all(|folder| folder.metadata().is_ok_and(|folder| allows(folder, 1))))
    .then_some(file)
}
