//! C++ and Rust names as their authors wrote them.

use msvc_demangler::{DemangleFlags, Type};
use recording::Symbol;

/// The symbol for a name from a linker or a debug file.
pub fn symbol(raw: &str) -> Symbol {
    if raw.starts_with('?') {
        let name = crate::guarded(|| microsoft(raw));
        let mangled = name.is_some().then(|| raw.into());
        return Symbol {
            mangled,
            name: name.or_else(|| Some(raw.into())),
            ..Symbol::default()
        };
    }
    // After an `@` comes a version, or the size of the arguments. A 32-bit `__fastcall` name also begins with one.
    let unversioned = raw.split('@').find(|part| !part.is_empty()).unwrap_or(raw);
    // Compilers name their copies of a function `f.constprop.0` or `f.cold`.
    let original = unversioned
        .split('.')
        .next()
        .filter(|name| !name.is_empty())
        .unwrap_or(unversioned);
    let name = rust(unversioned).or_else(|| cpp(original));
    Symbol {
        mangled: name.is_some().then(|| unversioned.into()),
        name: name.or_else(|| Some(plain(raw, original))),
        ..Symbol::default()
    }
}

/// Whether a linker's name is that of the function which a person calls `name`, without parameters.
pub fn is_named(raw: &str, name: &str) -> bool {
    let is_same = |full: &str| {
        full.strip_prefix(name)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
    };
    raw.contains(name.rsplit("::").next().unwrap_or(name))
        && (raw == name || symbol(raw).name.is_some_and(|full| is_same(&full)))
}

/// A name from DWARF may be a C++ template with dots in it.
fn plain(raw: &str, original: &str) -> String {
    if raw.contains(['<', '(', ' ']) {
        raw
    } else {
        original
    }
    .into()
}

fn rust(name: &str) -> Option<String> {
    // The older scheme is valid C++ too, and differs by the hash at its end.
    let demangled = rustc_demangle::try_demangle(name).ok()?;
    let short = format!("{demangled:#}");
    (name.starts_with("_R") || short != demangled.to_string()).then_some(short)
}

fn cpp(name: &str) -> Option<String> {
    // Without the prefix, a C function called `f` would read as the type `float`.
    let symbol =
        cpp_demangle::Symbol::new(Some(name).filter(|name| name.starts_with("_Z"))?).ok()?;
    let name = symbol
        .demangle_with_options(&cpp_demangle::DemangleOptions::new().no_return_type())
        .ok()?;
    let class = name
        .strip_prefix("{vtable(")
        .and_then(|rest| rest.strip_suffix(")}"));
    Some(
        class
            .map(|class| format!("vtable for {class}"))
            .unwrap_or(name),
    )
}

fn microsoft(name: &str) -> Option<String> {
    let parsed = msvc_demangler::parse(name).ok()?;
    let plain = DemangleFlags::NO_ACCESS_SPECIFIERS
        | DemangleFlags::NO_FUNCTION_RETURNS
        | DemangleFlags::NO_MEMBER_TYPE
        | DemangleFlags::NO_MS_KEYWORDS
        | DemangleFlags::NO_CLASS_TYPE
        | DemangleFlags::SPACE_AFTER_COMMA
        | DemangleFlags::HUG_TYPE;
    let flags = match parsed.symbol_type {
        Type::MemberFunction(..) | Type::NonMemberFunction(..) => plain,
        _ => plain | DemangleFlags::NAME_ONLY,
    };
    let name = msvc_demangler::serialize(&parsed, flags);
    Some(from_pdb(
        &name
            .trim()
            .replace("(void)", "()")
            .replace(")const", ") const"),
        true,
    ))
}

