//! C++ names from GCC and Clang.
//!
//! `cpp_demangle` rejects two things that those write:
//!
//! - A letter beyond ASCII in an identifier.
//! - GCC's form of a member of a class that depends on a template's parameter, such as
//!   `std::is_array<T>::value` in the return type of `std::make_shared`. GCC writes `sr`, any type
//!   and a name, where the ABI allows only a few kinds of type.
//!
//! The library keeps identifiers as offsets, and reads their text only when it prints. So it parses
//! a stand-in of the same length that it accepts, and prints from the real name. That needs no
//! knowledge of where the identifiers are.

use cpp_demangle::{DemangleOptions, Symbol};
use std::cell::Cell;

const MEMBER_CODE: &str = "sr";
/// A cast is a type and then an expression too, and its parts get the same numbers for later
/// references. This cast is the one that a real signature is least likely to have.
const CAST_CODE: &str = "dc";
const CAST: &str = "dynamic_cast<";
const EMPTY_PACK_CODE: &str = "JE";

pub fn demangle(mangled: &str) -> Option<String> {
    // Without the prefix, a C function called `f` would read as the type `float`.
    if !mangled.starts_with("_Z") {
        return None;
    }
    let mut name = parse_and_print(mangled, mangled).or_else(|| {
        let with_casts = mangled.replace(MEMBER_CODE, CAST_CODE);
        parse_and_print(&with_casts, mangled).map(casts_as_members)
    })?;
    if mangled.contains(EMPTY_PACK_CODE) {
        name = without_empty_packs(name);
    }
    match name
        .strip_prefix("{vtable(")
        .and_then(|rest| rest.strip_suffix(")}"))
    {
        Some(class) => Some(format!("vtable for {class}")),
        None => Some(name),
    }
}

/// Bytes that can be exchanged while the library holds them.
struct Text<'a>(Cell<&'a [u8]>);

impl AsRef<[u8]> for Text<'_> {
    fn as_ref(&self) -> &[u8] {
        self.0.get()
    }
}

/// The name that has the structure of `stand_in` and the identifiers of `real`.
fn parse_and_print(stand_in: &str, real: &str) -> Option<String> {
    let as_ascii = |byte: u8| if byte.is_ascii() { byte } else { b'$' };
    let stand_in: Vec<u8> = stand_in.bytes().map(as_ascii).collect();
    let text = Text(Cell::new(&stand_in));
    let symbol = Symbol::new(&text).ok()?;
    text.0.set(real.as_bytes());
    symbol
        .demangle_with_options(&DemangleOptions::new().no_return_type())
        .ok()
}

/// The library prints the comma and the qualifiers of a pack that has no arguments, as in
/// `make_shared<Node, >(&&)`.
fn without_empty_packs(mut name: String) -> String {
    for qualifier in ["", "&&", "&", "const&", " const&"] {
        name = name
            .replace(&format!(", {qualifier}, "), ", ")
            .replace(&format!(", {qualifier})"), ")")
            .replace(&format!("({qualifier}, "), "(")
            // The same after a space is a reference to an array or a function.
            .replace(&format!(">({qualifier})"), ">()");
    }
    name.replace(">, >", "> >")
        .replace(", >", ">")
        .replace("<, ", "<")
}

/// Spells each `dynamic_cast<Class>(member)` as `Class::member`.
fn casts_as_members(mut name: String) -> String {
    // The last one has no other inside it.
    while let Some((before, rest)) = name.rsplit_once(CAST)
        && let Some((class, rest)) = split_outside_brackets(rest, ">(")
        && let Some((member, after)) = split_outside_brackets(rest, ")")
    {
        name = format!("{before}{class}::{member}{after}");
    }
    name
}

/// Splits at the first `separator` that is in no brackets.
fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let mut angles = 0;
    let mut parentheses = 0;
    let mut previous = ' ';
    for (index, character) in text.char_indices() {
        if angles == 0
            && parentheses == 0
            && let Some(after) = text[index..].strip_prefix(separator)
        {
            return Some((&text[..index], after));
        }
        match character {
            '(' => parentheses += 1,
            ')' => parentheses -= 1,
            // The library puts operands in parentheses, so a sign after one is an operator.
            '<' if parentheses == 0 && !matches!(previous, ')' | '<') => angles += 1,
            '>' if parentheses == 0 => angles -= 1,
            _ => {}
        }
        previous = character;
    }
    None
}

#[cfg(test)]
mod tests {
    #[track_caller]
    fn check(mangled: &str, name: &str) {
        assert_eq!(super::demangle(mangled).as_deref(), Some(name));
    }

    #[test]
    fn gccs_dependent_members_are_read_in_return_types() {
        check(
            "_ZSt11make_sharedI4NodeJEESt10shared_ptrINSt9enable_ifIXntsrSt8is_arrayIT_E5value\
             ES4_E4typeEEDpOT0_",
            "std::make_shared<Node>()",
        );
        check(
            "_ZSt11make_sharedI7GrößeJiEESt10shared_ptrINSt9enable_ifIXntsrSt8is_arrayIT_E5value\
             ES4_E4typeEEDpOT0_",
            "std::make_shared<Größe, int>(int&&)",
        );
    }

    #[test]
    fn an_empty_pack_leaves_nothing_behind() {
        check(
            "_ZSt11make_sharedI4NodeJEESt10shared_ptrIT_EDpOT0_",
            "std::make_shared<Node>()",
        );
        check("_Z3logIJEEvPKcDpRKT_", "log<>(char const*)");
        check("_Z4fillIJEEvRA2_iDpOT_", "fill<>(int (&) [2])");
    }

    /// Each is one function as GCC mangles it, as Clang does, and as it reads.
    #[test]
    fn both_compilers_give_dependent_members_in_parameters_one_name() {
        for (gccs, clangs, name) in [
            // The name has the letters of the code, and later types refer to earlier ones.
            (
                "_Z10srand_fromIiEvPT_PNSt9enable_ifIXsr6TraitsIS0_E5smallES0_E4typeEPSt6vector\
                 IS0_SaIS0_EERSA_",
                "_Z10srand_fromIiEvPT_PNSt9enable_ifIXsr6TraitsIS0_EE5smallES0_E4typeEPSt6vector\
                 IS0_SaIS0_EERS8_",
                "srand_from<int>(int*, std::enable_if<Traits<int>::small, int>::type*, \
                 std::vector<int, std::allocator<int> >*, std::vector<int, std::allocator<int> >&)",
            ),
            // One is inside another, beside a sign that looks like a bracket.
            (
                "_Z3cmpIiEvPNSt9enable_ifIXsr6TraitsISt17integral_constantIbXgtsrS1_IT_E4sizeLi2E\
                 EEE5smallES3_E4typeE",
                "_Z3cmpIiEvPNSt9enable_ifIXsr6TraitsISt17integral_constantIbXgtsr6TraitsIT_EE4size\
                 Li2EEEEE5smallES2_E4typeE",
                "cmp<int>(std::enable_if<Traits<std::integral_constant<bool, \
                 ((Traits<int>::size)>(2))> >::small, int>::type*)",
            ),
        ] {
            check(gccs, name);
            check(clangs, name);
        }
    }
}
