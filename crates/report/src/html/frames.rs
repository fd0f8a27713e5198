//! The page's call tree. Unlike a recording's, it has a node for each inlined function too.

use crate::safe::printable;
use crate::wording::places;
use analysis::Place;
use recording::{FrameId, NodeId, Origin, Recording, Stack};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};
use std::ops::Range;

/// About how many bytes of the page a node takes.
const NODE_COST: usize = 13;

pub fn place(place: &Place) -> Value {
    let name = printable(&place.label());
    let location = printable(&places::location(place).unwrap_or_default());
    let module = printable(place.module.as_deref().unwrap_or_default());
    json!([name, location, module, place.origin == Origin::Runtime])
}

/// Where a stack ends in the tree.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Leaf {
    /// The innermost node, unless the stack is unknown.
    node: Option<usize>,
    /// The innermost place that is not the runtime's.
    caller: Option<usize>,
}

#[derive(Clone)]
struct FramePlaces {
    /// Outermost first.
    places: Range<usize>,
    /// The innermost that is not the runtime's.
    caller: Option<usize>,
}

#[derive(Default, Serialize)]
pub struct Tree {
    places: Vec<Value>,
    /// A place, and the node of its caller or -1.
    nodes: Vec<(usize, isize)>,
    #[serde(skip)]
    known_frames: FxHashMap<FrameId, FramePlaces>,
    #[serde(skip)]
    known_nodes: FxHashMap<NodeId, Leaf>,
    /// About how many bytes of the page it takes.
    #[serde(skip)]
    pub cost: usize,
}

impl Tree {
    pub fn add(&mut self, recording: &Recording, mut stack: Stack) -> Leaf {
        // Go out to the first node that is in the tree, and then add the others from there.
        let mut new = Vec::new();
        let mut leaf = Leaf::default();
        while let Stack::Node(id) = stack {
            if let Some(known) = self.known_nodes.get(&id) {
                leaf = *known;
                break;
            }
            new.push(id);
            stack = recording.nodes[id.index()].callers;
        }
        for id in new.into_iter().rev() {
            let frame = self.frame(recording, recording.nodes[id.index()].frame);
            for place in frame.places {
                let parent = leaf.node.map_or(-1, |node| node as isize);
                leaf.node = Some(self.nodes.len());
                self.nodes.push((place, parent));
                self.cost += NODE_COST;
            }
            leaf.caller = frame.caller.or(leaf.caller);
            self.known_nodes.insert(id, leaf);
        }
        leaf
    }

    fn frame(&mut self, recording: &Recording, frame: FrameId) -> FramePlaces {
        if let Some(known) = self.known_frames.get(&frame) {
            return known.clone();
        }
        let first = self.places.len();
        let mut caller = None;
        for own in analysis::places_of(recording, frame).iter().rev() {
            if own.origin != Origin::Runtime {
                caller = Some(self.places.len());
            }
            let described = place(own);
            self.cost += described.to_string().len();
            self.places.push(described);
        }
        let added = FramePlaces {
            places: first..self.places.len(),
            caller,
        };
        self.known_frames.insert(frame, added.clone());
        added
    }
}
