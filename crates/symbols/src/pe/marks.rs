//! Symbols that have a start but no size, and the rules that keep them from naming their
//! neighbours.

use crate::demangle;
use recording::Symbol;
use std::ops::Range;

/// What is known of the place around an address.
#[derive(Clone, Copy)]
pub enum Extent {
    /// It is in the function that starts here.
    Function(u32),
    /// It is code, in no known function.
    Code,
    Data,
}

/// Which things have a mark. One without would be taken for the end of the one before.
#[derive(Clone, Copy, PartialEq)]
pub enum Coverage {
    /// All, as in a COFF symbol table.
    All,
    /// Those with external linkage, and the start of each piece that the linker placed.
    Public,
    Exported,
}

pub struct Marks {
    /// Sorted. One without a name only ends the one before.
    marks: Vec<(u32, Option<String>)>,
    coverage: Coverage,
}

/// A name without what 32-bit compilers add: `_f`, `_f@8` or `@f@8`.
pub fn undecorated(name: &str, is_32_bit: bool) -> &str {
    name.strip_prefix(['_', '@'])
        .filter(|_| is_32_bit)
        .unwrap_or(name)
}

/// The same without the size of the arguments.
pub fn plain(name: &str, is_32_bit: bool) -> &str {
    undecorated(name, is_32_bit)
        .split('@')
        .next()
        .unwrap_or_default()
}

impl Marks {
    pub fn new(mut marks: Vec<(u32, Option<String>)>, coverage: Coverage) -> Self {
        marks.sort_unstable();
        marks.dedup();
        Marks { marks, coverage }
    }

    /// The names of what starts at `address`.
    pub fn at(&self, address: u32) -> impl Iterator<Item = &str> {
        let from = &self.marks[self.marks.partition_point(|(start, _)| *start < address)..];
        from.iter()
            .take_while(move |(start, _)| *start == address)
            .filter_map(|(_, name)| name.as_deref())
    }

    /// Each name, with the addresses up to the next mark.
    pub fn extents(&self) -> impl Iterator<Item = (&str, Range<u32>)> {
        self.marks
            .iter()
            .enumerate()
            .filter_map(|(index, (start, name))| {
                let (end, _) = self.marks[index..].iter().find(|(next, _)| next > start)?;
                Some((name.as_deref()?, *start..*end))
            })
    }

    pub fn symbol(&self, address: u32, extent: Extent) -> Option<Symbol> {
        let start = match extent {
            Extent::Function(start) => start,
            Extent::Code | Extent::Data => {
                let after = self.marks.partition_point(|(start, _)| *start <= address);
                self.marks[..after].last()?.0
            }
        };
        let name = self.at(start).min_by_key(|name| crate::table::rank(name))?;
        let is_itanium_vtable = name.starts_with("_ZTV");
        let is_vtable = is_itanium_vtable || name.starts_with("??_7");
        let is_certain = match (self.coverage, extent) {
            (Coverage::All, _) | (_, Extent::Function(_)) => true,
            (Coverage::Public, Extent::Code) => true,
            // Each vtable is a piece of its own.
            (Coverage::Public, _) if is_vtable => true,
            // An object points past the two words with which an Itanium vtable begins.
            _ => address == start || (is_itanium_vtable && address - start <= 16),
        };
        is_certain.then(|| demangle::symbol(name))
    }
}
