//! The allocators that unbury knows, and what each of their functions does.
//!
//! An allocator is known by its symbols, whatever prefix or namespace a copy of it was given.

use ledger::Role::{self, *};
use std::borrow::Cow;

/// Functions with one role, and the place of their size, or of the block to free.
type Interface = &'static [(Role, u32, &'static str)];

/// What any allocator may have.
const STANDARD: Interface = &[
    (Allocate, 0, "malloc valloc pvalloc"),
    (Allocate, 1, "memalign aligned_alloc"),
    (AllocateArray, 1, "calloc"),
    (AllocateInto, 2, "posix_memalign"),
    (AllocateString, 0, "strdup strndup"),
    (AllocatePath, 0, "realpath"),
    (Resize, 1, "realloc"),
    (ResizeOrFree, 1, "reallocf"),
    (ResizeArray, 2, "reallocarray"),
    (ResizeArrayInto, 2, "reallocarr"),
    (Free, 0, "free cfree free_sized free_aligned_sized"),
];

const JEMALLOC: Interface = &[
    (AllocateInArena, 0, "mallocx"),
    (ResizeInArena, 1, "rallocx"),
    (ResizeInPlace, 1, "xallocx"),
    (Free, 0, "dallocx sdallocx"),
    (ControlByName, 0, "mallctl"),
    (ControlByNumbers, 0, "mallctlbymib"),
    (NumbersOfName, 0, "mallctlnametomib"),
];

/// Most of these also have a form that takes a heap first, such as `mi_heap_zalloc`.
#[rustfmt::skip]
const MIMALLOC: Interface = &[
    (Allocate, 0, "zalloc malloc_small zalloc_small malloc_aligned zalloc_aligned"),
    (Allocate, 0, "malloc_aligned_at zalloc_aligned_at"),
    (Allocate, 0, "umalloc umalloc_small uzalloc_small umalloc_aligned uzalloc_aligned"),
    (Allocate, 0, "new new_aligned new_nothrow new_aligned_nothrow alloc_new"),
    (AllocateArray, 1, "mallocn ucalloc calloc_aligned calloc_aligned_at new_n alloc_new_n"),
    (AllocateString, 0, "mbsdup"),
    (AllocateWideString, 0, "wcsdup"),
    (AllocateStringInto, 0, "dupenv_s"),
    (ResizeOrKeep, 1, "rezalloc urealloc realloc_aligned rezalloc_aligned realloc_aligned_at"),
    (ResizeOrKeep, 1, "rezalloc_aligned_at"),
    (ResizeOrKeep, 1, "new_realloc expand _expand"),
    (ResizeArray, 2, "reallocn recalloc recalloc_aligned recalloc_aligned_at new_reallocn"),
    (ResizeArray, 2, "aligned_recalloc aligned_offset_recalloc"),
    (Free, 0, "ufree free_small free_size free_aligned free_size_aligned"),
    // A heap is itself a block of another heap.
    (Internal, 0, "heap_new heap_new_in_arena heap_new_ex heap_delete"),
    (DestroyHeap, 0, "heap_destroy"),
    (VisitHeap, 0, "heap_visit_blocks"),
];

#[rustfmt::skip]
const TCMALLOC: Interface = &[
    (Allocate, 0, "malloc_skip_new_handler new new_nothrow new_aligned new_aligned_nothrow"),
    (Allocate, 0, "newarray newarray_nothrow newarray_aligned newarray_aligned_nothrow"),
    (Free, 0, "delete delete_nothrow delete_sized delete_aligned delete_aligned_nothrow"),
    (Free, 0, "delete_sized_aligned"),
    (Free, 0, "deletearray deletearray_nothrow deletearray_sized deletearray_aligned"),
    (Free, 0, "deletearray_aligned_nothrow deletearray_sized_aligned"),
];

/// Its pools take their memory from the program, and are seen there.
const TBB: Interface = &[
    (Allocate, 0, "aligned_malloc"),
    (Resize, 1, "aligned_realloc"),
    (Free, 0, "aligned_free"),
];

