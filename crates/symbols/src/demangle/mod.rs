//! C++ and Rust names as their authors wrote them.

mod itanium;
mod microsoft;

pub use microsoft::{from_pdb, without_parameters};

use crate::guard::guarded;
use recording::Symbol;

/// The symbol for a name from a linker or a debug file.
pub fn symbol(raw: &str) -> Symbol {
    if raw.starts_with('?') {
        return match guarded(|| microsoft::demangle(raw)) {
            Some(name) => demangled(raw, name),
            None => plain(raw),
        };
    }
    // After an `@` comes a version, or the size of the arguments. A 32-bit `__fastcall` name also
    // begins with one.
    let unversioned = raw.split('@').find(|part| !part.is_empty()).unwrap_or(raw);
    // Compilers name their copies of a function `f.constprop.0` or `f.cold`.
    let original = match unversioned.split_once('.') {
        Some((name, _)) if !name.is_empty() => name,
        _ => unversioned,
    };
    if let Some(name) = rust(unversioned).or_else(|| itanium::demangle(original)) {
        return demangled(unversioned, name);
    }
    // A name from DWARF may be a C++ template with dots in it.
    let is_from_source = raw.contains(['<', '(', ' ']);
    plain(if is_from_source { raw } else { original })
}

fn demangled(mangled: &str, name: String) -> Symbol {
    Symbol {
        mangled: Some(mangled.into()),
        name: Some(name),
        ..Symbol::default()
    }
}

fn plain(name: &str) -> Symbol {
    Symbol {
        name: Some(name.into()),
        ..Symbol::default()
    }
}

/// Whether a linker's name is that of the function which a person calls `name`, without parameters.
pub fn is_named(raw: &str, name: &str) -> bool {
    // This is asked of every symbol of a program, so most are ruled out without demangling.
    let last_part = name.rsplit("::").next().unwrap_or(name);
    if !raw.contains(last_part) {
        return false;
    }
    if raw == name {
        return true;
    }
    let full = symbol(raw).name.unwrap_or_default();
    let parameters = full.strip_prefix(name);
    parameters.is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
}

fn rust(name: &str) -> Option<String> {
    let demangled = rustc_demangle::try_demangle(name).ok()?;
    let without_hash = format!("{demangled:#}");
    // The older scheme is valid C++ too, and differs by the hash at its end.
    let is_rusts = name.starts_with("_R") || without_hash != demangled.to_string();
    is_rusts.then_some(without_hash)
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
    fn names_may_have_any_letters() {
        for (raw, name) in [
            ("café", "café"),
            ("_ZN6商店6分配EP7Größei", "商店::分配(Größe*, int)"),
            ("_ZN7GrößeD2Ev", "Größe::~Größe()"),
            ("_ZTV7Größe", "vtable for Größe"),
            (
                "?分配@商店@@YAPEAXPEAUGröße@@H@Z",
                "商店::分配(Größe*, int)",
            ),
            (
                "_ZN1r13gr$uf6$$udf$e15_$u5206$$u914d$17hd8bf9498b5ac573bE",
                "r::größe::分配",
            ),
            (
                "_RNvNtCs6GmmlP4bgsG_1ru9gre_6ka8iu7kbrq65m",
                "r::größe::分配",
            ),
        ] {
            assert_eq!(super::symbol(raw).name.as_deref(), Some(name));
        }
        assert!(super::is_named("_ZN6商店6分配EP7Größei", "商店::分配"));
    }
}
