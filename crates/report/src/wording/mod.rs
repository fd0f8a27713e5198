//! The sentences for what the analysis gives as data. Every format takes them from here.

mod evidence;
mod holders;
mod notes;

pub use evidence::why;
pub use holders::held_by;
pub use notes::note;

use crate::units::size;
use analysis::{Finding, Fragmentation};
use recording::{Origin, Recording, Resource};

/// What one of a finding's blocks is called.
pub fn noun(recording: &Recording, finding: &Finding) -> &'static str {
    match finding.resource {
        None => "block",
        Some(Resource::Mapping) => "mapping",
        Some(Resource::Thread) => "thread",
        Some(Resource::Handle) if recording.pe_images.is_empty() => "descriptor",
        Some(Resource::Handle) => "handle",
    }
}

/// What to tell someone whose program's memory is mostly free space that the allocator keeps.
pub fn fragmentation(
    recording: &Recording,
    Fragmentation {
        free,
        live,
        is_libc,
    }: Fragmentation,
) -> String {
    // Only whoever built the program can change its code.
    let is_own = recording
        .modules
        .iter()
        .any(|module| module.origin == Origin::Program);
    let fix = match (is_libc, is_own) {
        (true, true) => {
            "Calling malloc_trim(0) gives its whole pages back. MALLOC_ARENA_MAX=2, keeping long-lived blocks apart from short-lived ones, or an allocator such as jemalloc makes less of it."
        }
        (true, false) => {
            "MALLOC_ARENA_MAX=2, or preloading an allocator such as jemalloc, makes less of it."
        }
        (false, true) => {
            "Keeping long-lived blocks apart from short-lived ones makes less of it, and the allocator may have a setting to give pages back sooner."
        }
        (false, false) => "The allocator may have a setting to give pages back sooner.",
    };
    format!(
        "That is fragmentation, and no leak: the program has freed about {}, which the allocator keeps around {} of live blocks. {fix}",
        size(free),
        size(live)
    )
}
