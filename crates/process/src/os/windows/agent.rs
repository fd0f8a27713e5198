//! The agent's file, and the agents that a process has loaded.

use super::handle::{check, own, string_from, wide};
use super::pe::Mapped;
use super::remote::Remote;
use super::wow64;
use crate::agents::{Agents, Platform};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use windows_sys::Win32::Foundation::{GENERIC_WRITE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::Storage::FileSystem::*;

const PREFIX: &str = "unbury-agent-";
const ENDINGS: [&str; 2] = ["-64.dll", "-32.dll"];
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

fn create_loadable(path: &Path) -> io::Result<File> {
    let mut attributes = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        ..Default::default()
    };
    // SAFETY: the strings end in NULs, the descriptor is freed after its only use, and the handle is new.
    unsafe {
        let descriptor = &mut attributes.lpSecurityDescriptor;
        check(ConvertStringSecurityDescriptorToSecurityDescriptorW(
            wide(ACCESS).as_ptr(),
            SDDL_REVISION_1,
            descriptor,
            null_mut(),
        ))?;
        let file = own(CreateFileW(
            wide(path).as_ptr(),
            GENERIC_WRITE,
            0,
            &attributes,
            CREATE_NEW,
            FILE_ATTRIBUTE_NORMAL,
            null_mut(),
        ));
        LocalFree(attributes.lpSecurityDescriptor);
        file.map(File::from)
    }
}

impl Agent {
    /// The system's unwinder is always there, so the checking mode needs nothing more.
    pub fn unpack(
        agents: Agents,
        platform: Option<Platform>,
        _with_unwinder: bool,
    ) -> io::Result<Self> {
        let bytes = agents.library(platform).map_err(io::Error::other)?;
        let is_32_bit = platform == Some(Platform::Windows32);
        let homes = std::env::var_os("LOCALAPPDATA")
            .map(PathBuf::from)
            .into_iter()
            .chain([std::env::temp_dir()]);
        let mut failure = io::Error::other("no folder");
        for folder in homes.map(|home| home.join("unbury")) {
            match Self::unpack_in(&folder, ENDINGS[usize::from(is_32_bit)], bytes) {
                Ok((path, _lock)) => {
                    return Ok(Agent {
                        agents,
                        path: if is_32_bit {
                            wow64::unredirected(&path)
                        } else {
                            path
                        },
                        _lock,
                    });
                }
                Err(error) => {
                    let (folder, cause) = (folder.display(), crate::error::cause(&error));
                    failure = io::Error::other(format!(
                        "cannot write to {folder}: {cause}; set LOCALAPPDATA to a folder of yours"
                    ));
                }
            }
        }
        Err(failure)
    }

    fn unpack_in(folder: &Path, ending: &str, bytes: &[u8]) -> io::Result<(PathBuf, File)> {
        let path = std::path::absolute(folder)?
            .join(format!("{PREFIX}{:08x}{ending}", crc32fast::hash(bytes)));
        Self::verify(&path, bytes).or_else(|_| {
            std::fs::create_dir_all(folder)?;
            // Other releases' agents go, unless they are in use.
            let files = std::fs::read_dir(folder)?
                .flatten()
                .map(|entry| entry.file_name());
            let is_agent = |name: &str| name.starts_with(PREFIX) && name.ends_with(ending);
            files
                .filter(|name| {
                    name.to_str().is_some_and(is_agent) && path.file_name() != Some(name)
                })
                .for_each(|name| _ = std::fs::remove_file(folder.join(name)));
            let temporary = path.with_extension(std::process::id().to_string());
            let _ = std::fs::remove_file(&temporary);
            let written = create_loadable(&temporary).and_then(|mut file| file.write_all(bytes));
            let moved = written
                .and_then(|()| std::fs::rename(&temporary, &path))
                .inspect_err(|_| _ = std::fs::remove_file(&temporary));
            // Another unbury may have got there first.
            Self::verify(&path, bytes).map_err(|error| moved.err().unwrap_or(error))
        })
    }

    fn verify(path: &Path, bytes: &[u8]) -> io::Result<(PathBuf, File)> {
        let (file, mut found) = (
            File::options()
                .read(true)
                .share_mode(FILE_SHARE_READ)
                .open(path)?,
            Vec::new(),
        );
        (&file)
            .take(bytes.len() as u64 + 1)
            .read_to_end(&mut found)?;
        (found == bytes)
            .then(|| (path.into(), file))
            .ok_or_else(|| io::Error::other("the file was changed"))
    }

    /// Its path in ASCII, which reads the same in every code page, if it has such a one.
    pub(super) fn ascii_path(&self) -> Option<String> {
        let short = |folder: &Path| {
            // SAFETY: the path ends in a NUL, and the call is told the buffer's length.
            string_from(|buffer, len| unsafe {
                GetShortPathNameW(wide(folder).as_ptr(), buffer, len)
            })
        };
        let whole = self
            .path
            .to_str()
            .filter(|path| path.is_ascii())
            .map(String::from);
        // The file's own name is how it is recognised later.
        let path = whole.or_else(|| {
            Some(format!(
                "{}\\{}",
                short(self.path.parent()?)?,
                self.path.file_name()?.to_str()?
            ))
        });
        path.filter(|path| path.is_ascii() && path.len() < 260)
    }

    /// This agent, if the process has loaded it.
    pub(super) fn in_process<'a>(&self, process: &'a Remote) -> Option<Mapped<'a>> {
        let (_, base) = process
            .modules()
            .into_iter()
            .find(|(name, _)| self.path.ends_with(name))?;
        Mapped::at(process, base)
    }
}

/// The agents, of any release, that are tracking in a process.
pub fn active(process: &Remote) -> impl Iterator<Item = Mapped<'_>> {
    let loaded = process
        .modules()
        .into_iter()
        .filter(|(name, _)| name.starts_with(PREFIX));
    let has_tracker = |agent: &Mapped| {
        agent
            .export("unbury_tracker")
            .and_then(|slot| process.pointer(slot))
            .is_some_and(|tracker| tracker != 0)
    };
    loaded
        .filter_map(|(_, base)| Mapped::at(process, base))
        .filter(has_tracker)
}
