//! Demangled names: how to shorten them, and which belong to a language's runtime.

/// How the names in the standard libraries of C, C++ and Rust begin.
const RUNTIME_PREFIXES: [&str; 12] = [
    "std::",
    "__gnu_cxx::",
    "__cxxabiv1::",
    "operator new",
    "alloc::",
    "core::",
    "hashbrown::",
    "__rust_",
    "__rustc::",
    "__rdl_",
    "__rg_",
    "__libc_",
];

/// On Windows the C runtime is often linked into the program, with its allocator and its start-up.
const RUNTIME_FUNCTIONS: [&str; 20] = [
    "malloc",
    "calloc",
    "realloc",
    "_strdup",
    "_wcsdup",
    "_recalloc",
    "_aligned_malloc",
    "_aligned_realloc",
    "_aligned_offset_malloc",
    "_malloc_base",
    "_calloc_base",
    "_realloc_base",
    "_start",
    "mainCRTStartup",
    "wmainCRTStartup",
    "WinMainCRTStartup",
    "__tmainCRTStartup",
    "__scrt_common_main_seh",
    "_CRT_INIT",
    "DllMainCRTStartup",
];

/// The control blocks of `make_shared` in libstdc++, libc++ and Microsoft's library.
const CONTROL_BLOCKS: [&str; 3] = [
    "::_Sp_counted_ptr_inplace",
    "::__shared_ptr_emplace",
    "::_Ref_count_obj2",
];
/// What may follow the arguments of a C++ method, in this order.
const QUALIFIERS: [&str; 4] = [" const", " volatile", " &&", " &"];
/// What the name of a C++ operator is made of.
const OPERATOR_SYMBOLS: &str = "<>=!+-*/%&|^~,[]";

/// Rust's `<Type as Trait>::rest` or `<Type>::rest`.
struct QualifiedPath<'a> {
    self_type: &'a str,
    as_trait: Option<&'a str>,
    rest: &'a str,
}

impl<'a> QualifiedPath<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        if !name.starts_with('<') {
            return None;
        }
        let end = closing(name)?;
        let inside = &name[1..end];
        let split = inside.rsplit_once(" as ");
        let self_type = split.map_or(inside, |(self_type, _)| self_type);
        Some(QualifiedPath {
            self_type: self_type
                .trim_start_matches(['&', '<'])
                .trim_start_matches("mut "),
            as_trait: split.map(|(_, as_trait)| as_trait),
            rest: &name[end + 1..],
        })
    }
}

fn is_runtime_path(path: &str) -> bool {
    RUNTIME_FUNCTIONS.contains(&path)
        || RUNTIME_PREFIXES
            .iter()
            .any(|prefix| path.starts_with(prefix))
}

/// Whether the function is part of the C, C++ or Rust runtime.
pub fn is_runtime(name: &str) -> bool {
    let Some(path) = QualifiedPath::parse(name) else {
        return is_runtime_path(name);
    };
    if is_runtime_path(path.self_type) {
        return true;
    }
    // A type parameter or a primitive belongs to no crate, so the trait decides.
    let is_in_a_crate = shorten(path.self_type).contains("::");
    !is_in_a_crate && path.as_trait.is_none_or(is_runtime_path)
}

/// The index of the bracket that closes the one that `text` starts with.
fn closing(text: &str) -> Option<usize> {
    let open = text.chars().next()?;
    let close = match open {
        '<' => '>',
        '(' => ')',
        '[' => ']',
        _ => return None,
    };
    let mut depth = 0;
    for (index, character) in text.char_indices() {
        let is_arrow = character == '>' && text[..index].ends_with('-');
        if character == open {
            depth += 1;
        } else if character == close && !is_arrow {
            depth -= 1;
        }
        if depth == 0 {
            return Some(index);
        }
    }
    None
}

/// The class in a control block that `make_shared` made.
pub fn shared_object(class: &str) -> Option<&str> {
    let (name, arguments) = class.split_once('<')?;
    if !CONTROL_BLOCKS.iter().any(|block| name.ends_with(block)) {
        return None;
    }
    let end = arguments.find(['<', ',', '>'])?;
    Some(&arguments[..end])
}

