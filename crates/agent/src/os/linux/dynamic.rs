//! The dynamic symbols and relocations of a loaded object.
//!
//! The agent looks symbols up itself because `dlsym` allocates and changes what `dlerror` says.

use super::image::Image;
use super::{arch, functions};
use core::ffi::CStr;
use core::ops::Range;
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

/// The low bits of a symbol's `st_info`.
const TYPE_MASK: u8 = 15;

/// A GNU hash table.
struct GnuHash {
    /// The symbols before this one are not in it.
    first_symbol: usize,
    /// The first symbol of each chain.
    buckets: &'static [u32],
    /// Each symbol's hash, whose lowest bit marks the end of a chain.
    chains: &'static [u32],
}

impl GnuHash {
    /// The indices of the symbols in the chain that begins at `first`.
    fn chain(&self, first: u32) -> Option<Range<usize>> {
        let first = first as usize;
        let hashes = self.chains.get(first.checked_sub(self.first_symbol)?..)?;
        let len = hashes.iter().position(|hash| hash & 1 == 1)? + 1;
        Some(first..first + len)
    }

    /// The indices of the symbols that may have this name.
    fn candidates(&self, name: &CStr) -> Option<Range<usize>> {
        // The format prescribes Bernstein's hash.
        let mut hash = 5381u32;
        for byte in name.to_bytes() {
            hash = hash.wrapping_mul(33).wrapping_add((*byte).into());
        }
        let bucket = (hash as usize).checked_rem(self.buckets.len())?;
        self.chain(*self.buckets.get(bucket)?)
    }
}

impl Image {
    /// The value of an entry of the dynamic section.
    fn tag(self, wanted: usize) -> Option<usize> {
        let (section, _) = self.segments(libc::PT_DYNAMIC).next()?;
        let entries = self.table_at::<[usize; 2]>(section.start)?;
        let mut used = entries.iter().take_while(|[tag, _]| *tag != 0);
        let [_, value] = used.find(|[tag, _]| *tag == wanted)?;
        Some(*value)
    }

    /// The integers, or structs of them, from `address` to the end of its segment.
    fn table_at<T>(self, address: usize) -> Option<&'static [T]> {
        // SAFETY: this module only asks for types that any bytes are valid for.
        let (before, items, _) = unsafe { self.bytes_from(address)?.align_to() };
        before.is_empty().then_some(items)
    }

    fn table<T>(self, tag: usize) -> Option<&'static [T]> {
        let mut address = self.tag(tag)?;
        // The loader relocates these entries only when the dynamic section is writable.
        if !self.span().contains(&address) {
            address = address.wrapping_add(self.bias());
        }
        self.table_at(address)
    }

    fn gnu_hash(self) -> Option<GnuHash> {
        let words = self.table::<u32>(DT_GNU_HASH)?;
        let ([bucket_count, first_symbol, filter_len, _], rest) = words.split_first_chunk()?;
        // The Bloom filter, which comes first, has words of 64 bits.
        let rest = rest.get(*filter_len as usize * 2..)?;
        let (buckets, chains) = rest.split_at_checked(*bucket_count as usize)?;
        Some(GnuHash {
            first_symbol: *first_symbol as usize,
            buckets,
            chains,
        })
    }

    /// Only the hash table tells how many symbols there are.
    fn symbol_count(self) -> Option<usize> {
        match self.gnu_hash() {
            Some(table) => Some(table.chain(*table.buckets.iter().max()?)?.end),
            None => Some(*self.table::<u32>(DT_HASH)?.get(1)? as usize),
        }
    }

    /// The whole dynamic symbol table.
    pub fn symbols(self) -> &'static [Elf64_Sym] {
        let symbols = self
            .symbol_count()
            .and_then(|count| self.table(DT_SYMTAB)?.get(..count));
        symbols.unwrap_or_default()
    }

    /// Whether a symbol is an older version, which only programs that were built for it get.
    fn is_hidden(self, index: usize) -> bool {
        let version = self
            .table::<u16>(DT_VERSYM)
            .and_then(|versions| versions.get(index));
        version.is_some_and(|version| version & VERSION_HIDDEN != 0)
    }

    /// The default version of the function `name`, if this object defines it.
    pub fn symbol(self, name: &CStr) -> Option<&'static Elf64_Sym> {
        let symbols = self.table::<Elf64_Sym>(DT_SYMTAB)?;
        let names = self.table::<u8>(DT_STRTAB)?;
        let mut candidates = match self.gnu_hash() {
            Some(table) => table.candidates(name)?,
            None => 0..self.symbols().len(),
        };
        candidates.find_map(|index| {
            let symbol = symbols.get(index).filter(|symbol| symbol.st_shndx != 0)?;
            let has_name = names
                .get(symbol.st_name as usize..)?
                .starts_with(name.to_bytes_with_nul());
            (has_name && !self.is_hidden(index)).then_some(symbol)
        })
    }

    /// That function's address.
    pub fn lookup(self, name: &CStr) -> Option<usize> {
        let symbol = self.symbol(name)?;
        let address = self.bias().wrapping_add(symbol.st_value as usize);
        if symbol.st_info & TYPE_MASK != STT_GNU_IFUNC {
            return Some(address);
        }
        // SAFETY: an indirect function's symbol is its resolver, which takes these arguments.
        Some(unsafe { functions::call(address, arch::resolver_arguments()) })
    }

    /// The places where the loader has stored, or will store, the address of a symbol.
    pub fn bindings(self) -> impl Iterator<Item = usize> {
        let data = self.relocations(DT_RELA, DT_RELASZ).unwrap_or_default();
        // The relative ones come first, name no symbol, and are most of them.
        let relative_count = self.tag(DT_RELACOUNT).unwrap_or(0);
        let data = data.get(relative_count..).unwrap_or_default();
        let calls = self.relocations(DT_JMPREL, DT_PLTRELSZ).unwrap_or_default();
        data.iter()
            .chain(calls)
            .filter(|relocation| arch::ADDRESS_RELOCATIONS.contains(&(relocation.r_info as u32)))
            .map(move |relocation| self.bias().wrapping_add(relocation.r_offset as usize))
    }

    fn relocations(self, table_tag: usize, size_tag: usize) -> Option<&'static [Elf64_Rela]> {
        let count = self.tag(size_tag)? / size_of::<Elf64_Rela>();
        self.table(table_tag)?.get(..count)
    }
}
