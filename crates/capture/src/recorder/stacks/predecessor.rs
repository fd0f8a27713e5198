//! What a recorder that was killed had put into the recording.

use super::interner::{Interned, Interner, ModuleKey};
use recording::{ModuleId, Process, Recording, Resource, Site, SiteId, Stack};
use rustc_hash::{FxHashMap, FxHashSet};

/// The modules and sites that an earlier recorder made for a process. Its blocks must be freed at
/// the sites where they were allocated.
#[derive(Default)]
pub struct Predecessor {
    modules: FxHashSet<ModuleId>,
    sites: FxHashMap<(Option<Resource>, Site), SiteId>,
}

impl Predecessor {
    /// Also returns the frames and nodes of those sites.
    pub fn of(recording: &Recording, process: &Process) -> (Self, Interner) {
        let mut predecessor = Predecessor::default();
        let mut interned = Interned::default();
        for profile in process.profiles() {
            for (site, id) in profile.sites.iter().zip(0..) {
                predecessor
                    .sites
                    .insert((profile.resource, *site), SiteId(id));
                predecessor.learn_stack(recording, site.stack, &mut interned);
            }
        }
        (predecessor, Interner::new(interned))
    }

    fn learn_stack(&mut self, recording: &Recording, mut stack: Stack, interned: &mut Interned) {
        while let Stack::Node(id) = stack {
            let node = recording.nodes[id.index()];
            let has_callers_already = interned.nodes.insert(node, id) == Some(id);
            if has_callers_already {
                break;
            }
            let frame = recording.frames[node.frame.index()];
            interned.frames.insert(frame, node.frame);
            self.modules.extend(frame.module);
            stack = node.callers;
        }
    }

    /// A library that was loaded again is there twice, and its `bias` tells the two apart.
    pub fn module(&self, recording: &Recording, key: &ModuleKey, bias: u64) -> Option<ModuleId> {
        let modules = self.modules.iter();
        let (id, _) = modules
            .map(|id| (*id, &recording.modules[id.index()]))
            .filter(|(_, module)| module.path == key.path && module.build_id == key.build_id)
            .max_by_key(|(id, module)| (module.bias == bias, id.0))?;
        Some(id)
    }

    /// The id of a site of a `resource`, or with `None`, of the heap.
    pub fn site(&self, resource: Option<Resource>, site: Site) -> Option<SiteId> {
        self.sites.get(&(resource, site)).copied()
    }
}
