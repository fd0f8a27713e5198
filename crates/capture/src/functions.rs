//! Finds the functions that must be hooked in place: an allocator that is linked into the
//! executable, and the pool that the user names.

use crate::os::{self, Defined};
use ledger::{Header, PATCHES, Patch, Role};
use recording::BlindSpot;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// What the common allocators put before the usual names.
const PREFIXES: [&str; 6] = ["", "je_", "_rjem_", "tc_", "mi_", "rp"];
/// An allocator has at least one of these.
const SIGNS: [&str; 3] = ["malloc", "mallocx", "malloc_aligned"];
/// Their functions, with the place of the size, or of the block to free.
const HEAP: [(Role, u32, &str); 10] = [
    (
        Role::Allocate,
        0,
        "malloc valloc pvalloc mallocx zalloc malloc_small zalloc_small malloc_aligned zalloc_aligned malloc_aligned_at zalloc_aligned_at new new_aligned new_nothrow new_aligned_nothrow newarray",
    ),
    (Role::Allocate, 1, "memalign aligned_alloc"),
    (Role::AllocateArray, 1, "calloc mallocn calloc_aligned new_n"),
    (Role::AllocateInto, 2, "posix_memalign"),
    (Role::AllocateString, 0, "strdup strndup"),
    (Role::AllocatePath, 0, "realpath"),
    (Role::Resize, 1, "realloc rallocx reallocf rezalloc realloc_aligned rezalloc_aligned new_realloc"),
    (Role::ResizeArray, 2, "reallocarray reallocn recalloc recalloc_aligned new_reallocn"),
    (Role::ResizeInPlace, 1, "xallocx"),
    (
        Role::Free,
        0,
        "free cfree dallocx sdallocx free_sized free_aligned_sized free_size free_aligned free_size_aligned delete deletearray delete_sized deletearray_sized",
    ),
];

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
            let place = part.rsplit_once(':').filter(|(name, _)| !name.ends_with(':'));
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
        let roles = parts.into_iter().zip([Role::PoolAllocate, Role::PoolFree, Role::PoolReset]);
        let functions = roles.filter(|(part, _)| !part.is_empty()).map(function).collect::<Result<_, _>>()?;
        Ok(Pool { functions, is_named })
    }
}

