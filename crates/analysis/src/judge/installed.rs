//! Tells the user's code from installed code, which the user did not build.

use crate::finding::Finding;
use crate::stacks::{Place, has_built_module, is_built, runs_built_code};
use recording::{Origin, Recording, Stack};

/// How the names of libraries end on Windows, and those of Node's extensions everywhere.
const LIBRARY_ENDINGS: [&str; 3] = [".dll", ".pyd", ".node"];

/// Whether the user built the code at a place. A system's folder may have the user's own program,
/// which its source at hand gives away.
fn is_users(recording: &Recording, place: &Place) -> bool {
    let has_source = place.line_mark(recording).is_some();
    // Code that a JIT generated has neither a module nor a name.
    let is_built = match recording.module_of(place.frame) {
        Some(_) => is_built(recording, place.frame),
        None => place.function.is_some(),
    };
    !place.is_runtime() && !place.is_from_a_package && (is_built || has_source)
}

/// Whether the user's code has no part in a finding.
pub fn is_in_installed_code(recording: &Recording, finding: &Finding) -> bool {
    let places = &finding.trace.places;
    if places.is_empty() || places.iter().any(|place| is_users(recording, place)) {
        return false;
    }
    // A stack that breaks off may have the user's frames beyond.
    let may_hide_frames = finding.trace.end != Stack::Start
        && !recording.processes[finding.process].role.is_systems
        && has_built_module(recording);
    if may_hide_frames {
        return false;
    }
    // A registry's code is linked into the user's module. Only names tell the two apart, and only
    // this stack has them.
    let is_linked_in = places.iter().any(|place| is_built(recording, place.frame));
    let mut stacks = finding
        .site_ids()
        .map(|site| finding.stack(recording, site));
    is_linked_in || !stacks.any(|stack| runs_built_code(recording, stack))
}

/// Whether a library allocated for itself, in an initialiser that the loader or the C library ran.
pub fn is_a_librarys_set_up(recording: &Recording, finding: &Finding) -> bool {
    let places = &finding.trace.places;
    let Some(users) = places.iter().position(|place| is_users(recording, place)) else {
        return false;
    };
    let origins = places[..users]
        .iter()
        .filter_map(|place| recording.origin_of(place.frame));
    let mut from_the_library_on = origins.skip_while(|origin| *origin != Origin::System);
    from_the_library_on.any(|origin| origin == Origin::Runtime)
}

fn is_library(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.contains(".so") || LIBRARY_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The libraries that a finding's stack runs through, but for the runtime's.
fn libraries(finding: &Finding) -> impl Iterator<Item = &str> {
    let places = finding
        .trace
        .places
        .iter()
        .filter(|place| !place.is_runtime());
    places
        .filter_map(|place| place.module.as_deref())
        .filter(|name| is_library(name))
}

pub fn is_in_a_library(finding: &Finding) -> bool {
    libraries(finding).next().is_some()
}

/// Whether the stack runs through a library that a script asked for. A linker finds only libraries
/// whose names begin with `lib`, so any other was loaded by its name.
pub fn is_in_an_extension(finding: &Finding) -> bool {
    libraries(finding).any(|name| !name.starts_with("lib"))
}
