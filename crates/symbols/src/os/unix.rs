//! Paths on Linux.

use super::{Variables, split_drive};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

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
        Some(entries.find(|entry| entry.file_name().to_string_lossy().to_lowercase() == lower)?.path())
    };
    if exact.exists() { exact } else { in_another_case().unwrap_or(exact) }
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
    path.metadata().is_ok_and(|file| Some(file.uid()) == this_user() && file.mode() & 0o022 == 0)
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    // Under `sudo -E`, root would leave folders in a user's home that the user cannot write.
    let owner = folder.ancestors().find_map(|above| above.metadata().ok()).map(|nearest| nearest.uid());
    if owner.is_none_or(|owner| owner == 0 || Some(owner) == this_user()) {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    is_private(folder).then_some(()).ok_or(io::ErrorKind::PermissionDenied.into())
}
