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
    path.rsplit(['/', '\\']).next().filter(|name| {
        (1..=LONGEST_NAME).contains(&name.len())
            // The first two letters name a folder too.
            && !name.starts_with("..")
            && !name.ends_with(['.', ' '])
            && !name.contains(|character: char| character.is_control() || ":*?\"<>|".contains(character))
    })
}

fn descend(folder: &Path, parts: &[&str]) -> PathBuf {
    parts
        .iter()
        .fold(folder.into(), |folder, part| os::child(&folder, part))
}

/// Where a `file.ptr` says that the file is.
fn follow(pointer: &Path) -> Option<PathBuf> {
    pointer
        .metadata()
        .ok()
        .filter(|file| file.is_file() && file.len() <= LONGEST_POINTER)?;
    os::from_windows(
        std::fs::read_to_string(pointer)
            .ok()?
            .trim()
            .strip_prefix("PATH:")?,
    )
}

impl Wanted<'_> {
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
        Some(match os::child(store, "index2.txt").exists() {
            true => descend(store, &[&self.tier(), self.name, key]),
            false => descend(store, &[self.name, key]),
        })
    }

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
        plain
            .find(|path| self.accepts(path, wanted.check))
            .or_else(|| {
                let packed =
                    Some(os::child(&home, &wanted.packed_name())).filter(|path| path.is_file())?;
                let slots = self.landing(source, wanted);
                match slots
                    .iter()
                    .find(|slot| self.reaches(&slot.path) && (wanted.check)(&slot.path).is_ok())
                {
                    Some(unpacked) => Some(unpacked.path.clone()),
                    None if self.reach == Reach::Remote => {
                        self.note(cache::copy(&packed, &slots, wanted.check))
                    }
                    None => None,
                }
            })
    }

    fn on_server(&mut self, server: &str, source: &Source, wanted: &Wanted) -> Option<PathBuf> {
        let key = wanted
            .key
            .as_deref()
            .filter(|_| self.reach == Reach::Remote)?;
        let (client, slots) = (&self.sources.client, self.landing(source, wanted));
        let mut fetch = |home: &[&str]| {
            [wanted.name, &wanted.packed_name()]
                .into_iter()
                .find_map(|file| {
                    self.note(client.fetch(
                        (server, &[home, &[file]].concat()),
                        wanted.name,
                        &slots,
                        wanted.check,
                    ))?
                })
        };
        fetch(&[wanted.name, key]).or_else(|| {
            client
                .is_two_tier(server)
                .then(|| fetch(&[&wanted.tier(), wanted.name, key]))?
        })
    }

    /// Copies the file to the caches of its source, and returns the nearest copy.
    fn spread(&mut self, found: PathBuf, source: &Source, wanted: &Wanted) -> PathBuf {
        if self.reach < Reach::Remote {
            return found;
        }
        wanted
            .slots(&source.caches)
            .into_iter()
            .rev()
            .fold(found, |best, slot| match (wanted.check)(&slot.path) {
                Ok(()) => slot.path,
                Err(_) => cache::copy(&best, &[slot], wanted.check).unwrap_or(best),
            })
    }
}
