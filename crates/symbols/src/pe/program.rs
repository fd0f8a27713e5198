//! What a PDB says without its types and lines: public symbols, procedures and variables.

use super::marks::{Coverage, Marks, undecorated};
use pdb_addr2line::pdb::{
    self, FallibleIterator, PdbInternalSectionOffset, SourceLanguage, SymbolData,
};
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;

pub struct Procedure {
    pub range: Range<u32>,
    pub name: String,
    /// Whether this is only a part that was moved out of it.
    pub is_part: bool,
}

pub struct Variable {
    pub start: u32,
    pub name: String,
    pub type_index: pdb::TypeIndex,
}

/// The symbols of one object file.
#[derive(Default)]
pub struct Unit {
    pub language: Option<SourceLanguage>,
    pub procedures: Vec<Procedure>,
    pub variables: Vec<Variable>,
}

/// A part of a section that came from one object file.
#[derive(Clone)]
pub struct Piece {
    pub range: Range<u32>,
    pub unit: usize,
    pub is_code: bool,
}

pub struct Program {
    file: pdb::PDB<'static, File>,
    debug: pdb::DebugInformation<'static>,
    addresses: pdb::AddressMap<'static>,
    pieces: Vec<Piece>,
    pub publics: Marks,
    /// The variables outside functions, sorted.
    pub globals: Vec<Variable>,
    pub units: HashMap<usize, Unit>,
}

fn variable(data: pdb::DataSymbol, addresses: &pdb::AddressMap) -> Option<Variable> {
    let start = data.offset.to_rva(addresses)?.0;
    Some(Variable {
        start,
        name: data.name.to_string().into(),
        type_index: data.type_index,
    })
}

fn range(
    start: PdbInternalSectionOffset,
    len: u32,
    addresses: &pdb::AddressMap,
) -> Option<Range<u32>> {
    let start = start.to_rva(addresses)?.0;
    Some(start..start.checked_add(len)?).filter(|range| !range.is_empty())
}

/// In the order of their addresses.
fn pieces(debug: &pdb::DebugInformation, addresses: &pdb::AddressMap) -> pdb::Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    let mut contributions = debug.section_contributions()?;
    while let Some(part) = contributions.next()? {
        if let Some(range) = range(part.offset, part.size, addresses) {
            pieces.push(Piece {
                range,
                unit: part.module,
                is_code: part.characteristics.execute(),
            });
        }
    }
    pieces.sort_unstable_by_key(|piece| piece.range.start);
    Ok(pieces)
}

impl Program {
    pub fn read(file: File) -> pdb::Result<Self> {
        let mut file = pdb::PDB::open(file)?;
        let debug = file.debug_information()?;
        let addresses = file.address_map()?;
        let table = file.global_symbols()?;
        let is_32_bit = matches!(debug.machine_type(), Ok(pdb::MachineType::X86));
        let pieces = pieces(&debug, &addresses)?;
        let mut marks = Vec::new();
        for piece in &pieces {
            marks.extend([(piece.range.start, None), (piece.range.end, None)]);
        }
        let mut globals = Vec::new();
        let mut symbols = table.iter();
        while let Some(symbol) = symbols.next()? {
            match symbol.parse() {
                Ok(SymbolData::Public(public)) => {
                    let name = undecorated(&public.name.to_string(), is_32_bit).to_owned();
                    let start = public.offset.to_rva(&addresses);
                    marks.extend(start.map(|start| (start.0, Some(name))));
                }
                Ok(SymbolData::Data(data)) => globals.extend(variable(data, &addresses)),
                _ => {}
            }
        }
        globals.sort_by_key(|variable| variable.start);
        let publics = Marks::new(marks, Coverage::Public);
        Ok(Program {
            file,
            debug,
            addresses,
            pieces,
            publics,
            globals,
            units: HashMap::new(),
        })
    }

    /// The piece that has `address`. Its unit is in `units` afterwards.
    pub fn load(&mut self, address: u32) -> Option<Piece> {
        let after = self
            .pieces
            .partition_point(|piece| piece.range.start <= address);
        let piece = self.pieces[..after].last()?.clone();
        if !piece.range.contains(&address) {
            return None;
        }
        if !self.units.contains_key(&piece.unit) {
            let unit = self.read_unit(piece.unit).unwrap_or_default();
            self.units.insert(piece.unit, unit);
        }
        Some(piece)
    }

    /// Puts every unit that has code into `units`.
    pub fn load_code(&mut self) {
        let code = self.pieces.iter().filter(|piece| piece.is_code);
        let starts: Vec<u32> = code.map(|piece| piece.range.start).collect();
        for start in starts {
            self.load(start);
        }
    }

    fn read_unit(&mut self, index: usize) -> Option<Unit> {
        let module = self.debug.modules().ok()?.nth(index).ok()??;
        let module = self.file.module_info(&module).ok()??;
        let mut symbols = module.symbols().ok()?;
        let mut unit = Unit::default();
        while let Ok(Some(symbol)) = symbols.next() {
            if let Ok(data) = symbol.parse() {
                unit.add(data, &self.addresses);
            }
        }
        Some(unit)
    }
}

impl Unit {
    fn add(&mut self, data: SymbolData, addresses: &pdb::AddressMap) {
        match data {
            SymbolData::Procedure(code) => {
                if let Some(range) = range(code.offset, code.len, addresses) {
                    let name = code.name.to_string().into();
                    self.procedures.push(Procedure {
                        range,
                        name,
                        is_part: false,
                    });
                }
            }
            // A part that was moved out follows its procedure.
            SymbolData::SeparatedCode(code) => {
                if let Some(parent) = self.procedures.last()
                    && let Some(range) = range(code.offset, code.len, addresses)
                {
                    let name = parent.name.clone();
                    self.procedures.push(Procedure {
                        range,
                        name,
                        is_part: true,
                    });
                }
            }
            SymbolData::CompileFlags(flags) => self.language = Some(flags.language),
            SymbolData::Data(data) => self.variables.extend(variable(data, addresses)),
            _ => {}
        }
    }
}
