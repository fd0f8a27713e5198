//! A file that is being written beside the place where it belongs.

use super::{Access, names, os};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use tempfile::TempPath;

/// Dropping it leaves nothing. Where the system has files without a name, nor does a kill.
pub struct Draft {
    file: File,
    name: Option<TempPath>,
}

/// Has `make` create something under a hidden, unused name in the folder of `path`.
fn temporary<T>(
    path: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<(T, TempPath)> {
    let made = tempfile::Builder::new()
        .prefix(".unbury-")
        .make_in(names::folder_of(path), make)?;
    Ok(made.into_parts())
}

impl Draft {
    /// The draft of a new file in the folder of `path`.
    pub fn new(path: &Path, access: Access) -> io::Result<Self> {
        if let Some(file) = os::create_nameless(names::folder_of(path), access) {
            return Ok(Draft { file, name: None });
        }
        let (file, name) = temporary(path, |name| os::create_new(name, access))?;
        Ok(Draft {
            file,
            name: Some(name),
        })
    }

    /// The draft of a file that takes the place of the one at `path`, if there is one.
    pub fn beside(path: &Path, access: Access) -> io::Result<Self> {
        let draft = Self::new(path, access)?;
        if access == Access::Usual
            && let Ok(older) = path.metadata()
        {
            os::copy_access(&older, &draft.file);
        }
        Ok(draft)
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// The open file, once it is installed at `path`.
    pub fn into_file(self, path: &Path) -> File {
        os::renamed(self.file, path)
    }

    /// Waits until the content is on the disk, where the file system can tell.
    pub fn sync(&self) -> io::Result<()> {
        use io::ErrorKind::{InvalidInput, Unsupported};
        match self.file.sync_data() {
            Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
            result => result,
        }
    }

    /// What was written.
    pub fn content(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file.rewind()?;
        self.file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Puts it at `path` in one step, in place of what is there.
    pub fn install(&mut self, path: &Path) -> io::Result<()> {
        let name = match self.name.take() {
            Some(name) => name,
            // Only a rename replaces a file, and that needs a name to start from.
            None => temporary(path, |name| os::give_name(&self.file, name))?.1,
        };
        name.persist(path).map_err(|failure| failure.error)
    }
}
