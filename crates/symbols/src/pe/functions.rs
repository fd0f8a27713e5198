//! Finds an executable's functions by name, so that they can be hooked.

use super::marks::Extent;
use super::program::Program;
use super::{Header, Image};
use crate::guarded;
use crate::search::{Reach, Search, Sources};
use recording::PeImage;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

type Found = Vec<(String, Range<u32>)>;

fn in_pdb(path: &Path, is_wanted: &dyn Fn(&str) -> bool, with_static: bool) -> Option<Found> {
    let mut program = Program::read(File::open(path).ok()?).ok()?;
    let publics = program
        .publics
        .extents()
        .filter(|(name, _)| is_wanted(name));
    let mut found: Found = publics.map(|(name, code)| (name.into(), code)).collect();
    found.retain_mut(|(_, code)| {
        let piece = program.load(code.start).filter(|piece| piece.is_code);
        // A function without a public symbol may come before the next that has one.
        let mut procedures = piece
            .iter()
            .flat_map(|piece| &program.units[&piece.unit].procedures);
        let own = procedures.find(|procedure| procedure.range.start == code.start);
        own.inspect(|procedure| *code = procedure.range.clone());
        piece.is_some()
    });
    if with_static {
        program.load_code();
        let procedures = program.units.values().flat_map(|unit| &unit.procedures);
        let wanted =
            procedures.filter(|procedure| !procedure.is_part && is_wanted(&procedure.name));
        found.extend(wanted.map(|procedure| (procedure.name.clone(), procedure.range.clone())));
    }
    Some(found)
}

/// The wanted functions of the executable at `path`, from its PDB or else its own symbols. Those with
/// internal linkage take a pass over the whole PDB. The program is about to start, so no server is asked.
pub fn functions(path: &Path, is_wanted: &dyn Fn(&str) -> bool, with_static: bool) -> Found {
    let find = || {
        let (header, sources) = (Header::read(path)?, Sources::default());
        let image = PeImage {
            size: header.size,
            timestamp: Some(header.timestamp),
            pdb: None,
        };
        let search = &mut Search::new(&sources, Reach::Local);
        let files = super::find(
            search,
            &path.to_string_lossy(),
            Some(path),
            &header.build_id,
            &image,
        );
        files
            .pdb
            .as_deref()
            .and_then(|pdb| in_pdb(pdb, is_wanted, with_static))
            .or_else(|| {
                (header.has_symbols || files.debug.is_some()).then_some(())?;
                let image = Image::read(path, files.debug.as_deref())?;
                let is_code = |code: &Range<u32>| !matches!(image.extent(code.start), Extent::Data);
                let wanted = image
                    .symbols
                    .extents()
                    .filter(|(name, code)| is_wanted(name) && is_code(code));
                Some(wanted.map(|(name, code)| (name.into(), code)).collect())
            })
    };
    guarded(find).unwrap_or_default()
}