/// Each allocator's prefix, and what it has besides the standard functions.
const FAMILIES: [(&str, Interface); 7] = [
    ("", JEMALLOC),
    ("je_", JEMALLOC),
    ("_rjem_", JEMALLOC),
    ("mi_", MIMALLOC),
    ("tc_", TCMALLOC),
    ("scalable_", TBB),
    ("rp", &[(Allocate, 0, "zalloc")]),
];

/// An allocator has at least one of these, even where the linker has dropped what is not called.
const SIGNS: [&str; 5] = [
    "heap_malloc",
    "malloc",
    "mallocx",
    "malloc_aligned",
    "aligned_malloc",
];
/// The name of each function above has one of these.
const STEMS: [&str; 10] = [
    "alloc", "free", "dup", "new", "delete", "realpath", "expand", "heap_", "mallctl", "memalign",
];

/// Text that an allocator has even when it is stripped of its symbols, and that allocator's name.
pub const MARKS: [(&str, &str); 4] = [
    ("<jemalloc>", "jemalloc"),
    ("mimalloc: ", "mimalloc"),
    ("TCMALLOC_", "tcmalloc"),
    ("TBBmalloc", "TBB"),
];

/// One allocator in a module.
#[derive(Clone, Copy, PartialEq)]
pub struct Allocator<'a> {
    /// What the names of all its functions start with.
    pub prefix: &'a str,
    interface: Interface,
}

/// The role of C++'s `operator new` or `delete`, unless it is a placement form.
pub(crate) fn operator(name: &str) -> Option<Role> {
    let after = |prefixes: [&str; 2]| prefixes.iter().find_map(|one| name.strip_prefix(*one));
    // These are `new` and `new[]` of a size, and `delete` and `delete[]` of a pointer.
    let (role, parameters) = if let Some(rest) = after(["_Znwm", "_Znam"]) {
        (Allocate, rest)
    } else {
        let rest = after(["_ZdlPv", "_ZdaPv"])?;
        // A sized `delete` takes the size next.
        (Free, rest.strip_prefix('m').unwrap_or(rest))
    };
    // Any parameter besides an alignment and `nothrow` makes it a placement form.
    let rest = parameters
        .strip_prefix("St11align_val_t")
        .unwrap_or(parameters);
    matches!(rest, "" | "RKSt9nothrow_t").then_some(role)
}

/// Takes a name, which its length comes before, from the start of a mangled symbol.
fn split_mangled(text: &str) -> Option<(&str, &str)> {
    let (digits, rest) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit())?);
    rest.split_at_checked(digits.parse().ok()?)
}

/// The name to know a function by, if it may be an allocator's. A copy that was compiled as C++ is
/// in a namespace.
pub(crate) fn plain_name(symbol: &str) -> Option<Cow<'_, str>> {
    let has_stem = |name: &str| STEMS.iter().any(|stem| name.contains(stem));
    if let Some(nested) = symbol.strip_prefix("_ZN") {
        let (namespace, rest) = split_mangled(nested)?;
        let (name, rest) = split_mangled(rest)?;
        let is_whole = rest.starts_with('E') && !rest.contains('.');
        return (is_whole && has_stem(name)).then(|| format!("{namespace}::{name}").into());
    }
    let is_wanted = if symbol.starts_with("_Z") {
        operator(symbol).is_some()
    } else {
        has_stem(symbol)
    };
    is_wanted.then_some(symbol.into())
}

fn look_up(interface: Interface, name: &str) -> Option<(Role, u32)> {
    let has_it = |(.., names): &&(Role, u32, &str)| names.split(' ').any(|known| known == name);
    STANDARD
        .iter()
        .chain(interface)
        .find(has_it)
        .map(|(role, place, _)| (*role, *place))
}

impl<'a> Allocator<'a> {
    /// One whose functions have the standard names, as jemalloc's have by default.
    pub(crate) const UNPREFIXED: Self = Allocator {
        prefix: "",
        interface: JEMALLOC,
    };

