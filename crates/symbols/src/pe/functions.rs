//! Finds an executable's functions by name, so that they can be hooked.

use super::marks::Extent;
use super::program::Program;
use super::{Header, Image};
use crate::guard::guarded;
use crate::search::{Reach, Search, Sources};
use std::fs::File;
use std::ops::Range;
use std::path::Path;

/// Each function's name and code.
type Found = Vec<(String, Range<u32>)>;

/// The wanted functions of the executable at `path`, from its PDB or else its own symbols. Those
/// with internal linkage take a pass over the whole PDB. The program is about to start, so no
/// server is asked.
pub fn functions(path: &Path, is_wanted: &dyn Fn(&str) -> bool, with_static: bool) -> Found {
    guarded(|| find(path, is_wanted, with_static)).unwrap_or_default()
}

fn find(path: &Path, is_wanted: &dyn Fn(&str) -> bool, with_static: bool) -> Option<Found> {
    let header = Header::read(path)?;
    let sources = Sources::default();
    let files = super::find_local(&mut Search::new(&sources, Reach::Local), path, &header);
    if let Some(pdb) = &files.pdb
        && let Some(found) = in_pdb(pdb, is_wanted, with_static)
    {
        return Some(found);
    }
    if !header.has_symbols && files.debug.is_none() {
        return None;
    }
    let image = Image::read(path, files.debug.as_deref())?;
    let is_code = |code: &Range<u32>| !matches!(image.extent(code.start), Extent::Data);
    let wanted = image
        .symbols
        .extents()
        .filter(|(name, code)| is_wanted(name) && is_code(code));
    Some(wanted.map(|(name, code)| (name.into(), code)).collect())
}

fn in_pdb(path: &Path, is_wanted: &dyn Fn(&str) -> bool, with_static: bool) -> Option<Found> {
    let mut program = Program::read(File::open(path).ok()?).ok()?;
    let publics = program
        .publics
        .extents()
        .filter(|(name, _)| is_wanted(name));
    let publics: Found = publics
        .map(|(name, extent)| (name.into(), extent))
        .collect();
    let mut found = Vec::new();
    for (name, extent) in publics {
        let Some(piece) = program.load(extent.start).filter(|piece| piece.is_code) else {
            continue;
        };
        // A function without a public symbol may come before the next that has one.
        let mut procedures = program.units[&piece.unit].procedures.iter();
        let own = procedures.find(|procedure| procedure.range.start == extent.start);
        found.push((
            name,
            own.map_or(extent, |procedure| procedure.range.clone()),
        ));
    }
    if with_static {
        program.load_code();
        for procedure in program.units.values().flat_map(|unit| &unit.procedures) {
            if !procedure.is_part && is_wanted(&procedure.name) {
                found.push((procedure.name.clone(), procedure.range.clone()));
            }
        }
    }
    Some(found)
}
