//! Finds a program's file, and decides whether the agent can go into it.

mod failure;
mod linking;
mod obstacle;
mod privileges;
mod search;

use super::container::Root;
use super::files::open_regular;
use super::process::Status;
use super::{arch, emulator, limits};
use crate::agents::Platform;
use crate::blind;
use crate::os::LaunchError;
use crate::program::Program;
use obstacle::Obstacle;
use recording::BlindSpot;
use recording::Origin;
use search::outer;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// About what the agent takes at its start, and the margin that it leaves.
const LEAST_MEMORY: u64 = 32 << 20;

/// Whether a loader with these arguments only prints something. Its options come before the
/// program.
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

/// The path for a process with this `root` of one that the kernel has `shown` here.
fn inner(root: Option<&Root>, shown: PathBuf) -> PathBuf {
    match root {
        Some(root) => root.inner(&shown),
        None => shown,
    }
}

impl Program {
    /// Searches for a program as a shell would.
    pub fn find(name: &OsStr) -> Result<Self, LaunchError> {
        let Some(path) = search::in_path(name, None, Path::new("")) else {
            return Err(failure::not_in_path(name));
        };
        Ok(Self::at(path, None, &Status::of(std::process::id())))
    }

    /// The guest, if this is an emulator and has one among these arguments.
    pub fn with_arguments(self, arguments: &[OsString]) -> Self {
        let arguments: Vec<_> = arguments.iter().map(OsString::as_os_str).collect();
        let is_listing = std::env::var_os(ledger::LISTING_VARIABLE).is_some();
        self.or_guest(&arguments, None, Path::new(""))
            .unless_listed(&arguments, is_listing)
            .unless_confined(std::process::id())
    }

    /// `words` are the name and the first arguments as process `pid` passed them to `exec`, between
    /// NULs.
    pub(super) fn for_exec(
        pid: u32,
        status: &Status,
        root: Option<&Root>,
        words: &[u8],
        is_listing: bool,
    ) -> Self {
        let words: Vec<_> = words
            .split(|byte| *byte == 0)
            .map(OsStr::from_bytes)
            .collect();
        let name = words[0].as_bytes();
        let name = Path::new(OsStr::from_bytes(name.strip_suffix(b"/").unwrap_or(name)));
        let arguments = &words[1..];

        let in_proc = Path::new("/proc").join(pid.to_string());
        let name = match name.strip_prefix("/proc/self") {
            Ok(rest) => in_proc.join(rest),
            Err(_) => name.to_owned(),
        };
        let folder = inner(root, in_proc.join("cwd").read_link().unwrap_or_default());
        let mut path = search::in_path(name.as_os_str(), root, &folder).unwrap_or(name);
        // A link there, such as `exe` or a descriptor, will lead elsewhere after the `exec`.
        if path.starts_with(&in_proc)
            && let Ok(target) = path.read_link()
        {
            path = inner(root, target);
        }
        Self::at(path, root, status)
            .or_guest(arguments, root, &folder)
            .unless_listed(arguments, is_listing)
            .unless_confined(pid)
    }

    /// The program that a process is running. It has its privileges already.
    pub(super) fn running(pid: u32) -> Self {
        let link = PathBuf::from(format!("/proc/{pid}/exe"));
        let path = link.read_link().unwrap_or_default();
        Self::new(path, link, Root::foreign(pid).as_ref(), false)
    }

    /// The program that runs if a process with this `root` and `status` executes `path`.
    fn at(path: PathBuf, root: Option<&Root>, status: &Status) -> Self {
        let binary = search::binary(&path, root);
        let is_privileged = privileges::gains_privileges(&outer(root, &binary), status);
        Self::new(path, binary, root, is_privileged)
    }

    fn new(path: PathBuf, binary: PathBuf, root: Option<&Root>, is_privileged: bool) -> Self {
        let file = outer(root, &binary);
        // Such a link opens the file, and says nothing of its name or its place.
        let is_link_in_proc = binary.starts_with("/proc");
        let real = match root {
            Some(root) if is_link_in_proc => Some(root.inner(&path)),
            Some(root) => root.find(&binary).map(|found| found.path),
            None => binary.canonicalize().ok(),
        };
        let platform = if is_privileged {
            Err(Obstacle::Privileged)
        } else {
            open_regular(&file).map_or(Ok(None), |file| linking::platform(file, root))
        };
        let named = if is_link_in_proc { &path } else { &binary };
        let name = named.file_name().unwrap_or_default().to_string_lossy();
        let is_emulated = platform.is_ok()
            && emulator::machine(&file).is_some_and(|own| own != arch::ELF_MACHINE.0);
        Program {
            guest: is_emulated.then(|| path.to_string_lossy().into()),
            platform: platform.ok().flatten(),
            obstacle: platform.err().map(|obstacle| obstacle.for_program(&name)),
            is_systems: real.is_some_and(|real| Origin::is_in_a_system_folder(&real)),
            is_shell: search::is_shell(&binary),
            path,
            binary: file,
        }
    }

    /// The guest among the `arguments` if this is an emulator, or else this program.
    fn or_guest(self, arguments: &[&OsStr], root: Option<&Root>, folder: &Path) -> Self {
        let file = |word: &OsStr| outer(root, &folder.join(word));
        let Some(word) = emulator::guest(&self.binary, arguments, file) else {
            return self;
        };
        let mut guest = Self::new(folder.join(word), folder.join(word), root, false);
        let options = arguments.split(|one| *one == word).next();
        if emulator::overrides_preload(options.unwrap_or_default()) {
            let message = format!(
                "The emulator's options keep unbury's agent out of {}. Set LD_PRELOAD in unbury's \
                 environment, and not with -E or -U.",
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

    /// Keeps the agent out if the loader will only describe the program, since it would describe
    /// the agent too. `is_listing` says that the environment asks for that.
    fn unless_listed(mut self, arguments: &[&OsStr], is_listing: bool) -> Self {
        let is_glibc = matches!(
            self.platform,
            Some(Platform::X64Glibc | Platform::Arm64Glibc)
        );
        if (is_listing && is_glibc) || self.is_loader_asked_to_describe(arguments) {
            let message = format!(
                "The loader only listed what {} needs, and did not run it.",
                self.name()
            );
            self.obstacle
                .get_or_insert(BlindSpot::minor("only_listed", message));
        }
        self
    }

    fn is_loader_asked_to_describe(&self, arguments: &[&OsStr]) -> bool {
        // musl's loader also lists if it is called `ldd`.
        let is_asked = asks_for_description(arguments) || self.name() == "ldd";
        is_asked && linking::is_loader(&self.binary) == Some(true)
    }

    /// Keeps the agent out if the limits of process `pid` are so low that merely loading it could
    /// matter.
    fn unless_confined(mut self, pid: u32) -> Self {
        let [address_space, data_size] = limits::size_limits(pid).unwrap_or([u64::MAX; 2]);
        let limit = if address_space < LEAST_MEMORY {
            ledger::Limit::AddressSpace
        } else if data_size < LEAST_MEMORY {
            ledger::Limit::DataSize
        } else {
            return self;
        };
        let spot = blind::shed(&self.name(), limit);
        self.obstacle.get_or_insert(spot);
        self
    }
}
