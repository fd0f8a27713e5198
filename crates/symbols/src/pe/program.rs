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

impl Program {
    pub fn read(file: File) -> pdb::Result<Self> {
        let mut file = pdb::PDB::open(file)?;
        let (debug, addresses, table) = (
            file.debug_information()?,
            file.address_map()?,
            file.global_symbols()?,
        );
        let is_32_bit = debug
            .machine_type()
            .is_ok_and(|machine| machine == pdb::MachineType::X86);
        let piece = |piece: pdb::DBISectionContribution| {
            let (unit, is_code) = (piece.module, piece.characteristics.execute());
            Ok(
                range(piece.offset, piece.size, &addresses).map(|range| Piece {
                    range,
                    unit,
                    is_code,
                }),
            )
        };
        let mut pieces: Vec<Piece> = debug.section_contributions()?.filter_map(piece).collect()?;
        pieces.sort_unstable_by_key(|piece| piece.range.start);
        let ends = pieces
            .iter()
            .flat_map(|piece| [(piece.range.start, None), (piece.range.end, None)]);
        let (mut marks, mut globals, mut symbols) =
            (Vec::from_iter(ends), Vec::new(), table.iter());
        while let Some(symbol) = symbols.next()? {
            match symbol.parse() {
                Ok(SymbolData::Public(public)) => {
                    let name = undecorated(&public.name.to_string(), is_32_bit).to_owned();
                    marks.extend(
                        public
                            .offset
                            .to_rva(&addresses)
                            .map(|start| (start.0, Some(name))),
                    );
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
        let before = &self.pieces[..self
            .pieces
            .partition_point(|piece| piece.range.start <= address)];
        let piece = before
            .last()
            .filter(|piece| piece.range.contains(&address))?
            .clone();
        if !self.units.contains_key(&piece.unit) {
            let unit = self.read_unit(piece.unit).unwrap_or_default();
            self.units.insert(piece.unit, unit);
        }
        Some(piece)
    }

    /// Puts every unit that has code into `units`.
    pub fn load_code(&mut self) {
        let starts = self
            .pieces
            .iter()
            .filter(|piece| piece.is_code)
            .map(|piece| piece.range.start);
        starts
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|start| _ = self.load(start));
    }

    fn read_unit(&mut self, index: usize) -> Option<Unit> {
        let module = self
            .file
            .module_info(&self.debug.modules().ok()?.nth(index).ok()??)
            .ok()??;
        let (mut unit, mut symbols) = (Unit::default(), module.symbols().ok()?);
        while let Ok(Some(symbol)) = symbols.next() {
            let parsed = symbol.parse();
            let is_part = matches!(parsed, Ok(SymbolData::SeparatedCode(_)));
            let (start, len, name) = match parsed {
                Ok(SymbolData::Procedure(code)) => {
                    (code.offset, code.len, code.name.to_string().into())
                }
                // A part that was moved out follows its procedure.
                Ok(SymbolData::SeparatedCode(code)) => match unit.procedures.last() {
                    Some(parent) => (code.offset, code.len, parent.name.clone()),
                    None => continue,
                },
                Ok(SymbolData::CompileFlags(flags)) => {
                    unit.language = Some(flags.language);
                    continue;
                }
                Ok(SymbolData::Data(data)) => {
                    unit.variables.extend(variable(data, &self.addresses));
                    continue;
                }
                _ => continue,
            };
            unit.procedures
                .extend(range(start, len, &self.addresses).map(|range| Procedure {
                    range,
                    name,
                    is_part,
                }));
        }
        Some(unit)
    }
}
