//! The names that files get when the user gives none.

use crate::targets::{self, Running};
use std::ffi::OsStr;
use std::fmt::Display;
use std::path::{Path, PathBuf};

/// `PROGRAM.PID.unbury`.
pub fn recording_name(program: &OsStr, pid: impl Display) -> PathBuf {
    let file_name = Path::new(program).file_name().unwrap_or_default();
    let mut name = file_name.to_owned();
    name.push(format!(".{pid}.unbury"));
    name.into()
}

/// The name of a process's recording, unless a file has that already.
pub fn usual_name(process: &Running) -> PathBuf {
    recording_name(targets::program(process).as_ref(), process.pid)
}

/// `PROGRAM.PID.N.unbury`, with the next free N.
pub fn next_snapshot_name(process: &Running) -> PathBuf {
    let program = targets::program(process).as_ref();
    (1..)
        .map(|number| recording_name(program, format!("{}.{number}", process.pid)))
        .find(|name| name.symlink_metadata().is_err())
        .unwrap_or_default()
}

/// An absolute path, as short as it can be in the current folder.
pub fn from_here(path: &Path) -> &Path {
    match std::env::current_dir() {
        Ok(here) => path.strip_prefix(here).unwrap_or(path),
        Err(_) => path,
    }
}
