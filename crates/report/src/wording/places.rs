//! A frame in words.

use crate::known;
use analysis::Place;
use recording::{Origin, Recording, Stack};

const NAME_WIDTH: usize = 56;
/// So many frames stand for a stack on one line.
const ON_A_LINE: usize = 4;

/// A long name keeps its end, which says more than its namespaces.
pub fn name(place: &Place) -> String {
    let label = place.label();
    let excess = label.chars().count().saturating_sub(NAME_WIDTH);
    let is_an_address = place.short.is_none();
    if excess == 0 || is_an_address {
        return label;
    }
    let end: String = label.chars().skip(excess + 1).collect();
    format!("…{end}")
}

/// The file and line, or else the module, unless the name is that already.
pub fn location(place: &Place) -> Option<String> {
    if let Some((file, line)) = place.file_name().zip(place.line) {
        return Some(format!("{file}:{line}"));
    }
    let module = place.module.as_ref()?;
    match (known::address(place), known::offset_in_function(place)) {
        (Some(address), _) => place
            .short
            .is_some()
            .then(|| format!("{module}+{address:#x}")),
        (None, 0) => Some(module.clone()),
        (None, offset) => Some(format!("{module}, +{offset:#x}")),
    }
}

/// A place in running text.
pub fn name_and_location(place: &Place) -> String {
    let both = format!("{} {}", name(place), location(place).unwrap_or_default());
    both.trim_end().into()
}

/// The function with its parameters, or else the module and address.
pub fn full_name(place: &Place) -> String {
    place.function.clone().unwrap_or_else(|| place.label())
}

/// The first few frames of a stack that are not the runtime's, on one line.
pub fn callers(recording: &Recording, stack: Stack) -> String {
    let places = analysis::places(recording, stack);
    let shown = places
        .iter()
        .filter(|place| place.origin != Origin::Runtime)
        .take(ON_A_LINE);
    let callers = shown.map(Place::label).collect::<Vec<_>>().join(" ← ");
    if callers.is_empty() {
        return "the runtime, or an unknown stack".into();
    }
    callers
}
