//! Functions, inlined frames, lines and variables from a PDB.

use super::Image;
use super::marks::Extent;
use super::program::{Piece, Program};
use crate::{demangle, guarded};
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
    let (mut file, mut header) = (path.is_file().then(|| File::open(path).ok())??, [0; 44]);
    file.read_exact(&mut header).ok()?;
    let field = |at: usize| Some(u64::from(u32::from_le_bytes(*header[at..].first_chunk()?)));
    let (page_size, pages) = (field(32)?, field(40)?);
    file.metadata()
        .ok()
        .filter(|file| file.len() >= page_size * pages)?;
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

/// Whether a PDB has more than public symbols.
pub fn has_lines(path: &Path) -> bool {
    let first_line = || {
        let mut pdb = PDB::open(File::open(path).ok()?).ok()?;
        let debug = pdb.debug_information().ok()?;
        let mut modules = debug.modules().ok()?.iterator().map_while(Result::ok);
        modules.find_map(|module| {
            pdb.module_info(&module)
                .ok()??
                .line_program()
                .ok()?
                .lines()
                .next()
                .ok()?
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
        let read = || ContextPdbData::try_from_pdb(PDB::open(File::open(&*path).ok()?).ok()?).ok();
        let details = LazyCell::new(|| {
            wants_lines.then(|| details.get_or_init(|| guarded(read)).as_ref())?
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
            private.or_else(|| {
                let guess = if piece?.is_code {
                    Extent::Code
                } else {
                    Extent::Data
                };
                Some(vec![program.publics.symbol(
                    address,
                    image.map_or(guess, |image| image.extent(address)),
                )?])
            })
        };
        addresses
            .iter()
            .map(|address| guarded(|| describe(*address)).unwrap_or_default())
            .collect()
    }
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
    let frames = context().and_then(|context| context.find_frames(address).ok()?);
    let symbols = frames
        .into_iter()
        .flat_map(|found| found.frames)
        .map(|frame| Symbol {
            mangled: None,
            name: frame.function.map(|name| demangle::from_pdb(&name, is_cpp)),
            file: frame.file.map(Into::into),
            line: frame.line.filter(|line| !NO_LINE.contains(line)),
        });
    let mut chain = Vec::from_iter(symbols);
    let mut outer = chain.pop().unwrap_or_default();
    let bare = Some(demangle::from_pdb(&procedure.name, false));
    // Several names mean that the linker folded equal functions, and the lines are those of one.
    match Vec::from_iter(
        program
            .publics
            .at(procedure.range.start)
            .map(demangle::symbol),
    )
    .as_slice()
    {
        [Symbol { mangled: None, .. }] => outer.name = bare,
        [linked] => (outer.name, outer.mangled) = (linked.name.clone(), linked.mangled.clone()),
        _ => outer.name = outer.name.or(bare),
    }
    chain.push(outer);
    Some(chain)
}

fn variable<'a>(
    program: &Program,
    piece: Option<&Piece>,
    address: u32,
    types: impl FnOnce() -> Option<&'a TypeFormatter<'a, 'static>>,
) -> Option<Symbol> {
    let global = program.globals[..program
        .globals
        .partition_point(|global| global.start <= address)]
        .last();
    let local = piece
        .and_then(|piece| program.units.get(&piece.unit))
        .into_iter()
        .flat_map(|unit| &unit.variables);
    let nearest = local
        .filter(|local| local.start <= address)
        .chain(global)
        .max_by_key(|found| found.start)?;
    let size = || {
        types().map_or(0, |types| {
            types.get_type_size(piece.map_or(0, |piece| piece.unit), nearest.type_index)
        })
    };
    (address == nearest.start || u64::from(address - nearest.start) < size()).then(|| Symbol {
        name: Some(demangle::from_pdb(&nearest.name, true)),
        ..Symbol::default()
    })
}
