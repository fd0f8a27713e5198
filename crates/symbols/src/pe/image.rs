//! What a PE file itself says: its identity, its functions' bounds, its COFF symbols and exports.

use super::marks::{Coverage, Extent, Marks, undecorated};
use crate::object_file::{Parsed, with_object};
use object::read::pe::{ImageNtHeaders, ImageOptionalHeader, PeFile};
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, ReadRef, SymbolKind, pe,
};
use recording::Symbol;
use std::ops::Range;
use std::path::Path;

/// How many links of chained unwind data are followed.
const MAX_CHAIN: usize = 32;
/// An entry of `.pdata` is three words: the start, the end and the unwind data.
const PDATA_ENTRY: usize = 12;
/// `UNW_FLAG_CHAININFO`, in the first byte of unwind data.
const CHAINED: u8 = 4 << 3;

/// What tells one build of an image from another.
pub struct Header {
    pub size: u32,
    pub timestamp: u32,
    /// The GUID and age, or nothing.
    pub build_id: Vec<u8>,
    /// The path of the PDB.
    pub pdb: Option<String>,
    pub has_symbols: bool,
}

impl Header {
    /// `None` unless the file is a whole PE image.
    pub fn read(path: &Path) -> Option<Header> {
        with_object(path, |object| match object {
            Parsed::Pe32(file) => Self::of(file),
            Parsed::Pe64(file) => Self::of(file),
            _ => None,
        })
    }

    fn of<'a, Pe: ImageNtHeaders>(file: &PeFile<'a, Pe, impl ReadRef<'a>>) -> Option<Header> {
        let is_cut_off = file.section_table().max_section_file_offset() > file.data().len().ok()?;
        if is_cut_off {
            return None;
        }
        let headers = file.nt_headers();
        let record = file.pdb_info().ok().flatten();
        let build_id = record.map(|id| [&id.guid()[..], &id.age().to_le_bytes()].concat());
        Some(Header {
            size: headers.optional_header().size_of_image(),
            timestamp: headers.file_header().time_date_stamp.get(LittleEndian),
            build_id: build_id.unwrap_or_default(),
            pdb: record.map(|record| String::from_utf8_lossy(record.path()).into()),
            has_symbols: file.symbols().next().is_some(),
        })
    }
}

pub struct Image {
    code: Vec<Range<u32>>,
    /// Each entry of `.pdata`, and the start of the function that it is part of.
    functions: Vec<(Range<u32>, u32)>,
    pub symbols: Marks,
    exports: Marks,
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(4 * index..)?.first_chunk()?))
}

fn functions<'a, Pe: ImageNtHeaders>(
    file: &PeFile<'a, Pe, impl ReadRef<'a>>,
) -> Option<Vec<(Range<u32>, u32)>> {
    if file.architecture() != Architecture::X86_64 {
        return None;
    }
    let sections = file.section_table();
    let directory = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION)?;
    let table = directory.data(file.data(), &sections).ok()?;
    let at = |address| {
        let (data, start) = sections.pe_data_containing(file.data(), address)?;
        data.get((address - start) as usize..)
    };
    // A part of a function names its parent's entry directly, or after its own unwind codes.
    let parent = |entry: &&'a [u8]| match word(entry, 2)? {
        indirect if indirect & 1 == 1 => at(indirect - 1),
        unwind => match at(unwind)? {
            [flags, _, codes, _, rest @ ..] if flags & CHAINED != 0 => {
                rest.get(2 * usize::from(*codes).next_multiple_of(2)..)
            }
            _ => None,
        },
    };
    let function = |entry| {
        let root = std::iter::successors(Some(entry), parent)
            .take(MAX_CHAIN)
            .last()?;
        Some((word(entry, 0)?..word(entry, 1)?, word(root, 0)?))
    };
    Some(
        table
            .chunks_exact(PDATA_ENTRY)
            .filter_map(function)
            .collect(),
    )
}

fn exports<'a, Pe: ImageNtHeaders>(
    file: &PeFile<'a, Pe, impl ReadRef<'a>>,
) -> Option<Vec<(u32, Option<String>)>> {
    let table = file.export_table().ok()??;
    let export = |(name, index)| {
        let name = String::from_utf8_lossy(table.name_from_pointer(name).ok()?).into();
        let address = table.address_by_index(index).ok()?;
        (!table.is_forward(address)).then_some((address, Some(name)))
    };
    Some(table.name_iter().filter_map(export).collect())
}

fn symbols(object: &Parsed) -> Vec<(u32, Option<String>)> {
    let relative =
        |address: u64| u32::try_from(address.checked_sub(object.relative_address_base())?).ok();
    let mut marks = Vec::new();
    for symbol in object
        .symbols()
        .filter(|symbol| symbol.section_index().is_some())
    {
        let name = symbol
            .name()
            .ok()
            .filter(|name| names_something(name, symbol.kind()));
        let name = name.map(|name| undecorated(name, !object.is_64()).into());
        marks.extend(relative(symbol.address()).map(|address| (address, name)));
    }
    for section in object.sections() {
        let end = section
            .address()
            .checked_add(section.size())
            .and_then(relative);
        marks.extend(end.map(|end| (end, None)));
    }
    marks
}

/// Labels, the start of each object's piece of a section and the linker's own symbols name nothing.
fn names_something(name: &str, kind: SymbolKind) -> bool {
    let is_linkers = name.starts_with("__") && name.ends_with("__");
    !(kind == SymbolKind::Label || name.starts_with('.') || is_linkers)
}

impl Image {
    /// `debug` is a file that has the symbols that were stripped from `binary`.
    pub fn read(binary: &Path, debug: Option<&Path>) -> Option<Image> {
        let marks = with_object(debug.unwrap_or(binary), |object| Some(symbols(object)));
        let symbols = Marks::new(marks.unwrap_or_default(), Coverage::All);
        with_object(binary, |object| match object {
            Parsed::Pe32(file) => Some(Self::of(file, symbols)),
            Parsed::Pe64(file) => Some(Self::of(file, symbols)),
            _ => None,
        })
    }

    fn of<'a, Pe: ImageNtHeaders>(
        file: &PeFile<'a, Pe, impl ReadRef<'a>>,
        symbols: Marks,
    ) -> Image {
        let code = file
            .sections()
            .filter(|section| section.kind() == object::SectionKind::Text);
        let ranges = code.map(|section| section.pe_section().pe_address_range());
        Image {
            code: ranges
                .map(|(start, size)| start..start.saturating_add(size))
                .collect(),
            functions: functions(file).unwrap_or_default(),
            symbols,
            exports: Marks::new(exports(file).unwrap_or_default(), Coverage::Exported),
        }
    }

    pub fn extent(&self, address: u32) -> Extent {
        let next = self
            .functions
            .partition_point(|(range, _)| range.end <= address);
        match self.functions.get(next) {
            Some((range, start)) if range.contains(&address) => Extent::Function(*start),
            _ if self.code.iter().any(|range| range.contains(&address)) => Extent::Code,
            _ => Extent::Data,
        }
    }

    /// The function or variable that covers `address`.
    pub fn symbol(&self, address: u32) -> Option<Symbol> {
        [&self.symbols, &self.exports]
            .iter()
            .find_map(|marks| marks.symbol(address, self.extent(address)))
    }
}
