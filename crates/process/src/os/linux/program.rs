//! Finds a program's file, and decides whether the agent can go into it.

use super::container::Root;
use super::process::{Status, is_in_system_folder, open_regular};
use super::{arch, emulator, musl};
use crate::agents::Platform;
use crate::os::LaunchError;
use crate::program::Program;
use nix::unistd::{AccessFlags, access};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{Endianness, Object, ObjectSymbol, ReadCache, ReadRef, elf};
use recording::BlindSpot;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The kernel follows this many scripts to an interpreter.
const MAX_SCRIPTS: usize = 5;
/// Runtimes that replace `malloc` and refuse to start behind another library.
const SANITIZERS: [&str; 5] = [
    "libasan.",
    "liblsan.",
    "libtsan.",
    "libhwasan.",
    "libclang_rt.",
];

/// The path here of the file that is at `path` for a process with this `root`.
fn outer(root: Option<&Root>, path: &Path) -> PathBuf {
    match root.filter(|_| !path.starts_with("/proc")) {
        Some(root) => root.name(
            &root
                .find(path)
                .map_or_else(|| path.into(), |found| found.path),
        ),
        None => path.into(),
    }
}

fn search(
    name: &OsStr,
    path_variable: Option<&OsStr>,
    root: Option<&Root>,
    folder: &Path,
) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(folder.join(name));
    }
    let folders = std::env::split_paths(path_variable.unwrap_or("/bin:/usr/bin".as_ref()));
    let here = |entry: PathBuf| {
        if entry.as_os_str().is_empty() {
            ".".into()
        } else {
            entry
        }
    };
    let files: Vec<_> = folders
        .map(|entry| folder.join(here(entry)).join(name))
        .filter(|path| outer(root, path).is_file())
        .collect();
    files
        .iter()
        .find(|path| access(&outer(root, path), AccessFlags::X_OK).is_ok())
        .or(files.first())
        .cloned()
}

/// The interpreter on a script's first line.
fn interpreter(path: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    open_regular(path)?.take(256).read_to_end(&mut start).ok()?;
    let line = start
        .strip_prefix(b"#!")?
        .split(|byte| *byte == b'\n')
        .next()?;
    Some(
        OsStr::from_bytes(
            line.split(|byte| b" \t".contains(byte))
                .find(|word| !word.is_empty())?,
        )
        .into(),
    )
}

fn is_shell(path: &Path) -> bool {
    static SHELLS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let listed = std::fs::read_to_string("/etc/shells").unwrap_or_default();
        // A small image may have shells and no list of them.
        listed
            .lines()
            .chain(["/bin/sh", "/bin/bash"])
            .filter_map(|shell| Path::new(shell).canonicalize().ok())
            .collect()
    });
    path.canonicalize().is_ok_and(|real| SHELLS.contains(&real))
}

/// Whether the loader would refuse to preload into `path`, for a process with this `status`.
fn gains_privileges(path: &Path, status: &Status) -> bool {
    let [[user, effective_user], [group, effective_group]] =
        ["Uid", "Gid"].map(|name| status.ids(name).unwrap_or_default());
    let Ok(file) = path.metadata() else {
        return false;
    };
    let has_capabilities = |path: CString| {
        // SAFETY: both names are C strings, and a size of zero only asks for the value's length.
        unsafe {
            libc::getxattr(
                path.as_ptr(),
                c"security.capability".as_ptr(),
                std::ptr::null_mut(),
                0,
            ) > 0
        }
    };
    let becomes = |bit, owner, effective| {
        if file.mode() & bit != 0 {
            owner
        } else {
            effective
        }
    };
    becomes(libc::S_ISUID, file.uid(), effective_user) != user
        || becomes(libc::S_ISGID, file.gid(), effective_group) != group
        || user != 0 && CString::new(path.as_os_str().as_bytes()).is_ok_and(has_capabilities)
}

/// A blind spot's code, and what follows the program's name in its message.
type Obstacle = (&'static str, &'static str);

/// Whether the musl at `loader` is known to be too old for the agent.
fn is_old_musl(loader: &Path) -> bool {
    let lacks = |file: ReadCache<File>| {
        let library = object::read::elf::ElfFile64::<Endianness, _>::parse(&file).ok()?;
        let has = |name| {
            library
                .dynamic_symbols()
                .any(|symbol| symbol.name() == Ok(name))
        };
        Some(has(musl::MARK) && !has(musl::RECENT))
    };
    open_regular(loader).map(ReadCache::new).and_then(lacks) == Some(true)
}

