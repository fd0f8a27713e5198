//! The system's lists of processes, threads and modules.

use super::handle::{narrow, own};
use std::os::windows::io::AsRawHandle;
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Diagnostics::ToolHelp::*;

/// How often a list of modules is asked for. One that changes meanwhile fails, with any of several errors.
const ATTEMPTS: usize = 20;

/// Takes a snapshot, and reads it with `step`, which is told whether the entry is the first.
fn list<E: Copy>(
    kind: u32,
    pid: u32,
    mut entry: E,
    step: impl Fn(HANDLE, &mut E, bool) -> i32,
) -> Vec<E> {
    // SAFETY: the call returns a new handle or an error.
    let attempts = std::iter::repeat_with(|| unsafe { own(CreateToolhelp32Snapshot(kind, pid)) });
    let is_final = |result: &std::io::Result<_>| {
        !result
            .as_ref()
            .is_err_and(|error| error.kind() != std::io::ErrorKind::PermissionDenied)
    };
    let Some(Ok(snapshot)) = attempts.take(ATTEMPTS).find(is_final) else {
        return Vec::new();
    };
    (0..)
        .map_while(|index| {
            (step(snapshot.as_raw_handle(), &mut entry, index == 0) != 0).then_some(entry)
        })
        .collect()
}

/// The processes that have threads. A scan's copy has none.
fn running() -> impl Iterator<Item = PROCESSENTRY32W> {
    let blank = PROCESSENTRY32W {
        dwSize: size_of::<PROCESSENTRY32W>() as u32,
        ..Default::default()
    };
    // SAFETY: the entry states its own size.
    let step = |snapshot, entry: &mut _, first| unsafe {
        if first {
            Process32FirstW(snapshot, entry)
        } else {
            Process32NextW(snapshot, entry)
        }
    };
    list(TH32CS_SNAPPROCESS, 0, blank, step)
        .into_iter()
        .filter(|entry| entry.cntThreads > 0)
}

/// The id and the file's name of each.
pub fn processes() -> Vec<(u32, String)> {
    running()
        .map(|entry| (entry.th32ProcessID, narrow(&entry.szExeFile)))
        .collect()
}

/// The id of each, and of the one that started it.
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
    let step = |snapshot, entry: &mut _, first| unsafe {
        if first {
            Thread32First(snapshot, entry)
        } else {
            Thread32Next(snapshot, entry)
        }
    };
    let entries = list(TH32CS_SNAPTHREAD, 0, blank, step);
    entries
        .iter()
        .filter(|entry| entry.th32OwnerProcessID == pid)
        .map(|entry| entry.th32ThreadID)
        .collect()
}

/// The name, in lower case, and the base of each of a process's modules.
pub fn modules(pid: u32) -> Vec<(String, u64)> {
    let blank = MODULEENTRY32W {
        dwSize: size_of::<MODULEENTRY32W>() as u32,
        ..Default::default()
    };
    // SAFETY: the entry states its own size.
    let step = |snapshot, entry: &mut _, first| unsafe {
        if first {
            Module32FirstW(snapshot, entry)
        } else {
            Module32NextW(snapshot, entry)
        }
    };
    // Zero would mean this process.
    let entries = if pid == 0 {
        Vec::new()
    } else {
        list(TH32CS_SNAPMODULE, pid, blank, step)
    };
    entries
        .iter()
        .map(|entry| {
            (
                narrow(&entry.szModule).to_lowercase(),
                entry.modBaseAddr as u64,
            )
        })
        .collect()
}
