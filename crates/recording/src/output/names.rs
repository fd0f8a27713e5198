//! What a path leads to, and which names are free.

use same_file::Handle;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// As many as Linux follows. Opening a longer chain, or a loop, then gives the system's error.
const MOST_LINKS: usize = 40;

pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// False for a path such as `reports/` or `reports/..`, which can only be a folder.
pub fn can_be_a_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| {
        path.as_os_str()
            .as_encoded_bytes()
            .ends_with(name.as_encoded_bytes())
    })
}

/// Whether the error says that a folder takes no new files, and not that the disk is full.
pub fn is_closed_folder(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem
    )
}

/// `path`, and then what each link leads to. The last need not exist.
pub fn links_from(path: &Path) -> impl Iterator<Item = PathBuf> {
    let follow = |link: &PathBuf| Some(folder_of(link).join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS + 1)
}

/// The one spelling of a file's place, whether or not it exists.
fn place_of(path: &Path) -> Option<PathBuf> {
    let file = links_from(path).last()?;
    Some(
        folder_of(&file)
            .canonicalize()
            .ok()?
            .join(file.file_name()?),
    )
}

/// Whether two paths lead to one regular file, by any links. It need not exist yet.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    if a.exists() && !a.is_file() {
        return false;
    }
    // Comparing opens the files, which for a pipe would wait.
    let is_one_file = a.is_file() && b.is_file() && same_file::is_same_file(a, b).unwrap_or(false);
    is_one_file || place_of(a).is_some_and(|place| Some(place) == place_of(b))
}

/// Whether `path` still leads to the open `file`, which may have been moved, deleted or replaced.
pub fn leads_to(path: &Path, file: &File) -> bool {
    let compare =
        || io::Result::Ok(Handle::from_path(path)? == Handle::from_file(file.try_clone()?)?);
    // A file that may be written and not read cannot be compared.
    path.is_file() && compare().unwrap_or(true)
}

/// `server.7.unbury` as `server.7-2.unbury`. A dot would make it look like a snapshot's name.
fn numbered(path: &Path, number: u64) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{number}"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

/// Tries `take` on `path` and then on its numbered forms, until one does not exist already.
pub fn first_unused(path: &Path, take: impl Fn(&Path) -> io::Result<()>) -> io::Result<PathBuf> {
    let mut name = path.to_owned();
    let mut number = 1;
    loop {
        match take(&name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            result => return result.map(|()| name),
        }
        name = numbered(path, number);
    }
}
