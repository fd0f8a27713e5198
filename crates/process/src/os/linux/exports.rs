//! The symbols of a library in another process, read from its memory: the file may have been
//! upgraded since, or be in another namespace.

use super::maps::Area;
use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, Sym};
use object::{NativeEndian, pod};
use std::fs::File;
use std::os::unix::fs::FileExt;

const MAX_TABLE: u64 = 64 << 20;

pub fn read(memory: &File, address: u64, len: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; Some(len).filter(|len| *len <= MAX_TABLE)? as usize];
    memory
        .read_exact_at(&mut bytes, address)
        .ok()
        .map(|()| bytes)
}

pub fn words(memory: &File, address: u64, count: usize) -> Option<Vec<u64>> {
    let bytes = read(memory, address, count as u64 * 8)?;
    Some(
        bytes
            .as_chunks()
            .0
            .iter()
            .map(|word| u64::from_ne_bytes(*word))
            .collect(),
    )
}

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
        let (start, endian) = (first.range.start, NativeEndian);
        let page = read(memory, start, super::memory::PAGE)?;
        let segments = FileHeader64::<NativeEndian>::parse(page.as_slice())
            .ok()?
            .program_headers(endian, page.as_slice())
            .ok()?;
        let segment = |kind| {
            segments
                .iter()
                .find(|segment| segment.p_type(endian) == kind)
        };
        let (bias, dynamic) = (
            start.wrapping_sub(segment(elf::PT_LOAD)?.p_vaddr(endian)),
            segment(elf::PT_DYNAMIC)?,
        );
        let entries = read(
            memory,
            bias.wrapping_add(dynamic.p_vaddr(endian)),
            dynamic.p_memsz(endian),
        )?;
        let entries = pod::slice_from_all_bytes::<elf::Dyn64<NativeEndian>>(&entries).ok()?;
        let value = |tag| {
            entries
                .iter()
                .find(|entry| entry.d_tag(endian) == tag)
                .map(|entry| entry.d_val(endian))
        };
        let address = |tag| {
            value(tag).map(|address| {
                if address >= start {
                    address
                } else {
                    address.wrapping_add(bias)
                }
            })
        };
        let (symbols, names) = (address(elf::DT_SYMTAB)?, address(elf::DT_STRTAB)?);
        // The table does not state its length, and ends where the next one starts.
        let end = [
            elf::DT_STRTAB,
            elf::DT_VERSYM,
            elf::DT_GNU_HASH,
            elf::DT_HASH,
            elf::DT_RELA,
        ]
        .into_iter()
        .filter_map(address)
        .filter(|at| *at > symbols)
        .min()?;
        let len = (end - symbols) / size_of::<Sym64<NativeEndian>>() as u64
            * size_of::<Sym64<NativeEndian>>() as u64;
        Some(Exports {
            bias,
            symbols: read(memory, symbols, len)?,
            names: read(memory, names, value(elf::DT_STRSZ)?)?,
        })
    }

    /// The address of a symbol that the module defines.
    pub fn get(&self, name: &str) -> Option<u64> {
        let is_named = |symbol: &&Sym64<NativeEndian>| {
            let rest = self
                .names
                .get(symbol.st_name(NativeEndian) as usize..)
                .and_then(|names| names.strip_prefix(name.as_bytes()));
            !symbol.is_undefined(NativeEndian) && rest.is_some_and(|rest| rest.first() == Some(&0))
        };
        let symbol = pod::slice_from_all_bytes::<Sym64<NativeEndian>>(&self.symbols)
            .ok()?
            .iter()
            .find(is_named)?;
        Some(self.bias.wrapping_add(symbol.st_value(NativeEndian)))
    }
}
