//! The text of a source line.

use crate::container::Container;
use crate::os;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::time::SystemTime;

const MAX_FILE: u64 = 32 << 20;
const MAX_CHARACTERS: usize = 400;

/// What is known of the debug information that names a source file.
#[derive(Clone, Copy)]
pub struct Provenance {
    pub built: Option<SystemTime>,
    /// The user who could have written it, if that user has fewer rights than this one.
    pub author: Option<u32>,
    /// The container that the module is in, and the user there who could have written it.
    pub container: Option<(Container, Option<u32>)>,
}

/// The source file that a debug file calls `name`, if it is on this machine.
pub fn file(name: &str) -> Option<PathBuf> {
    let as_it_is = Some(PathBuf::from(name)).filter(|path| os::is_safe(path));
    as_it_is
        .into_iter()
        .chain(os::recorded(name))
        .find(|path| path.is_file())
}

/// Line `number` of the file that is called `name`, unless the file changed after the build and
/// might mislead.
pub fn line(name: &str, number: u32, provenance: Provenance) -> Option<String> {
    let file = open(name, provenance)?;
    let metadata = file.metadata().ok()?;
    let times = provenance.built.zip(metadata.modified().ok());
    let has_changed = times.is_some_and(|(built, changed)| changed > built);
    if !metadata.is_file() || metadata.len() > MAX_FILE || has_changed {
        return None;
    }
    // The kernel's own files have no length, and what they show depends on who asks.
    let mut bytes = Vec::new();
    file.take(metadata.len()).read_to_end(&mut bytes).ok()?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let line = text.split('\n').nth(number.checked_sub(1)? as usize)?;
    Some(line.trim_end().chars().take(MAX_CHARACTERS).collect())
}

/// Opens a source file, unless the author of the debug information could not read it. A container's
/// own file comes before this machine's.
fn open(name: &str, provenance: Provenance) -> Option<File> {
    if let Some((container, author)) = provenance.container
        && let Some(path) = container.file(name.as_ref())
    {
        return File::open(path)
            .ok()
            .filter(|file| os::is_open_to(author, file));
    }
    os::open_as(provenance.author, &file(name)?)
}
