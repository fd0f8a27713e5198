//! Finds the file that a name stands for, as a shell and then the kernel would.

use crate::os::linux::container::Root;
use crate::os::linux::files::open_regular;
use nix::unistd::{AccessFlags, access};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The kernel follows this many scripts to an interpreter.
const MAX_SCRIPTS: usize = 5;
/// It reads this much of a script's first line.
const FIRST_LINE_LEN: u64 = 256;
/// Where programs are looked for if `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// The path here of the file that is at `path` for a process with this `root`.
pub fn outer(root: Option<&Root>, path: &Path) -> PathBuf {
    let Some(root) = root.filter(|_| !path.starts_with("/proc")) else {
        return path.into();
    };
    match root.find(path) {
        Some(found) => root.name(&found.path),
        None => root.name(path),
    }
}

/// The file that `name` stands for in unbury's `PATH`, for a process with this `root` and current
/// `folder`. One that can be executed comes first.
pub fn in_path(name: &OsStr, root: Option<&Root>, folder: &Path) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(folder.join(name));
    }
    let variable = std::env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
    let mut files = Vec::new();
    for entry in std::env::split_paths(&variable) {
        let entry = if entry.as_os_str().is_empty() {
            ".".into()
        } else {
            entry
        };
        let path = folder.join(entry).join(name);
        if outer(root, &path).is_file() {
            files.push(path);
        }
    }
    let executable = files
        .iter()
        .find(|path| access(&outer(root, path), AccessFlags::X_OK).is_ok());
    executable.or(files.first()).cloned()
}

/// The interpreter on a script's first line.
pub fn interpreter(path: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    open_regular(path)?
        .take(FIRST_LINE_LEN)
        .read_to_end(&mut start)
        .ok()?;
    let line = start
        .strip_prefix(b"#!")?
        .split(|byte| *byte == b'\n')
        .next()?;
    let mut words = line.split(|byte| b" \t".contains(byte));
    let first = words.find(|word| !word.is_empty())?;
    Some(OsStr::from_bytes(first).into())
}

/// The file that really runs for `path`: itself, or the last interpreter of a chain of scripts.
pub fn binary(path: &Path, root: Option<&Root>) -> PathBuf {
    std::iter::successors(Some(path.to_owned()), |path| {
        interpreter(&outer(root, path))
    })
    .take(MAX_SCRIPTS)
    .last()
    .unwrap_or_default()
}

pub fn is_shell(path: &Path) -> bool {
    static SHELLS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let listed = std::fs::read_to_string("/etc/shells").unwrap_or_default();
        // A small image may have shells and no list of them.
        listed
            .lines()
            .chain(["/bin/sh", "/bin/bash"])
            .filter_map(|shell| Path::new(shell).canonicalize().ok())
            .collect()
    });
    path.canonicalize().is_ok_and(|real| SHELLS.contains(&real))
}
