//! Questions about one ELF or PE file.

use crate::os;
use object::{Object, ObjectSection, ReadCache};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub type Parsed<'a> = object::File<'a, &'a ReadCache<File>>;

/// Opens a file, unless it is a pipe or the like, for which that would wait.
pub fn open_regular(path: &Path) -> Option<File> {
    if !path.is_file() {
        return None;
    }
    File::open(path).ok()
}

/// Parses the file at `path`, reading only the parts that `read` asks for.
pub fn with_object<T>(path: &Path, read: impl FnOnce(&Parsed) -> Option<T>) -> Option<T> {
    let data = ReadCache::new(open_regular(path)?);
    read(&object::File::parse(&data).ok()?)
}

pub fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// The file's build id, which is empty if it has none. `None` if the file cannot be read.
pub fn build_id(path: &Path) -> Option<Vec<u8>> {
    with_object(path, |object| {
        Some(object.build_id().ok()?.unwrap_or_default().to_vec())
    })
}

pub fn has_build_id(path: &Path, wanted: &[u8]) -> bool {
    build_id(path).is_some_and(|own| own == wanted)
}

pub fn has_dwarf(path: &Path) -> bool {
    with_object(path, |object| Some(object.has_debug_symbols())) == Some(true)
}

pub fn has_section(path: &Path, name: &str) -> bool {
    with_object(path, |object| Some(object.section_by_name(name).is_some())) == Some(true)
}

/// A binary's `.gnu_debuglink`, which names its debug file.
pub struct DebugLink {
    pub name: PathBuf,
    checksum: u32,
}

impl DebugLink {
    /// `object` reads the link only from ELF, and MinGW's images have one too.
    pub fn of(binary: &Path) -> Option<DebugLink> {
        with_object(binary, |object| {
            // The name, a zero, padding to four bytes, and the checksum.
            let data = object.section_by_name(".gnu_debuglink")?.data().ok()?;
            let len = memchr::memchr(0, data)?;
            let bytes = *data.get((len + 1).next_multiple_of(4)..)?.first_chunk()?;
            let checksum = if object.is_little_endian() {
                u32::from_le_bytes(bytes)
            } else {
                u32::from_be_bytes(bytes)
            };
            Some(DebugLink {
                name: os::to_path(&data[..len]),
                checksum,
            })
        })
    }

    /// Whether `path` is the linked file. The checksum reads all of it, so a build id comes first.
    pub fn leads_to(&self, path: &Path, build_id: &[u8]) -> bool {
        has_build_id(path, build_id)
            && (!build_id.is_empty() || checksum(path) == Some(self.checksum))
    }
}

fn checksum(path: &Path) -> Option<u32> {
    let mut reader = BufReader::with_capacity(64 << 10, File::open(path).ok()?);
    let mut hasher = crc32fast::Hasher::new();
    while let bytes @ [_, ..] = reader.fill_buf().ok()? {
        hasher.update(bytes);
        let len = bytes.len();
        reader.consume(len);
    }
    Some(hasher.finalize())
}
