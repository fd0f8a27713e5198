//! Names from Microsoft's compiler and from PDBs, spelt as they are on Linux.

use msvc_demangler::{DemangleFlags, Type};

pub fn demangle(mangled: &str) -> Option<String> {
    let parsed = msvc_demangler::parse(mangled).ok()?;
    let mut flags = DemangleFlags::NO_ACCESS_SPECIFIERS
        | DemangleFlags::NO_FUNCTION_RETURNS
        | DemangleFlags::NO_MEMBER_TYPE
        | DemangleFlags::NO_MS_KEYWORDS
        | DemangleFlags::NO_CLASS_TYPE
        | DemangleFlags::SPACE_AFTER_COMMA
        | DemangleFlags::HUG_TYPE;
    let is_function = matches!(
        parsed.symbol_type,
        Type::MemberFunction(..) | Type::NonMemberFunction(..)
    );
    if !is_function {
        flags |= DemangleFlags::NAME_ONLY;
    }
    let name = msvc_demangler::serialize(&parsed, flags);
    let name = name
        .trim()
        .replace("(void)", "()")
        .replace(")const", ") const");
    Some(from_pdb(&name))
}

/// A name in Microsoft's spelling, as it reads on Linux.
pub fn from_pdb(name: &str) -> String {
    let mut name = name.replace("`anonymous namespace'", "(anonymous namespace)");
    if let Some((class, _)) = name.split_once("::`vftable'") {
        return format!("vtable for {class}");
    }
    // Angle brackets would read as template parameters, and Rust's braces are not allowed in a PDB.
    name = in_braces(name, "<lambda_", "lambda", ">");
    name = in_braces(name, "closure$", "closure", "");
    name = in_braces(name, "impl$", "impl", "");
    method_of_enum(&name).unwrap_or(name)
}

/// Spells each number between `start` and `end` as `{kind#number}`.
fn in_braces(mut name: String, start: &str, kind: &str, end: &str) -> String {
    while let Some((before, rest)) = name.split_once(start) {
        let digits = rest.bytes().take_while(u8::is_ascii_hexdigit).count();
        let (number, after) = rest.split_at(digits);
        let after = after.strip_prefix(end).unwrap_or(after);
        name = format!("{before}{{{kind}#{number}}}{after}");
    }
    name
}

/// A method of a Rust enum is `enum2$<Type>::method`.
fn method_of_enum(name: &str) -> Option<String> {
    let inside = name.strip_prefix("enum2$<")?;
    let end = unmatched(inside.char_indices(), '<', '>')?;
    Some(format!(
        "{}{}",
        inside[..end].trim_end(),
        &inside[end + 1..]
    ))
}

/// A PDB gives parameters to every function, and Linux only to those of C++.
pub fn without_parameters(name: &str) -> &str {
    let Some(inside) = name
        .strip_suffix(" const")
        .unwrap_or(name)
        .strip_suffix(')')
    else {
        return name;
    };
    match unmatched(inside.char_indices().rev(), ')', '(') {
        Some(start) if !name[..start].ends_with("operator") => &name[..start],
        _ => name,
    }
}

/// Where the first `close` is that has no `open` before it.
fn unmatched(
    characters: impl Iterator<Item = (usize, char)>,
    open: char,
    close: char,
) -> Option<usize> {
    let mut depth = 0;
    for (index, character) in characters {
        depth += i32::from(character == open) - i32::from(character == close);
        if depth < 0 {
            return Some(index);
        }
    }
    None
}

#[cfg(test)]
mod tests {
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
            let raw = if is_cpp {
                raw
            } else {
                super::without_parameters(raw)
            };
            assert_eq!(super::from_pdb(raw), name);
        }
    }
}
