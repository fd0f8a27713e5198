//! The system's lists of processes, threads and modules.

use super::handle::{narrow, own};
use std::io::ErrorKind;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Diagnostics::ToolHelp::*;

/// How often a list of modules is asked for. One that changes meanwhile fails, with any of several
/// errors.
const ATTEMPTS: usize = 20;

/// A function that fills in the first or the next entry of a snapshot, and returns zero at the end.
type Step<Entry> = unsafe extern "system" fn(HANDLE, *mut Entry) -> i32;

/// The id and the file's name of each process.
pub fn processes() -> Vec<(u32, String)> {
    running()
        .map(|entry| (entry.th32ProcessID, narrow(&entry.szExeFile)))
        .collect()
}

/// The id of each process, and of the one that started it.
pub fn parents() -> Vec<(u32, u32)> {
    running()
        .map(|entry| (entry.th32ProcessID, entry.th32ParentProcessID))
        .collect()
}

pub fn thread_ids(pid: u32) -> Vec<u32> {
    let blank = THREADENTRY32 {
        dwSize: size_of::<THREADENTRY32>() as u32,
        ..Default::default()
    };
    // SAFETY: the entry states its own size.
    let entries = unsafe { list(TH32CS_SNAPTHREAD, 0, blank, Thread32First, Thread32Next) };
    entries
        .iter()
        .filter(|entry| entry.th32OwnerProcessID == pid)
        .map(|entry| entry.th32ThreadID)
        .collect()
}

/// The name, in lower case, and the base of each of a process's modules.
pub fn modules(pid: u32) -> Vec<(String, u64)> {
    // Zero would mean this process.
    if pid == 0 {
        return Vec::new();
    }
    let blank = MODULEENTRY32W {
        dwSize: size_of::<MODULEENTRY32W>() as u32,
        ..Default::default()
    };
    // SAFETY: the entry states its own size.
    let entries = unsafe { list(TH32CS_SNAPMODULE, pid, blank, Module32FirstW, Module32NextW) };
    let mut modules = Vec::new();
    for entry in entries {
        let name = narrow(&entry.szModule).to_lowercase();
        modules.push((name, entry.modBaseAddr as u64));
    }
    modules
}

/// The processes that have threads. A scan's copy has none.
fn running() -> impl Iterator<Item = PROCESSENTRY32W> {
    let blank = PROCESSENTRY32W {
        dwSize: size_of::<PROCESSENTRY32W>() as u32,
        ..Default::default()
    };
    let kind = TH32CS_SNAPPROCESS;
    // SAFETY: the entry states its own size.
    let entries = unsafe { list(kind, 0, blank, Process32FirstW, Process32NextW) };
    entries.into_iter().filter(|entry| entry.cntThreads > 0)
}

/// Takes a snapshot, and reads all its entries. There are none if it cannot be taken.
///
/// # Safety
/// `entry` must state its own size, which is how much `first` and `next` write.
unsafe fn list<Entry: Copy>(
    kind: u32,
    pid: u32,
    mut entry: Entry,
    first: Step<Entry>,
    next: Step<Entry>,
) -> Vec<Entry> {
    let mut entries = Vec::new();
    let Some(snapshot) = take_snapshot(kind, pid) else {
        return entries;
    };
    let mut step = first;
    // SAFETY: the snapshot is open, and the caller vouches for the entry.
    while unsafe { step(snapshot.as_raw_handle(), &mut entry) } != 0 {
        entries.push(entry);
        step = next;
    }
    entries
}

fn take_snapshot(kind: u32, pid: u32) -> Option<OwnedHandle> {
    for _ in 0..ATTEMPTS {
        // SAFETY: the call returns a new handle or an error.
        match unsafe { own(CreateToolhelp32Snapshot(kind, pid)) } {
            Ok(snapshot) => return Some(snapshot),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return None,
            Err(_) => {}
        }
    }
    None
}
