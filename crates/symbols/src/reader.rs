//! Reads the files of one module. Each is opened only when it is needed.

use crate::detail::Detail;
use crate::files::Files;
use crate::object_file::has_section;
use crate::pe::{Image, Pdb};
use crate::{demangle, table};
use addr2line::Loader;
use recording::Symbol;
use std::cell::OnceCell;
use std::path::Path;

/// Which of a module's files lines are read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LineSources {
    dwarf: bool,
    pdb: bool,
}

/// What is at one address.
pub struct Answer {
    /// The inlined functions there, innermost first, and then the one that holds them.
    pub symbols: Vec<Symbol>,
    /// Whether these files will never say more. Split DWARF does once its other half is there.
    pub is_final: bool,
}

#[derive(Default)]
enum PdbState {
    #[default]
    Unopened,
    Open(Box<Pdb>),
    Unreadable,
}

#[derive(Default)]
pub struct Reader {
    pub files: Files,
    is_pe: bool,
    /// Once DWARF was worth its cost, it serves every frame.
    uses_dwarf: bool,
    dwarf: OnceCell<Option<Loader>>,
    is_split: OnceCell<bool>,
    image: OnceCell<Option<Image>>,
    pdb: PdbState,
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
    pub fn afford(&mut self, budget: u64) -> LineSources {
        self.uses_dwarf |= fits(self.files.dwarf.as_deref(), budget);
        LineSources {
            dwarf: self.uses_dwarf,
            pdb: fits(self.files.pdb.as_deref(), budget),
        }
    }

    /// Whether the PDB was found, but could not be read.
    pub fn has_bad_pdb(&self) -> bool {
        matches!(self.pdb, PdbState::Unreadable)
    }

    /// What is at each of the sorted `addresses`.
    pub fn describe(&mut self, addresses: &[u64], lines: LineSources) -> Vec<Answer> {
        if self.is_pe {
            self.describe_pe(addresses, lines)
        } else {
            self.describe_elf(addresses, lines)
        }
    }

    fn describe_elf(&self, addresses: &[u64], lines: LineSources) -> Vec<Answer> {
        let mut answers = Vec::new();
        for (address, name) in addresses.iter().zip(table::names(&self.files, addresses)) {
            let linked = name.as_deref().map(demangle::symbol);
            answers.push(self.with_dwarf(*address, lines, linked));
        }
        answers
    }

    fn describe_pe(&mut self, addresses: &[u64], lines: LineSources) -> Vec<Answer> {
        // No image is larger than 4 GiB, so nothing is found at the last address.
        let narrow = |address: &u64| u32::try_from(*address).unwrap_or(u32::MAX);
        let addresses: Vec<u32> = addresses.iter().map(narrow).collect();
        let files = &self.files;
        let read_image = || Image::read(files.binary.as_ref()?, files.debug.as_deref());
        let image = self.image.get_or_init(read_image).as_ref();
        if let (PdbState::Unopened, Some(path)) = (&self.pdb, &files.pdb) {
            self.pdb = match Pdb::open(path) {
                Some(pdb) => PdbState::Open(Box::new(pdb)),
                None => PdbState::Unreadable,
            };
        }
        let from_pdb = match &mut self.pdb {
            PdbState::Open(pdb) => pdb.describe(&addresses, image, lines.pdb),
            _ => vec![Vec::new(); addresses.len()],
        };

        let mut answers = Vec::new();
        for (address, mut symbols) in addresses.into_iter().zip(from_pdb) {
            if Detail::of(&symbols) == Detail::Lines {
                answers.push(Answer {
                    symbols,
                    is_final: true,
                });
                continue;
            }
            // MinGW writes DWARF into an image.
            let linked = symbols.pop().or_else(|| image?.symbol(address));
            answers.push(self.with_dwarf(address.into(), lines, linked));
        }
        answers
    }

    /// What DWARF adds to the name that the linker has for an address.
    fn with_dwarf(&self, address: u64, lines: LineSources, linked: Option<Symbol>) -> Answer {
        let dwarf = if lines.dwarf { self.dwarf() } else { None };
        let chain = dwarf.map(|dwarf| {
            // A Windows frame counts from the image's start, and its DWARF from the preferred base.
            let base = if self.is_pe {
                dwarf.relative_address_base()
            } else {
                0
            };
            inlined_chain(dwarf, address.wrapping_add(base))
        });
        let has_unreadable_dwarf = lines.dwarf && chain.is_none();
        let chain = chain.unwrap_or_default();
        let is_nameless = chain.last().is_some_and(|outer| outer.name.is_none());
        let awaits_other_half = is_nameless && self.is_split();
        Answer {
            symbols: combine(chain, linked),
            is_final: !(self.has_bad_pdb() || has_unreadable_dwarf || awaits_other_half),
        }
    }

    fn dwarf(&self) -> Option<&Loader> {
        let files = &self.files;
        let load = || Loader::new_with_sup(files.dwarf.as_ref()?, files.supplement.as_ref()).ok();
        self.dwarf.get_or_init(load).as_ref()
    }

    /// Split DWARF leaves its addresses in this section. Assembly has lines without names in any
    /// DWARF.
    fn is_split(&self) -> bool {
        let dwarf = self.files.dwarf.as_deref();
        *self
            .is_split
            .get_or_init(|| dwarf.is_some_and(|path| has_section(path, ".debug_addr")))
    }
}

fn fits(path: Option<&Path>, budget: u64) -> bool {
    let Some(path) = path.filter(|_| budget > 0) else {
        return false;
    };
    path.metadata().is_ok_and(|file| file.len() <= budget)
}

fn inlined_chain(dwarf: &Loader, address: u64) -> Vec<Symbol> {
    let mut chain = Vec::new();
    let Ok(mut frames) = dwarf.find_frames(address) else {
        return chain;
    };
    while let Ok(Some(frame)) = frames.next() {
        let name = frame
            .function
            .as_ref()
            .and_then(|function| function.raw_name().ok());
        let mut symbol = name.map(|name| demangle::symbol(&name)).unwrap_or_default();
        if let Some(location) = frame.location {
            symbol.file = location.file.map(str::to_owned);
            symbol.line = location.line;
        }
        chain.push(symbol);
    }
    chain
}

/// DWARF gives only the bare name of a function that has no linkage, and the table has it whole.
fn combine(mut chain: Vec<Symbol>, linked: Option<Symbol>) -> Vec<Symbol> {
    let Some(linked) = linked else {
        return chain;
    };
    let Some(outer) = chain.last_mut() else {
        return vec![linked];
    };
    let is_bare = outer.mangled.is_none() && linked.mangled.is_some();
    if outer.name.is_none() || is_bare {
        outer.name = linked.name;
        outer.mangled = linked.mangled;
    }
    chain
}
