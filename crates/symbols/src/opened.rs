//! A module's files so far. The search for them widens as more is asked, if need be in the
//! background.

use crate::files::{Files, Stamps};
use crate::memo::Page;
use crate::reader::{LineSources, Reader};
use crate::search::{Reach, Search, Sources, Trouble};
use crate::{locate, os, pe};
use recording::{Module, ModuleId, PeImage, Recording, Symbol};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

/// Smaller files are read as fast as their answers could be looked up.
const WORTH_A_PAGE: u64 = 2 << 20;

/// A module, and what more is known if it is a Windows image.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub module: &'a Module,
    pub image: Option<&'a PeImage>,
}

impl<'a> Subject<'a> {
    pub fn of(recording: &'a Recording, id: ModuleId) -> Self {
        Subject {
            module: &recording.modules[id.index()],
            image: recording.pe_images.get(&id),
        }
    }

    /// Whether this build can be told from another.
    pub fn has_identity(self) -> bool {
        let timestamp = self.image.and_then(|image| image.timestamp);
        !self.module.build_id.is_empty() || timestamp.is_some_and(|timestamp| timestamp != 0)
    }

    fn find(self, sources: &Sources, reach: Reach) -> Found {
        let mut search = Search::new(sources, reach);
        let Module { path, build_id, .. } = self.module;
        let files = match self.image {
            Some(image) => {
                pe::find_recorded(&mut search, &String::from_utf8_lossy(path), build_id, image)
            }
            None => locate::find(&mut search, &os::to_path(path), build_id),
        };
        Found {
            files,
            reach,
            troubles: search.troubles,
        }
    }
}

/// What a caller can wait for.
#[derive(Clone, Copy, PartialEq)]
pub enum Waiting {
    /// The remote part of a search is left for a later call to collect.
    ForDisks,
    ForServers,
}

struct Found {
    files: Files,
    reach: Reach,
    troubles: Vec<Trouble>,
}

#[derive(Default)]
pub struct Opened {
    pub reader: Reader,
    /// How far the search has gone.
    pub reach: Option<Reach>,
    pub troubles: Vec<Trouble>,
    background: Option<JoinHandle<Found>>,
    /// What the files were when they were recognised.
    stamps: Stamps,
    pages: HashMap<LineSources, Page>,
}

impl Opened {
    /// Searches as far as `reach`.
    pub fn search(
        &mut self,
        sources: &Arc<Sources>,
        subject: Subject,
        reach: Reach,
        waiting: Waiting,
    ) {
        let reach_now = match waiting {
            Waiting::ForServers => reach,
            Waiting::ForDisks => reach.min(Reach::Local),
        };
        let is_due =
            |search: &mut JoinHandle<_>| search.is_finished() || reach_now == Reach::Remote;
        if let Some(Ok(found)) = self.background.take_if(is_due).map(JoinHandle::join) {
            self.keep(found, subject);
        }
        if self.reach < Some(reach_now) {
            self.keep(subject.find(sources, reach_now), subject);
        }
        let may_find_more = self.reach < Some(reach) && !self.reader.files.has_debug_file();
        if may_find_more && self.background.is_none() {
            self.background = search_in_background(sources.clone(), subject);
        }
    }

    fn keep(&mut self, found: Found, subject: Subject) {
        // Files that are open stay usable when a program's are deleted or replaced under it.
        let current = &self.reader.files;
        let is_better = found.files != *current && found.files.worth() >= current.worth();
        if self.reach.is_none() || is_better {
            self.stamps = found.files.stamps();
            self.pages.clear();
            self.reader = Reader::new(found.files, subject.image.is_some());
        }
        self.reach = Some(found.reach);
        self.troubles = found.troubles;
    }

    /// What is at each of the sorted `addresses`. Lines come from files of up to `budget` bytes, or
    /// from what those said to an earlier run, if that is in the folder `memo`.
    pub fn describe(
        &mut self,
        memo: Option<&Path>,
        build_id: &[u8],
        addresses: &[u64],
        budget: u64,
    ) -> Vec<Vec<Symbol>> {
        let lines = self.reader.afford(budget);
        let is_large = self
            .stamps
            .iter()
            .flatten()
            .any(|(len, _)| *len >= WORTH_A_PAGE);
        let Some(folder) = memo.filter(|_| is_large && !build_id.is_empty()) else {
            let answers = self.reader.describe(addresses, lines);
            return answers.into_iter().map(|answer| answer.symbols).collect();
        };
        let page = self.pages.entry(lines).or_insert_with(|| {
            Page::open(folder, build_id, &format!("{lines:?} {:?}", self.stamps))
        });
        let mut found = Vec::new();
        let mut unknown_indices = Vec::new();
        for (index, address) in addresses.iter().enumerate() {
            let known = page.answers.get(address);
            if known.is_none() {
                unknown_indices.push(index);
            }
            found.push(known.cloned().unwrap_or_default());
        }
        if unknown_indices.is_empty() {
            return found;
        }

        let unknown: Vec<u64> = unknown_indices
            .iter()
            .map(|index| addresses[*index])
            .collect();
        let answers = self.reader.describe(&unknown, lines);
        // A file that was replaced meanwhile has answered about another build.
        let is_unchanged = self.reader.files.stamps() == self.stamps;
        let mut has_learnt = false;
        for (index, answer) in unknown_indices.into_iter().zip(answers) {
            if answer.is_final && is_unchanged {
                page.answers
                    .insert(addresses[index], answer.symbols.clone());
                has_learnt = true;
            }
            found[index] = answer.symbols;
        }
        if has_learnt {
            // A page that cannot be saved only means reading again.
            let _ = page.save();
        }
        found
    }
}

/// `None` if no thread can be started.
fn search_in_background(sources: Arc<Sources>, subject: Subject) -> Option<JoinHandle<Found>> {
    let module = subject.module.clone();
    let image = subject.image.cloned();
    let search = move || {
        let subject = Subject {
            module: &module,
            image: image.as_ref(),
        };
        subject.find(&sources, Reach::Remote)
    };
    thread::Builder::new().spawn(search).ok()
}
