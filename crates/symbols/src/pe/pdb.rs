//! Functions, inlined frames, lines and variables from a PDB.

use super::Image;
use super::marks::Extent;
use super::program::{Piece, Program};
use crate::demangle;
use crate::guard::guarded;
use crate::object_file::open_regular;
use pdb_addr2line::pdb::{FallibleIterator, PDB, SourceLanguage};
use pdb_addr2line::{Context, ContextPdbData, TypeFormatter};
use recording::Symbol;
use std::cell::{LazyCell, OnceCell};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Lines that compilers give to code that has none.
const NO_LINE: [u32; 3] = [0, 0xfeefee, 0xf00f00];

/// The GUID and age, as the image has them. `None` unless the file is a whole PDB.
pub fn identity(path: &Path) -> Option<Vec<u8>> {
    let mut file = open_regular(path)?;
    if file.metadata().ok()?.len() < declared_size(&mut file)? {
        return None;
    }
    guarded(|| {
        let mut pdb = PDB::open(file).ok()?;
        let information = pdb.pdb_information().ok()?;
        // Tools that add source information raise the other age.
        let age = pdb
            .debug_information()
            .ok()?
            .age()
            .unwrap_or(information.age);
        Some([&information.guid.to_bytes_le()[..], &age.to_le_bytes()].concat())
    })
}

/// The size that a PDB's first page gives. The reader would not notice a file that is cut off.
fn declared_size(file: &mut File) -> Option<u64> {
    const PAGE_SIZE: usize = 32;
    const PAGE_COUNT: usize = 40;
    let mut header = [0; PAGE_COUNT + 4];
    file.read_exact(&mut header).ok()?;
    let field = |at: usize| Some(u64::from(u32::from_le_bytes(*header[at..].first_chunk()?)));
    Some(field(PAGE_SIZE)? * field(PAGE_COUNT)?)
}

fn open(path: &Path) -> Option<PDB<'static, File>> {
    PDB::open(File::open(path).ok()?).ok()
}

/// Whether a PDB has more than public symbols.
pub fn has_lines(path: &Path) -> bool {
    let first_line = || {
        let mut pdb = open(path)?;
        let debug = pdb.debug_information().ok()?;
        let mut modules = debug.modules().ok()?.iterator().map_while(Result::ok);
        modules.find_map(|module| {
            let information = pdb.module_info(&module).ok()??;
            information.line_program().ok()?.lines().next().ok()?
        })
    };
    guarded(first_line).is_some()
}

pub struct Pdb {
    path: PathBuf,
    program: Program,
    /// Types and lines, which cost much more to read.
    details: OnceCell<Option<ContextPdbData<'static, 'static, File>>>,
}

impl Pdb {
    pub fn open(path: &Path) -> Option<Pdb> {
        let program = guarded(|| Program::read(File::open(path).ok()?).ok())?;
        Some(Pdb {
            path: path.into(),
            program,
            details: OnceCell::new(),
        })
    }

    /// The functions at each address, innermost first, or the variable there.
    pub fn describe(
        &mut self,
        addresses: &[u32],
        image: Option<&Image>,
        wants_lines: bool,
    ) -> Vec<Vec<Symbol>> {
        let Pdb {
            path,
            program,
            details,
        } = self;
        // Each of these is made only if an address needs it.
        let details = LazyCell::new(|| {
            if !wants_lines {
                return None;
            }
            let read = || ContextPdbData::try_from_pdb(open(path)?).ok();
            details.get_or_init(|| guarded(read)).as_ref()
        });
        let context = LazyCell::new(|| guarded(|| (*details)?.make_context().ok()));
        let types = LazyCell::new(|| guarded(|| (*details)?.make_type_formatter().ok()));
        let mut describe = |address| {
            let piece = program.load(address);
            let private = match &piece {
                Some(piece) if piece.is_code => {
                    function(program, piece, address, || context.as_ref())
                }
                _ => variable(program, piece.as_ref(), address, || types.as_ref())
                    .map(|symbol| vec![symbol]),
            };
            private.or_else(|| Some(vec![public(program, &piece?, address, image)?]))
        };
        addresses
            .iter()
            .map(|address| guarded(|| describe(*address)).unwrap_or_default())
            .collect()
    }
}

fn public(program: &Program, piece: &Piece, address: u32, image: Option<&Image>) -> Option<Symbol> {
    let extent = match image {
        Some(image) => image.extent(address),
        None if piece.is_code => Extent::Code,
        None => Extent::Data,
    };
    program.publics.symbol(address, extent)
}

/// Only a procedure has lines. For a public symbol, the reader would give those of a neighbour.
fn function<'a>(
    program: &Program,
    piece: &Piece,
    address: u32,
    context: impl FnOnce() -> Option<&'a Context<'a, 'static>>,
) -> Option<Vec<Symbol>> {
    let unit = program.units.get(&piece.unit)?;
    let procedure = unit
        .procedures
        .iter()
        .find(|procedure| procedure.range.contains(&address))?;
    let is_cpp = unit.language == Some(SourceLanguage::Cpp);
    let spell = if is_cpp {
        demangle::from_pdb
    } else {
        bare_name
    };
    let found = context().and_then(|context| context.find_frames(address).ok()?);
    let mut chain = Vec::new();
    for frame in found.into_iter().flat_map(|found| found.frames) {
        chain.push(Symbol {
            mangled: None,
            name: frame.function.as_deref().map(spell),
            file: frame.file.map(Into::into),
            line: frame.line.filter(|line| !NO_LINE.contains(line)),
        });
    }

    let mut outer = chain.pop().unwrap_or_default();
    let bare = Some(bare_name(&procedure.name));
    let publics: Vec<_> = program
        .publics
        .at(procedure.range.start)
        .map(demangle::symbol)
        .collect();
    match &publics[..] {
        [Symbol { mangled: None, .. }] => outer.name = bare,
        [linked] => {
            outer.name = linked.name.clone();
            outer.mangled = linked.mangled.clone();
        }
        // Several names mean that the linker folded equal functions, and the lines are those of
        // one.
        _ => outer.name = outer.name.or(bare),
    }
    chain.push(outer);
    Some(chain)
}

fn bare_name(name: &str) -> String {
    demangle::from_pdb(demangle::without_parameters(name))
}

fn variable<'a>(
    program: &Program,
    piece: Option<&Piece>,
    address: u32,
    types: impl FnOnce() -> Option<&'a TypeFormatter<'a, 'static>>,
) -> Option<Symbol> {
    let after = program
        .globals
        .partition_point(|global| global.start <= address);
    let global = program.globals[..after].last();
    let unit = piece.and_then(|piece| program.units.get(&piece.unit));
    let locals = unit.into_iter().flat_map(|unit| &unit.variables);
    let nearest = locals
        .filter(|local| local.start <= address)
        .chain(global)
        .max_by_key(|found| found.start)?;
    // Its size takes the types, which are costly to read.
    if address != nearest.start {
        let size = types()?.get_type_size(piece.map_or(0, |piece| piece.unit), nearest.type_index);
        if u64::from(address - nearest.start) >= size {
            return None;
        }
    }
    Some(Symbol {
        name: Some(demangle::from_pdb(&nearest.name)),
        ..Symbol::default()
    })
}
