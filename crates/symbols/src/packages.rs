//! The registry's crates in a Rust program that has no debug information.
//!
//! Its functions then have no source files to tell whose they are. But the place of each possible
//! panic is among its constants, with the folder into which cargo unpacked the crate.

use crate::object_file::with_object;
use object::{Object, ObjectSection};
use recording::Symbol;
use std::collections::BTreeSet;
use std::path::Path;

/// A registry's folder and a crate's are shorter than this together.
const LONGEST: usize = 200;

/// Whether a symbol is Rust's, and has no source file.
pub fn is_bare_rust(symbol: &Symbol) -> bool {
    // The older mangling ends in a hash of 16 digits, behind `17h`.
    let is_rusts =
        |name: &str| name.starts_with("_R") || (name.starts_with("_ZN") && name.contains("17h"));
    symbol.file.is_none() && symbol.mangled.as_deref().is_some_and(is_rusts)
}

/// The crate in `REGISTRY/NAME-VERSION/…`, as code spells it.
fn name(rest: &[u8]) -> Option<String> {
    let folder = rest[..rest.len().min(LONGEST)]
        .split(|byte| b"/\\".contains(byte))
        .nth(1)?;
    let folder = std::str::from_utf8(folder).ok()?;
    // A name has no dot, so the version begins at the last hyphen before the first one.
    let (name, _) = folder[..folder.find('.')?].rsplit_once('-')?;
    Some(name.replace('-', "_"))
}

fn in_constants(bytes: &[u8]) -> impl Iterator<Item = String> + '_ {
    ["/registry/src/", r"\registry\src\"]
        .into_iter()
        .flat_map(move |mark| {
            memchr::memmem::find_iter(bytes, mark)
                .filter_map(move |at| name(&bytes[at + mark.len()..]))
        })
}

/// The crates that the binary at `path` has from a registry.
pub fn read(path: &Path) -> BTreeSet<String> {
    let names = with_object(path, |file| {
        let constants = file
            .section_by_name(".rodata")
            .or_else(|| file.section_by_name(".rdata"))?;
        Some(in_constants(constants.data().ok()?).collect())
    });
    names.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_crates_name_is_its_folder_without_the_version() {
        let constants = concat!(
            "src/main.rs",
            "/h/.cargo/registry/src/x-1/tokio-util-0.7.1-rc.1/src/a.rs",
            r"C:\c\registry\src\x\sha-1-0.9.8\b.rs",
            "/registry/src/",
        );
        assert_eq!(
            Vec::from_iter(super::in_constants(constants.as_bytes())),
            ["tokio_util", "sha_1"]
        );
    }
}
