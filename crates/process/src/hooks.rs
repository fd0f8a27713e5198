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
    /// Its address and length, or zeros if it may be a library's.
    pub symbol: [u64; 2],
}

impl Function {
    /// Whether it gives out blocks as `malloc` does, which shows that there is an allocator.
    pub fn allocates(&self) -> bool {
        matches!(self.role, Role::Allocate | Role::AllocateInArena)
    }

    /// Describes it for the agent. Its address counts from `bias`.
    pub fn write(&self, patch: &Patch, bias: u64) {
        let [address, len] = self.symbol;
        patch.argument.store(self.argument, Relaxed);
        patch.symbol[0].store(address.wrapping_add(bias), Relaxed);
        patch.symbol[1].store(len, Relaxed);
        patch.role.store(self.role as u32, Relaxed);
    }
}

/// The functions of a module that may be an allocator's, each with its plain name.
#[derive(Default)]
pub struct Candidates {
    sure: Vec<(String, [u64; 2])>,
    /// Those with a standard name that the module keeps to itself. Any file may have a `free` of its own.
    private: Vec<(String, [u64; 2])>,
}

impl Candidates {
    /// Keeps a function if its name may be an allocator's.
    pub fn add(&mut self, defined: &Defined) {
        let Some(name) = interfaces::plain_name(defined.name) else {
            return;
        };
        let is_standard =
            || Allocator::signed("malloc").is_some_and(|plain| plain.function(&name).is_some());
        let list = if defined.is_global || !is_standard() {
            &mut self.sure
        } else {
            &mut self.private
        };
        list.push((name.into(), [defined.address, defined.len]));
    }

    /// A private `mallocx` is a hidden copy of jemalloc. Of each name, the function nearest to that is its own.
    fn with_hidden_copy(mut self) -> Vec<(String, [u64; 2])> {
        if let Some(&(_, [anchor, _])) = self.private.iter().find(|(name, _)| name == "mallocx") {
            self.private
                .sort_by_key(|(name, [address, _])| (name.clone(), address.abs_diff(anchor)));
            self.private.dedup_by(|later, nearest| later.0 == nearest.0);
            self.sure.append(&mut self.private);
        }
        self.sure
    }

    /// Those that do belong to an allocator. C++'s operators do if the module `defines_them` for one.
    pub fn choose(self, defines_them: impl Fn(&Allocator) -> bool) -> Vec<Function> {
        let all = self.with_hidden_copy();
        let mut allocators: Vec<_> = all
            .iter()
            .filter_map(|(name, _)| Allocator::signed(name))
            .collect();
        allocators.sort_by_key(|allocator| allocator.prefix);
        allocators.dedup();
        let has_operators = allocators.iter().any(defines_them);
        let function = |(name, symbol): &(String, [u64; 2])| {
            let operator = interfaces::operator(name)
                .filter(|_| has_operators)
                .map(|role| (role, 0));
            let (role, argument) = allocators
                .iter()
                .find_map(|one| one.function(name))
                .or(operator)?;
            Some(Function {
                role,
                argument,
                name: name.clone(),
                symbol: *symbol,
            })
        };
        let mut functions: Vec<_> = all.iter().filter_map(function).collect();
        functions.sort_by_key(|function| function.symbol[0]);
        functions.dedup_by_key(|function| function.symbol[0]);
        functions
    }
}
