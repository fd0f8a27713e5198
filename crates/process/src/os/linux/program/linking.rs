//! What a program's ELF file says about its processor, its loader and its libraries.

use super::obstacle::Obstacle;
use super::search::outer;
use crate::agents::Platform;
use crate::os::linux::container::Root;
use crate::os::linux::files::open_regular;
use crate::os::linux::{arch, musl};
use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader};
use object::{Endianness, Object, ObjectSymbol, ReadCache, ReadRef, elf};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Runtimes that replace `malloc` and refuse to start behind another library.
const SANITIZERS: [&str; 5] = [
    "libasan.",
    "liblsan.",
    "libtsan.",
    "libhwasan.",
    "libclang_rt.",
];
/// Sections that only Go's linker writes.
const GO_SECTIONS: [&[u8]; 2] = [b".note.go.buildid", b".go.buildinfo"];

/// Which agent a program needs. `None` if it is no ELF file.
pub fn platform(file: File, root: Option<&Root>) -> Result<Option<Platform>, Obstacle> {
    let data = &ReadCache::new(file);
    if data.read_bytes_at(0, 4) != Ok(&elf::ELFMAG) {
        return Ok(None);
    }
    let Ok(header) = elf::FileHeader64::<Endianness>::parse(data) else {
        return Err(Obstacle::ForeignArchitecture);
    };
    let Ok(endian @ Endianness::Little) = header.endian() else {
        return Err(Obstacle::ForeignArchitecture);
    };
    // An aarch64 program runs in an emulator, if not by itself.
    let is_arm = header.e_machine(endian) == elf::EM_AARCH64;
    if !is_arm && header.e_machine(endian) != arch::ELF_MACHINE {
        return Err(Obstacle::ForeignArchitecture);
    }
    let sections = header.sections(endian, data).unwrap_or_default();
    if GO_SECTIONS
        .iter()
        .any(|name| sections.section_by_name(endian, name).is_some())
    {
        return Err(Obstacle::Go);
    }

    let dynamic = sections.dynamic(endian, data).ok().flatten();
    let (entries, link) = dynamic.unwrap_or((&[], object::SectionIndex(0)));
    let strings = sections.strings(endian, data, link).unwrap_or_default();
    let named = |tag| {
        entries
            .iter()
            .filter(move |entry| entry.d_tag(endian) == tag)
            .filter_map(|entry| entry.string(endian, strings).ok())
    };
    let segments = header.program_headers(endian, data).unwrap_or_default();
    let loader = segments
        .iter()
        .find_map(|segment| segment.interpreter(endian, data).ok()?)
        // The loader itself can be run as a program.
        .or_else(|| named(elf::DT_SONAME).next())
        .ok_or(Obstacle::Static)?;
    let platform = platform_of_loader(loader, is_arm, root)?;
    if named(elf::DT_NEEDED).any(is_sanitizer) {
        return Err(Obstacle::Sanitizer);
    }
    Ok(Some(platform))
}

fn platform_of_loader(
    loader: &[u8],
    is_arm: bool,
    root: Option<&Root>,
) -> Result<Platform, Obstacle> {
    if contains(loader, "uClibc") || contains(loader, "/system/bin/linker") {
        return Err(Obstacle::ForeignLibc);
    }
    let is_musl = contains(loader, "ld-musl") || contains(loader, "libc.musl");
    if !is_musl {
        return Ok(if is_arm {
            Platform::Arm64Glibc
        } else {
            Platform::X64Glibc
        });
    }
    let path = outer(root, Path::new(OsStr::from_bytes(loader)));
    if is_old_musl(&path) == Some(true) {
        return Err(Obstacle::OldMusl);
    }
    Ok(if is_arm {
        Platform::Arm64Musl
    } else {
        Platform::X64Musl
    })
}

fn contains(name: &[u8], part: &str) -> bool {
    memchr::memmem::find(name, part.as_bytes()).is_some()
}

fn is_sanitizer(library: &[u8]) -> bool {
    SANITIZERS
        .iter()
        .any(|name| library.starts_with(name.as_bytes()))
}

/// Whether the musl at `loader` is too old for the agent. `None` if it cannot be read.
fn is_old_musl(loader: &Path) -> Option<bool> {
    let data = &ReadCache::new(open_regular(loader)?);
    let library = ElfFile64::<Endianness, _>::parse(data).ok()?;
    let has = |name| {
        library
            .dynamic_symbols()
            .any(|symbol| symbol.name() == Ok(name))
    };
    Some(has(musl::MARK) && !has(musl::RECENT))
}

/// Whether a program that the agent could go into is a dynamic loader: only that names no loader
/// itself. `None` if it cannot be read.
pub fn is_loader(path: &Path) -> Option<bool> {
    let data = &ReadCache::new(open_regular(path)?);
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, data).ok()?;
    Some(
        segments
            .iter()
            .all(|segment| segment.p_type(endian) != elf::PT_INTERP),
    )
}
