//! Reads the files of one module. Each is opened only when it is needed.

use crate::locate::{Files, with_object};
use crate::pe::{Image, Pdb};
use crate::{demangle, detail, table};
use object::Object;
use recording::Symbol;
use std::cell::OnceCell;
use std::path::Path;

/// Which of a module's files lines are read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lines {
    dwarf: bool,
    pdb: bool,
}

/// What is at one address.
pub struct Answer {
    pub symbols: Vec<Symbol>,
    /// Whether these files will never say more. Split DWARF does once its other half is there.
    pub is_final: bool,
}

#[derive(Default)]
pub struct Reader {
    pub files: Files,
    is_pe: bool,
    /// Once DWARF was worth its cost, it serves every frame.
    has_paid: bool,
    dwarf: OnceCell<Option<addr2line::Loader>>,
    is_split: OnceCell<bool>,
    image: OnceCell<Option<Image>>,
    pdb: Option<Option<Pdb>>,
}

impl Reader {
    pub fn new(files: Files, is_pe: bool) -> Self {
        Reader {
            files,
            is_pe,
            ..Reader::default()
        }
    }

    /// Takes lines from files of up to `budget` bytes.
    pub fn afford(&mut self, budget: u64) -> Lines {
        self.has_paid |= fits(self.files.dwarf.as_deref(), budget);
        Lines {
            dwarf: self.has_paid,
            pdb: fits(self.files.pdb.as_deref(), budget),
        }
    }

    /// Whether the PDB was found, but could not be read.
    pub fn has_bad_pdb(&self) -> bool {
        self.files.pdb.is_some() && matches!(self.pdb, Some(None))
    }

    /// What is at each of the sorted `addresses`.
    pub fn describe(&mut self, addresses: &[u64], lines: Lines) -> Vec<Answer> {
        if self.is_pe {
            return self.describe_pe(addresses, lines);
        }
        let describe = |(address, name): (&u64, Option<String>)| {
            self.with_dwarf(*address, lines, name.as_deref().map(demangle::symbol))
        };
        addresses
            .iter()
            .zip(table::names(&self.files, addresses))
            .map(describe)
            .collect()
    }

    fn describe_pe(&mut self, addresses: &[u64], lines: Lines) -> Vec<Answer> {
        let addresses = Vec::from_iter(
            addresses
                .iter()
                .map(|address| u32::try_from(*address).unwrap_or(u32::MAX)),
        );
        let Files {
            binary, debug, pdb, ..
        } = &self.files;
        let image = self
            .image
            .get_or_init(|| Image::read(binary.as_ref()?, debug.as_deref()))
            .as_ref();
        let from_pdb = match self.pdb.get_or_insert_with(|| Pdb::open(pdb.as_ref()?)) {
            Some(opened) => opened.describe(&addresses, image, lines.pdb),
            None => vec![Vec::new(); addresses.len()],
        };
        let complete = |(address, mut chain): (u32, Vec<Symbol>)| match detail(&chain) {
            2 => Answer {
                symbols: chain,
                is_final: true,
            },
            _ => self.with_dwarf(
                address.into(),
                lines,
                chain.pop().or_else(|| image?.symbol(address)),
            ),
        };
        addresses.into_iter().zip(from_pdb).map(complete).collect()
    }

    /// What DWARF adds to the `linked` name.
    fn with_dwarf(&self, address: u64, lines: Lines, linked: Option<Symbol>) -> Answer {
        let Files {
            dwarf, supplement, ..
        } = &self.files;
        let load = || addr2line::Loader::new_with_sup(dwarf.as_ref()?, supplement.as_ref()).ok();
        let chain = lines
            .dwarf
            .then(|| self.dwarf.get_or_init(load).as_ref())
            .flatten()
            .map(|dwarf| {
                inlined_chain(
                    dwarf,
                    address.wrapping_add(if self.is_pe {
                        dwarf.relative_address_base()
                    } else {
                        0
                    }),
                )
            });
        let is_final = !self.has_bad_pdb()
            && chain.as_ref().map_or(!lines.dwarf, |chain| {
                chain
                    .last()
                    .is_none_or(|outer| outer.name.is_some() || !self.is_split())
            });
        Answer {
            symbols: combine(chain.unwrap_or_default(), linked),
            is_final,
        }
    }

    /// Split DWARF leaves its addresses in this section. Assembly has lines without names in any DWARF.
    fn is_split(&self) -> bool {
        let has_addresses = |path| {
            with_object(path, |object| {
                object.section_by_name(".debug_addr").map(drop)
            })
        };
        *self.is_split.get_or_init(|| {
            self.files
                .dwarf
                .as_deref()
                .and_then(has_addresses)
                .is_some()
        })
    }
}

fn fits(path: Option<&Path>, budget: u64) -> bool {
    budget > 0
        && path
            .and_then(|path| path.metadata().ok())
            .is_some_and(|file| file.len() <= budget)
}

fn inlined_chain(dwarf: &addr2line::Loader, address: u64) -> Vec<Symbol> {
    let Ok(mut frames) = dwarf.find_frames(address) else {
        return Vec::new();
    };
    let symbols = std::iter::from_fn(|| {
        let frame = frames.next().ok()??;
        let name = frame
            .function
            .as_ref()
            .and_then(|function| function.raw_name().ok());
        let (file, line) = frame
            .location
            .map_or((None, None), |at| (at.file.map(str::to_owned), at.line));
        Some(Symbol {
            file,
            line,
            ..name.map(|name| demangle::symbol(&name)).unwrap_or_default()
        })
    });
    symbols.collect()
}

/// DWARF gives only the bare name of a function that has no linkage, and the table has it whole.
fn combine(mut chain: Vec<Symbol>, linked: Option<Symbol>) -> Vec<Symbol> {
    let Some(linked) = linked else { return chain };
    match chain.last_mut() {
        None => chain.push(linked),
        Some(outer)
            if outer.name.is_none() || (outer.mangled.is_none() && linked.mangled.is_some()) =>
        {
            (outer.name, outer.mangled) = (linked.name, linked.mangled);
        }
        Some(_) => {}
    }
    chain
}
