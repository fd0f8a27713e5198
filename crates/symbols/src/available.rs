//! What symbols a binary has, before anything is recorded.

use crate::locate::{Files, Parsed, with_object};
use crate::pe::{self, Header};
use crate::reader::Reader;
use crate::search::{Reach, Search, Sources};
use object::{Object, ObjectSymbol};
use recording::PeImage;
use std::path::Path;

/// What a binary's frames can be resolved to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Available {
    /// Functions, files and lines.
    Lines,
    /// Functions.
    Names,
    /// Exported functions.
    Exports,
}

/// What there is for the binary at `path`, in it or in the usual places. No server is asked.
pub fn available(path: &Path) -> Available {
    available_in(|_| None, path)
}

/// The same for one that may be in a container.
pub fn available_in(opener: crate::Opener, path: &Path) -> Available {
    let sources = Sources::default().with_containers(opener);
    let search = &mut Search::new(&sources, Reach::Local);
    let (has_lines, has_names) = match Header::read(path) {
        Some(header) => of_pe(search, path, &header),
        None => of_elf(search, path),
    };
    match (has_lines, has_names) {
        (true, _) => Available::Lines,
        (_, true) => Available::Names,
        _ => Available::Exports,
    }
}

fn of_elf(search: &mut Search, path: &Path) -> (bool, bool) {
    let read = |object: &Parsed| {
        let has_names =
            object.symbol_table().is_some() || object.section_by_name(".gnu_debugdata").is_some();
        Some((
            object.build_id().ok()?.unwrap_or_default().to_vec(),
            has_names,
        ))
    };
    let (build_id, has_names) = with_object(path, read).unwrap_or_default();
    let files = Files::of_elf(search, path.into(), &build_id);
    (files.dwarf.is_some(), has_names || files.debug.is_some())
}

fn of_pe(search: &mut Search, path: &Path, header: &Header) -> (bool, bool) {
    let image = PeImage {
        size: header.size,
        timestamp: Some(header.timestamp),
        pdb: None,
    };
    let files = pe::find(
        search,
        &path.to_string_lossy(),
        Some(path),
        &header.build_id,
        &image,
    );
    let has_names = header.has_symbols || files.debug.is_some() || files.pdb.is_some();
    (
        files.pdb.as_deref().is_some_and(pe::has_lines) || has_own_dwarf(files),
        has_names,
    )
}

/// MinGW's start-up code brings DWARF into every program, so this asks about `main`.
fn has_own_dwarf(files: Files) -> bool {
    let find_main = |object: &Parsed| {
        let main = ["WinMain", "wWinMain", "wmain", "main"]
            .iter()
            .find_map(|name| {
                object.symbols().find(|symbol| {
                    symbol
                        .name()
                        .is_ok_and(|own| pe::plain(own, !object.is_64()) == *name)
                })
            })?;
        main.address().checked_sub(object.relative_address_base())
    };
    match files
        .dwarf
        .as_deref()
        .and_then(|dwarf| with_object(dwarf, find_main))
    {
        Some(main) => {
            let mut reader = Reader::new(files, true);
            let lines = reader.afford(u64::MAX);
            crate::detail(&reader.describe(&[main], lines)[0].symbols) == 2
        }
        None => files.dwarf.is_some() && files.pdb_name.is_none(),
    }
}
