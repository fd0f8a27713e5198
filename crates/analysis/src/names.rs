//! Demangled names: how to shorten them, and which belong to a language's runtime.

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

/// On Windows the C runtime is often linked into the program, with its allocator and its start-up code.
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

/// Whether the function is part of the C, C++ or Rust runtime.
pub fn is_runtime(name: &str) -> bool {
    let is_runtime_path = |path: &str| {
        RUNTIME_FUNCTIONS.contains(&path)
            || RUNTIME_PREFIXES
                .iter()
                .any(|prefix| path.starts_with(prefix))
    };
    match split_qualified(name) {
        // `<T as Trait>::f` is the runtime's if the type is, or if it is only a parameter or a primitive.
        Some((owner, implemented, _)) => {
            is_runtime_path(owner)
                || !shorten(owner).contains("::") && implemented.is_none_or(is_runtime_path)
        }
        None => is_runtime_path(name),
    }
}

/// The index of the bracket that closes the one that `text` starts with.
fn closing(text: &str) -> Option<usize> {
    let (open, close) = match text.chars().next()? {
        '<' => ('<', '>'),
        '(' => ('(', ')'),
        '[' => ('[', ']'),
        _ => return None,
    };
    let mut depth = 0;
    text.char_indices().find_map(|(index, character)| {
        depth += i32::from(character == open)
            - i32::from(character == close && !(close == '>' && text[..index].ends_with('-')));
        (depth == 0).then_some(index)
    })
}

/// Splits Rust's `<Type as Trait>::rest` or `<Type>::rest`.
fn split_qualified(name: &str) -> Option<(&str, Option<&str>, &str)> {
    let end = closing(Some(name).filter(|name| name.starts_with('<'))?)?;
    let (owner, implemented) = name[1..end]
        .rsplit_once(" as ")
        .map_or((&name[1..end], None), |(owner, of)| (owner, Some(of)));
    Some((
        owner
            .trim_start_matches(['&', '<'])
            .trim_start_matches("mut "),
        implemented,
        &name[end + 1..],
    ))
}

/// The class in a control block that `make_shared` made.
pub(crate) fn shared_object(class: &str) -> Option<&str> {
    let (name, arguments) = class.split_once('<')?;
    if ![
        "::_Sp_counted_ptr_inplace",
        "::__shared_ptr_emplace",
        "::_Ref_count_obj2",
    ]
    .iter()
    .any(|block| name.ends_with(block))
    {
        return None;
    }
    let end = arguments.find(['<', ',', '>'])?;
    Some(&arguments[..end])
}

/// A name without its arguments, template parameters, tags and qualifiers.
pub fn shorten(name: &str) -> String {
    let unqualified = split_qualified(name)
        .map(|(owner, _, rest)| format!("{}{rest}", owner.replace(['[', ']'], "")));
    let cleaned = unqualified
        .as_deref()
        .unwrap_or(name)
        .replace("(anonymous namespace)::", "")
        .replace("__cxx11::", "")
        .replace("std::__1::", "std::");
    let (mut short, mut rest) = (String::new(), cleaned.as_str());
    while let Some(character) = rest.chars().next() {
        let len = if short.ends_with("operator") {
            let symbols = rest
                .find(|character| !"<>=!+-*/%&|^~,[]".contains(character))
                .unwrap_or(rest.len());
            let len = if rest.starts_with("()") {
                2
            } else {
                symbols.max(character.len_utf8())
            };
            short.push_str(&rest[..len]);
            len
        } else if rest.starts_with("[]") {
            short.push_str("[]");
            2
        } else if let Some(end) = closing(rest) {
            let after = &rest[end + 1..];
            let qualified = [" const", " volatile", " &&", " &"]
                .iter()
                .fold(after, |after, word| {
                    after.strip_prefix(word).unwrap_or(after)
                });
            // Rust writes its parameters as `f::<T>`.
            short.truncate(short.strip_suffix("::").map_or(short.len(), str::len));
            rest.len() - qualified.len()
        } else {
            short.push(character);
            character.len_utf8()
        };
        rest = &rest[len..];
    }
    if short.trim().is_empty() {
        name.into()
    } else {
        short.trim_end().into()
    }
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