/// The length of the symbols that `text` starts with, which follows the word `operator`.
fn operator_length(text: &str) -> usize {
    if text.starts_with("()") {
        return "()".len();
    }
    let end = text.find(|character| !OPERATOR_SYMBOLS.contains(character));
    end.unwrap_or(text.len())
}

fn without_qualifiers(mut text: &str) -> &str {
    for qualifier in QUALIFIERS {
        text = text.strip_prefix(qualifier).unwrap_or(text);
    }
    text
}

/// A name without all that is in brackets, but for the brackets of operators and arrays.
fn without_brackets(name: &str) -> String {
    let mut short = String::new();
    let mut rest = name;
    while let Some(character) = rest.chars().next() {
        let kept = if short.ends_with("operator") {
            operator_length(rest).max(character.len_utf8())
        } else if rest.starts_with("[]") {
            "[]".len()
        } else if let Some(end) = closing(rest) {
            // Rust writes its parameters as `f::<T>`.
            short.truncate(short.strip_suffix("::").map_or(short.len(), str::len));
            rest = without_qualifiers(&rest[end + 1..]);
            continue;
        } else {
            character.len_utf8()
        };
        short.push_str(&rest[..kept]);
        rest = &rest[kept..];
    }
    short
}

/// A name without its arguments, template parameters, tags and qualifiers.
pub fn shorten(name: &str) -> String {
    let as_method =
        QualifiedPath::parse(name).map(|path| path.self_type.replace(['[', ']'], "") + path.rest);
    let cleaned = as_method
        .as_deref()
        .unwrap_or(name)
        .replace("(anonymous namespace)::", "")
        .replace("__cxx11::", "")
        .replace("std::__1::", "std::");
    let short = without_brackets(&cleaned);
    if short.trim().is_empty() {
        return name.into();
    }
    short.trim_end().into()
}

/// A short name without its namespaces, as valgrind has it for an inlined function.
pub fn bare(short: &str) -> &str {
    short.rsplit("::").next().unwrap_or(short)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_keep_what_identifies_a_function() {
        for (name, short) in [
            ("AllocSmallAmount(int)", "AllocSmallAmount"),
            (
                "(anonymous namespace)::make_key[abi:cxx11](unsigned int)",
                "make_key",
            ),
            (
                "std::vector<std::pair<int, int>, std::allocator<int> >::size() const",
                "std::vector::size",
            ),
            ("Log::operator<<(char const*)", "Log::operator<<"),
            ("Cache<int>::operator[](int) &", "Cache::operator[]"),
            ("operator new[](unsigned long)", "operator new[]"),
            (
                "run(int)::{lambda(int)#1}::operator()(int) const",
                "run::{lambda#1}::operator()",
            ),
            (
                "<lru::LruCache<K,V> as core::ops::drop::Drop>::drop",
                "lru::LruCache::drop",
            ),
            (
                "app::spawn::<fn() -> u8>::{closure#0}",
                "app::spawn::{closure#0}",
            ),
            ("größe<é", "größe<é"),
        ] {
            assert_eq!(shorten(name), short);
        }
    }

    #[test]
    fn a_programs_own_impl_of_a_standard_trait_is_not_runtime() {
        assert!(is_runtime(
            "<alloc::string::String as core::clone::Clone>::clone"
        ));
        assert!(is_runtime("<T as alloc::string::ToString>::to_string"));
        assert!(is_runtime("<alloc::raw_vec::RawVec<app::Item>>::grow_one"));
        assert!(is_runtime("std::vector<Item>::push_back(Item const&)"));
        assert!(!is_runtime("<app::Item as core::clone::Clone>::clone"));
        assert!(!is_runtime("<T as app::Store>::put"));
        assert!(!is_runtime("load(std::string const&)") && !is_runtime("_start_worker"));
    }
}
