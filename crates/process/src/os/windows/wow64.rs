//! What is special to a 32-bit process. It has a second, 32-bit set of everything that the system
//! keeps in a process, and a 64-bit program sees the first set unless it asks.

use super::handle::{check, narrow, units, wide};
use super::paths;
use super::pe::Mapped;
use super::remote::Remote;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use windows_sys::Wdk::System::Threading::ProcessWow64Information;
use windows_sys::Win32::System::Diagnostics::Debug::{
    WOW64_CONTEXT, WOW64_CONTEXT_CONTROL, Wow64GetThreadContext, Wow64SetThreadContext,
};
use windows_sys::Win32::System::Memory::{MEM_IMAGE, PAGE_EXECUTE_READ};

/// Where the loader's data has its list of modules.
const MODULE_LIST: u64 = 0x14;
/// The offsets from a module's links to its base, to its name's length in bytes, and to the name.
const MODULE_BASE: u64 = 0x10;
const MODULE_NAME_LEN: u64 = 0x24;
const MODULE_NAME: u64 = 0x28;
/// A list that is damaged, or changing, may never come back to its head.
const MAX_MODULES: usize = 1 << 14;
/// Under Wine, a process's 32-bit environment block is in the page after the 64-bit one.
const WINE_PROCESS_BLOCK: u64 = 0x1000;
/// The distance from a thread's 64-bit environment block to its 32-bit one.
const THREAD_BLOCK: u64 = 0x2000;
/// Where the 32-bit block has its own address.
const OWN_ADDRESS: u64 = 0x18;

/// The address of the process's 32-bit environment block.
pub fn environment(process: &Remote) -> Option<u64> {
    let mut answer = [0];
    process.query(ProcessWow64Information, &mut answer)?;
    match answer {
        [0] => None,
        // Wine says only that there is one.
        [1] => Some(process.environment()? + WINE_PROCESS_BLOCK),
        [address] => Some(address),
    }
}

/// A thread's 32-bit environment block, given the block that the system names for it.
pub fn thread_environment(process: &Remote, named: u64) -> Option<u64> {
    [named + THREAD_BLOCK, named]
        .into_iter()
        .find(|block| process.pointer(block + OWN_ADDRESS) == Some(*block))
}

/// The name, in lower case, and the base of each 32-bit module.
pub fn modules(process: &Remote) -> Vec<(String, u64)> {
    let Some(loader_data) = process.loader_data().filter(|data| *data != 0) else {
        return Vec::new();
    };
    let head = loader_data + MODULE_LIST;
    let links = std::iter::successors(process.pointer(head), |link| process.pointer(*link));
    links
        .take_while(|link| *link != head)
        .take(MAX_MODULES)
        .filter_map(|link| module_at(process, link))
        .collect()
}

fn module_at(process: &Remote, link: u64) -> Option<(String, u64)> {
    let len = process.pointer(link + MODULE_NAME_LEN)? as u16;
    let text = process.pointer(link + MODULE_NAME)?;
    let name = narrow(&units(&process.read(text, len.into())?));
    let base = process.pointer(link + MODULE_BASE)?;
    Some((name.to_lowercase(), base))
}

/// These `parts` of a suspended thread's 32-bit registers.
pub fn context(thread: &OwnedHandle, parts: u32) -> io::Result<WOW64_CONTEXT> {
    let mut context = WOW64_CONTEXT {
        ContextFlags: parts,
        ..Default::default()
    };
    // SAFETY: the call fills in the struct.
    check(unsafe { Wow64GetThreadContext(thread.as_raw_handle(), &mut context) })?;
    Ok(context)
}

/// The name by which a 32-bit process finds a file. For it `System32`, where the system's own
/// account has its folders, means another folder.
pub fn unredirected(path: &Path) -> PathBuf {
    let text = path.to_string_lossy();
    let system = format!(r"{}\System32\", *paths::WINDOWS);
    match text.split_at_checked(system.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(&system) => {
            format!(r"{}\Sysnative\{rest}", *paths::WINDOWS).into()
        }
        _ => path.into(),
    }
}

/// Has a process's first thread, which has not begun, load a library before it runs the executable.
/// Only ntdll is mapped yet, so the thread gets a few instructions that call its loader.
pub fn load_at_start(process: &Remote, thread: &OwnedHandle, library: &Path) -> io::Result<()> {
    let load = find_loader(process).ok_or(io::ErrorKind::NotFound)? as u32;
    let mut context = context(thread, WOW64_CONTEXT_CONTROL)?;

    // A `UNICODE_STRING` has its length and its capacity in bytes, and then its address. The word
    // after it here is for the library's handle.
    let path = wide(library);
    let text = process.put(bytemuck::cast_slice(&path))? as u32;
    let capacity = size_of_val(&path[..]) as u32;
    let len_without_nul = capacity - 2;
    let string = [(capacity << 16) | len_without_nul, text, 0];
    let name = process.put(bytemuck::bytes_of(&string))? as u32;
    let handle = name + 8;

    let code = call_and_go_on(load, [0, 0, name, handle], context.Eip);
    let start = process.put(&code)?;
    process.protect(start, code.len(), PAGE_EXECUTE_READ)?;
    context.Eip = start as u32;
    // SAFETY: only the other process's thread changes.
    check(unsafe { Wow64SetThreadContext(thread.as_raw_handle(), &context) })
}

/// The address of the 32-bit `LdrLoadDll`, in a process that has no list of modules yet.
fn find_loader(process: &Remote) -> Option<u64> {
    for (range, pages) in process.runs(0) {
        let starts_image = pages.Type == MEM_IMAGE && pages.AllocationBase as u64 == range.start;
        if starts_image
            && let Some(image) = Mapped::at(process, range.start)
            && let Some(function) = image.export("LdrLoadDll")
        {
            return Some(function);
        }
    }
    None
}

/// Code that calls `function`, which pops its own arguments, and then goes on at `next` with the
/// registers as they were.
fn call_and_go_on(function: u32, arguments: [u32; 4], next: u32) -> Vec<u8> {
    const PUSH: u8 = 0x68;
    const PUSH_ALL: u8 = 0x60;
    const MOVE_TO_EAX: u8 = 0xb8;
    const CALL_EAX: [u8; 2] = [0xff, 0xd0];
    const POP_ALL: u8 = 0x61;
    const RETURN: u8 = 0xc3;

    let mut code = vec![PUSH];
    code.extend(next.to_le_bytes());
    code.push(PUSH_ALL);
    for argument in arguments.into_iter().rev() {
        code.push(PUSH);
        code.extend(argument.to_le_bytes());
    }
    code.push(MOVE_TO_EAX);
    code.extend(function.to_le_bytes());
    code.extend(CALL_EAX);
    code.extend([POP_ALL, RETURN]);
    code
}