/// Whether a loader with these arguments only prints something. Its options come before the program.
fn asks_for_description(mut arguments: &[&OsStr]) -> bool {
    while let Some((option, rest)) = arguments.split_first() {
        arguments = match option.as_bytes() {
            b"--verify" | b"--version" | b"--help" => return true,
            name if name.starts_with(b"--list") => return true,
            b"--inhibit-cache" => rest,
            // Every other option takes a value.
            name if name.starts_with(b"--") && name != b"--" => rest.get(1..).unwrap_or_default(),
            _ => return false,
        };
    }
    false
}

/// Whether a program that the agent could go into is a dynamic loader: only that names no loader itself.
fn is_loader(path: &Path) -> bool {
    let lacks_loader = |file: ReadCache<File>| {
        let header = elf::FileHeader64::<Endianness>::parse(&file).ok()?;
        let endian = header.endian().ok()?;
        let segments = header.program_headers(endian, &file).ok()?;
        Some(
            segments
                .iter()
                .all(|segment| segment.p_type(endian) != elf::PT_INTERP),
        )
    };
    open_regular(path)
        .map(ReadCache::new)
        .and_then(lacks_loader)
        == Some(true)
}

fn examine(file: File, root: Option<&Root>) -> Result<Option<Platform>, Obstacle> {
    const FOREIGN: Obstacle = (
        "foreign_architecture",
        "is built for another kind of processor or for 32 bits, so unbury cannot see inside it. Use a 64-bit build for this machine.",
    );
    let data = &ReadCache::new(file);
    if data.read_bytes_at(0, 4) != Ok(&elf::ELFMAG) {
        return Ok(None);
    }
    let header = elf::FileHeader64::<Endianness>::parse(data).map_err(|_| FOREIGN)?;
    let endian = header
        .endian()
        .ok()
        .filter(|endian| *endian == Endianness::Little)
        .ok_or(FOREIGN)?;
    let is_arm = header.e_machine(endian) == elf::EM_AARCH64;
    // An aarch64 program runs in an emulator, if not by itself.
    (is_arm || header.e_machine(endian) == arch::ELF_MACHINE)
        .then_some(())
        .ok_or(FOREIGN)?;
    let sections = header.sections(endian, data).unwrap_or_default();
    if [b".note.go.buildid".as_slice(), b".go.buildinfo"]
        .iter()
        .any(|name| sections.section_by_name(endian, name).is_some())
    {
        return Err((
            "go_program",
            "is a Go program, whose heap is not malloc's. Use Go's own heap profiler, pprof.",
        ));
    }
    let (entries, link) = sections
        .dynamic(endian, data)
        .ok()
        .flatten()
        .unwrap_or((&[], object::SectionIndex(0)));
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
        .find_map(|segment| segment.interpreter(endian, data).ok()?);
    // The loader itself can be run as a program.
    let has = |name: &[u8], part: &str| memchr::memmem::find(name, part.as_bytes()).is_some();
    let platform = match loader.or_else(|| named(elf::DT_SONAME).next()) {
        None => {
            return Err((
                "static_program",
                "is statically linked, so unbury cannot see its allocations. Link it dynamically, without -static.",
            ));
        }
        Some(loader) if has(loader, "uClibc") || has(loader, "/system/bin/linker") => {
            return Err((
                "foreign_libc",
                "uses neither glibc nor musl, and unbury's agent needs one. Build it against either.",
            ));
        }
        Some(loader) if has(loader, "ld-musl") || has(loader, "libc.musl") => {
            if is_old_musl(&outer(root, Path::new(OsStr::from_bytes(loader)))) {
                return Err((
                    "foreign_libc",
                    "uses a musl from before 1.2.2. Run it with a later one, as Alpine 3.13 has.",
                ));
            }
            if is_arm {
                Platform::Arm64Musl
            } else {
                Platform::X64Musl
            }
        }
        Some(_) if is_arm => Platform::Arm64Glibc,
        Some(_) => Platform::X64Glibc,
    };
    if named(elf::DT_NEEDED).any(|library| {
        SANITIZERS
            .iter()
            .any(|name| library.starts_with(name.as_bytes()))
    }) {
        return Err((
            "sanitizer",
            "is built with a sanitizer, which replaces malloc. Use a build without -fsanitize.",
        ));
    }
    Ok(Some(platform))
}

