//! A module's files so far. The search for them widens as more is asked, if need be in the background.

use crate::locate::{Files, Stamps};
use crate::memo::Page;
use crate::reader::{Lines, Reader};
use crate::search::{Reach, Search, Sources};
use crate::{os, pe};
use recording::{Module, PeImage, Symbol};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

/// Files this small are read as fast as their answers could be looked up.
const WORTH_A_PAGE: u64 = 2 << 20;

/// A module, and what more is known if it is a Windows image.
type Subject<'a> = (&'a Module, Option<&'a PeImage>);
/// The files, and the troubles on the way.
type Found = (Files, Vec<String>);

#[derive(Default)]
pub struct Opened {
    pub reader: Reader,
    /// How far the search has gone.
    pub reach: Option<Reach>,
    pub troubles: Vec<String>,
    remote: Option<JoinHandle<Found>>,
    /// What the files were when they were recognised.
    stamps: Stamps,
    pages: HashMap<Lines, Page>,
}

fn find(sources: &Sources, (module, image): Subject, reach: Reach) -> Found {
    let (mut search, path) = (
        Search::new(sources, reach),
        String::from_utf8_lossy(&module.path),
    );
    let files = match image {
        Some(image) => pe::find(
            &mut search,
            &path,
            os::recorded(&path).as_deref(),
            &module.build_id,
            image,
        ),
        None => Files::of_elf(&mut search, os::to_path(&module.path), &module.build_id),
    };
    (files, search.troubles)
}

impl Opened {
    /// Searches as far as `reach`. Unless it `waits`, the remote part is left for a later call to collect.
    pub fn search(&mut self, sources: &Arc<Sources>, subject: Subject, reach: Reach, waits: bool) {
        let is_due =
            |remote: &mut JoinHandle<_>| remote.is_finished() || waits && reach == Reach::Remote;
        if let Some(Ok(found)) = self.remote.take_if(is_due).map(JoinHandle::join) {
            self.keep(found, subject, Reach::Remote);
        }
        let now = if waits {
            reach
        } else {
            reach.min(Reach::Local)
        };
        if self.reach < Some(now) {
            self.keep(find(sources, subject, now), subject, now);
        }
        if self.reach < Some(reach) && self.remote.is_none() && !self.reader.files.has_debug_file()
        {
            let (sources, module, image) = (sources.clone(), subject.0.clone(), subject.1.cloned());
            let search = move || find(&sources, (&module, image.as_ref()), reach);
            self.remote = std::thread::Builder::new().spawn(search).ok();
        }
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
        let Opened {
            reader,
            stamps,
            pages,
            ..
        } = self;
        let (lines, is_large) = (
            reader.afford(budget),
            stamps.iter().flatten().any(|(len, _)| *len >= WORTH_A_PAGE),
        );
        let Some(folder) = memo.filter(|_| is_large && !build_id.is_empty()) else {
            return reader
                .describe(addresses, lines)
                .into_iter()
                .map(|answer| answer.symbols)
                .collect();
        };
        let page = pages
            .entry(lines)
            .or_insert_with(|| Page::open(folder, build_id, &format!("{lines:?} {stamps:?}")));
        let mut found = Vec::from_iter(
            addresses
                .iter()
                .map(|address| page.answers.get(address).cloned()),
        );
        let (unknown, places): (Vec<u64>, Vec<_>) = addresses
            .iter()
            .copied()
            .zip(&mut found)
            .filter(|(_, known)| known.is_none())
            .unzip();
        if !unknown.is_empty() {
            let (answers, before) = (reader.describe(&unknown, lines), page.answers.len());
            // A file that was replaced meanwhile has answered about another build.
            let is_unchanged = reader.files.stamps() == *stamps;
            for ((address, place), answer) in unknown.into_iter().zip(places).zip(answers) {
                page.answers.extend(
                    (answer.is_final && is_unchanged).then(|| (address, answer.symbols.clone())),
                );
                *place = Some(answer.symbols);
            }
            if page.answers.len() > before {
                let _ = page.save();
            }
        }
        found.into_iter().flatten().collect()
    }

    fn keep(&mut self, (files, troubles): Found, (_, image): Subject, reach: Reach) {
        // Files that are open stay usable when a program's are deleted or replaced under it.
        let rank = |files: &Files| {
            (
                files.has_debug_file(),
                files.supplement.is_some(),
                files.binary.is_some(),
            )
        };
        if self.reach.is_none()
            || files != self.reader.files && rank(&files) >= rank(&self.reader.files)
        {
            (self.stamps, self.pages) = (files.stamps(), HashMap::new());
            self.reader = Reader::new(files, image.is_some());
        }
        (self.reach, self.troubles) = (Some(reach), troubles);
    }
}
