//! Recognises QEMU's emulator for single programs, and the program that it runs: its *guest*.

use super::files::open_regular;
use super::maps::{self, Area};
use super::process::executable;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ReadCache, elf};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

/// A guest is among so many of the emulator's first arguments.
const MAX_OPTIONS: usize = 32;

/// The processor that an ELF file is for.
pub fn machine(path: &Path) -> Option<u16> {
    /// Where the header of any ELF file has its byte order and its processor.
    const ORDER: usize = 5;
    const MACHINE: usize = 18;
    const BIG_ENDIAN: u8 = 2;
    let mut start = [0; MACHINE + 2];
    open_regular(path)?.read_exact(&mut start).ok()?;
    if !start.starts_with(&elf::ELFMAG) {
        return None;
    }
    let bytes = [start[MACHINE], start[MACHINE + 1]];
    if start[ORDER] == BIG_ENDIAN {
        Some(u16::from_be_bytes(bytes))
    } else {
        Some(u16::from_le_bytes(bytes))
    }
}

/// Whether a program reads the variable by which the agent is passed on to a guest.
fn takes_guest_variables(path: &Path) -> Option<bool> {
    let data = &ReadCache::new(open_regular(path)?);
    let file = ElfFile64::<Endianness, _>::parse(data).ok()?;
    let constants = file.section_by_name(".rodata")?.data().ok()?;
    let whole_string = format!("\0{}\0", ledger::GUEST_VARIABLE);
    Some(memchr::memmem::find(constants, whole_string.as_bytes()).is_some())
}

/// The argument that names the guest, if `binary` is an emulator. `file` finds what an argument
/// names.
pub fn guest<'a>(
    binary: &Path,
    arguments: &[&'a OsStr],
    file: impl Fn(&OsStr) -> PathBuf,
) -> Option<&'a OsStr> {
    let words = arguments
        .iter()
        .take(MAX_OPTIONS)
        .filter(|word| !word.as_bytes().starts_with(b"-"));
    let (word, theirs) = words
        .copied()
        .find_map(|word| Some((word, machine(&file(word))?)))?;
    let is_emulator = machine(binary)? != theirs && takes_guest_variables(binary)?;
    is_emulator.then_some(word)
}

/// Whether the emulator's `options` would undo unbury's `LD_PRELOAD`.
pub fn overrides_preload(options: &[&OsStr]) -> bool {
    options.windows(2).any(|pair| {
        let mut variables = pair[1].as_bytes().split(|byte| *byte == b',');
        matches!(pair[0].as_bytes(), b"-E" | b"-U")
            && variables.any(|one| one.starts_with(b"LD_PRELOAD"))
    })
}

/// Whether the process whose agent wrote this layout is a guest.
pub fn is_guest(pid: u32, layout: &ledger::Layout) -> bool {
    let own = layout.processor.machine.load(Relaxed);
    machine(&executable(pid)).is_some_and(|machine| own != 0 && u64::from(machine) != own)
}

/// The modules of the guest, if the process is an emulator. Its `areas` have them mapped as mere
/// data.
pub fn guests_modules(pid: u32, areas: &[Area]) -> Option<Vec<&Area>> {
    let own = executable(pid);
    let code: BTreeSet<_> = areas
        .iter()
        .filter(|area| area.executable)
        .map(|area| &area.name)
        .collect();
    let data = areas
        .iter()
        .filter(|area| area.is_file() && area.offset == 0 && !code.contains(&area.name));
    let is_foreign =
        |area: &&Area| machine(area.path()).is_some_and(|theirs| Some(theirs) != machine(&own));
    let modules: Vec<_> = data.filter(is_foreign).collect();
    (!modules.is_empty() && takes_guest_variables(&own)?).then_some(modules)
}

/// Whether a process is an emulator that has a guest.
pub fn is_at_work(pid: u32) -> bool {
    maps::read(pid).is_ok_and(|areas| guests_modules(pid, &areas).is_some())
}
