//! A module's files so far. The search for them widens as more is asked, if need be in the background.

use crate::locate::Files;
use crate::reader::Reader;
use crate::search::{Reach, Search, Sources};
use crate::{os, pe};
use recording::{Module, PeImage};
use std::sync::Arc;
use std::thread::JoinHandle;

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
}

fn find(sources: &Sources, (module, image): Subject, reach: Reach) -> Found {
    let (mut search, path) = (Search::new(sources, reach), String::from_utf8_lossy(&module.path));
    let files = match image {
        Some(image) => pe::find(&mut search, &path, os::recorded(&path).as_deref(), &module.build_id, image),
        None => Files::of_elf(&mut search, os::to_path(&module.path), &module.build_id),
    };
    (files, search.troubles)
}

impl Opened {
    /// Searches as far as `reach`. Unless it `waits`, the remote part is left for a later call to collect.
    pub fn search(&mut self, sources: &Arc<Sources>, subject: Subject, reach: Reach, waits: bool) {
        let is_due = |remote: &mut JoinHandle<_>| remote.is_finished() || waits && reach == Reach::Remote;
        if let Some(Ok(found)) = self.remote.take_if(is_due).map(JoinHandle::join) {
            self.keep(found, subject, Reach::Remote);
        }
        let now = if waits { reach } else { reach.min(Reach::Local) };
        if self.reach < Some(now) {
            self.keep(find(sources, subject, now), subject, now);
        }
        if self.reach < Some(reach) && self.remote.is_none() && !self.reader.files.has_debug_file() {
            let (sources, module, image) = (sources.clone(), subject.0.clone(), subject.1.cloned());
            let search = move || find(&sources, (&module, image.as_ref()), reach);
            self.remote = std::thread::Builder::new().spawn(search).ok();
        }
    }

    fn keep(&mut self, (files, troubles): Found, (_, image): Subject, reach: Reach) {
        // Files that are open stay usable when a program's are deleted or replaced under it.
        let rank =
            |files: &Files| (files.has_debug_file(), files.supplement.is_some(), files.binary.is_some());
        if self.reach.is_none() || files != self.reader.files && rank(&files) >= rank(&self.reader.files) {
            self.reader = Reader::new(files, image.is_some());
        }
        (self.reach, self.troubles) = (Some(reach), troubles);
    }
}
