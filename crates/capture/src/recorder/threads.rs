//! The names of the threads that allocate at each site.

use crate::os;
use recording::SiteId;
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

impl Threads {
    pub fn note(&mut self, pid: u32, thread: u32, site: SiteId) {
        let name = *self.current.entry(thread).or_insert_with(|| {
            let Some(name) =
                os::agents_thread_name(pid, thread).filter(|_| self.names.len() < NO_NAME.into())
            else {
                return NO_NAME;
            };
            self.names.iter().position(|known| *known == name).unwrap_or_else(|| {
                self.names.push(name);
                self.names.len() - 1
            }) as u16
        });
        self.by_site.resize(self.by_site.len().max(site.index() + 1), [NO_NAME; NAMES_PER_SITE]);
        let slot = self.by_site[site.index()].iter_mut().find(|slot| **slot == name || **slot == NO_NAME);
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
