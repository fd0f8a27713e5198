//! Paths on Linux.

use super::{Variables, split_drive};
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
