//! Finds a program as the command prompt would, and sees what stands in the way of watching it.

use super::handle::string_from;
use super::remote::Remote;
use crate::agents::Platform;
use crate::error::cause;
use crate::os::LaunchError;
use crate::program::Program;
use object::pe::{
    IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR, IMAGE_FILE_MACHINE_AMD64, IMAGE_FILE_MACHINE_I386,
    IMAGE_SUBSYSTEM_WINDOWS_GUI, ImageDosHeader, ImageNtHeaders32,
};
use object::read::pe::ImageNtHeaders;
use object::{LittleEndian as LE, ReadCache, ReadRef};
use recording::BlindSpot;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::{ERROR_BAD_EXE_FORMAT, ERROR_ELEVATION_REQUIRED};
use windows_sys::Win32::System::Threading::*;

const EXTENSIONS: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];
const SHELLS: [&str; 5] = ["cmd", "powershell", "pwsh", "bash", "sh"];

fn has_extension(path: &Path, wanted: &[&str]) -> bool {
    path.extension().is_some_and(|extension| {
        wanted
            .iter()
            .any(|wanted| extension.eq_ignore_ascii_case(wanted))
    })
}

fn candidates(name: &OsStr) -> impl Iterator<Item = PathBuf> {
    let is_bare = Path::new(name).components().count() == 1;
    let path = std::env::var_os("PATH")
        .filter(|_| is_bare)
        .unwrap_or_default();
    let folders: Vec<_> = [PathBuf::new()]
        .into_iter()
        .chain(std::env::split_paths(&path))
        .collect();
    let endings = Path::new(name)
        .extension()
        .map(|_| "")
        .into_iter()
        .chain(EXTENSIONS);
    folders.into_iter().flat_map(move |folder| {
        endings
            .clone()
            .map(move |ending| folder.join(OsString::from_iter([name, ending.as_ref()])))
    })
}

fn other_processor(name: &str) -> BlindSpot {
    let message = format!(
        "{name} is not an x86 program, and unbury watches only those. Build it for x64 or x86."
    );
    BlindSpot::severe("unsupported_processor", message)
}

/// The platform of a program's file, or an error if it is for another processor. A .NET one may run as any.
fn platform_of(path: &Path, name: &str) -> Result<Option<Platform>, BlindSpot> {
    let machine = || {
        let file = ReadCache::new(std::fs::File::open(path).ok()?);
        let mut offset = ImageDosHeader::parse(&file)
            .ok()?
            .nt_headers_offset()
            .into();
        let machine = (&file)
            .read_at::<ImageNtHeaders32>(offset)
            .ok()?
            .file_header
            .machine
            .get(LE);
        let directories = ImageNtHeaders32::parse(&file, &mut offset)
            .ok()
            .map(|(_, directories)| directories);
        let is_managed =
            directories.is_some_and(|all| all.get(IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR).is_some());
        (!is_managed).then_some(machine)
    };
    match machine() {
        None => Ok(None),
        Some(IMAGE_FILE_MACHINE_AMD64) => Ok(Some(Platform::Windows64)),
        Some(IMAGE_FILE_MACHINE_I386) => Ok(Some(Platform::Windows32)),
        Some(_) => Err(other_processor(name)),
    }
}

/// Whether Windows keeps even administrators out of the process.
pub fn is_protected(process: &Remote) -> bool {
    let mut extended = [64u64, 0, 0, 0, 0, 0, 0, 0];
    // SAFETY: the buffer is a `PROCESS_EXTENDED_BASIC_INFORMATION` that states its size.
    let status = unsafe {
        NtQueryInformationProcess(
            process.raw(),
            ProcessBasicInformation,
            extended.as_mut_ptr().cast(),
            64,
            null_mut(),
        )
    };
    status == 0 && extended[7] & 1 != 0
}

/// Whether any of these bits is set in one of the process's mitigation policies.
fn has_policy(process: &Remote, policy: PROCESS_MITIGATION_POLICY, bits: u32) -> bool {
    let mut flags = 0u32;
    // SAFETY: each of the policies asked for is one word of flags.
    unsafe { GetProcessMitigationPolicy(process.raw(), policy, (&raw mut flags).cast(), 4) };
    flags & bits != 0
}