#[derive(Clone, Debug)]
struct Function {
    role: Role,
    argument: u32,
    name: String,
    /// Its address and length, or zeros if it may be a library's.
    symbol: [u64; 2],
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

fn operator(name: &str) -> Option<Role> {
    let new = name.strip_prefix("_Znwm").or(name.strip_prefix("_Znam")).map(|rest| (Role::Allocate, rest));
    let delete = name.strip_prefix("_ZdlPv").or(name.strip_prefix("_ZdaPv"));
    let (role, rest) = new.or(delete.map(|rest| (Role::Free, rest.strip_prefix('m').unwrap_or(rest))))?;
    let rest = rest.strip_prefix("St11align_val_t").unwrap_or(rest);
    matches!(rest, "" | "RKSt9nothrow_t").then_some(role)
}

fn heap_function(name: &str) -> Option<(&'static str, Role, u32)> {
    PREFIXES.into_iter().find_map(|prefix| {
        let rest = name.strip_prefix(prefix).filter(|rest| rest.len() < 20)?;
        let (role, argument, _) = HEAP
            .iter()
            .find(|(.., names)| names.contains(rest) && names.split(' ').any(|known| known == rest))?;
        Some((prefix, *role, *argument))
    })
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
            pool.is_some_and(|pool| pool.functions.iter().any(|(.., wanted)| (pool.is_named)(name, wanted)))
        };
        // Where `malloc` leads to the hooks by itself, only other names need their own.
        let is_wanted =
            |name: &str| is_pools(name) || heap_function(name).is_some_and(|(prefix, ..)| !prefix.is_empty());
        let listed = || list(executable, &is_wanted, pool.is_some());
        let (mut found, mut heap) = (Functions::default(), Vec::new());
        os::each_function(executable, listed, |Defined { name, address, len, is_global }| {
            let function = |role, argument, name: &str| Function {
                role,
                argument,
                name: name.into(),
                symbol: [address, len],
            };
            if name == "__lsan_default_suppressions" {
                found.suppressions = address;
            }
            let known = heap_function(name).filter(|(prefix, ..)| !prefix.is_empty() || is_global);
            let known = known
                .map(|(prefix, role, argument)| (Some(prefix), role, argument))
                .or(operator(name).map(|role| (None, role, 0)));
            heap.extend(known.map(|(prefix, role, argument)| (prefix, function(role, argument, name))));
            for (role, argument, wanted) in pool
                .iter()
                .flat_map(|pool| pool.functions.iter().filter(|(.., wanted)| (pool.is_named)(name, wanted)))
            {
                match name.split_once('.') {
                    None => found.all.push(function(*role, *argument, wanted)),
                    Some((_, suffix)) if !suffix.contains("cold") => found.copied = Some(wanted.clone()),
                    Some(_) => {}
                }
            }
        })?;
        let is_sign = |(prefix, function): &&(Option<&str>, Function)| {
            prefix.is_some_and(|prefix| SIGNS.contains(&&function.name[prefix.len()..]))
        };
        let allocators: Vec<_> = heap.iter().filter(is_sign).map(|(prefix, _)| *prefix).collect();
        heap.retain(|(prefix, _)| allocators.contains(prefix) || prefix.is_none() && !allocators.is_empty());
        found.all.extend(heap.into_iter().map(|(_, function)| function));
        found.all.sort_by_key(|function| function.symbol[0]);
        found.all.dedup_by_key(|function| function.symbol[0]);
        Some(found)
    }

    /// Lists them for the agent.
    pub fn write(&self, header: &Header) {
        header.suppressions_function.store(self.suppressions, Relaxed);
        for (function, patch) in self.all.iter().zip(&header.patches).filter(|_| self.all.len() <= PATCHES) {
            patch.role.store(function.role as u32, Relaxed);
            patch.argument.store(function.argument, Relaxed);
            patch.symbol.iter().zip(function.symbol).for_each(|(slot, word)| slot.store(word, Relaxed));
            patch.name.iter().zip(function.name.bytes()).for_each(|(slot, byte)| slot.store(byte, Relaxed));
        }
    }

    /// A function of a built-in allocator.
    pub fn allocator(&self) -> Option<&str> {
        Some(&self.all.iter().find(|function| function.role == Role::Allocate)?.name)
    }

    pub fn is_allocator_hooked(&self, header: &Header) -> bool {
        self.all
            .iter()
            .zip(&header.patches)
            .any(|(function, patch)| !function.role.is_pool() && patch.jump.load(Acquire) != 0)
    }

    /// Whether the agent has hooked the pool, with what it may still miss, or else why not.
    pub fn pool(&self, header: &Header) -> Result<Option<BlindSpot>, BlindSpot> {
        let patches = || self.all.iter().zip(&header.patches).filter(|(function, _)| function.role.is_pool());
        let unhooked = |why: String| {
            Err(BlindSpot::severe(
                "pool_not_hooked",
                format!("The pool that --allocator names was not seen: {why}."),
            ))
        };
        let missing = patches().find(|(_, patch)| patch.address.load(Relaxed) == 0);
        let apart = os::words::KEEP_APART;
        match (missing, patches().all(|(_, patch)| patch.jump.load(Acquire) != 0)) {
            (_, true) => Ok(self.copied.as_ref().map(|name| {
                BlindSpot::minor(
                    "pool_copied",
                    format!("The compiler made copies of {name}, and calls to those are not seen. {apart}."),
                )
            })),
            (Some((function, _)), _) => unhooked(format!(
                "{} has a function {}. Check the name, and that it is not stripped or inlined",
                os::words::POOL_PLACES,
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
            [function(Role::PoolAllocate, Patch::FIXED | 64, "get"), function(Role::PoolFree, 1, "put")]
        );
        assert!(
            ["", "get", "get,", ",put", "a,b,c,d", "get:0,put", "get=x,put"]
                .into_iter()
                .all(|text| parse(text).is_err())
        );
    }

    #[test]
    fn placement_operators_are_no_allocators() {
        assert_eq!(
            ["_Znam", "_ZdlPvmSt11align_val_t", "_ZnwmPv", "_ZdlPvS_"].map(operator),
            [Some(Role::Allocate), Some(Role::Free), None, None]
        );
    }
}
