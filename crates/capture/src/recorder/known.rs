//! What the recording has already, so that a stack which is met again adds nothing to it.

use recording::{
    Frame, FrameId, ModuleId, Node, NodeId, Process, Recording, Resource, Site, SiteId, Stack,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::hash::Hash;
use std::sync::{Arc, Mutex};

/// Tells modules apart. Two files without build ids may have one path, as a system library has for
/// programs of each width.
#[derive(PartialEq, Eq, Hash)]
pub struct Build {
    pub path: Vec<u8>,
    pub id: Vec<u8>,
    pub len: u64,
    pub timestamp: u32,
}

#[derive(Default)]
pub struct Interned {
    pub modules: FxHashMap<Build, ModuleId>,
    pub frames: FxHashMap<Frame, FrameId>,
    pub nodes: FxHashMap<Node, NodeId>,
}

/// The modules, frames and nodes that processes have in common, so that the thousandth run of a
/// program adds none.
#[derive(Clone, Default)]
pub struct Known(Arc<Mutex<Interned>>);

/// The value that `known` has for `key`, which is `new` if it had none, and whether it is new.
pub fn intern<K: Eq + Hash, V: Copy + PartialEq>(
    known: &Option<Known>,
    map: fn(&mut Interned) -> &mut FxHashMap<K, V>,
    key: K,
    new: V,
) -> (V, bool) {
    let interned = known.as_ref().and_then(|known| known.0.lock().ok());
    let value = interned.map_or(new, |mut interned| {
        *map(&mut interned).entry(key).or_insert(new)
    });
    (value, value == new)
}

/// The modules and sites that an earlier recorder made for a process. Its blocks must be freed at the
/// sites where they were allocated.
#[derive(Default)]
pub struct Earlier {
    modules: FxHashSet<ModuleId>,
    sites: FxHashMap<(Option<Resource>, Site), SiteId>,
}

impl Earlier {
    /// Also returns the frames and nodes of those sites.
    pub fn of(recording: &Recording, process: &Process) -> (Self, Known) {
        let mut earlier = Earlier::default();
        let mut interned = Interned::default();
        for owner in process.profiles() {
            for (site, id) in owner.sites.iter().zip(0..) {
                earlier.sites.insert((owner.resource, *site), SiteId(id));
                let mut stack = site.stack;
                while let Stack::Node(id) = stack {
                    let node = recording.nodes[id.index()];
                    if interned.nodes.insert(node, id) == Some(id) {
                        break;
                    }
                    let frame = recording.frames[node.frame.index()];
                    interned.frames.insert(frame, node.frame);
                    earlier.modules.extend(frame.module);
                    stack = node.callers;
                }
            }
        }
        (earlier, Known(Arc::new(Mutex::new(interned))))
    }

    /// A library that was loaded again is there twice, and its `bias` tells the two apart.
    pub fn module(&self, recording: &Recording, build: &Build, bias: u64) -> Option<ModuleId> {
        let module = |id: &ModuleId| &recording.modules[id.index()];
        let is_same =
            |id: &ModuleId| module(id).path == build.path && module(id).build_id == build.id;
        self.modules
            .iter()
            .copied()
            .filter(is_same)
            .max_by_key(|id| (module(id).bias == bias, id.0))
    }

    pub fn site(&self, resource: Option<Resource>, site: Site) -> Option<SiteId> {
        self.sites.get(&(resource, site)).copied()
    }
}
