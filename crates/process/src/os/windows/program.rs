//! Finds a program as the command prompt would, and sees what stands in the way of watching it.

use super::handle::string_from;
use super::paths;
use super::remote::{ASK, Remote};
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
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use windows_sys::Wdk::System::Threading::ProcessBasicInformation;
use windows_sys::Win32::Foundation::{ERROR_BAD_EXE_FORMAT, ERROR_ELEVATION_REQUIRED};
use windows_sys::Win32::System::Threading::*;

const EXTENSIONS: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];
const SHELLS: [&str; 5] = ["cmd", "powershell", "pwsh", "bash", "sh"];

/// The bits of the signature policy that admit only Microsoft's libraries, or only the Store's.
const SIGNED_ONLY: u32 = 0b11;
/// The bit of the policy on dynamic code that prohibits it.
const NO_DYNAMIC_CODE: u32 = 1;

/// The files that `name` may stand for, in the order in which the command prompt tries them.
fn candidates(name: &OsStr) -> Vec<PathBuf> {
    // The empty path is the current folder.
    let mut folders = vec![PathBuf::new()];
    let is_bare = Path::new(name).components().count() == 1;
    if is_bare && let Some(path) = std::env::var_os("PATH") {
        folders.extend(std::env::split_paths(&path));
    }
    let mut names = Vec::new();
    if Path::new(name).extension().is_some() {
        names.push(name.to_owned());
    }
    for extension in EXTENSIONS {
        names.push(OsString::from_iter([name, extension.as_ref()]));
    }
    let mut files = Vec::new();
    for folder in folders {
        files.extend(names.iter().map(|name| folder.join(name)));
    }
    files
}

/// Whether `part` of a file's name is there, and is one of `names` in any case.
fn is_among(part: Option<&OsStr>, names: &[&str]) -> bool {
    part.is_some_and(|part| names.iter().any(|name| part.eq_ignore_ascii_case(name)))
}

/// The program that runs scripts.
fn interpreter() -> PathBuf {
    match std::env::var_os("ComSpec") {
        Some(path) => path.into(),
        None => Path::new(&*paths::WINDOWS).join(r"System32\cmd.exe"),
    }
}

/// What a program's file says of itself.
struct Headers {
    /// The fields that are read from this are at the same places in a 64-bit header.
    nt: ImageNtHeaders32,
    /// Whether it is a .NET program with a 32-bit header, which may run at either width.
    is_managed: bool,
}

impl Headers {
    fn read(path: &Path) -> Option<Self> {
        let file = ReadCache::new(File::open(path).ok()?);
        let dos = ImageDosHeader::parse(&file).ok()?;
        let mut offset = dos.nt_headers_offset().into();
        let nt = *(&file).read_at::<ImageNtHeaders32>(offset).ok()?;
        let parsed = ImageNtHeaders32::parse(&file, &mut offset);
        let is_managed = parsed.is_ok_and(|(_, directories)| {
            let runtime = directories.get(IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR);
            runtime.is_some()
        });
        Some(Headers { nt, is_managed })
    }
}

fn other_processor(name: &str) -> BlindSpot {
    let message = format!(
        "{name} is not an x86 program, and unbury watches only those. Build it for x64 or x86."
    );
    BlindSpot::severe("unsupported_processor", message)
}

fn protected(name: &str, forbidden: &str) -> BlindSpot {
    let message = format!(
        "{name} is protected: it forbids {forbidden}, which unbury's agent needs. \
         Turn that off for it under Exploit protection in Windows Security."
    );
    BlindSpot::severe("protected", message)
}

/// The platform of a program's file, or an error if it is for another processor. A .NET one may run
/// as any.
fn platform_of(path: &Path, name: &str) -> Result<Option<Platform>, BlindSpot> {
    let Some(headers) = Headers::read(path).filter(|headers| !headers.is_managed) else {
        return Ok(None);
    };
    match headers.nt.file_header.machine.get(LE) {
        IMAGE_FILE_MACHINE_AMD64 => Ok(Some(Platform::Windows64)),
        IMAGE_FILE_MACHINE_I386 => Ok(Some(Platform::Windows32)),
        _ => Err(other_processor(name)),
    }
}

/// Why a process that runs `program` cannot take the agent.
fn obstacle_of(process: &Remote, program: &Program) -> Option<BlindSpot> {
    let name = program.name();
    if let Err(obstacle) = platform_of(&program.binary, &name) {
        return Some(obstacle);
    }
    if has_policy(process, ProcessSignaturePolicy, SIGNED_ONLY) {
        return Some(protected(&name, "libraries that Microsoft did not sign"));
    }
    if has_policy(process, ProcessDynamicCodePolicy, NO_DYNAMIC_CODE) {
        return Some(protected(&name, "changes to its code"));
    }
    None
}

/// Whether Windows keeps even administrators out of the process.
pub fn is_protected(process: &Remote) -> bool {
    const IS_PROTECTED: u64 = 1;
    // A `PROCESS_EXTENDED_BASIC_INFORMATION` starts with its own size, and ends with flags.
    let mut extended = [0u64; 8];
    extended[0] = size_of_val(&extended) as u64;
    let answer = process.query(ProcessBasicInformation, &mut extended);
    let [.., flags] = extended;
    answer.is_some() && flags & IS_PROTECTED != 0
}

/// Whether any of these bits is set in one of the process's mitigation policies.
fn has_policy(process: &Remote, policy: PROCESS_MITIGATION_POLICY, bits: u32) -> bool {
    let mut flags = 0u32;
    // SAFETY: each of the policies asked for is one word of flags.
    unsafe { GetProcessMitigationPolicy(process.raw(), policy, (&raw mut flags).cast(), 4) };
    flags & bits != 0
}

/// The path of a process's file.
pub fn path_of(process: &Remote) -> Option<String> {
    string_from(|buffer, mut len| {
        // SAFETY: the call is told the buffer's length.
        let found = unsafe { QueryFullProcessImageNameW(process.raw(), 0, buffer, &mut len) };
        if found == 0 { 0 } else { len }
    })
}

/// The same for the process with this id, if it can be opened.
pub fn path_of_id(pid: u32) -> Option<String> {
    path_of(&Remote::open(pid, ASK).ok()?)
}

impl Program {
    /// The same program, since no emulator is seen through here.
    pub fn with_arguments(self, _: &[OsString]) -> Self {
        self
    }

    /// Searches for a program as a shell would.
    pub fn find(name: &OsStr) -> Result<Self, LaunchError> {
        let path = candidates(name)
            .into_iter()
            .find(|path| path.is_file())
            .and_then(|path| std::path::absolute(path).ok());
        let path = path.ok_or_else(|| {
            LaunchError::NotFound(format!(
                "{}: no such program in this folder or on PATH; check the name",
                name.display()
            ))
        })?;
        let binary = if is_among(path.extension(), &["bat", "cmd"]) {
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
        let is_shell = is_among(binary.file_stem(), &SHELLS);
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
        let obstacle = obstacle_of(process, &program);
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
        let headers = Headers::read(&self.binary);
        let subsystem = headers.map(|headers| headers.nt.optional_header.subsystem.get(LE));
        subsystem == Some(IMAGE_SUBSYSTEM_WINDOWS_GUI)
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
