//! unbury sees the same ids and files as the processes that it watches here.

use std::path::{Path, PathBuf};

pub use super::process::thread_name as agents_thread_name;

/// No recording of a Windows program names a file in another root.
pub fn reach(_: &Path) -> Option<PathBuf> {
    None
}
