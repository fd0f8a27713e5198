//! From a *target*, which is a process id or a program's name, to a process.

use crate::error::{Error, Result};
use crate::progress::Progress;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use crate::error::brief;
pub use capture::{Running, Tracked, matching, tracked};
pub use recording::secrets::mask_command;

/// How often [`wait_for`] looks. What a program allocates before the attach is not tracked.
const WAIT_STEP: Duration = Duration::from_millis(20);

/// Whether `target` is a process id, and not a name.
pub fn is_id(target: &str) -> bool {
    target.parse::<u32>().is_ok()
}

/// The one process that `target` stands for, if there is any. A server stands for its workers too.
pub fn find(target: &str) -> Result<Option<Running>> {
    let mut matches = capture::matching(target);
    if matches.len() <= 1 {
        return Ok(matches.pop());
    }
    match capture::server_among(&matches) {
        Some(server) => Ok(Some(matches.swap_remove(server))),
        None => Err(Error::AmbiguousName {
            name: target.into(),
            matches,
        }),
    }
}

/// As [`find`], where it is an error if there is none.
///
/// ```
/// let own_id = std::process::id();
/// assert_eq!(unbury_engine::targets::require(&own_id.to_string())?.pid, own_id);
/// # Ok::<(), unbury_engine::Error>(())
/// ```
pub fn require(target: &str) -> Result<Running> {
    find(target)?.ok_or_else(|| match target.parse() {
        Ok(pid) => Error::NoSuchId { pid },
        Err(_) => Error::NoSuchName {
            name: target.into(),
        },
    })
}

/// Waits until a program of this name runs, and has come far enough to be attached to.
pub fn wait_for(name: &str, progress: &Progress) -> Result<Running> {
    progress.during(format!("waiting for {name}").as_str(), || {
        loop {
            match find(name)? {
                Some(process) if capture::is_ready(process.pid) => return Ok(process),
                _ => std::thread::sleep(WAIT_STEP),
            }
        }
    })
}

/// The tracked processes that `target` stands for.
pub fn matching_tracked(target: &str) -> Vec<Running> {
    let mut matches = capture::matching(target);
    matches.retain(|process| capture::is_tracked(process.pid));
    matches
}

/// The program of a process. A server may have replaced its first argument with a whole sentence.
pub fn program(process: &Running) -> &str {
    let first = &process.command[0];
    if Path::new(first).is_file() {
        first
    } else {
        first.split(' ').next().unwrap_or_default()
    }
}

/// The files that the first word of a command may stand for, here and along `PATH`.
pub fn program_files(name: &OsStr) -> Vec<PathBuf> {
    let mut with_suffix = name.to_owned();
    with_suffix.push(std::env::consts::EXE_SUFFIX);

    let mut folders = vec![PathBuf::new()];
    let has_no_folder = Path::new(name).file_name() == Some(name);
    if has_no_folder {
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        folders.extend(std::env::split_paths(&search_path));
    }
    folders
        .iter()
        .flat_map(|folder| [folder.join(name), folder.join(&with_suffix)])
        .filter(|file| file.is_file())
        .collect()
}
