//! Finds the functions of an allocator that is linked into a file, which must be hooked in place.

use crate::facts::Defined;
use crate::interfaces::{self, Allocator};
use ledger::{Patch, Role};
use std::sync::atomic::Ordering::Relaxed;

/// A function for the agent to hook.
#[derive(Clone, Debug)]
pub struct Function {
    /// What it does.
    pub role: Role,
    /// The place of its size or its block among the arguments, as a [`Patch`] has it.
    pub argument: u32,
    /// Its name.
    pub name: String,
    /// Where it starts, as its file has it, or zero if it may be a library's.
    pub address: u64,
    /// The bytes of its code.
    pub len: u64,
}

impl Function {
    /// Whether it gives out blocks as `malloc` does, which shows that there is an allocator.
    pub fn allocates(&self) -> bool {
        matches!(self.role, Role::Allocate | Role::AllocateInArena)
    }

    /// Describes it for the agent. Its address counts from `bias`.
    pub fn write(&self, patch: &Patch, bias: u64) {
        patch.argument.store(self.argument, Relaxed);
        patch.symbol[0].store(self.address.wrapping_add(bias), Relaxed);
        patch.symbol[1].store(self.len, Relaxed);
        patch.role.store(self.role as u32, Relaxed);
    }
}

/// A function that may be an allocator's.
struct Candidate {
    /// Its plain name.
    name: String,
    address: u64,
    len: u64,
}

/// The functions of a module that may be an allocator's.
#[derive(Default)]
pub struct Candidates {
    sure: Vec<Candidate>,
    /// Those with a standard name that the module keeps to itself. Any file may have a `free` of
    /// its own.
    private: Vec<Candidate>,
}

impl Candidates {
    /// Keeps a function if its name may be an allocator's.
    pub fn add(&mut self, defined: &Defined) {
        let Some(name) = interfaces::plain_name(defined.name) else {
            return;
        };
        let is_private = !defined.is_global && Allocator::UNPREFIXED.function(&name).is_some();
        let candidate = Candidate {
            name: name.into(),
            address: defined.address,
            len: defined.len,
        };
        if is_private {
            self.private.push(candidate);
        } else {
            self.sure.push(candidate);
        }
    }

    /// A private `mallocx` is a hidden copy of jemalloc. Of each name, the function nearest to that
    /// is its own.
    fn with_hidden_copy(mut self) -> Vec<Candidate> {
        let Some(mallocx) = self.private.iter().find(|one| one.name == "mallocx") else {
            return self.sure;
        };
        let anchor = mallocx.address;
        self.private
            .sort_by_key(|one| (one.name.clone(), one.address.abs_diff(anchor)));
        self.private
            .dedup_by(|later, nearest| later.name == nearest.name);
        self.sure.append(&mut self.private);
        self.sure
    }

    /// Those that do belong to an allocator. C++'s operators do if the module `defines_them` for
    /// one.
    pub fn choose(self, defines_them: impl Fn(&Allocator) -> bool) -> Vec<Function> {
        let candidates = self.with_hidden_copy();
        let mut allocators: Vec<_> = candidates
            .iter()
            .filter_map(|candidate| Allocator::shown_by(&candidate.name))
            .collect();
        allocators.sort_by_key(|allocator| allocator.prefix);
        allocators.dedup();
        let has_operators = allocators.iter().any(defines_them);

        let mut functions = Vec::new();
        for candidate in &candidates {
            let name = &candidate.name;
            let mut meaning = allocators.iter().find_map(|one| one.function(name));
            if meaning.is_none() && has_operators {
                // An operator takes its size or its block first.
                meaning = interfaces::operator(name).map(|role| (role, 0));
            }
            if let Some((role, argument)) = meaning {
                functions.push(Function {
                    role,
                    argument,
                    name: name.clone(),
                    address: candidate.address,
                    len: candidate.len,
                });
            }
        }
        // A function with several names is hooked once.
        functions.sort_by_key(|function| function.address);
        functions.dedup_by_key(|function| function.address);
        functions
    }
}
