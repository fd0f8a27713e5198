//! Reads the files of one module. Each is opened only when it is needed.

use crate::locate::Files;
use crate::pe::{Image, Pdb};
use crate::{demangle, detail, table};
use recording::Symbol;
use std::cell::OnceCell;
use std::path::Path;

#[derive(Default)]
pub struct Reader {
    pub files: Files,
    is_pe: bool,
    dwarf: OnceCell<Option<addr2line::Loader>>,
    image: OnceCell<Option<Image>>,
    pdb: Option<Option<Pdb>>,
}

impl Reader {
    pub fn new(files: Files, is_pe: bool) -> Self {
        Reader { files, is_pe, ..Reader::default() }
    }

    /// Whether the PDB was found, but could not be read.
    pub fn has_bad_pdb(&self) -> bool {
        self.files.pdb.is_some() && matches!(self.pdb, Some(None))
    }

    /// What is at each of the sorted `addresses`. Lines come from files of up to `budget` bytes.
    pub fn describe(&mut self, addresses: &[u64], budget: u64) -> Vec<Vec<Symbol>> {
        if self.is_pe {
            return self.describe_pe(addresses, budget);
        }
        let describe = |(address, name): (&u64, Option<String>)| {
            combine(self.dwarf_chain(*address, budget), name.as_deref().map(demangle::symbol))
        };
        addresses.iter().zip(table::names(&self.files, addresses)).map(describe).collect()
    }

    fn describe_pe(&mut self, addresses: &[u64], budget: u64) -> Vec<Vec<Symbol>> {
        let addresses =
            Vec::from_iter(addresses.iter().map(|address| u32::try_from(*address).unwrap_or(u32::MAX)));
        let Files { binary, debug, pdb, .. } = &self.files;
        let image = self.image.get_or_init(|| Image::read(binary.as_ref()?, debug.as_deref())).as_ref();
        let from_pdb = match self.pdb.get_or_insert_with(|| Pdb::open(pdb.as_ref()?)) {
            Some(opened) => opened.describe(&addresses, image, fits(pdb.as_deref(), budget)),
            None => vec![Vec::new(); addresses.len()],
        };
        let complete = |(address, mut chain): (u32, Vec<Symbol>)| match detail(&chain) {
            2 => chain,
            _ => combine(
                self.dwarf_chain(address.into(), budget),
                chain.pop().or_else(|| image?.symbol(address)),
            ),
        };
        addresses.into_iter().zip(from_pdb).map(complete).collect()
    }

    fn dwarf_chain(&self, address: u64, budget: u64) -> Vec<Symbol> {
        let Files { dwarf, supplement, .. } = &self.files;
        if self.dwarf.get().is_none() && !fits(dwarf.as_deref(), budget) {
            return Vec::new();
        }
        let load = || addr2line::Loader::new_with_sup(dwarf.as_ref()?, supplement.as_ref()).ok();
        let Some(dwarf) = self.dwarf.get_or_init(load) else { return Vec::new() };
        inlined_chain(dwarf, address.wrapping_add(if self.is_pe { dwarf.relative_address_base() } else { 0 }))
    }
}

fn fits(path: Option<&Path>, budget: u64) -> bool {
    budget > 0 && path.and_then(|path| path.metadata().ok()).is_some_and(|file| file.len() <= budget)
}

fn inlined_chain(dwarf: &addr2line::Loader, address: u64) -> Vec<Symbol> {
    let Ok(mut frames) = dwarf.find_frames(address) else { return Vec::new() };
    let symbols = std::iter::from_fn(|| {
        let frame = frames.next().ok()??;
        let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        let (file, line) = frame.location.map_or((None, None), |at| (at.file.map(str::to_owned), at.line));
        Some(Symbol { file, line, ..name.map(|name| demangle::symbol(&name)).unwrap_or_default() })
    });
    symbols.collect()
}

/// DWARF gives only the bare name of a function that has no linkage, and the table has it whole.
fn combine(mut chain: Vec<Symbol>, linked: Option<Symbol>) -> Vec<Symbol> {
    let Some(linked) = linked else { return chain };
    match chain.last_mut() {
        None => chain.push(linked),
        Some(outer) if outer.name.is_none() || (outer.mangled.is_none() && linked.mangled.is_some()) => {
            (outer.name, outer.mangled) = (linked.name, linked.mangled);
        }
        Some(_) => {}
    }
    chain
}