    /// The allocator that a function of this plain name is a sign of.
    pub(crate) fn shown_by(name: &'a str) -> Option<Self> {
        SIGNS.into_iter().find_map(|sign| {
            let prefix = name.strip_suffix(sign)?;
            // Any class may have a `malloc`, but only jemalloc has this.
            if sign == "mallocx" {
                return Some(Allocator {
                    prefix,
                    interface: JEMALLOC,
                });
            }
            let mut families = FAMILIES.into_iter();
            let (_, interface) = families.find(|(usual, _)| is_form_of(prefix, usual))?;
            let allocator = Allocator { prefix, interface };
            allocator.function(name).map(|_| allocator)
        })
    }

    /// The role of its function with this plain name, and the place of that one's size or block.
    pub(crate) fn function(self, name: &str) -> Option<(Role, u32)> {
        let name = name.strip_prefix(self.prefix)?;
        if let Some(found) = look_up(self.interface, name) {
            return Some(found);
        }
        let without_heap = name.strip_prefix("heap_").or(name.strip_prefix("theap_"))?;
        if self.interface != MIMALLOC {
            return None;
        }
        // The heap comes first, and moves the other arguments up.
        let (role, place) = look_up(MIMALLOC, without_heap)?;
        Some((role, place + 1))
    }
}

/// Whether `prefix` is an allocator's `usual` one, maybe inside a project's own prefix or
/// namespace.
fn is_form_of(prefix: &str, usual: &str) -> bool {
    match prefix.strip_suffix(usual) {
        Some("") => true,
        // Both must end a word, or `warpmalloc` would be rpmalloc's.
        Some(outer) => usual.ends_with('_') && outer.ends_with([':', '_']) && outer != "_",
        None => false,
    }
}

/// Whether a function is one of an allocator that has its usual prefix.
pub fn is_prefixed(name: &str) -> bool {
    let mut prefixed = FAMILIES
        .into_iter()
        .filter(|(prefix, _)| !prefix.is_empty());
    prefixed.any(|(prefix, interface)| Allocator { prefix, interface }.function(name).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placement_operators_are_no_allocators() {
        assert_eq!(
            ["_Znam", "_ZdlPvmSt11align_val_t", "_ZnwmPv", "_ZdlPvS_"].map(operator),
            [Some(Allocate), Some(Free), None, None]
        );
    }

    #[test]
    fn a_copy_is_known_by_any_prefix_and_a_wrapper_is_not() {
        let prefix = |symbol| Some(Allocator::shown_by(&plain_name(symbol)?)?.prefix.to_owned());
        for (symbol, expected) in [
            ("duckdb_je_malloc", Some("duckdb_je_")),
            ("je_arrow_mallocx", Some("je_arrow_")),
            (
                "_ZN15duckdb_jemalloc9je_mallocEm",
                Some("duckdb_jemalloc::je_"),
            ),
            ("mi_heap_malloc", Some("mi_")),
            ("scalable_aligned_malloc", Some("scalable_")),
            ("sqlite3_malloc", None),
            ("xmalloc", None),
            ("warpmalloc", None),
            ("_ZN4Pool6mallocEm", None),
            ("heap_malloc", None),
            ("aligned_malloc", None),
        ] {
            assert_eq!(prefix(symbol).as_deref(), expected, "{symbol}");
        }
    }

    #[test]
    fn a_heap_moves_the_other_arguments_up() {
        let mimalloc = Allocator::shown_by("mi_malloc").unwrap();
        assert_eq!(
            mimalloc.function("mi_heap_recalloc"),
            Some((ResizeArray, 3))
        );
        assert_eq!(mimalloc.function("mi_heap_new"), Some((Internal, 0)));
        assert_eq!(mimalloc.function("mi_delete"), None);
    }

    #[test]
    fn every_function_has_a_stem() {
        let all = FAMILIES
            .iter()
            .flat_map(|(_, interface)| STANDARD.iter().chain(*interface));
        for name in all.flat_map(|(.., names)| names.split(' ')) {
            assert!(plain_name(name).is_some(), "{name}");
        }
    }
}
