//! Finds the functions that must be hooked in place: an allocator that is linked into the
//! executable or a library, and the pool that the user names.

use ledger::{Header, PATCHES, Patch, Role};
use process::hooks::{Candidates, Function};
use process::{Defined, Library, interfaces};
use recording::BlindSpot;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// Lists the functions of a Windows executable whose names are wanted, with their offsets. The last argument
/// asks for those too that only a slow search finds.
pub type ListFunctions = fn(&Path, &dyn Fn(&str) -> bool, bool) -> Vec<(String, Range<u32>)>;

/// A program's own pool, as `--allocator` names it.
#[derive(Clone, Debug)]
pub struct Pool {
    functions: Vec<(Role, u32, String)>,
    /// Whether a symbol is the function that a person would call by this name.
    is_named: fn(symbol: &str, name: &str) -> bool,
}

impl Pool {
    /// Reads `ALLOC,FREE[,RESET]`. A function may be followed by `:N`, the place of its size or its
    /// block among the arguments, and `ALLOC` by `=SIZE`.
    pub fn parse(text: &str, is_named: fn(&str, &str) -> bool) -> Result<Self, String> {
        const FORM: &str = "write ALLOC,FREE or ALLOC,FREE,RESET, such as pool_alloc,pool_free; FREE may be empty if there is a RESET";
        let parts: Vec<&str> = text.split(',').map(str::trim).collect();
        if !(2..=3).contains(&parts.len())
            || parts[0].is_empty()
            || parts[1..].iter().all(|part| part.is_empty())
        {
            return Err(FORM.into());
        }
        let function = |(part, role): (&str, Role)| {
            let place = part
                .rsplit_once(':')
                .filter(|(name, _)| !name.ends_with(':'));
            let (name, argument) = match (place, part.split_once('=')) {
                (Some((name, place)), _) => (
                    name,
                    place
                        .parse::<u32>()
                        .ok()
                        .filter(|place| (1..=6).contains(place))
                        .ok_or("an argument's place is 1 to 6, as in my_malloc:2")?
                        - 1,
                ),
                (_, Some((name, size))) if role == Role::PoolAllocate => (
                    name,
                    Patch::FIXED
                        | size
                            .parse::<u32>()
                            .ok()
                            .filter(|size| *size < Patch::FIXED)
                            .ok_or("a fixed size is in bytes, as in node_get=64")?,
                ),
                _ => (part, Patch::GUESS),
            };
            Ok::<_, &str>((role, argument, name.to_owned()))
        };
        let roles = parts
            .into_iter()
            .zip([Role::PoolAllocate, Role::PoolFree, Role::PoolReset]);
        let functions = roles
            .filter(|(part, _)| !part.is_empty())
            .map(function)
            .collect::<Result<_, _>>()?;
        Ok(Pool {
            functions,
            is_named,
        })
    }
}

/// The functions to hook in one executable.
#[derive(Clone, Debug, Default)]
pub struct Functions {
    all: Vec<Function>,
    /// A pool's function that the compiler made a specialised copy of.
    copied: Option<String>,
    /// The address of the function that returns the program's own suppressions, or zero.
    suppressions: u64,
}

impl Functions {
    pub fn find(executable: &Path, pool: Option<&Pool>, list: ListFunctions) -> Self {
        let mut found = Self::read(executable, pool, list).unwrap_or_default();
        for (role, argument, name) in pool.iter().flat_map(|pool| &pool.functions) {
            if found.all.iter().all(|function| function.role != *role) {
                found.all.push(Function {
                    role: *role,
                    argument: *argument,
                    name: name.clone(),
                    symbol: [0; 2],
                });
            }
        }
        found
    }

    fn read(executable: &Path, pool: Option<&Pool>, list: ListFunctions) -> Option<Self> {
        let is_pools = |name: &str| {
            pool.is_some_and(|pool| {
                pool.functions
                    .iter()
                    .any(|(.., wanted)| (pool.is_named)(name, wanted))
            })
        };
        // Where `malloc` leads to the hooks by itself, only other names need their own.
        let is_wanted = |name: &str| is_pools(name) || interfaces::is_prefixed(name);
        let listed = || list(executable, &is_wanted, pool.is_some());
        let (mut found, mut candidates) = (Functions::default(), Candidates::default());
        process::each_function(executable, listed, |defined| {
            candidates.add(&defined);
            let Defined {
                name, address, len, ..
            } = defined;
            let function = |role, argument, name: &str| Function {
                role,
                argument,
                name: name.into(),
                symbol: [address, len],
            };
            if name == "__lsan_default_suppressions" {
                found.suppressions = address;
            }
            for (role, argument, wanted) in pool.iter().flat_map(|pool| {
                pool.functions
                    .iter()
                    .filter(|(.., wanted)| (pool.is_named)(name, wanted))
            }) {
                match name.split_once('.') {
                    None => found.all.push(function(*role, *argument, wanted)),
                    Some((_, suffix)) if !suffix.contains("cold") => {
                        found.copied = Some(wanted.clone())
                    }
                    Some(_) => {}
                }
            }
        })?;
        found.all.extend(candidates.choose(|_| true));
        found.all.sort_by_key(|function| function.symbol[0]);
        found.all.dedup_by_key(|function| function.symbol[0]);
        // The agent takes those that follow each other for one allocator, or for the pool.
        found.all.sort_by_key(|function| function.role.is_pool());
        Some(found)
    }