pub fn path_of(process: &Remote) -> Option<String> {
    // SAFETY: the call is told the buffer's length.
    string_from(|buffer, mut len| unsafe {
        QueryFullProcessImageNameW(process.raw(), 0, buffer, &mut len) as u32 * len
    })
}

impl Program {
    /// The same program, since no emulator is seen through here.
    pub fn with_arguments(self, _: &[std::ffi::OsString]) -> Self {
        self
    }

    /// Searches for a program as a shell would.
    pub fn find(name: &OsStr) -> Result<Self, LaunchError> {
        let path = candidates(name)
            .find(|path| path.is_file())
            .and_then(|path| std::path::absolute(path).ok());
        let path = path.ok_or_else(|| {
            LaunchError::NotFound(format!(
                "{}: no such program in this folder or on PATH; check the name",
                name.display()
            ))
        })?;
        let interpreter = || {
            std::env::var_os("ComSpec").map_or_else(
                || Path::new(&*super::paths::WINDOWS).join(r"System32\cmd.exe"),
                PathBuf::from,
            )
        };
        let binary = if has_extension(&path, &["bat", "cmd"]) {
            interpreter()
        } else {
            path.clone()
        };
        let found = platform_of(&binary, &name.to_string_lossy());
        Ok(Program {
            path,
            platform: found.clone().ok().flatten(),
            obstacle: found.err(),
            ..Self::at(binary)
        })
    }

    fn at(binary: PathBuf) -> Self {
        let is_shell = binary
            .file_stem()
            .is_some_and(|stem| SHELLS.iter().any(|shell| stem.eq_ignore_ascii_case(shell)));
        Program {
            path: binary.clone(),
            binary,
            is_shell,
            ..Program::default()
        }
    }

    /// The program of a process, which need not have begun.
    pub(super) fn of(process: &Remote) -> Self {
        let program = Self::at(path_of(process).unwrap_or_default().into());
        let name = program.name();
        let forbidding = |what: &str| {
            let message = format!(
                "{name} is protected: it forbids {what}, which unbury's agent needs. Turn that off for it under Exploit protection in Windows Security."
            );
            BlindSpot::severe("protected", message)
        };
        let obstacle = match platform_of(&program.binary, &name) {
            Err(spot) => Some(spot),
            _ if has_policy(process, ProcessSignaturePolicy, 0b11) => {
                Some(forbidding("libraries that Microsoft did not sign"))
            }
            _ if has_policy(process, ProcessDynamicCodePolicy, 1) => {
                Some(forbidding("changes to its code"))
            }
            _ => None,
        };
        let platform = if process.is_32_bit() {
            Platform::Windows32
        } else {
            Platform::Windows64
        };
        Program {
            platform: Some(platform),
            obstacle,
            ..program
        }
    }

    /// Whether it is built to run without a console.
    pub(super) fn has_windows(&self) -> bool {
        let subsystem = |file: ReadCache<std::fs::File>| {
            // The field is at the same place in a 64-bit header.
            let offset = ImageDosHeader::parse(&file)
                .ok()?
                .nt_headers_offset()
                .into();
            Some(
                (&file)
                    .read_at::<ImageNtHeaders32>(offset)
                    .ok()?
                    .optional_header
                    .subsystem
                    .get(LE),
            )
        };
        std::fs::File::open(&self.binary)
            .ok()
            .map(ReadCache::new)
            .and_then(subsystem)
            == Some(IMAGE_SUBSYSTEM_WINDOWS_GUI)
    }

    /// Why it did not start.
    pub(super) fn explain(&self, error: &io::Error) -> LaunchError {
        let why = match error.raw_os_error().map(|code| code as u32) {
            Some(ERROR_ELEVATION_REQUIRED) => {
                "it needs elevation; run unbury as administrator".into()
            }
            Some(ERROR_BAD_EXE_FORMAT) => {
                "it is not a Windows program; for a script, name its interpreter first".into()
            }
            _ => format!("{}; check that it starts without unbury", cause(error)),
        };
        LaunchError::CannotExecute(format!("cannot start {}: {why}", self.path.display()))
    }
}
