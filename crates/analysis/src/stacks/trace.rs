//! One stack, and what it alone says about the frame to blame.

use super::namer::Namer;
use super::place::Place;
use super::sources::SourcePath;
use recording::{Origin, Stack};

/// The functions through which a program calls its allocator.
const ALLOCATOR_ENTRIES: [&str; 5] = [
    "malloc",
    "calloc",
    "realloc",
    "operator new",
    "operator new[]",
];
/// Rust reaches the program's global allocator through these.
const RUST_SHIMS: [&str; 3] = ["__rust_alloc", "__rust_alloc_zeroed", "__rust_realloc"];

/// A stack, and the frame to open.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// Innermost first, with inlined frames.
    pub places: Vec<Place>,
    /// The index of the blamed place. It is out of range only for an empty stack.
    pub blamed: usize,
    /// What lies beyond the outermost frame.
    pub end: Stack,
}

impl Trace {
    /// The frame to open.
    pub fn blame(&self) -> Option<&Place> {
        self.places.get(self.blamed)
    }

    /// The stack of blocks that are not known to leak.
    pub(crate) fn without_evidence(namer: &Namer, stack: Stack) -> Self {
        Trace::blaming_the_innermost(namer, stack).preferring_own_code()
    }

    /// The trace of something that has no stack.
    pub(crate) fn empty() -> Self {
        Trace {
            places: Vec::new(),
            blamed: 0,
            end: Stack::Start,
        }
    }

    /// The innermost place that is not the runtime's. It asked for the blocks.
    pub(crate) fn caller_of_runtime(&self) -> Option<&Place> {
        self.places.iter().find(|place| !place.is_runtime())
    }

    /// Blames the innermost place that is not the runtime's.
    pub(super) fn blaming_the_innermost(namer: &Namer, stack: Stack) -> Self {
        let mut places = namer.of(stack);
        mark_allocator(&mut places);
        mark_vendored(&mut places);
        let blamed = places.iter().position(|place| !place.is_runtime());
        Trace {
            places,
            blamed: blamed.unwrap_or(0),
            end: namer.recording.end_of(stack),
        }
    }

    /// A block from a library is almost always the caller's to free. And a framework that calls the
    /// user's code, such as an executor, is not at fault for what that code allocates.
    pub(super) fn preferring_own_code(mut self) -> Self {
        let is_own = |index: &usize| self.places[*index].is_own();
        let caller = (self.blamed..self.places.len()).find(is_own);
        let callee = (0..self.blamed).rfind(is_own);
        self.blamed = caller.or(callee).unwrap_or(self.blamed);
        self
    }
}

fn name(place: &Place) -> &str {
    place.short.as_deref().unwrap_or_default()
}

fn is_allocator_entry(place: &Place) -> bool {
    ALLOCATOR_ENTRIES.contains(&name(place))
}

fn is_rust_shim(place: &Place) -> bool {
    RUST_SHIMS.contains(&super::names::bare(name(place)))
}

/// Another tool's stack goes on inside the allocator, which a program may have linked in. Its
/// functions have reserved names, and end at the one that the program called.
fn mark_allocator(places: &mut [Place]) {
    let may_be_inside = |place: &&Place| {
        place.is_runtime() || name(place).starts_with('_') || is_allocator_entry(place)
    };
    let inner = places.iter().take_while(may_be_inside).count();
    let entry = places[..inner].iter().rposition(is_allocator_entry);
    let shim = places.iter().position(is_rust_shim);
    let Some(outermost) = entry.max(shim) else {
        return;
    };
    for place in &mut places[..=outermost] {
        place.origin = Origin::Runtime;
    }
}

/// How many vendored folders the source of one of the program's own places lies in.
fn vendored_depth(place: &Place) -> Option<usize> {
    let file = place.file.as_deref().filter(|_| place.is_own())?;
    Some(SourcePath::new(file).vendored_folders())
}

/// A project's copy of a library is not the user's code. The whole project may lie in a folder of
/// such a name, so only the frames count that lie in more of them than the others.
fn mark_vendored(places: &mut [Place]) {
    let least = places.iter().filter_map(vendored_depth).min();
    for place in places {
        if vendored_depth(place) > least {
            place.origin = Origin::System;
        }
    }
}
