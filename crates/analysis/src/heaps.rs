//! Says which heap a finding's blocks are on.

use crate::place::{Namer, Place};
use crate::{Finding, blame};
use recording::{HeapOrigin, Origin, Process};

/// One of a process's heaps.
#[derive(Clone, Debug, PartialEq)]
pub struct Heap {
    /// Its name in the recording.
    pub name: String,
    /// Whether it is where `malloc` and `new` go, and so not worth a mention.
    pub is_usual: bool,
    /// The frame that created it.
    pub creator: Option<Place>,
    /// The global variable that holds its handle, for a heap that is older than the tracking.
    pub variable: Option<String>,
}

/// The heap that has most of the finding's blocks.
pub(crate) fn of(namer: &Namer, process: &Process, finding: &Finding) -> Option<Heap> {
    let site = process.heap.sites[finding.heap_sites().first()?.0.index()];
    let (creator, variable) = match process.heap_origins.get(&site.heap) {
        Some(HeapOrigin::Created(stack)) => (
            blame::without_evidence(namer, *stack).blame().cloned(),
            None,
        ),
        Some(HeapOrigin::Global(frame)) => (None, namer.at(*frame).last().map(Place::label)),
        None => (None, None),
    };
    // A C runtime may keep a heap to itself, and is then the only caller of the heap's functions.
    let caller = namer
        .recording
        .frames_of(site.stack)
        .next()
        .and_then(|frame| namer.recording.module_of(frame));
    let is_usual = site.heap == 0 || caller.is_some_and(|module| module.origin == Origin::Runtime);
    Some(Heap {
        name: process.heaps[site.heap as usize].clone(),
        is_usual,
        creator,
        variable,
    })
}
