//! Facts about running processes.

use super::handle::{narrow, open_thread, units, until_nul};
use super::remote::{PARAMETERS, READ, Remote};
use super::{agent, arguments, paths, program, toolhelp};
use crate::facts::Identified;
use recording::{Origin, PeImage};
use std::ffi::{OsStr, OsString};
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use windows_sys::Win32::Foundation::{HANDLE, LocalFree};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Threading::THREAD_QUERY_LIMITED_INFORMATION;
use windows_sys::core::{s, w};

/// Where a process's parameters have the length of its command line in bytes, and its address.
const COMMAND_LINE_LEN: u64 = 0x70;
const COMMAND_LINE_TEXT: u64 = 0x78;

/// The name of a process's file. The list has it even for a process that cannot be opened.
fn listed_name(pid: u32) -> Option<String> {
    toolhelp::processes()
        .into_iter()
        .find_map(|(id, name)| (id == pid).then_some(name))
}

/// The name that the program gave a thread. Windows has had them since 2016.
pub fn thread_name(_pid: u32, thread: u32) -> Option<String> {
    type Unknown = unsafe extern "system" fn() -> isize;
    type Describe = unsafe extern "system" fn(HANDLE, &mut *mut u16) -> i32;
    // SAFETY: the names are constants, and that is the function's type.
    let describe = unsafe {
        let library = GetModuleHandleW(w!("kernelbase"));
        let function = GetProcAddress(library, s!("GetThreadDescription"))?;
        std::mem::transmute::<Unknown, Describe>(function)
    };
    let thread = open_thread(thread, THREAD_QUERY_LIMITED_INFORMATION).ok()?;
    let mut text = std::ptr::null_mut();
    // SAFETY: unless it fails, the call gives a string with a NUL, which is the caller's to free.
    let name = unsafe {
        if describe(thread.as_raw_handle(), &mut text) < 0 {
            return None;
        }
        let name = narrow(until_nul(text));
        LocalFree(text.cast());
        name
    };
    (!name.is_empty()).then_some(name)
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
    let Some(path) = program::path_of_id(pid).or_else(|| listed_name(pid)) else {
        return false;
    };
    let path = Path::new(&path);
    let wanted = Path::new(name);
    let is_bare_name = wanted.components().count() == 1;
    if is_bare_name {
        let own_name = path.file_name().map(Path::new);
        own_name.is_some_and(|own| comparable(own) == comparable(wanted))
    } else {
        std::path::absolute(wanted).is_ok_and(|wanted| comparable(&wanted) == comparable(path))
    }
}

/// `path` in lower case, and without `.exe`.
fn comparable(path: &Path) -> String {
    let lower = path.to_string_lossy().to_lowercase();
    lower.trim_end_matches(".exe").to_owned()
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
    read_command_line(pid).or_else(|| Some(vec![listed_name(pid)?]))
}

fn read_command_line(pid: u32) -> Option<Vec<String>> {
    let process = Remote::open(pid, READ).ok()?;
    let parameters = process.environment_word(PARAMETERS)?;
    let len = process.word(parameters.checked_add(COMMAND_LINE_LEN)?)? as u16;
    let text = process.word(parameters.checked_add(COMMAND_LINE_TEXT)?)?;
    let line = units(&process.read(text, len.into())?);
    let split = arguments::split(&line);
    let mut words: Vec<_> = split.iter().map(|word| narrow(&word.text)).collect();

    // A service's path may have spaces and no quotes, and a parent may pass any first word.
    let path = program::path_of(&process)?;
    if words.first().is_none_or(|first| stem(first) != stem(&path)) {
        words.insert(0, path);
    }
    Some(words)
}

/// A file's name in lower case, without its folder and its extension.
fn stem(path: &str) -> Option<OsString> {
    Path::new(path).file_stem().map(OsStr::to_ascii_lowercase)
}

/// The path and the origin of a module in the ledger, and what a symbol server knows it by.
pub fn identify_module(
    _pid: u32,
    _: &ledger::Layout,
    record: &ledger::Module,
    _: &mut super::libraries::Libraries,
) -> Identified {
    let kernel_path = narrow(&units(&Vec::from_iter(record.path.iter())));
    let path = paths::from_kernel(&kernel_path);
    let span = record.span.get();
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