    /// Those of the allocators in a library.
    pub fn of_library(library: &Library) -> Self {
        let mut candidates = Candidates::default();
        process::each_function(&library.path, Vec::new, |defined| candidates.add(&defined));
        // Other libraries have a copy of the C++ runtime's operators, which only call `malloc`.
        let mut all = candidates.choose(|allocator| allocator.prefix.is_empty());
        if library.is_c_library {
            // Its other functions call these.
            let is_basic = |role| {
                !matches!(
                    role,
                    Role::AllocateString | Role::AllocatePath | Role::ResizeArray
                )
            };
            all.retain(|function| is_basic(function.role));
        }
        Functions {
            all,
            ..Functions::default()
        }
    }

    /// Lists them for the agent.
    pub fn write(&self, header: &Header) {
        header
            .suppressions_function
            .store(self.suppressions, Relaxed);
        for (function, patch) in self
            .all
            .iter()
            .zip(&header.patches)
            .filter(|_| self.all.len() <= PATCHES)
        {
            function.write(patch, 0);
            patch
                .name
                .iter()
                .zip(function.name.bytes())
                .for_each(|(slot, byte)| slot.store(byte, Relaxed));
        }
    }

    /// The same for the functions of each of these libraries.
    pub fn write_all(libraries: &[(Library, Arc<Functions>)], header: &Header) {
        let mut patches = header.library_patches.iter();
        for (library, functions) in libraries {
            if library.is_c_library {
                // Its own `sigaction` would show the agent's handlers.
                header.uncaught.store(u64::MAX, Relaxed);
            }
            if functions.all.len() > patches.len() {
                header.layout.unhooked.store(library.span.start, Relaxed);
                continue;
            }
            for (function, patch) in functions.all.iter().zip(&mut patches) {
                patch.library.set(library.span.clone());
                patch.jump.store(0, Relaxed);
                patch.address.store(0, Relaxed);
                function.write(patch, library.bias);
            }
        }
        patches
            .take(1)
            .for_each(|end| end.role.store(Role::Unused as u32, Relaxed));
    }

    /// A function of a built-in allocator.
    pub fn allocator(&self) -> Option<&str> {
        Some(&self.all.iter().find(|function| function.allocates())?.name)
    }

    pub fn is_allocator_hooked(&self, header: &Header) -> bool {
        self.all
            .iter()
            .zip(&header.patches)
            .any(|(function, patch)| !function.role.is_pool() && patch.jump.load(Acquire) != 0)
    }

    /// Whether the agent has hooked the pool, with what it may still miss, or else why not.
    pub fn pool(&self, header: &Header) -> Result<Option<BlindSpot>, BlindSpot> {
        let patches = || {
            self.all
                .iter()
                .zip(&header.patches)
                .filter(|(function, _)| function.role.is_pool())
        };
        let unhooked = |why: String| {
            Err(BlindSpot::severe(
                "pool_not_hooked",
                format!("The pool that --allocator names was not seen: {why}."),
            ))
        };
        let missing = patches().find(|(_, patch)| patch.address.load(Relaxed) == 0);
        let apart = process::words::KEEP_APART;
        match (missing, patches().all(|(_, patch)| patch.jump.load(Acquire) != 0)) {
            (_, true) => Ok(self.copied.as_ref().map(|name| {
                BlindSpot::severe(
                    "pool_copied",
                    format!("The compiler made copies of {name}, and calls to those are not seen. {apart}."),
                )
            })),
            (Some((function, _)), _) => unhooked(format!(
                "{} has a function {}. Check the name, and that it is not stripped or inlined",
                process::words::POOL_PLACES,
                function.name
            )),
            (None, _) => unhooked(format!(
                "there is no room for a jump at the start of one of its functions, or the system forbids changing code. {apart}, and build with -fpatchable-function-entry=5"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_is_named_by_two_or_three_functions() {
        let parse = |text| Pool::parse(text, |a, b| a == b).map(|pool| pool.functions);
        let function = |role, argument, name: &str| (role, argument, name.to_owned());
        assert_eq!(
            parse("Root::Alloc,,Root::Clear").unwrap(),
            [
                function(Role::PoolAllocate, Patch::GUESS, "Root::Alloc"),
                function(Role::PoolReset, Patch::GUESS, "Root::Clear")
            ]
        );
        assert_eq!(
            parse("get=64, put:2").unwrap(),
            [
                function(Role::PoolAllocate, Patch::FIXED | 64, "get"),
                function(Role::PoolFree, 1, "put")
            ]
        );
        assert!(
            [
                "",
                "get",
                "get,",
                ",put",
                "a,b,c,d",
                "get:0,put",
                "get=x,put"
            ]
            .into_iter()
            .all(|text| parse(text).is_err())
        );
    }
}
