//! Reads the text files that a user keeps for unbury.

use crate::output;
use crate::status::Failure;
use analysis::suppressions::{Problem, Suppressions};
use report::units::size;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const LARGEST_SUPPRESSIONS: u64 = 16 << 20;

/// The text of a file of at most `limit` bytes. `fix` says what it should have been.
pub fn read(path: &Path, limit: u64, fix: &str) -> Result<String, Failure> {
    let read = || -> io::Result<Option<Vec<u8>>> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        if file.metadata().is_ok_and(|file| file.len() > limit) {
            return Ok(None);
        }
        Ok((file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit).then_some(bytes))
    };
    match read() {
        Ok(Some(bytes)) => Ok(import::plain_text(&bytes)),
        Ok(None) => Err(Failure::new(format!(
            "{} is larger than {}; {fix}",
            path.display(),
            size(limit)
        ))),
        Err(error) => Err(Failure::new(format!(
            "cannot read {}: {}; {fix}",
            path.display(),
            capture::cause(&error)
        ))),
    }
}

/// Whether to follow a file that nobody named. Anyone can leave one in a shared folder.
pub fn is_trusted(path: &Path, fix: &str) -> bool {
    let is_own = capture::is_own_file(path).unwrap_or(false);
    if !is_own {
        output::say(&format!(
            "{} belongs to another user, so it is ignored; {fix}",
            path.display()
        ));
    }
    is_own
}

/// The suppressions of all these files.
pub fn suppressions<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Result<Suppressions, Failure> {
    let (mut all, mut seen) = (Suppressions::default(), Vec::<&Path>::new());
    for path in paths {
        if seen
            .iter()
            .any(|earlier| recording::output::is_same_file(earlier, path))
        {
            continue;
        }
        seen.push(path);
        let text = read(
            path,
            LARGEST_SUPPRESSIONS,
            "give a file of valgrind's or LeakSanitizer's suppressions",
        )?;
        let name = path.to_string_lossy();
        let describe = |Problem { line, what }| format!("{name}:{line}: {what}");
        if let Some(stray) = all
            .add(&name, &text)
            .map_err(|problem| Failure::new(describe(problem)))?
        {
            output::say(&format!("skipping {}", describe(stray)));
        }
    }
    Ok(all)
}