impl Program {
    /// Searches for a program as a shell would.
    pub fn find(name: &OsStr) -> Result<Self, LaunchError> {
        let path = search(
            name,
            std::env::var_os("PATH").as_deref(),
            None,
            Path::new(""),
        )
        .ok_or_else(|| {
            let (name, here) = (name.to_string_lossy(), Path::new(name).is_file());
            let fix = if here {
                format!("to run the one in this folder, write ./{name}")
            } else {
                "check the name, or give its path".into()
            };
            LaunchError::NotFound(format!("{name}: no such program in PATH; {fix}"))
        })?;
        Ok(Self::at(path, None, &Status::of(std::process::id())))
    }

    /// The guest, if this is an emulator and has one among these arguments.
    pub fn with_arguments(self, arguments: &[OsString]) -> Self {
        let arguments: Vec<_> = arguments.iter().map(OsString::as_os_str).collect();
        let is_listing = std::env::var_os(ledger::LISTING_VARIABLE).is_some();
        let program = self.or_guest(&arguments, None, Path::new(""));
        program
            .unless_listed(&arguments, is_listing)
            .unless_confined(std::process::id())
    }

    /// Keeps the agent out if the limits of process `pid` are so low that merely loading it could matter.
    fn unless_confined(mut self, pid: u32) -> Self {
        /// About what the agent takes at its start, and the margin that it leaves.
        const LEAST: u64 = 32 << 20;
        let [address_space, data_size] = super::limits::size_limits(pid).unwrap_or([u64::MAX; 2]);
        let limits = [
            (address_space, ledger::Limit::AddressSpace),
            (data_size, ledger::Limit::DataSize),
        ];
        if let Some((_, limit)) = limits.into_iter().find(|(bytes, _)| *bytes < LEAST) {
            let spot = crate::blind::shed(&self.name(), limit);
            self.obstacle.get_or_insert(spot);
        }
        self
    }

    /// Keeps the agent out if the loader will only describe the program, since it would describe the
    /// agent too. `is_listing` says that the environment asks for that.
    fn unless_listed(mut self, arguments: &[&OsStr], is_listing: bool) -> Self {
        // musl's loader also lists if it is called `ldd`.
        let is_asked = || asks_for_description(arguments) || self.name() == "ldd";
        let is_glibc = matches!(
            self.platform,
            Some(Platform::X64Glibc | Platform::Arm64Glibc)
        );
        if is_listing && is_glibc || is_asked() && is_loader(&self.binary) {
            let message = format!(
                "The loader only listed what {} needs, and did not run it.",
                self.name()
            );
            self.obstacle
                .get_or_insert(BlindSpot::minor("only_listed", message));
        }
        self
    }

    fn or_guest(self, arguments: &[&OsStr], root: Option<&Root>, folder: &Path) -> Self {
        let file = |word: &OsStr| outer(root, &folder.join(word));
        let Some(word) = emulator::guest(&self.binary, arguments, file) else {
            return self;
        };
        let mut guest = Self::new(folder.join(word), folder.join(word), root, false);
        if emulator::overrides_preload(
            arguments
                .split(|one| *one == word)
                .next()
                .unwrap_or_default(),
        ) {
            let message = format!(
                "The emulator's options keep unbury's agent out of {}. Set LD_PRELOAD in unbury's environment, and not with -E or -U.",
                guest.name()
            );
            guest
                .obstacle
                .get_or_insert(BlindSpot::severe("agent_not_loaded", message));
        }
        Program {
            path: self.path,
            guest: Some(word.to_string_lossy().into()),
            ..guest
        }
    }

