//! Facts about running processes.

use super::handle::{narrow, own, until_nul};
use super::remote::{ASK, PARAMETERS, READ, Remote};
use super::{agent, arguments, paths, program, toolhelp};
use crate::facts::Identified;
use recording::{Origin, PeImage};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use windows_sys::Win32::Foundation::{HANDLE, LocalFree};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Threading::{OpenThread, THREAD_QUERY_LIMITED_INFORMATION};
use windows_sys::core::{s, w};

/// Where a process's parameters have its command line's length and address.
const COMMAND_LINE: u64 = 0x70;

fn units(bytes: impl IntoIterator<Item = u8>) -> Vec<u16> {
    Vec::from_iter(bytes)
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u16::from_le_bytes)
        .collect()
}

/// The name of a process's file. The list has it even for a process that cannot be opened.
fn listed_name(pid: u32) -> Option<String> {
    toolhelp::processes()
        .into_iter()
        .find_map(|(id, name)| (id == pid).then_some(name))
}

/// The name that the program gave a thread. Windows has had them since 2016.
pub fn thread_name(_pid: u32, thread: u32) -> Option<String> {
    type Describe = unsafe extern "system" fn(HANDLE, &mut *mut u16) -> i32;
    let mut text = std::ptr::null_mut();
    // SAFETY: that is the function's type. It returns a string with a NUL, which is the caller's to free.
    unsafe {
        let describe = GetProcAddress(
            GetModuleHandleW(w!("kernelbase")),
            s!("GetThreadDescription"),
        )?;
        let thread = own(OpenThread(THREAD_QUERY_LIMITED_INFORMATION, 0, thread)).ok()?;
        (std::mem::transmute::<unsafe extern "system" fn() -> isize, Describe>(describe)(
            thread.as_raw_handle(),
            &mut text,
        ) >= 0)
            .then_some(())?;
        let name = narrow(until_nul(text));
        LocalFree(text.cast());
        Some(name).filter(|name| !name.is_empty())
    }
}

/// The running process with this id.
pub fn process_of(id: u32) -> Option<u32> {
    listed_name(id).map(|_| id)
}

/// Every process but this one.
pub fn process_ids() -> impl Iterator<Item = u32> {
    toolhelp::processes()
        .into_iter()
        .map(|(pid, _)| pid)
        .filter(|pid| *pid != std::process::id())
}

/// Whether a process's file has this name or path, in any case and with or without `.exe`.
pub fn is_named(pid: u32, name: &str) -> bool {
    let path = Remote::open(pid, ASK)
        .ok()
        .and_then(|process| program::path_of(&process))
        .or_else(|| listed_name(pid));
    let plain = |path: &Path| {
        path.to_string_lossy()
            .to_lowercase()
            .trim_end_matches(".exe")
            .to_owned()
    };
    path.is_some_and(|path| match Path::new(name).components().count() {
        1 => Path::new(&path)
            .file_name()
            .is_some_and(|own| plain(own.as_ref()) == plain(name.as_ref())),
        _ => std::path::absolute(name).is_ok_and(|name| plain(&name) == plain(path.as_ref())),
    })
}

/// Whether the agent is tracking in a process.
pub fn is_tracked(pid: u32) -> bool {
    Remote::open(pid, READ).is_ok_and(|process| agent::active(&process).next().is_some())
}

/// Windows has no job control.
pub fn is_stopped(_pid: u32) -> bool {
    false
}

/// The program and the arguments of a process.
pub fn command_line(pid: u32) -> Option<Vec<String>> {
    let read = |process: Remote| {
        let string = process
            .environment_word(PARAMETERS)?
            .checked_add(COMMAND_LINE)?;
        let line = units(process.read(
            process.word(string + 8)?,
            usize::from(process.word(string)? as u16),
        )?);
        let mut words: Vec<_> = arguments::split(&line)
            .iter()
            .map(|(_, word)| narrow(word))
            .collect();
        // A service's path may have spaces and no quotes, and a parent may pass any first word.
        let path = program::path_of(&process)?;
        let stem = |path: &str| {
            Path::new(path)
                .file_stem()
                .map(|stem| stem.to_ascii_lowercase())
        };
        if words.first().is_none_or(|first| stem(first) != stem(&path)) {
            words.insert(0, path);
        }
        Some(words)
    };
    Remote::open(pid, READ)
        .ok()
        .and_then(read)
        .or_else(|| Some(vec![listed_name(pid)?]))
}

/// The path and the origin of a module in the ledger, and what a symbol server knows it by.
pub fn identify_module(
    _pid: u32,
    _: &ledger::Layout,
    record: &ledger::Module,
    _: &mut super::libraries::Libraries,
) -> Identified {
    let (path, span) = (
        paths::from_kernel(&narrow(&units(record.path.iter()))),
        record.span.get(),
    );
    let pdb = String::from_utf8_lossy(&Vec::from_iter(record.pdb.iter())).into_owned();
    Identified {
        origin: Origin::of_windows_library(&path, &paths::WINDOWS),
        path: path.into(),
        pe_image: Some(PeImage {
            size: span.end.saturating_sub(span.start) as u32,
            timestamp: Some(record.timestamp.load(Relaxed)),
            pdb: Some(pdb).filter(|pdb| !pdb.is_empty()),
        }),
    }
}

/// This machine's name.
pub fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_else(|_| "localhost".into())
}

/// Every descendant is checked in full here, so no module needs to be told apart.
pub fn is_systems(_: &ledger::Module) -> bool {
    false
}

/// No runtime's pools are recognised here.
pub fn pool_switch(_pid: u32) -> Option<&'static str> {
    None
}
