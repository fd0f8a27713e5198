//! The functions that an executable defines.

use super::files::open_regular;
use crate::facts::Defined;
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{Endianness, ReadCache, elf};
use std::ffi::CStr;
use std::path::Path;

/// Passes on those of both symbol tables. Each table's names are read at once, as there may be a
/// million.
pub fn each_function(
    executable: &Path,
    _: impl FnOnce() -> Vec<(String, std::ops::Range<u32>)>,
    mut visit: impl FnMut(Defined),
) -> Option<()> {
    let data = &ReadCache::new(open_regular(executable)?);
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, data).ok()?;
    for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
        let Ok(table) = sections.symbols(endian, data, kind) else {
            continue;
        };
        let names = sections
            .section(table.string_section())
            .and_then(|section| section.data(endian, data))
            .unwrap_or_default();
        for symbol in table.iter() {
            let is_function = symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(endian);
            if is_function && let Some(name) = name_at(names, symbol.st_name(endian)) {
                visit(Defined {
                    name,
                    address: symbol.st_value(endian),
                    len: symbol.st_size(endian),
                    is_global: !symbol.is_local(),
                });
            }
        }
    }
    Some(())
}

fn name_at(names: &[u8], offset: u32) -> Option<&str> {
    let rest = names.get(offset as usize..)?;
    CStr::from_bytes_until_nul(rest).ok()?.to_str().ok()
}