/// A name in Microsoft's spelling, as it reads on Linux. There only C++ names have parameters.
pub fn from_pdb(name: &str, with_parameters: bool) -> String {
    let name = if with_parameters {
        name
    } else {
        without_parameters(name)
    };
    let mut name = name.replace("`anonymous namespace'", "(anonymous namespace)");
    if let Some((class, _)) = name.split_once("::`vftable'") {
        return format!("vtable for {class}");
    }
    // Angle brackets would read as template parameters, and Rust's braces are not allowed in a PDB.
    for (start, kind, end) in [
        ("<lambda_", "lambda", ">"),
        ("closure$", "closure", ""),
        ("impl$", "impl", ""),
    ] {
        while let Some((before, rest)) = name.split_once(start) {
            let (number, after) = rest.split_at(
                rest.find(|digit: char| !digit.is_ascii_hexdigit())
                    .unwrap_or(rest.len()),
            );
            name = format!(
                "{before}{{{kind}#{number}}}{}",
                after.strip_prefix(end).unwrap_or(after)
            );
        }
    }
    // A method of a Rust enum is `enum2$<Type>::method`.
    let method = name
        .strip_prefix("enum2$<")
        .and_then(|rest| Some(rest.split_at(unmatched(rest.char_indices(), '<', '>')?)));
    method
        .map(|(owner, rest)| format!("{}{}", owner.trim_end(), &rest[1..]))
        .unwrap_or(name)
}

/// Where the first `close` is that has no `open` before it.
fn unmatched(
    mut characters: impl Iterator<Item = (usize, char)>,
    open: char,
    close: char,
) -> Option<usize> {
    let mut depth = 0;
    characters.find_map(|(index, character)| {
        depth += i32::from(character == open) - i32::from(character == close);
        (depth < 0).then_some(index)
    })
}

fn without_parameters(name: &str) -> &str {
    let inside = name
        .strip_suffix(" const")
        .unwrap_or(name)
        .strip_suffix(')');
    let start = inside.and_then(|inside| unmatched(inside.char_indices().rev(), ')', '('));
    start
        .map(|start| &name[..start])
        .filter(|bare| !bare.ends_with("operator"))
        .unwrap_or(name)
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_read_as_in_the_source() {
        for (raw, name) in [
            ("_Z16AllocSmallAmounti", "AllocSmallAmount(int)"),
            ("_ZL4makei.constprop.0", "make(int)"),
            ("_ZN2ns5totalE", "ns::total"),
            (
                "_ZN6driver11render_page17h0123456789abcdefE",
                "driver::render_page",
            ),
            ("_RNvCs1234_6driver4main", "driver::main"),
            ("parse.isra.0", "parse"),
            ("fopen@@GLIBC_2.2.5", "fopen"),
            ("f", "f"),
            ("pops@8", "pops"),
            ("@fast@12", "fast"),
            ("@_Z4fasti@4", "fast(int)"),
            ("?put@@YGXPBD@Z", "put(char const*)"),
            ("_Zbroken", "_Zbroken"),
            ("_ZTVN4shop5OrderE", "vtable for shop::Order"),
            ("?AllocSmallAmount@@YAPEAHH@Z", "AllocSmallAmount(int)"),
            ("?size@Cache@shop@@UEBA_KXZ", "shop::Cache::size() const"),
            ("?put@@YAXPEBDAEAUOrder@@@Z", "put(char const*, Order&)"),
            ("??2@YAPEAX_K@Z", "operator new(uint64_t)"),
            ("?total@ns@@3PEAHEA", "ns::total"),
            ("??_7Order@shop@@6B@", "vtable for shop::Order"),
            ("??_7Both@@6BLeft@@@", "vtable for Both"),
            ("?broken", "?broken"),
        ] {
            assert_eq!(super::symbol(raw).name.as_deref(), Some(name));
        }
    }

    #[test]
    fn names_from_a_pdb_read_as_on_linux() {
        for (raw, is_cpp, name) in [
            (
                "`anonymous namespace'::make(int)",
                true,
                "(anonymous namespace)::make(int)",
            ),
            (
                "run::<lambda_1>::operator()(int) const",
                true,
                "run::{lambda#1}::operator()(int) const",
            ),
            ("Task::operator()", false, "Task::operator()"),
            ("sort(int (*)(int, int))", false, "sort"),
            (
                "app::impl$2::run::closure$0(u8)",
                false,
                "app::{impl#2}::run::{closure#0}",
            ),
            (
                "enum2$<core::option::Option<u8> >::map<u8>(u8)",
                false,
                "core::option::Option<u8>::map<u8>",
            ),
        ] {
            assert_eq!(super::from_pdb(raw, is_cpp), name);
        }
    }
}
