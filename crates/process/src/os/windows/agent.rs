//! The agent's file, and the agents that a process has loaded.

use super::handle::{check, own, string_from, wide};
use super::pe::Mapped;
use super::remote::Remote;
use super::wow64;
use crate::agents::{Agents, Platform};
use crate::error::cause;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use windows_sys::Win32::Foundation::{GENERIC_WRITE, LocalFree, MAX_PATH};
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::Storage::FileSystem::*;

const FOLDER: &str = "unbury";
const PREFIX: &str = "unbury-agent-";
/// Its owner, the system and administrators may change the file. Services under other accounts,
/// restricted ones and packaged apps may load it.
const ACCESS: &str =
    "D:P(A;;FA;;;OW)(A;;FA;;;SY)(A;;FA;;;BA)(A;;0x1200a9;;;WD)(A;;0x1200a9;;;RC)(A;;0x1200a9;;;AC)";

/// The agent library, which nobody can change or move for as long as this lives.
pub struct Agent {
    pub(super) agents: Agents,
    /// As its kind of process knows it.
    pub path: PathBuf,
    _lock: File,
}

impl Agent {
    /// Puts the agent for `platform` in a file, unless that is there already.
    ///
    /// The system's unwinder is always there, so the checking mode needs nothing more.
    pub fn unpack(
        agents: Agents,
        platform: Option<Platform>,
        _with_unwinder: bool,
    ) -> io::Result<Self> {
        let bytes = agents.library(platform).map_err(io::Error::other)?;
        let is_32_bit = platform == Some(Platform::Windows32);
        let ending = if is_32_bit { "-32.dll" } else { "-64.dll" };

        let home = std::env::var_os("LOCALAPPDATA").map(PathBuf::from);
        let in_home = home.and_then(|home| unpack_in(&home.join(FOLDER), ending, bytes).ok());
        let (mut path, lock) = match in_home {
            Some(unpacked) => unpacked,
            None => {
                let folder = std::env::temp_dir().join(FOLDER);
                unpack_in(&folder, ending, bytes).map_err(|error| unwritable(&folder, &error))?
            }
        };
        if is_32_bit {
            path = wow64::unredirected(&path);
        }
        Ok(Agent {
            agents,
            path,
            _lock: lock,
        })
    }

    /// Its path in ASCII, which reads the same in every code page, if it has such a one.
    pub(super) fn ascii_path(&self) -> Option<String> {
        let path = match self.path.to_str() {
            Some(whole) if whole.is_ascii() => whole.to_owned(),
            _ => {
                // Only the folder is shortened. The file's own name is how it is recognised later.
                let folder = short_name(self.path.parent()?)?;
                let name = self.path.file_name()?.to_str()?;
                format!(r"{folder}\{name}")
            }
        };
        (path.is_ascii() && path.len() < MAX_PATH as usize).then_some(path)
    }

    /// This agent, if the process has loaded it.
    pub(super) fn in_process<'a>(&self, process: &'a Remote) -> Option<Mapped<'a>> {
        let mut modules = process.modules().into_iter();
        let (_, base) = modules.find(|(name, _)| self.path.ends_with(name))?;
        Mapped::at(process, base)
    }
}

/// The agents, of any release, that are tracking in a process.
pub fn active(process: &Remote) -> impl Iterator<Item = Mapped<'_>> {
    let modules = process.modules().into_iter();
    modules
        .filter(|(name, _)| name.starts_with(PREFIX))
        .filter_map(|(_, base)| Mapped::at(process, base))
        .filter(|agent| has_tracker(process, agent))
}

fn has_tracker(process: &Remote, agent: &Mapped) -> bool {
    let slot = agent.export("unbury_tracker");
    let tracker = slot.and_then(|slot| process.pointer(slot));
    tracker.is_some_and(|tracker| tracker != 0)
}

fn unwritable(folder: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!(
        "cannot write to {}: {}; set LOCALAPPDATA to a folder of yours",
        folder.display(),
        cause(error)
    ))
}

/// The path of a file in `folder` that has these `bytes`, and a lock on it.
fn unpack_in(folder: &Path, ending: &str, bytes: &[u8]) -> io::Result<(PathBuf, File)> {
    let name = format!("{PREFIX}{:08x}{ending}", crc32fast::hash(bytes));
    let path = std::path::absolute(folder)?.join(&name);
    if let Ok(lock) = lock_and_verify(&path, bytes) {
        return Ok((path, lock));
    }
    fs::create_dir_all(folder)?;
    remove_other_releases(folder, ending, &name)?;
    let written = write_whole(&path, bytes);
    // If that failed, another unbury may have got there first.
    match lock_and_verify(&path, bytes) {
        Ok(lock) => Ok((path, lock)),
        Err(error) => Err(written.err().unwrap_or(error)),
    }
}

/// Removes the agents of one width, but for that with `own_name` and those that are in use.
fn remove_other_releases(folder: &Path, ending: &str, own_name: &str) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten() {
        if let Some(name) = entry.file_name().to_str()
            && name.starts_with(PREFIX)
            && name.ends_with(ending)
            && name != own_name
        {
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}

/// Writes a file under another name first, so that nobody finds half of it.
fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let temporary = path.with_extension(std::process::id().to_string());
    let _ = fs::remove_file(&temporary);
    let written = create_loadable(&temporary).and_then(|mut file| file.write_all(bytes));
    let moved = written.and_then(|()| fs::rename(&temporary, path));
    if moved.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    moved
}

/// Opens a file so that others can only read it, and then checks that it has these `bytes`.
fn lock_and_verify(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut options = File::options();
    let file = options.read(true).share_mode(FILE_SHARE_READ).open(path)?;
    // One byte more shows a file that is too long.
    let most = bytes.len() as u64 + 1;
    let mut found = Vec::new();
    (&file).take(most).read_to_end(&mut found)?;
    if found != bytes {
        return Err(io::Error::other("the file was changed"));
    }
    Ok(file)
}

/// A new file with the rights of [`ACCESS`].
fn create_loadable(path: &Path) -> io::Result<File> {
    let mut attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        ..Default::default()
    };
    // SAFETY: the string ends in a NUL, and the call fills in a new descriptor.
    check(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(
            wide(ACCESS).as_ptr(),
            SDDL_REVISION_1,
            &mut attributes.lpSecurityDescriptor,
            null_mut(),
        )
    })?;
    // SAFETY: the path ends in a NUL, and the handle is new.
    let file = unsafe {
        own(CreateFileW(
            wide(path).as_ptr(),
            GENERIC_WRITE,
            FILE_SHARE_NONE,
            &attributes,
            CREATE_NEW,
            FILE_ATTRIBUTE_NORMAL,
            null_mut(),
        ))
    };
    // SAFETY: the descriptor is this function's own, and is not used again.
    unsafe { LocalFree(attributes.lpSecurityDescriptor) };
    file.map(File::from)
}

/// The form of a path with names of eight and three letters, where the volume keeps those.
fn short_name(path: &Path) -> Option<String> {
    let path = wide(path);
    // SAFETY: the path ends in a NUL, and the call is told the buffer's length.
    string_from(|buffer, len| unsafe { GetShortPathNameW(path.as_ptr(), buffer, len) })
}
