//! The symbols of a library in another process, read from its memory: the file may have been
//! upgraded since, or be in another namespace.

use super::maps::Area;
use super::memory::PAGE;
use super::peek;
use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, Sym};
use object::{NativeEndian, pod};
use std::fs::File;

type Symbol = Sym64<NativeEndian>;

pub struct Exports {
    bias: u64,
    symbols: Vec<u8>,
    names: Vec<u8>,
}

impl Exports {
    /// The exports of the module that has the mapping `areas[index]`.
    pub fn of(memory: &File, areas: &[Area], index: usize) -> Option<Self> {
        let first = areas[..=index]
            .iter()
            .rfind(|area| area.name == areas[index].name && area.offset == 0)?;
        let start = first.range.start;
        let page = peek::bytes(memory, start, PAGE)?;
        let header = FileHeader64::<NativeEndian>::parse(page.as_slice()).ok()?;
        let segments = header.program_headers(NativeEndian, page.as_slice()).ok()?;
        let segment = |kind| segments.iter().find(|one| one.p_type(NativeEndian) == kind);
        let bias = start.wrapping_sub(segment(elf::PT_LOAD)?.p_vaddr(NativeEndian));

        let dynamic = segment(elf::PT_DYNAMIC)?;
        let dynamic_start = bias.wrapping_add(dynamic.p_vaddr(NativeEndian));
        let entries = peek::bytes(memory, dynamic_start, dynamic.p_memsz(NativeEndian))?;
        let entries = pod::slice_from_all_bytes::<elf::Dyn64<NativeEndian>>(&entries).ok()?;
        let value = |tag| {
            let entry = entries.iter().find(|one| one.d_tag(NativeEndian) == tag)?;
            Some(entry.d_val(NativeEndian))
        };
        // Some loaders relocate these entries, and others leave them as the file has them.
        let address = |tag| match value(tag)? {
            relocated if relocated >= start => Some(relocated),
            in_file => Some(in_file.wrapping_add(bias)),
        };

        let symbols = address(elf::DT_SYMTAB)?;
        let names = address(elf::DT_STRTAB)?;
        // The table does not state its length, and ends where the next one starts.
        let others = [
            elf::DT_STRTAB,
            elf::DT_VERSYM,
            elf::DT_GNU_HASH,
            elf::DT_HASH,
            elf::DT_RELA,
        ];
        let end = others
            .into_iter()
            .filter_map(address)
            .filter(|other| *other > symbols)
            .min()?;
        let count = (end - symbols) / size_of::<Symbol>() as u64;
        Some(Exports {
            bias,
            symbols: peek::bytes(memory, symbols, count * size_of::<Symbol>() as u64)?,
            names: peek::bytes(memory, names, value(elf::DT_STRSZ)?)?,
        })
    }

    /// The address of a symbol that the module defines.
    pub fn get(&self, name: &str) -> Option<u64> {
        let symbols = pod::slice_from_all_bytes::<Symbol>(&self.symbols).ok()?;
        let symbol = symbols
            .iter()
            .find(|symbol| !symbol.is_undefined(NativeEndian) && self.is_named(symbol, name))?;
        Some(self.bias.wrapping_add(symbol.st_value(NativeEndian)))
    }

    fn is_named(&self, symbol: &Symbol, name: &str) -> bool {
        self.names
            .get(symbol.st_name(NativeEndian) as usize..)
            .and_then(|names| names.strip_prefix(name.as_bytes()))
            .is_some_and(|rest| rest.first() == Some(&0))
    }
}
