//! Blocks that come from an allocator or a pool which is not hooked.

use process::words::{KEEP_APART, POOL_PLACES};
use recording::BlindSpot;

/// The code of [`own_mappings`].
pub const OWN_MAPPINGS: &str = "own_mappings";

pub fn own_allocator(program: &str, function: &str) -> BlindSpot {
    let message = format!(
        "{program} has an allocator built in (it defines {function}) that could not be hooked, so \
         blocks from that are not seen. Link the allocator as a shared library, or build with the \
         system's."
    );
    BlindSpot::severe("own_allocator", message)
}

pub fn unhooked_library(library: &str) -> BlindSpot {
    let message = format!(
        "{library} has an allocator that could not be hooked, so blocks from that are not seen. \
         Have the program load it at its start, or build it with the system's allocator."
    );
    BlindSpot::severe("own_allocator", message)
}

pub fn stripped_allocator(module: &str, allocator: &str) -> BlindSpot {
    let message = format!(
        "{module} uses a copy of {allocator} that could not be hooked, so blocks from that are not \
         seen. Use a build that has its symbols, or that uses the system's allocator."
    );
    BlindSpot::severe("own_allocator", message)
}

pub fn unlisted_frees() -> BlindSpot {
    BlindSpot::severe(
        "own_allocator",
        "The program destroyed heaps of mimalloc with their blocks, and those count as not freed. \
         Link it with `-u mi_heap_visit_blocks`, so that unbury can list them.",
    )
}

pub fn own_mappings(severe: bool) -> BlindSpot {
    let message = "The program keeps more in memory that it mapped itself than on the heap. Each \
        mapping is checked, but not the blocks in its own pools; name their functions with \
        --allocator.";
    BlindSpot {
        severe,
        ..BlindSpot::minor(OWN_MAPPINGS, message)
    }
}

pub fn runtime_pools(switch: &str) -> BlindSpot {
    let message = format!(
        "The program's runtime keeps small objects in pools, where unbury does not see them one by \
         one. Set {switch} to see them."
    );
    BlindSpot::minor("runtime_pools", message)
}

pub fn pool_copied(function: &str) -> BlindSpot {
    let message = format!(
        "The compiler made copies of {function}, and calls to those are not seen. {KEEP_APART}."
    );
    BlindSpot::severe("pool_copied", message)
}

pub fn pool_missing(function: &str) -> BlindSpot {
    pool_not_hooked(&format!(
        "{POOL_PLACES} has a function {function}. Check the name, and that it is not stripped or \
         inlined"
    ))
}

pub fn pool_not_patched() -> BlindSpot {
    pool_not_hooked(&format!(
        "there is no room for a jump at the start of one of its functions, or the system forbids \
         changing code. {KEEP_APART}, and build with -fpatchable-function-entry=5"
    ))
}

fn pool_not_hooked(why: &str) -> BlindSpot {
    let message = format!("The pool that --allocator names was not seen: {why}.");
    BlindSpot::severe("pool_not_hooked", message)
}
