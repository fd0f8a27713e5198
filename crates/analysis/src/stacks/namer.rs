//! Names frames, and remembers which ones the analysis needed.

use super::place::{Place, places_of};
use recording::{FrameId, Recording, Stack};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

/// The analysis's only way to names. It remembers which frames were asked about.
pub struct Namer<'a> {
    pub recording: &'a Recording,
    seen: RefCell<FxHashMap<FrameId, Rc<[Place]>>>,
}

impl<'a> Namer<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Namer {
            recording,
            seen: RefCell::default(),
        }
    }

    /// The places of a frame, innermost first. There is at least one.
    pub fn at(&self, frame: FrameId) -> Rc<[Place]> {
        self.seen
            .borrow_mut()
            .entry(frame)
            .or_insert_with(|| places_of(self.recording, frame).into())
            .clone()
    }

    /// The places of a stack, innermost first.
    pub fn of(&self, stack: Stack) -> Vec<Place> {
        self.recording
            .frames_of(stack)
            .flat_map(|frame| self.at(frame).to_vec())
            .collect()
    }

    /// The frames that were asked about.
    pub fn into_consulted(self) -> BTreeSet<FrameId> {
        self.seen.into_inner().into_keys().collect()
    }
}
