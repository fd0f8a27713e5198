//! The names of the threads that allocate at each site.

use recording::{Process, SiteId};
use rustc_hash::FxHashMap;

const NAMES_PER_SITE: usize = 3;
const NO_NAME: u16 = u16::MAX;

#[derive(Default)]
pub struct Threads {
    names: Vec<String>,
    /// Each thread's place in `names`, as of this tick. Threads rename themselves.
    current: FxHashMap<u32, u16>,
    by_site: Vec<[u16; NAMES_PER_SITE]>,
    new: Vec<(SiteId, String)>,
}

/// Where `name` is in `names`, which gain it if they have room.
fn place(names: &mut Vec<String>, name: String) -> u16 {
    let place = names
        .iter()
        .position(|known| *known == name)
        .unwrap_or(names.len());
    if place == names.len() && place < NO_NAME.into() {
        names.push(name);
    }
    place as u16
}

impl Threads {
    pub fn note(&mut self, pid: u32, thread: u32, site: SiteId) {
        let look_up = || {
            process::agents_thread_name(pid, thread)
                .map_or(NO_NAME, |name| place(&mut self.names, name))
        };
        let name = *self.current.entry(thread).or_insert_with(look_up);
        self.add(name, site);
    }

    /// Learns the names that an earlier recorder noted.
    pub fn resume(&mut self, process: &Process) {
        for (site, names) in &process.threads {
            for name in names {
                let name = place(&mut self.names, name.clone());
                self.add(name, *site);
            }
        }
        self.new.clear();
    }

    fn add(&mut self, name: u16, site: SiteId) {
        self.by_site.resize(
            self.by_site.len().max(site.index() + 1),
            [NO_NAME; NAMES_PER_SITE],
        );
        let slot = self.by_site[site.index()]
            .iter_mut()
            .find(|slot| **slot == name || **slot == NO_NAME);
        if let Some(slot) = slot.filter(|slot| **slot != name) {
            *slot = name;
            self.new.push((site, self.names[usize::from(name)].clone()));
        }
    }

    /// What was learned during the tick that has ended.
    pub fn take(&mut self) -> Vec<(SiteId, String)> {
        self.current.clear();
        std::mem::take(&mut self.new)
    }
}
