//! The text of a source line.

use crate::container::Container;
use crate::os;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::time::SystemTime;

const MAX_FILE: u64 = 32 << 20;
const MAX_CHARACTERS: usize = 400;

/// The source file that a debug file calls `name`, if it is on this machine.
pub fn file(name: &str) -> Option<PathBuf> {
    let as_it_is = Some(PathBuf::from(name)).filter(|path| os::is_safe(path));
    as_it_is
        .into_iter()
        .chain(os::recorded(name))
        .find(|path| path.is_file())
}

/// What is known of the debug information that names a source file.
#[derive(Clone, Copy)]
pub struct Witness {
    pub built: Option<SystemTime>,
    /// The user who could have written it, if that user has fewer rights than this one.
    pub author: Option<u32>,
    /// The container that the module is in, and the user there who could have written it.
    pub container: Option<(Container, Option<u32>)>,
}

/// Line `number` of the file that is called `name`, unless the file changed after the build and might
/// mislead, or the author could not read it. A container's own file comes before this machine's.
pub fn line(
    name: &str,
    number: u32,
    Witness {
        built,
        author,
        container,
    }: Witness,
) -> Option<String> {
    let theirs =
        container.and_then(|(container, author)| Some((container.file(name.as_ref())?, author)));
    let opened = match theirs {
        Some((path, author)) => File::open(path)
            .ok()
            .filter(|file| os::is_open_to(author, file))?,
        None => os::open_as(author, &file(name)?)?,
    };
    let (file, mut bytes) = (
        opened
            .metadata()
            .ok()
            .filter(|file| file.is_file() && file.len() <= MAX_FILE)?,
        Vec::new(),
    );
    if built.is_some_and(|built| file.modified().is_ok_and(|changed| changed > built)) {
        return None;
    }
    // The kernel's own files have no length, and what they show depends on who asks.
    (&opened).take(file.len()).read_to_end(&mut bytes).ok()?;
    let line = String::from_utf8_lossy(
        bytes
            .split(|byte| *byte == b'\n')
            .nth(number.checked_sub(1)? as usize)?,
    );
    Some(
        line.trim_start_matches('\u{feff}')
            .trim_end()
            .chars()
            .take(MAX_CHARACTERS)
            .collect(),
    )
}
