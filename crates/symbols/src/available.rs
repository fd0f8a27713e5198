//! What symbols a binary has, before anything is recorded.

use crate::container::Opener;
use crate::detail::Detail;
use crate::files::Files;
use crate::locate;
use crate::object_file::{Parsed, build_id, with_object};
use crate::pe::{self, Header};
use crate::reader::Reader;
use crate::search::{Reach, Search, Sources};
use object::{Object, ObjectSymbol};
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
/// `opener` reaches it if it is in a container.
pub fn available_in(opener: Opener, path: &Path) -> Available {
    let sources = Sources::default().with_containers(opener);
    let search = &mut Search::new(&sources, Reach::Local);
    match Header::read(path) {
        Some(header) => of_pe(search, path, &header),
        None => of_elf(search, path),
    }
}

fn of_elf(search: &mut Search, path: &Path) -> Available {
    let files = locate::find(search, path, &build_id(path).unwrap_or_default());
    let has_table = |object: &Parsed| {
        let has_mini_debug_info = object.section_by_name(".gnu_debugdata").is_some();
        Some(object.symbol_table().is_some() || has_mini_debug_info)
    };
    if files.dwarf.is_some() {
        Available::Lines
    } else if files.debug.is_some() || with_object(path, has_table) == Some(true) {
        Available::Names
    } else {
        Available::Exports
    }
}

fn of_pe(search: &mut Search, path: &Path, header: &Header) -> Available {
    let files = pe::find_local(search, path, header);
    let has_names = header.has_symbols || files.debug.is_some() || files.pdb.is_some();
    if files.pdb.as_deref().is_some_and(pe::has_lines) || has_own_dwarf(files) {
        Available::Lines
    } else if has_names {
        Available::Names
    } else {
        Available::Exports
    }
}

/// MinGW's start-up code brings DWARF into every program, so this asks about `main`.
fn has_own_dwarf(files: Files) -> bool {
    let Some(dwarf) = &files.dwarf else {
        return false;
    };
    let Some(main) = with_object(dwarf, address_of_main) else {
        return files.pdb_name.is_none();
    };
    let mut reader = Reader::new(files, true);
    let lines = reader.afford(u64::MAX);
    Detail::of(&reader.describe(&[main], lines)[0].symbols) == Detail::Lines
}

fn address_of_main(object: &Parsed) -> Option<u64> {
    let is_32_bit = !object.is_64();
    let find = |wanted: &str| {
        let is_wanted = |name| pe::plain(name, is_32_bit) == wanted;
        object
            .symbols()
            .find(|symbol| symbol.name().is_ok_and(is_wanted))
    };
    // Where a program has one of the others, `main` is the start-up code's.
    let main = ["WinMain", "wWinMain", "wmain", "main"]
        .into_iter()
        .find_map(find)?;
    main.address().checked_sub(object.relative_address_base())
}
