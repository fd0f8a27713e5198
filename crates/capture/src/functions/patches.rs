//! Lists functions in the ledger's patches, and reads there what the agent made of them.

use super::Functions;
use crate::blind;
use ledger::{Header, PATCHES, Patch, Role};
use process::Library;
use process::hooks::Function;
use recording::BlindSpot;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// What became of the pool that the user named, in one process.
pub enum PoolStatus {
    Hooked,
    /// It is hooked, but not the copies that the compiler made of this function.
    HookedWithoutCopies(String),
    /// This function was not found.
    Missing(String),
    /// Its functions were found, and one could not be given a jump.
    NotPatched,
}

impl PoolStatus {
    pub fn is_hooked(&self) -> bool {
        matches!(
            self,
            PoolStatus::Hooked | PoolStatus::HookedWithoutCopies(_)
        )
    }

    /// What is not seen of the pool.
    pub fn blind_spot(&self) -> Option<BlindSpot> {
        match self {
            PoolStatus::Hooked => None,
            PoolStatus::HookedWithoutCopies(function) => Some(blind::pool_copied(function)),
            PoolStatus::Missing(function) => Some(blind::pool_missing(function)),
            PoolStatus::NotPatched => Some(blind::pool_not_patched()),
        }
    }
}

fn is_hooked(patch: &Patch) -> bool {
    patch.jump.load(Acquire) != 0
}

impl Functions {
    /// Lists an executable's functions for the agent.
    pub fn write(&self, header: &Header) {
        let suppressions = self.suppressions.unwrap_or(0);
        header.suppressions_function.store(suppressions, Relaxed);
        // An allocator that is hooked only in part would seem to leak what the rest frees.
        if self.all.len() > PATCHES {
            return;
        }
        for (function, patch) in self.patches(header) {
            function.write(patch, 0);
            for (slot, byte) in patch.name.iter().zip(function.name.bytes()) {
                slot.store(byte, Relaxed);
            }
        }
    }

    /// The same for the functions of each of these libraries.
    pub fn write_all(libraries: &[(Library, Arc<Functions>)], header: &Header) {
        let mut free_patches = header.library_patches.iter();
        for (library, functions) in libraries {
            if library.is_c_library {
                // Its own `sigaction` would show the agent's handlers.
                header.uncaught.store(u64::MAX, Relaxed);
            }
            if functions.all.len() > free_patches.len() {
                header.layout.unhooked.store(library.span.start, Relaxed);
                continue;
            }
            for (function, patch) in functions.all.iter().zip(&mut free_patches) {
                patch.library.set(library.span.clone());
                patch.jump.store(0, Relaxed);
                patch.address.store(0, Relaxed);
                function.write(patch, library.bias);
            }
        }
        // The rest of the list is an earlier answer.
        if let Some(end) = free_patches.next() {
            end.role.store(Role::Unused as u32, Relaxed);
        }
    }

    /// Each of an executable's functions with its patch.
    fn patches<'a>(&self, header: &'a Header) -> impl Iterator<Item = (&Function, &'a Patch)> {
        self.all.iter().zip(&header.patches)
    }

    pub fn is_allocator_hooked(&self, header: &Header) -> bool {
        self.patches(header)
            .any(|(function, patch)| !function.role.is_pool() && is_hooked(patch))
    }

    pub fn pool_status(&self, header: &Header) -> PoolStatus {
        let patches: Vec<_> = self
            .patches(header)
            .filter(|(function, _)| function.role.is_pool())
            .collect();
        let missing = patches
            .iter()
            .find(|(_, patch)| patch.address.load(Relaxed) == 0);
        if patches.iter().all(|(_, patch)| is_hooked(patch)) {
            return match &self.copied {
                Some(function) => PoolStatus::HookedWithoutCopies(function.clone()),
                None => PoolStatus::Hooked,
            };
        }
        match missing {
            Some((function, _)) => PoolStatus::Missing(function.name.clone()),
            None => PoolStatus::NotPatched,
        }
    }
}