    /// `words` are the name and the first arguments as process `pid` passed them to `exec`, between NULs.
    pub(super) fn for_exec(
        pid: u32,
        status: &Status,
        root: Option<&Root>,
        words: Vec<u8>,
        is_listing: bool,
    ) -> Self {
        let words: Vec<_> = words
            .split(|byte| *byte == 0)
            .map(OsStr::from_bytes)
            .collect();
        let name = words[0].as_bytes();
        let own = Path::new("/proc").join(pid.to_string());
        let name = Path::new(OsStr::from_bytes(name.strip_suffix(b"/").unwrap_or(name)));
        let name = name
            .strip_prefix("/proc/self")
            .map_or_else(|_| name.to_owned(), |rest| own.join(rest));
        let inner = |shown: PathBuf| root.map(|root| root.inner(&shown)).unwrap_or(shown);
        let folder = inner(own.join("cwd").read_link().unwrap_or_default());
        let path = search(
            name.as_os_str(),
            std::env::var_os("PATH").as_deref(),
            root,
            &folder,
        )
        .unwrap_or(name);
        Self::at(
            path.read_link()
                .ok()
                .filter(|_| path.starts_with(&own))
                .map(inner)
                .unwrap_or(path),
            root,
            status,
        )
        .or_guest(&words[1..], root, &folder)
        .unless_listed(&words[1..], is_listing)
        .unless_confined(pid)
    }

    /// The program that a process is running. It has its privileges already.
    pub(super) fn running(pid: u32) -> Self {
        let link = PathBuf::from(format!("/proc/{pid}/exe"));
        Self::new(
            link.read_link().unwrap_or_default(),
            link,
            Root::foreign(pid).as_ref(),
            false,
        )
    }

    fn at(path: PathBuf, root: Option<&Root>, status: &Status) -> Self {
        let binary =
            std::iter::successors(Some(path.clone()), |path| interpreter(&outer(root, path)))
                .take(MAX_SCRIPTS)
                .last()
                .unwrap_or_default();
        let privileged = gains_privileges(&outer(root, &binary), status);
        Self::new(path, binary, root, privileged)
    }

    fn new(path: PathBuf, binary: PathBuf, root: Option<&Root>, privileged: bool) -> Self {
        let file = outer(root, &binary);
        let real = match root {
            Some(root) if binary.starts_with("/proc") => Some(root.inner(&path)),
            Some(root) => root.find(&binary).map(|found| found.path),
            None => binary.canonicalize().ok(),
        };
        let examined = match privileged {
            true => Err((
                "set_uid_program",
                "is set-uid, set-gid or has capabilities, so the system loads nothing into it. Run unbury as its owner, or run a copy without them.",
            )),
            false => open_regular(&file).map_or(Ok(None), |file| examine(file, root)),
        };
        let name = if binary.starts_with("/proc") {
            &path
        } else {
            &binary
        }
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
        let is_foreign = examined.is_ok()
            && emulator::machine(&file).is_some_and(|own| own != arch::ELF_MACHINE.0);
        Program {
            guest: is_foreign.then(|| path.to_string_lossy().into()),
            platform: examined.ok().flatten(),
            obstacle: examined
                .err()
                .map(|(code, why)| BlindSpot::severe(code, format!("{name} {why}"))),
            is_systems: real.is_some_and(|real| is_in_system_folder(&real)),
            is_shell: is_shell(&binary),
            path,
            binary: file,
        }
    }

    /// Why `exec` failed, and the fix.
    pub(super) fn explain(&self, error: &io::Error) -> LaunchError {
        let path = self.path.display();
        match error.kind() {
            io::ErrorKind::NotFound if !self.path.exists() => {
                LaunchError::NotFound(format!("{path}: no such file; check the path"))
            }
            io::ErrorKind::NotFound => LaunchError::CannotExecute(match interpreter(&self.path) {
                Some(missing) => {
                    format!(
                        "{path}: its interpreter {missing:?} does not exist; fix the script's first line"
                    )
                }
                None => format!(
                    "{path}: its dynamic loader does not exist; it was built for another system"
                ),
            }),
            _ if error.raw_os_error() == Some(libc::ENOEXEC) && self.guest.is_some() => {
                LaunchError::CannotExecute(format!(
                    "{path}: is built for aarch64; put `qemu-aarch64 -L SYSROOT` before it, where SYSROOT has its libraries"
                ))
            }
            _ if self.path.is_dir() => {
                LaunchError::CannotExecute(format!("{path}: is a folder; name a program"))
            }
            io::ErrorKind::PermissionDenied => LaunchError::CannotExecute(format!(
                "{path}: permission denied; make it executable with `chmod +x`"
            )),
            _ if error.raw_os_error() == Some(libc::EMFILE) => {
                LaunchError::Setup(io::Error::from_raw_os_error(libc::EMFILE))
            }
            _ => LaunchError::CannotExecute(format!("{path}: cannot execute it: {error}")),
        }
    }
}
