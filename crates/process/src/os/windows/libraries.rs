//! A DLL cannot be deleted or replaced while it is loaded, and only the executable's allocator is
//! hooked in place.

use crate::facts::Library;
use std::path::{Path, PathBuf};

/// The files that a process has mapped as code. None need keeping here.
#[derive(Clone, Default)]
pub struct Libraries {}

impl Libraries {
    /// None, since no library's own allocator is hooked here.
    pub fn take_new(&mut self, _pid: u32, _libc: Option<u64>) -> Vec<Library> {
        Vec::new()
    }

    /// None, since no library is kept.
    pub fn name_at(&self, _address: u64) -> Option<String> {
        None
    }
}

/// None are needed.
pub fn kept_files(_: &Path, _ask_others: bool) -> Vec<PathBuf> {
    Vec::new()
}
