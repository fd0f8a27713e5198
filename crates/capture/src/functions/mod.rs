//! Finds the functions that must be hooked in place: an allocator that is linked into the
//! executable or a library, and the pool that the user names. `patches` lists them for the agent,
//! and reads back which it has hooked.

mod patches;

pub use patches::PoolStatus;

use crate::pool::{Pool, PoolFunction};
use crate::symbols::Symbols;
use ledger::Role;
use process::hooks::{Candidates, Function};
use process::{Defined, Library, interfaces};
use std::path::Path;

/// The function by which a program supplies suppressions, as it would to LeakSanitizer.
const SUPPRESSIONS_FUNCTION: &str = "__lsan_default_suppressions";

/// The functions to hook in one file.
#[derive(Clone, Debug, Default)]
pub struct Functions {
    all: Vec<Function>,
    /// A pool's function that the compiler made a specialised copy of.
    copied: Option<String>,
    /// The address of the function that returns the program's own suppressions.
    suppressions: Option<u64>,
}

fn hook_for(wanted: &PoolFunction, address: u64, len: u64) -> Function {
    Function {
        role: wanted.role,
        argument: wanted.argument,
        name: wanted.name.clone(),
        address,
        len,
    }
}

impl Functions {
    /// Those of an executable's own allocators, and of its `pool`.
    pub fn of_executable(executable: &Path, pool: Option<&Pool>, symbols: &dyn Symbols) -> Self {
        let pool = pool.map_or(&[][..], |pool| &pool.functions);
        let mut found = Self::read(executable, pool, symbols).unwrap_or_default();
        for wanted in pool {
            let is_found = found
                .all
                .iter()
                .any(|function| function.role == wanted.role);
            if !is_found {
                // It may be a library's, where the agent looks for it by name.
                found.all.push(hook_for(wanted, 0, 0));
            }
        }
        found
    }

    fn read(executable: &Path, pool: &[PoolFunction], symbols: &dyn Symbols) -> Option<Self> {
        let is_wanted = |symbol: &str| {
            let is_pools = pool
                .iter()
                .any(|wanted| symbols.is_named(symbol, &wanted.name));
            // Where `malloc` leads to the hooks by itself, only other names need their own.
            is_pools || interfaces::is_prefixed(symbol)
        };
        let from_debug_file = || symbols.functions(executable, &is_wanted, !pool.is_empty());
        let mut found = Functions::default();
        let mut candidates = Candidates::default();
        process::each_function(executable, from_debug_file, |defined| {
            candidates.add(&defined);
            if defined.name == SUPPRESSIONS_FUNCTION {
                found.suppressions = Some(defined.address);
            }
            for wanted in pool {
                if symbols.is_named(defined.name, &wanted.name) {
                    found.add_pool_function(wanted, &defined);
                }
            }
        })?;
        found.all.extend(candidates.choose(|_| true));
        // A function with several names is hooked once.
        found.all.sort_by_key(|function| function.address);
        found.all.dedup_by_key(|function| function.address);
        // The agent takes those that follow each other for one allocator, or for the pool.
        found.all.sort_by_key(|function| function.role.is_pool());
        Some(found)
    }

    fn add_pool_function(&mut self, wanted: &PoolFunction, defined: &Defined) {
        // A compiler names its copies of a function, and its rarely run part, with a suffix.
        match defined.name.split_once('.') {
            None => self
                .all
                .push(hook_for(wanted, defined.address, defined.len)),
            Some((_, suffix)) if suffix.contains("cold") => {}
            Some(_) => self.copied = Some(wanted.name.clone()),
        }
    }

    /// Those of the allocators in a library.
    pub fn of_library(library: &Library) -> Self {
        let mut candidates = Candidates::default();
        process::each_function(&library.path, Vec::new, |defined| candidates.add(&defined));
        // Other libraries have a copy of the C++ runtime's operators, which only call `malloc`.
        let mut all = candidates.choose(|allocator| allocator.prefix.is_empty());
        if library.is_c_library {
            // These only call its other functions.
            let wrappers = [Role::AllocateString, Role::AllocatePath, Role::ResizeArray];
            all.retain(|function| !wrappers.contains(&function.role));
        }
        Functions {
            all,
            ..Functions::default()
        }
    }

    /// A function of a built-in allocator.
    pub fn allocator(&self) -> Option<&str> {
        let function = self.all.iter().find(|function| function.allocates())?;
        Some(&function.name)
    }
}
