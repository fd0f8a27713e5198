//! Memory that is large and yet no leak.

use crate::units::size;
use analysis::Fragmentation;
use recording::{Origin, Recording};

/// What to tell someone whose program's memory is mostly free space that the allocator keeps.
pub fn fragmentation(recording: &Recording, fragmentation: Fragmentation) -> String {
    // Only whoever built the program can change its code.
    let is_own = recording
        .modules
        .iter()
        .any(|module| module.origin == Origin::Program);
    let fix = match (fragmentation.is_libc, is_own) {
        (true, true) => {
            "Calling malloc_trim(0) gives its whole pages back. MALLOC_ARENA_MAX=2, keeping \
             long-lived blocks apart from short-lived ones, or an allocator such as jemalloc makes \
             less of it."
        }
        (true, false) => {
            "MALLOC_ARENA_MAX=2, or preloading an allocator such as jemalloc, makes less of it."
        }
        (false, true) => {
            "Keeping long-lived blocks apart from short-lived ones makes less of it, and the \
             allocator may have a setting to give pages back sooner."
        }
        (false, false) => "The allocator may have a setting to give pages back sooner.",
    };
    let free = size(fragmentation.free);
    let live = size(fragmentation.live);
    format!(
        "That is fragmentation, and no leak: the program has freed about {free}, which the \
         allocator keeps around {live} of live blocks. {fix}"
    )
}
