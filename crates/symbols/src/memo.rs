//! Keeps what was read from large debug files on disk, for later runs.
//!
//! A page holds the answers that one set of files gave about one build. Other files, such as a
//! debug file that was installed since, make another page. Any trouble with a page only means
//! reading again. On disk it is a header, the checksum of the answers, and the answers.

use crate::os;
use recording::Symbol;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Change the number when the same files would give other answers.
const MAGIC: &str = concat!("unbury names 2 ", env!("CARGO_PKG_VERSION"), "\n");
const EXTENSION: &str = "names";
const LARGEST_FOLDER: u64 = 256 << 20;
const LARGEST_PAGE: u64 = LARGEST_FOLDER / 4;
/// A page that was used this recently need not be marked as used again.
const FRESH: Duration = Duration::from_secs(3600);

/// What one set of files says of each address that was asked about.
pub struct Page {
    path: PathBuf,
    /// Says what the page is about.
    header: Vec<u8>,
    pub answers: BTreeMap<u64, Vec<Symbol>>,
}

impl Page {
    /// The page in `folder` for this build and this description of its files. It may be new.
    pub fn open(folder: &Path, build_id: &[u8], files: &str) -> Self {
        let build = hex::encode(build_id);
        let header = format!("{MAGIC}{build} {files}\n").into_bytes();
        let checksum = crc32fast::hash(&header);
        let path = folder.join(format!("{build:.40}-{checksum:08x}.{EXTENSION}"));
        let answers = read(folder, &path, &header).unwrap_or_default();
        Page {
            path,
            header,
            answers,
        }
    }

    /// Replaces the page's file in one step, and makes room for it.
    pub fn save(&self) -> io::Result<()> {
        let folder = self.path.parent().ok_or(io::ErrorKind::NotFound)?;
        let body = postcard::to_stdvec(&self.answers).map_err(io::Error::other)?;
        let checksum = crc32fast::hash(&body).to_le_bytes();
        if (self.header.len() + checksum.len() + body.len()) as u64 > LARGEST_PAGE {
            // A new start serves the next report better than a page that can no longer learn.
            return std::fs::remove_file(&self.path);
        }
        os::create_private(folder)?;
        // With the extension, a draft that a kill leaves behind is trimmed like a page.
        let mut draft = tempfile::Builder::new()
            .suffix(&format!(".{EXTENSION}"))
            .tempfile_in(folder)?;
        draft.write_all(&self.header)?;
        draft.write_all(&checksum)?;
        draft.write_all(&body)?;
        draft.persist(&self.path)?;
        trim(folder, LARGEST_FOLDER)
    }
}

fn read(folder: &Path, path: &Path, header: &[u8]) -> Option<BTreeMap<u64, Vec<Symbol>>> {
    // A page names source files that will be read, so no other user may have written it.
    let metadata = path.symlink_metadata().ok()?;
    if !(metadata.is_file() && os::is_private(folder) && os::is_private(path)) {
        return None;
    }
    let mut bytes = Vec::new();
    File::open(path)
        .ok()?
        .take(LARGEST_PAGE)
        .read_to_end(&mut bytes)
        .ok()?;
    let (checksum, body) = bytes.strip_prefix(header)?.split_first_chunk()?;
    if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
        return None;
    }
    if metadata
        .modified()
        .ok()?
        .elapsed()
        .is_ok_and(|age| age > FRESH)
    {
        let _ = mark_as_used(path);
    }
    postcard::from_bytes(body).ok()
}

fn mark_as_used(path: &Path) -> io::Result<()> {
    File::options()
        .write(true)
        .open(path)?
        .set_modified(SystemTime::now())
}

/// Deletes the pages that have gone unused longest, until the rest fit `room`.
fn trim(folder: &Path, mut room: u64) -> io::Result<()> {
    let mut pages = Vec::new();
    for entry in folder.read_dir()?.flatten() {
        let path = entry.path();
        if path
            .extension()
            .is_some_and(|extension| extension == EXTENSION)
            && let Ok(metadata) = entry.metadata()
            && let Ok(used) = metadata.modified()
        {
            pages.push((used, metadata.len(), path));
        }
    }
    pages.sort();
    for (_, len, path) in pages.into_iter().rev() {
        if len > room {
            let _ = std::fs::remove_file(path);
        }
        room = room.saturating_sub(len);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(folder: &Path, build: u8) -> Page {
        let mut page = Page::open(folder, &[build], "files");
        page.answers.insert(
            7,
            vec![Symbol {
                line: Some(build.into()),
                ..Symbol::default()
            }],
        );
        page.save().unwrap();
        page
    }

    #[test]
    fn only_a_whole_page_about_the_same_build_and_files_is_believed() {
        let home = tempfile::tempdir().unwrap();
        let folder = &home.path().join("new/names");
        let page = saved(folder, 1);
        let other = saved(folder, 2);
        assert_eq!(Page::open(folder, &[1], "files").answers, page.answers);
        assert!(Page::open(folder, &[1], "better files").answers.is_empty());
        let whole = std::fs::read(&page.path).unwrap();
        let cut = (0..whole.len()).map(|len| whole[..len].to_vec());
        let flipped =
            (0..whole.len()).map(|at| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat());
        for bytes in cut
            .chain(flipped)
            .chain([std::fs::read(other.path).unwrap()])
        {
            std::fs::write(&page.path, bytes).unwrap();
            assert!(Page::open(folder, &[1], "files").answers.is_empty());
        }
    }

    #[cfg(unix)]
    #[test]
    fn a_folder_that_others_can_write_is_not_used() {
        use std::os::unix::fs::PermissionsExt;
        let home = tempfile::tempdir().unwrap();
        let folder = &home.path().join("names");
        let page = saved(folder, 1);
        assert_eq!(
            folder.metadata().unwrap().permissions().mode() & 0o777,
            0o700
        );
        std::fs::set_permissions(folder, PermissionsExt::from_mode(0o777)).unwrap();
        assert!(Page::open(folder, &[1], "files").answers.is_empty() && page.save().is_err());
    }

    #[test]
    fn the_oldest_pages_make_room_and_other_files_stay() {
        let home = tempfile::tempdir().unwrap();
        let folder = &home.path().join("names");
        let paths = [1, 2, 3].map(|build| saved(folder, build).path);
        for (path, seconds) in paths.iter().zip([30, 10, 20]) {
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
            File::options()
                .write(true)
                .open(path)
                .unwrap()
                .set_modified(time)
                .unwrap();
        }
        std::fs::write(folder.join("notes"), [0; 999]).unwrap();
        trim(folder, 2 * paths[0].metadata().unwrap().len()).unwrap();
        assert_eq!(
            (
                paths.map(|path| path.exists()),
                folder.join("notes").exists()
            ),
            ([true, false, true], true)
        );
    }
}
