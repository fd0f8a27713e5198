//! Looks for one file in the user's folders, stores and servers.
//!
//! The caller says how to recognise the file. Nothing is used, or enters a cache, unless it passes.

mod cache;
mod debuginfod;
mod grammar;
mod http;
mod sources;
mod store;
mod trouble;

pub use debuginfod::Artifact;
pub use http::{Download, Downloads};
pub use sources::{NoSuchFolder, Sources};
pub use store::{Wanted, file_name};
pub use trouble::{Flaw, Trouble};

use std::path::Path;

/// How far a search may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// This machine's disks, and no PDB if the binary is there.
    Binary,
    /// This machine's disks.
    Local,
    /// Shares and servers too. This may fill caches.
    Remote,
}

/// Recognises the wanted file.
pub type Check<'a> = &'a dyn Fn(&Path) -> Result<(), Flaw>;

/// One search for a module's files.
pub struct Search<'a> {
    pub sources: &'a Sources,
    pub reach: Reach,
    /// What went wrong on the way.
    pub troubles: Vec<Trouble>,
}

impl<'a> Search<'a> {
    pub fn new(sources: &'a Sources, reach: Reach) -> Self {
        Search {
            sources,
            reach,
            troubles: Vec::new(),
        }
    }

    /// Whether the wanted file is at `path`.
    pub fn accepts(&mut self, path: &Path, check: Check) -> bool {
        if !path.is_file() {
            return false;
        }
        let Err(flaw) = check(path) else {
            return true;
        };
        let file = path.display().to_string();
        self.note(Trouble::Flawed { file, flaw });
        false
    }

    fn note(&mut self, trouble: Trouble) {
        if !self.troubles.contains(&trouble) {
            self.troubles.push(trouble);
        }
    }

    /// The value, or else its trouble is noted.
    fn ok<T>(&mut self, result: Result<T, Trouble>) -> Option<T> {
        result.map_err(|trouble| self.note(trouble)).ok()
    }
}
