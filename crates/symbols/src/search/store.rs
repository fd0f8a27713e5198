//! Windows files along the symbol path. A store keeps each as `name/key/name`.

use super::cache::{self, Slot};
use super::sources::{Location, Source};
use super::{Check, Reach, Search};
use crate::os;
use std::path::{Path, PathBuf};

const LONGEST_NAME: usize = 255;
const LONGEST_POINTER: u64 = 4096;

/// A PDB or a binary.
pub struct Wanted<'a> {
    /// From [`file_name`].
    pub name: &'a str,
    /// What a store files this build under, if that is known.
    pub key: Option<String>,
    /// The binary's extension, which names a subfolder.
    pub extension: &'a str,
    pub check: Check<'a>,
}

/// The last part of a recorded path, unless it could lead out of a folder or a URL.
pub fn file_name(path: &str) -> Option<&str> {
    let name = path.rsplit(['/', '\\']).next()?;
    let is_forbidden = |character: char| character.is_control() || ":*?\"<>|".contains(character);
    let is_safe = (1..=LONGEST_NAME).contains(&name.len())
        // The first two letters name a folder too.
        && !name.starts_with("..")
        // Windows drops these from the end of a name.
        && !name.ends_with(['.', ' '])
        && !name.contains(is_forbidden);
    is_safe.then_some(name)
}

fn descend(folder: &Path, parts: &[&str]) -> PathBuf {
    parts
        .iter()
        .fold(folder.into(), |folder, part| os::child(&folder, part))
}

/// Where a `file.ptr` says that the file is.
fn follow(pointer: &Path) -> Option<PathBuf> {
    let file = pointer.metadata().ok()?;
    if !file.is_file() || file.len() > LONGEST_POINTER {
        return None;
    }
    let text = std::fs::read_to_string(pointer).ok()?;
    os::from_windows(text.trim().strip_prefix("PATH:")?)
}

impl Wanted<'_> {
    /// The first folder in a store of two tiers.
    fn tier(&self) -> String {
        self.name.chars().take(2).collect()
    }

    /// `name.pd_` for `name.pdb`.
    fn packed_name(&self) -> String {
        let mut name = self.name.to_owned();
        name.pop();
        name + "_"
    }

    /// This build's folder in a store.
    fn home(&self, store: &Path) -> Option<PathBuf> {
        let key = self.key.as_ref()?;
        if os::child(store, "index2.txt").exists() {
            Some(descend(store, &[&self.tier(), self.name, key]))
        } else {
            Some(descend(store, &[self.name, key]))
        }
    }

    /// This build's place in each of the `stores`.
    fn slots<'a>(&self, stores: impl IntoIterator<Item = &'a PathBuf>) -> Vec<Slot> {
        let slot = |root: &PathBuf| {
            Some(Slot {
                path: os::child(&self.home(root)?, self.name),
                root: root.clone(),
            })
        };
        stores.into_iter().filter_map(slot).collect()
    }
}

impl Search<'_> {
    /// The first match along the symbol path.
    pub fn on_path(&mut self, wanted: &Wanted) -> Option<PathBuf> {
        let sources = self.sources;
        sources.list.iter().find_map(|source| {
            let found = match &source.location {
                Location::Server(server) => self.on_server(server, source, wanted),
                Location::Folder(folder) | Location::Store(folder) if !self.reaches(folder) => None,
                Location::Folder(folder) => self
                    .in_folder(folder, wanted)
                    .or_else(|| self.in_store(folder, source, wanted)),
                Location::Store(store) => self.in_store(store, source, wanted),
            }?;
            Some(self.spread(found, source, wanted))
        })
    }

    fn reaches(&self, path: &Path) -> bool {
        self.reach == Reach::Remote || os::is_safe(path)
    }

    /// Where a file goes that cannot be used where it is.
    fn landing(&self, source: &Source, wanted: &Wanted) -> Vec<Slot> {
        wanted.slots(source.caches.iter().chain(&self.sources.default_store))
    }

    /// Tries `symbols/EXTENSION`, `EXTENSION` and the folder itself, as the debuggers do.
    fn in_folder(&mut self, folder: &Path, wanted: &Wanted) -> Option<PathBuf> {
        let parts = ["symbols", wanted.extension, wanted.name];
        (0..parts.len())
            .map(|skip| descend(folder, &parts[skip..]))
            .find(|path| self.accepts(path, wanted.check))
    }

    fn in_store(&mut self, store: &Path, source: &Source, wanted: &Wanted) -> Option<PathBuf> {
        let home = wanted.home(store).filter(|home| home.is_dir())?;
        let pointed = follow(&os::child(&home, "file.ptr")).filter(|path| self.reaches(path));
        let mut plain = [os::child(&home, wanted.name)].into_iter().chain(pointed);
        if let Some(found) = plain.find(|path| self.accepts(path, wanted.check)) {
            return Some(found);
        }
        let packed = os::child(&home, &wanted.packed_name());
        if !packed.is_file() {
            return None;
        }
        let slots = self.landing(source, wanted);
        let has_it = |slot: &&Slot| self.reaches(&slot.path) && (wanted.check)(&slot.path).is_ok();
        if let Some(unpacked) = slots.iter().find(has_it) {
            return Some(unpacked.path.clone());
        }
        if self.reach < Reach::Remote {
            return None;
        }
        self.ok(cache::copy(&packed, &slots, wanted.check))
    }

    fn on_server(&mut self, server: &str, source: &Source, wanted: &Wanted) -> Option<PathBuf> {
        if self.reach < Reach::Remote {
            return None;
        }
        let key = wanted.key.as_deref()?;
        let slots = self.landing(source, wanted);
        if let Some(found) = self.fetch(server, &[wanted.name, key], &slots, wanted) {
            return Some(found);
        }
        if !self.sources.client.is_two_tier(server) {
            return None;
        }
        self.fetch(server, &[&wanted.tier(), wanted.name, key], &slots, wanted)
    }

    /// Fetches the file, or else its cabinet, from the folder `home` of a server.
    fn fetch(
        &mut self,
        server: &str,
        home: &[&str],
        slots: &[Slot],
        wanted: &Wanted,
    ) -> Option<PathBuf> {
        let client = &self.sources.client;
        [wanted.name, &wanted.packed_name()]
            .into_iter()
            .find_map(|file| {
                let parts = [home, &[file]].concat();
                let fetched = client.fetch(server, &parts, wanted.name, slots, wanted.check);
                self.ok(fetched).flatten()
            })
    }

    /// Copies the file to the caches of its source, and returns the nearest copy.
    fn spread(&self, found: PathBuf, source: &Source, wanted: &Wanted) -> PathBuf {
        if self.reach < Reach::Remote {
            return found;
        }
        let mut nearest = found;
        for slot in wanted.slots(&source.caches).into_iter().rev() {
            if (wanted.check)(&slot.path).is_ok() {
                nearest = slot.path;
            } else if let Ok(copy) = cache::copy(&nearest, &[slot], wanted.check) {
                nearest = copy;
            }
        }
        nearest
    }
}
