//! Reads the text files that a user keeps for unbury.

use crate::error::{Error, Result};
use crate::progress::{Notice, Progress};
use analysis::suppressions::{Problem, Suppressions};
use recording::output::is_same_file;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// Anything larger is some other file.
const LARGEST_SUPPRESSIONS: u64 = 16 << 20;

/// The bytes of a file, unless it has more than `limit`.
fn read_up_to(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > limit) {
        return Ok(None);
    }
    // A pipe has no length, so one byte more tells whether it goes on.
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes)?;
    let is_whole = bytes.len() as u64 <= limit;
    Ok(is_whole.then_some(bytes))
}

/// The text of a file of at most `limit` bytes, however it was saved. `fix` says what it should
/// have been.
pub fn read_text(path: &Path, limit: u64, fix: &'static str) -> Result<String> {
    let path = path.to_owned();
    match read_up_to(&path, limit) {
        Ok(Some(bytes)) => Ok(import::read_text(&path.to_string_lossy(), &bytes)?),
        Ok(None) => Err(Error::TooLarge { path, limit, fix }),
        Err(source) => Err(Error::UnreadableSettings { path, source, fix }),
    }
}

/// Whether to follow a file that nobody named. Anyone can leave one in a shared folder. If not, a
/// notice says so, with `fix`.
pub fn is_trusted(path: &Path, fix: &'static str, progress: &Progress) -> bool {
    let is_own = capture::is_own_file(path).unwrap_or(false);
    if !is_own {
        let path = path.into();
        progress.notice(Notice::Untrusted { path, fix });
    }
    is_own
}

fn bad_line(path: &Path, problem: Problem) -> Error {
    Error::BadLine {
        path: path.into(),
        line: problem.line,
        why: problem.what,
    }
}

/// The suppressions of all these files.
pub fn read_suppressions(paths: &[PathBuf], progress: &Progress) -> Result<Suppressions> {
    const FIX: &str = "give a file of valgrind's or LeakSanitizer's suppressions";
    let mut all = Suppressions::default();
    for (index, path) in paths.iter().enumerate() {
        let mut earlier = paths[..index].iter();
        if earlier.any(|other| is_same_file(other, path)) {
            continue;
        }
        let text = read_text(path, LARGEST_SUPPRESSIONS, FIX)?;
        match all.add(&path.to_string_lossy(), &text) {
            Ok(None) => {}
            Ok(Some(stray)) => progress.notice(Notice::Skipped(bad_line(path, stray))),
            Err(problem) => return Err(bad_line(path, problem)),
        }
    }
    Ok(all)
}
