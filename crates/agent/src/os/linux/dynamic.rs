//! The dynamic symbols and relocations of a loaded object.
//!
//! The agent looks symbols up itself because `dlsym` allocates and changes what `dlerror` says.

use super::image::Image;
use core::ffi::CStr;
use libc::{Elf64_Rela, Elf64_Sym};

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const STT_GNU_IFUNC: u8 = 10;
const VERSION_HIDDEN: u16 = 0x8000;

/// A GNU hash table.
struct GnuHash {
    first_symbol: usize,
    buckets: &'static [u32],
    chains: &'static [u32],
}

impl Image {
    fn tag(self, wanted: usize) -> Option<usize> {
        let entries =
            self.table_at::<[usize; 2]>(self.segments(libc::PT_DYNAMIC).next()?.0.start)?;
        entries
            .iter()
            .take_while(|[tag, _]| *tag != 0)
            .find(|[tag, _]| *tag == wanted)
            .map(|[_, value]| *value)
    }

    /// The integers, or structs of them, from `address` to the end of its segment.
    fn table_at<T>(self, address: usize) -> Option<&'static [T]> {
        // SAFETY: this module only asks for types that any bytes are valid for.
        let (before, items, _) = unsafe { self.bytes_from(address)?.align_to() };
        before.is_empty().then_some(items)
    }

    fn table<T>(self, tag: usize) -> Option<&'static [T]> {
        // The loader relocates these entries only when the dynamic section is writable.
        let address = self.tag(tag)?;
        self.table_at(if self.span().contains(&address) {
            address
        } else {
            address.wrapping_add(self.bias())
        })
    }

    fn gnu_hash(self) -> Option<GnuHash> {
        let ([buckets, first_symbol, bloom_words, _], rest) =
            self.table::<u32>(DT_GNU_HASH)?.split_first_chunk()?;
        let (buckets, chains) = rest
            .get(*bloom_words as usize * 2..)?
            .split_at_checked(*buckets as usize)?;
        Some(GnuHash {
            first_symbol: *first_symbol as usize,
            buckets,
            chains,
        })
    }

    /// The whole dynamic symbol table.
    pub fn symbols(self) -> &'static [Elf64_Sym] {
        let count = || match self.gnu_hash() {
            Some(table) => {
                let last_chain =
                    (*table.buckets.iter().max()? as usize).checked_sub(table.first_symbol)?;
                let len = table
                    .chains
                    .get(last_chain..)?
                    .iter()
                    .position(|hash| hash & 1 == 1)?
                    + 1;
                Some(table.first_symbol + last_chain + len)
            }
            None => Some(*self.table::<u32>(DT_HASH)?.get(1)? as usize),
        };
        count()
            .and_then(|count| self.table(DT_SYMTAB)?.get(..count))
            .unwrap_or_default()
    }

    /// The default version of the function `name`, if this object defines it.
    pub fn symbol(self, name: &CStr) -> Option<&'static Elf64_Sym> {
        let (symbols, names) = (
            self.table::<Elf64_Sym>(DT_SYMTAB)?,
            self.table::<u8>(DT_STRTAB)?,
        );
        let defines = |index: usize| {
            let symbol = symbols.get(index).filter(|symbol| symbol.st_shndx != 0)?;
            names
                .get(symbol.st_name as usize..)?
                .starts_with(name.to_bytes_with_nul())
                .then_some(())?;
            let version = self
                .table::<u16>(DT_VERSYM)
                .and_then(|versions| versions.get(index));
            version
                .is_none_or(|version| version & VERSION_HIDDEN == 0)
                .then_some(symbol)
        };
        match self.gnu_hash() {
            Some(table) => {
                let hash = name.to_bytes().iter().fold(5381u32, |hash, byte| {
                    hash.wrapping_mul(33).wrapping_add((*byte).into())
                });
                let first = *table
                    .buckets
                    .get((hash as usize).checked_rem(table.buckets.len())?)?
                    as usize;
                let chain = table.chains.get(first.checked_sub(table.first_symbol)?..)?;
                (first..=first + chain.iter().position(|hash| hash & 1 == 1)?).find_map(defines)
            }
            None => (0..self.symbols().len()).find_map(defines),
        }
    }

    /// That function's address.
    pub fn lookup(self, name: &CStr) -> Option<usize> {
        let symbol = self.symbol(name)?;
        let address = self.bias().wrapping_add(symbol.st_value as usize);
        if symbol.st_info & 15 != STT_GNU_IFUNC {
            return Some(address);
        }
        // SAFETY: an indirect function's symbol is its resolver, which takes these arguments.
        Some(unsafe { super::functions::call(address, super::arch::resolver_arguments()) })
    }

    /// The places where the loader has stored, or will store, the address of a symbol.
    pub fn bindings(self) -> impl Iterator<Item = usize> {
        let relocations = move |table, size| {
            self.table::<Elf64_Rela>(table)?
                .get(..self.tag(size)? / size_of::<Elf64_Rela>())
        };
        let data = relocations(DT_RELA, DT_RELASZ).unwrap_or_default();
        let data = data
            .get(self.tag(DT_RELACOUNT).unwrap_or(0)..)
            .unwrap_or_default();
        data.iter()
            .chain(relocations(DT_JMPREL, DT_PLTRELSZ).unwrap_or_default())
            .filter(|relocation| {
                super::arch::ADDRESS_RELOCATIONS.contains(&(relocation.r_info as u32))
            })
            .map(move |relocation| self.bias().wrapping_add(relocation.r_offset as usize))
    }
}
