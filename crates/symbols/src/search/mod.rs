//! Looks for one file in the user's folders, stores and servers.
//!
//! The caller says how to recognise the file. Nothing is used, or enters a cache, unless it passes.

mod cache;
mod debuginfod;
mod grammar;
mod http;
mod sources;
mod store;

pub use http::{Download, Downloads};
pub use sources::{NoSuchFolder, Sources};
pub use store::{Wanted, file_name};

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

/// What is wrong with a file that has the right name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    OtherBuild,
    Damaged,
}

/// Recognises the wanted file.
pub type Check<'a> = &'a dyn Fn(&Path) -> Result<(), Flaw>;

/// One search for a module's files.
pub struct Search<'a> {
    pub sources: &'a Sources,
    pub reach: Reach,
    /// What went wrong on the way, in words for the user.
    pub troubles: Vec<String>,
}

impl Flaw {
    pub fn of(self, what: impl std::fmt::Display) -> String {
        match self {
            Flaw::OtherBuild => format!("{what} is from another build"),
            Flaw::Damaged => format!("{what} is damaged, or is not such a file"),
        }
    }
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
        path.is_file()
            && self
                .note(check(path).map_err(|flaw| flaw.of(path.display())))
                .is_some()
    }

    fn note<T>(&mut self, result: Result<T, String>) -> Option<T> {
        let keep = |trouble| {
            if !self.troubles.contains(&trouble) {
                self.troubles.push(trouble);
            }
        };
        result.map_err(keep).ok()
    }
}
