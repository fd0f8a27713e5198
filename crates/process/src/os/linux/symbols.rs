//! The functions that an executable defines.

use super::process::open_regular;
use crate::facts::Defined;
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{Endianness, ReadCache, elf};
use std::ffi::CStr;
use std::path::Path;

/// Passes on those of both symbol tables. Each table's names are read at once, as there may be a million.
pub fn each_function(
    executable: &Path,
    _: impl FnOnce() -> Vec<(String, std::ops::Range<u32>)>,
    mut visit: impl FnMut(Defined),
) -> Option<()> {
    let data = &ReadCache::new(open_regular(executable)?);
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, data).ok()?;
    for table in [elf::SHT_SYMTAB, elf::SHT_DYNSYM]
        .map(|kind| sections.symbols(endian, data, kind))
        .into_iter()
        .flatten()
    {
        let names = sections
            .section(table.string_section())
            .and_then(|section| section.data(endian, data))
            .unwrap_or_default();
        for symbol in table
            .iter()
            .filter(|symbol| symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(endian))
        {
            let name = names
                .get(symbol.st_name(endian) as usize..)
                .and_then(|rest| CStr::from_bytes_until_nul(rest).ok()?.to_str().ok());
            let (address, len, is_global) = (
                symbol.st_value(endian),
                symbol.st_size(endian),
                !symbol.is_local(),
            );
            name.into_iter().for_each(|name| {
                visit(Defined {
                    name,
                    address,
                    len,
                    is_global,
                })
            });
        }
    }
    Some(())
}
