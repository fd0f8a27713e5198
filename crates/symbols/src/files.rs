//! The files that describe one exact build of a module.

use crate::container::Container;
use crate::object_file::has_dwarf;
use crate::os;
use crate::source::Provenance;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

#[derive(Default, PartialEq)]
pub struct Files {
    /// The module itself.
    pub binary: Option<PathBuf>,
    /// A separate debug file.
    pub debug: Option<PathBuf>,
    /// Whichever of the two has DWARF.
    pub dwarf: Option<PathBuf>,
    /// The DWARF that `dwz` moved out, to share it between files.
    pub supplement: Option<PathBuf>,
    /// The name of the PDB, if the module was linked with one.
    pub pdb_name: Option<String>,
    pub pdb: Option<PathBuf>,
    /// A source file that changed later is not shown.
    pub built: Option<SystemTime>,
    /// A user with fewer rights than this one, who could have written the DWARF.
    pub author: Option<u32>,
    pub container: Option<Container>,
}

/// The size of each file, and its time in nanoseconds since 1970.
pub type Stamps = [Option<(u64, u128)>; 5];

impl Files {
    /// The debug file or else the binary, if it has DWARF.
    pub fn first_with_dwarf(&self) -> Option<PathBuf> {
        self.debug
            .iter()
            .chain(&self.binary)
            .find(|path| has_dwarf(path))
            .cloned()
    }

    /// Those that may name source files.
    pub fn with_source_names(&self) -> impl Iterator<Item = &Path> {
        self.dwarf
            .iter()
            .chain(&self.supplement)
            .map(PathBuf::as_path)
    }

    pub fn provenance(&self) -> Provenance {
        let owner = || self.with_source_names().find_map(os::lesser_owner);
        Provenance {
            built: self.built,
            author: self.author,
            container: self.container.map(|container| (container, owner())),
        }
    }

    /// What tells these files from others of the same build.
    pub fn stamps(&self) -> Stamps {
        let paths = [
            &self.binary,
            &self.debug,
            &self.dwarf,
            &self.supplement,
            &self.pdb,
        ];
        paths.map(|path| stamp(path.as_ref()?))
    }

    /// Whether the file that the module's lines would be in was found.
    pub fn has_debug_file(&self) -> bool {
        // MinGW's own start-up code has DWARF, also in a program that has a PDB.
        if self.pdb_name.is_some() {
            self.pdb.is_some()
        } else {
            self.dwarf.is_some()
        }
    }

    /// Orders sets of files by how much they can say.
    pub fn worth(&self) -> [bool; 3] {
        [
            self.has_debug_file(),
            self.supplement.is_some(),
            self.binary.is_some(),
        ]
    }
}

fn stamp(path: &Path) -> Option<(u64, u128)> {
    let file = path.metadata().ok()?;
    let time = file.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH);
    Some((file.len(), time.unwrap_or_default().as_nanos()))
}
