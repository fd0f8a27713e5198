//! Paths on Windows.

use super::Variables;
use std::path::{Path, PathBuf};

pub fn to_path(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub fn from_windows(path: &str) -> Option<PathBuf> {
    Some(path.into())
}

pub fn child(folder: &Path, name: &str) -> PathBuf {
    folder.join(name)
}

pub fn user_cache(variable: Variables) -> Option<PathBuf> {
    variable("LOCALAPPDATA")
}

pub fn default_folder(variable: Variables) -> Option<PathBuf> {
    Some(variable("SystemRoot")?.join("symbols"))
}

/// What is in a user's profile inherits its access list.
pub fn is_private(_: &Path) -> bool {
    true
}

pub fn create_private(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)
}

/// Owners are not compared on Windows.
pub fn lesser_author(_: &Path) -> Option<u32> {
    None
}

pub fn open_as(_: Option<u32>, path: &Path) -> Option<std::fs::File> {
    std::fs::File::open(path).ok()
}

pub fn lesser_owner(_: &Path) -> Option<u32> {
    None
}

pub fn is_open_to(_user: Option<u32>, _: &std::fs::File) -> bool {
    true
}
