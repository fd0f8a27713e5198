//! Names from `.symtab`, `.dynsym` and MiniDebugInfo.

use crate::locate::{Files, with_object};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::io::Read;

/// The most that a MiniDebugInfo section may unpack to.
const MAX_MINI_DEBUG_INFO: u64 = 256 << 20;

/// The best name so far for each address. A table is read once for all of them, and not sorted.
struct Search<'a> {
    addresses: &'a [u64],
    names: Vec<Option<String>>,
}

/// Of several aliases, the public one has the fewest leading underscores.
pub fn rank(name: &str) -> (usize, usize) {
    (
        name.bytes().take_while(|byte| *byte == b'_').count(),
        name.len(),
    )
}

impl Search<'_> {
    fn scan<'data>(&mut self, object: &impl Object<'data>) {
        for symbol in object.symbols().chain(object.dynamic_symbols()) {
            if symbol.is_undefined()
                || !matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data)
            {
                continue;
            }
            let first = self
                .addresses
                .partition_point(|address| *address < symbol.address());
            let covered = self.addresses[first..]
                .iter()
                .take_while(|address| **address - symbol.address() < symbol.size());
            for (_, best) in covered.zip(&mut self.names[first..]) {
                let name = symbol.name().ok().filter(|name| !name.is_empty());
                if let Some(name) =
                    name.filter(|name| best.as_deref().is_none_or(|best| rank(name) < rank(best)))
                {
                    *best = Some(name.into());
                }
            }
        }
    }
}

fn unpack(section: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    lzma_rust2::XzReader::new(section, false)
        .take(MAX_MINI_DEBUG_INFO)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(bytes)
}

/// The name of the function or variable that covers each of the sorted `addresses`.
pub fn names(files: &Files, addresses: &[u64]) -> Vec<Option<String>> {
    let mut search = Search {
        addresses,
        names: vec![None; addresses.len()],
    };
    for path in [&files.debug, &files.binary].into_iter().flatten() {
        with_object(path, |object| {
            search.scan(object);
            let section = object
                .section_by_name(".gnu_debugdata")
                .filter(|_| search.names.contains(&None))?;
            search.scan(&object::File::parse(unpack(section.data().ok()?)?.as_slice()).ok()?);
            Some(())
        });
    }
    search.names
}
