//! Names from `.symtab`, `.dynsym` and MiniDebugInfo.

use crate::files::Files;
use crate::object_file::{Parsed, with_object};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::io::Read;

/// The most that a MiniDebugInfo section may unpack to.
const MAX_MINI_DEBUG_INFO: u64 = 256 << 20;

/// The name of the function or variable that covers each of the sorted `addresses`.
pub fn names(files: &Files, addresses: &[u64]) -> Vec<Option<String>> {
    let mut names = vec![None; addresses.len()];
    for path in files.debug.iter().chain(&files.binary) {
        with_object(path, |object| {
            improve(&mut names, addresses, object);
            if names.contains(&None) {
                let packed = mini_debug_info(object)?;
                improve(
                    &mut names,
                    addresses,
                    &object::File::parse(&packed[..]).ok()?,
                );
            }
            Some(())
        });
    }
    names
}

/// Orders aliases. The public one has the fewest leading underscores, and then the shortest name.
pub fn rank(name: &str) -> (usize, usize) {
    let underscores = name.bytes().take_while(|byte| *byte == b'_').count();
    (underscores, name.len())
}

/// Gives each address the best name so far. A table is read once for all of them, and not sorted.
fn improve<'data>(names: &mut [Option<String>], addresses: &[u64], object: &impl Object<'data>) {
    for symbol in object.symbols().chain(object.dynamic_symbols()) {
        if symbol.is_undefined() || !matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data) {
            continue;
        }
        let start = symbol.address();
        let first = addresses.partition_point(|address| *address < start);
        for (address, best) in addresses[first..].iter().zip(&mut names[first..]) {
            if address - start >= symbol.size() {
                break;
            }
            if let Ok(name) = symbol.name()
                && !name.is_empty()
                && best.as_deref().is_none_or(|best| rank(name) < rank(best))
            {
                *best = Some(name.into());
            }
        }
    }
}

/// The small ELF file, with only a symbol table, that some distributions pack into their binaries.
fn mini_debug_info(object: &Parsed) -> Option<Vec<u8>> {
    let section = object.section_by_name(".gnu_debugdata")?.data().ok()?;
    let mut bytes = Vec::new();
    let mut reader = lzma_rust2::XzReader::new(section, false).take(MAX_MINI_DEBUG_INFO);
    reader.read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
