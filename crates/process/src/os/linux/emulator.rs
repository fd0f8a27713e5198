//! Recognises QEMU's emulator for single programs, and the program that it runs: its *guest*.

use super::maps::{self, Area};
use super::process::{executable, open_regular};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ReadCache};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A guest is among so many of the emulator's first arguments.
const MAX_OPTIONS: usize = 32;

/// The processor that an ELF file is for.
pub fn machine(path: &Path) -> Option<u16> {
    let mut start = [0; 20];
    open_regular(path)?.read_exact(&mut start).ok()?;
    let bytes = [start[18], start[19]];
    let is_big_endian = start[5] == 2;
    start.starts_with(&object::elf::ELFMAG).then(|| {
        if is_big_endian {
            u16::from_be_bytes(bytes)
        } else {
            u16::from_le_bytes(bytes)
        }
    })
}

/// Whether a program reads the variable by which the agent is passed on to a guest.
fn takes_guest_variables(path: &Path) -> Option<bool> {
    let data = &ReadCache::new(open_regular(path)?);
    let file = ElfFile64::<Endianness, _>::parse(data).ok()?;
    let (constants, name) = (
        file.section_by_name(".rodata")?.data().ok()?,
        ledger::GUEST_VARIABLE,
    );
    Some(memchr::memmem::find(constants, format!("\0{name}\0").as_bytes()).is_some())
}

/// The argument that names the guest, if `binary` is an emulator. `file` finds what an argument names.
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
    (machine(binary)? != theirs && takes_guest_variables(binary)?).then_some(word)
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
    let own = layout
        .processor
        .machine
        .load(std::sync::atomic::Ordering::Relaxed);
    machine(&executable(pid)).is_some_and(|machine| own != 0 && u64::from(machine) != own)
}

/// The modules of the guest, if the process is an emulator. Its `areas` have them mapped as mere data.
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
    let is_foreign = |area: &&Area| {
        machine(Path::new(OsStr::from_bytes(&area.name)))
            .is_some_and(|theirs| Some(theirs) != machine(&own))
    };
    let modules: Vec<_> = data.filter(is_foreign).collect();
    (!modules.is_empty() && takes_guest_variables(&own)?).then_some(modules)
}

/// Whether a process is an emulator that has a guest.
pub fn is_at_work(pid: u32) -> bool {
    maps::read(pid).is_ok_and(|areas| guests_modules(pid, &areas).is_some())
}
