//! The names of the threads that allocate at each site.

use recording::{Process, SiteId};
use rustc_hash::FxHashMap;

const NAMES_PER_SITE: usize = 3;

/// A place in the list of names. There are several for each site, so it is small.
type NameId = u16;
/// Stands for a name that is not known or found no room, and fills a site's free slots.
const NO_NAME: NameId = NameId::MAX;

#[derive(Default)]
pub struct ThreadNames {
    names: Vec<String>,
    /// Each thread's name, as of this tick. Threads rename themselves.
    by_thread: FxHashMap<u32, NameId>,
    by_site: Vec<[NameId; NAMES_PER_SITE]>,
    /// What the recording does not have yet.
    new: Vec<(SiteId, String)>,
}

/// Where `name` is in `names`, which gain it if they have room.
fn intern(names: &mut Vec<String>, name: String) -> NameId {
    if let Some(place) = names.iter().position(|known| *known == name) {
        return place as NameId;
    }
    if names.len() >= usize::from(NO_NAME) {
        return NO_NAME;
    }
    names.push(name);
    (names.len() - 1) as NameId
}

impl ThreadNames {
    /// Notes that a `thread` of process `pid` has allocated at a `site`.
    pub fn note(&mut self, pid: u32, thread: u32, site: SiteId) {
        let look_up = || match process::agents_thread_name(pid, thread) {
            Some(name) => intern(&mut self.names, name),
            None => NO_NAME,
        };
        let name = *self.by_thread.entry(thread).or_insert_with(look_up);
        self.add(name, site);
    }

    /// Learns the names that an earlier recorder noted.
    pub fn resume(&mut self, process: &Process) {
        for (site, names) in &process.threads {
            for name in names {
                let name = intern(&mut self.names, name.clone());
                self.add(name, *site);
            }
        }
        self.new.clear();
    }

    fn add(&mut self, name: NameId, site: SiteId) {
        if site.index() >= self.by_site.len() {
            let no_names = [NO_NAME; NAMES_PER_SITE];
            self.by_site.resize(site.index() + 1, no_names);
        }
        let slots = &mut self.by_site[site.index()];
        if name == NO_NAME || slots.contains(&name) {
            return;
        }
        if let Some(free) = slots.iter_mut().find(|slot| **slot == NO_NAME) {
            *free = name;
            self.new.push((site, self.names[usize::from(name)].clone()));
        }
    }

    /// What was learned during the tick that has ended.
    pub fn take_new(&mut self) -> Vec<(SiteId, String)> {
        self.by_thread.clear();
        std::mem::take(&mut self.new)
    }
}
