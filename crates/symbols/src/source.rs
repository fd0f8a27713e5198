//! The text of a source line.

use crate::os;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const MAX_FILE: u64 = 32 << 20;
const MAX_CHARACTERS: usize = 400;

/// The source file that a debug file calls `name`, if it is on this machine.
pub fn file(name: &str) -> Option<PathBuf> {
    let as_it_is = Some(PathBuf::from(name)).filter(|path| os::is_safe(path));
    as_it_is.into_iter().chain(os::recorded(name)).find(|path| path.is_file())
}

/// Line `number` of the file, unless the file changed after `built` and might mislead.
pub fn line(path: &Path, number: u32, built: Option<SystemTime>) -> Option<String> {
    let file = path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_FILE)?;
    if built.is_some_and(|built| file.modified().is_ok_and(|changed| changed > built)) {
        return None;
    }
    let bytes = std::fs::read(path).ok()?;
    let line =
        String::from_utf8_lossy(bytes.split(|byte| *byte == b'\n').nth(number.checked_sub(1)? as usize)?);
    Some(line.trim_start_matches('\u{feff}').trim_end().chars().take(MAX_CHARACTERS).collect())
}
