//! Gives equal modules, frames and nodes one id in the recording, whichever process has them.

use recording::{Frame, FrameId, ModuleId, Node, NodeId};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};

/// Tells modules apart. Two files without build ids may have one path, as a system library has for
/// programs of each width.
#[derive(PartialEq, Eq, Hash)]
pub struct ModuleKey {
    pub path: Vec<u8>,
    pub build_id: Vec<u8>,
    pub len: u64,
    pub timestamp: u32,
}

#[derive(Default)]
pub struct Interned {
    pub modules: FxHashMap<ModuleKey, ModuleId>,
    pub frames: FxHashMap<Frame, FrameId>,
    pub nodes: FxHashMap<Node, NodeId>,
}

/// The modules, frames and nodes that processes have in common, so that the thousandth run of a
/// program adds none. Its clones share them.
///
/// Each method returns the id that a thing has already, or else gives it the `next` one. After a
/// scan has panicked with the lock, everything gets an id of its own, which only takes more room.
#[derive(Clone, Default)]
pub struct Interner(Arc<Mutex<Interned>>);

impl Interner {
    pub(super) fn new(interned: Interned) -> Self {
        Interner(Arc::new(Mutex::new(interned)))
    }

    pub(super) fn module(&self, key: ModuleKey, next: ModuleId) -> ModuleId {
        match self.0.lock() {
            Ok(mut interned) => *interned.modules.entry(key).or_insert(next),
            Err(_) => next,
        }
    }

    pub(super) fn frame(&self, frame: Frame, next: FrameId) -> FrameId {
        match self.0.lock() {
            Ok(mut interned) => *interned.frames.entry(frame).or_insert(next),
            Err(_) => next,
        }
    }

    pub(super) fn node(&self, node: Node, next: NodeId) -> NodeId {
        match self.0.lock() {
            Ok(mut interned) => *interned.nodes.entry(node).or_insert(next),
            Err(_) => next,
        }
    }
}
