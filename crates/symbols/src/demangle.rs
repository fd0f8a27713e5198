//! C++ and Rust names as their authors wrote them.

use recording::Symbol;

/// The symbol for a name from a linker or a debug file.
pub fn symbol(raw: &str) -> Symbol {
    let unversioned = raw.split('@').next().unwrap_or(raw);
    // Compilers name their copies of a function `f.constprop.0` or `f.cold`.
    let original = unversioned.split('.').next().filter(|name| !name.is_empty()).unwrap_or(unversioned);
    let name = rust(unversioned).or_else(|| cpp(original));
    Symbol {
        mangled: name.is_some().then(|| unversioned.into()),
        name: name.or_else(|| Some(plain(raw, original))),
        ..Symbol::default()
    }
}

/// A name from DWARF may be a C++ template with dots in it.
fn plain(raw: &str, original: &str) -> String {
    if raw.contains(['<', '(', ' ']) { raw } else { original }.into()
}

fn rust(name: &str) -> Option<String> {
    // The older scheme is valid C++ too, and differs by the hash at its end.
    let demangled = rustc_demangle::try_demangle(name).ok()?;
    let short = format!("{demangled:#}");
    (name.starts_with("_R") || short != demangled.to_string()).then_some(short)
}

fn cpp(name: &str) -> Option<String> {
    // Without the prefix, a C function called `f` would read as the type `float`.
    let symbol = cpp_demangle::Symbol::new(Some(name).filter(|name| name.starts_with("_Z"))?).ok()?;
    symbol.demangle_with_options(&cpp_demangle::DemangleOptions::new().no_return_type()).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_read_as_in_the_source() {
        for (raw, name) in [
            ("_Z16AllocSmallAmounti", "AllocSmallAmount(int)"),
            ("_ZL4makei.constprop.0", "make(int)"),
            ("_ZN2ns5totalE", "ns::total"),
            ("_ZN6driver11render_page17h0123456789abcdefE", "driver::render_page"),
            ("_RNvCs1234_6driver4main", "driver::main"),
            ("parse.isra.0", "parse"),
            ("fopen@@GLIBC_2.2.5", "fopen"),
            ("f", "f"),
            ("_Zbroken", "_Zbroken"),
        ] {
            assert_eq!(super::symbol(raw).name.as_deref(), Some(name));
        }
    }
}
