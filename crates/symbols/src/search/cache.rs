//! Puts files into caches. A file gets its name only once it is whole and recognised.

use super::{Check, Trouble};
use crate::guard::guarded;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, TempPath};

/// A place in a cache.
pub struct Slot {
    /// The cache's folder.
    pub root: PathBuf,
    pub path: PathBuf,
}

/// A file on its way to a slot. It is deleted unless it gets there.
pub struct Draft<'a> {
    slot: &'a Slot,
    pub file: NamedTempFile,
}

fn temporary(folder: &Path) -> io::Result<NamedTempFile> {
    std::fs::create_dir_all(folder)?;
    // The crate's own files are private, and a cache may be shared.
    tempfile::Builder::new()
        .prefix(".unbury-")
        .make_in(folder, |path| File::create_new(path))
}

fn unwritable(slot: &Slot, error: &io::Error) -> Trouble {
    Trouble::UnwritableCache {
        cache: slot.root.clone(),
        cause: error.kind(),
    }
}

/// The only file in a cabinet.
fn unpack(cabinet: &Path, folder: &Path) -> io::Result<TempPath> {
    let mut cabinet = cab::Cabinet::new(BufReader::new(File::open(cabinet)?))?;
    let entry = cabinet
        .folder_entries()
        .flat_map(|folder| folder.file_entries())
        .next();
    let name = entry.ok_or(io::ErrorKind::InvalidData)?.name().to_owned();
    let mut unpacked = temporary(folder)?;
    io::copy(&mut cabinet.read_file(&name)?, &mut unpacked)?;
    Ok(unpacked.into_temp_path())
}

fn is_cabinet(path: &Path) -> bool {
    let mut magic = [0; 4];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut magic));
    read.is_ok() && magic == *b"MSCF"
}

impl<'a> Draft<'a> {
    /// Begins a file for the first of `slots` that can be written.
    pub fn begin(slots: &'a [Slot]) -> Result<Self, Trouble> {
        let mut first_trouble = None;
        for slot in slots {
            match temporary(&slot.root) {
                Ok(file) => return Ok(Draft { slot, file }),
                Err(error) => first_trouble = first_trouble.or(Some(unwritable(slot, &error))),
            }
        }
        Err(first_trouble.unwrap_or(Trouble::NoCache))
    }

    /// Unpacks the file if it is a cabinet, checks it, and gives it its name. `origin` tells the
    /// user which file it is.
    pub fn finish(self, origin: &str, check: Check) -> Result<PathBuf, Trouble> {
        let slot = self.slot;
        let mut file = self.file.into_temp_path();
        if is_cabinet(&file) {
            let unpacked = guarded(|| unpack(&file, &slot.root).ok());
            file = unpacked.ok_or_else(|| Trouble::BadCabinet {
                file: origin.into(),
            })?;
        }
        check(&file).map_err(|flaw| Trouble::Flawed {
            file: origin.into(),
            flaw,
        })?;
        match move_into(slot, file) {
            // Windows does not replace a file that another program has just fetched and opened.
            Err(error) if check(&slot.path).is_err() => Err(unwritable(slot, &error)),
            _ => Ok(slot.path.clone()),
        }
    }
}

fn move_into(slot: &Slot, file: TempPath) -> io::Result<()> {
    std::fs::create_dir_all(slot.path.parent().unwrap_or(&slot.root))?;
    Ok(file.persist(&slot.path)?)
}

/// Copies a file, which may be a cabinet, to the first of `slots` that can be written.
pub fn copy(from: &Path, slots: &[Slot], check: Check) -> Result<PathBuf, Trouble> {
    let mut draft = Draft::begin(slots)?;
    File::open(from)
        .and_then(|mut file| io::copy(&mut file, draft.file.as_file_mut()))
        .map_err(|error| Trouble::Uncopyable {
            file: from.into(),
            cause: error.kind(),
        })?;
    draft.finish(&from.to_string_lossy(), check)
}
