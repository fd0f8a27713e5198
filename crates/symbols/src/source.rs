//! The text of a source line.

use crate::os;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const MAX_FILE: u64 = 32 << 20;
const MAX_CHARACTERS: usize = 400;

/// The source file that a debug file calls `name`, if it is on this machine.
pub fn file(name: &str) -> Option<PathBuf> {
    let as_it_is = Some(PathBuf::from(name)).filter(|path| os::is_safe(path));
    as_it_is.into_iter().chain(os::recorded(name)).find(|path| path.is_file())
}

/// What is known of the debug information that names a source file.
#[derive(Clone, Copy)]
pub struct Witness {
    pub built: Option<SystemTime>,
    /// The user who could have written it, if that user has fewer rights than this one.
    pub author: Option<u32>,
}

/// Line `number` of the file, unless the file changed after the build and might mislead, or the
/// author could not read it.
pub fn line(path: &Path, number: u32, Witness { built, author }: Witness) -> Option<String> {
    let file = path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_FILE)?;
    if built.is_some_and(|built| file.modified().is_ok_and(|changed| changed > built)) {
        return None;
    }
    let (opened, mut bytes) = (os::open_as(author, path)?, Vec::new());
    // The kernel's own files have no length, and what they show depends on who asks.
    (&opened).take(opened.metadata().ok()?.len().min(MAX_FILE)).read_to_end(&mut bytes).ok()?;
    let line =
        String::from_utf8_lossy(bytes.split(|byte| *byte == b'\n').nth(number.checked_sub(1)? as usize)?);
    Some(line.trim_start_matches('\u{feff}').trim_end().chars().take(MAX_CHARACTERS).collect())
}
