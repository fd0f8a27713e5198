//! Whose a file is.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Whether a file, and the link to it if `path` is one, belong to this user or to root.
pub fn is_own_file(path: &Path) -> io::Result<bool> {
    Ok(is_own(&path.symlink_metadata()?) && is_own(&path.metadata()?))
}

fn is_own(file: &Metadata) -> bool {
    file.uid() == 0 || file.uid() == nix::unistd::geteuid().as_raw()
}
