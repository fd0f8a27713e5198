//! What is special to a 32-bit process. It has a second, 32-bit set of everything that the system keeps
//! in a process, and a 64-bit program sees the first set unless it asks.

use super::handle::{check, narrow, wide};
use super::paths;
use super::pe::Mapped;
use super::remote::Remote;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessWow64Information};
use windows_sys::Win32::System::Diagnostics::Debug::{
    WOW64_CONTEXT, WOW64_CONTEXT_CONTROL, WOW64_CONTEXT_EXTENDED_REGISTERS, WOW64_CONTEXT_INTEGER,
    Wow64GetThreadContext, Wow64SetThreadContext,
};
use windows_sys::Win32::System::Memory::{MEM_IMAGE, PAGE_EXECUTE_READ};

/// Offsets in the loader's data: of its list of modules, and from an entry's links to its base and its name.
const MODULE_LIST: u64 = 0x14;
const MODULE_BASE: u64 = 0x10;
const MODULE_NAME: u64 = 0x24;
const MAX_MODULES: usize = 1 << 14;
/// Where a context's extended registers have the eight vector registers.
const VECTORS: std::ops::Range<usize> = 160..288;
/// The distance from a thread's 64-bit environment block to its 32-bit one.
const THREAD_BLOCK: u64 = 0x2000;
/// Where the 32-bit block has its own address.
const OWN_ADDRESS: u64 = 0x18;

/// The address of the process's 32-bit environment block.
pub fn environment(process: &Remote) -> Option<u64> {
    let mut address = 0u64;
    // SAFETY: the answer is one word.
    let status = unsafe {
        NtQueryInformationProcess(
            process.raw(),
            ProcessWow64Information,
            (&raw mut address).cast(),
            8,
            null_mut(),
        )
    };
    match address {
        _ if status != 0 || address == 0 => None,
        // Wine says only that there is one. It is in the page after the other.
        1 => Some(process.environment()? + 0x1000),
        _ => Some(address),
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
    let Some(head) = process
        .loader_data()
        .filter(|data| *data != 0)
        .map(|data| data + MODULE_LIST)
    else {
        return Vec::new();
    };
    let links = std::iter::successors(process.pointer(head), |link| process.pointer(*link));
    let module = |link: u64| {
        let (len, text) = (
            process.pointer(link + MODULE_NAME)? as u16,
            process.pointer(link + MODULE_NAME + 4)?,
        );
        let units = Vec::from_iter(
            process
                .read(text, len.into())?
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(u16::from_le_bytes),
        );
        Some((
            narrow(&units).to_lowercase(),
            process.pointer(link + MODULE_BASE)?,
        ))
    };
    links
        .take_while(|link| *link != head)
        .take(MAX_MODULES)
        .filter_map(module)
        .collect()
}

fn context(thread: &OwnedHandle, parts: u32) -> io::Result<WOW64_CONTEXT> {
    let mut context = WOW64_CONTEXT {
        ContextFlags: parts,
        ..Default::default()
    };
    // SAFETY: the call fills in the struct.
    check(unsafe { Wow64GetThreadContext(thread.as_raw_handle(), &mut context) }).map(|()| context)
}

/// A suspended thread's stack pointer, and its registers that may hold pointers.
pub fn registers(thread: &OwnedHandle) -> Option<(u64, Vec<u64>)> {
    let WOW64_CONTEXT {
        Eax,
        Ecx,
        Edx,
        Ebx,
        Esp,
        Ebp,
        Esi,
        Edi,
        ExtendedRegisters: extended,
        ..
    } = context(
        thread,
        WOW64_CONTEXT_CONTROL | WOW64_CONTEXT_INTEGER | WOW64_CONTEXT_EXTENDED_REGISTERS,
    )
    .ok()?;
    let vectors = extended[VECTORS]
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u32::from_le_bytes);
    Some((
        Esp.into(),
        [Eax, Ecx, Edx, Ebx, Ebp, Esi, Edi]
            .into_iter()
            .chain(vectors)
            .map(u64::from)
            .collect(),
    ))
}

/// The name by which a 32-bit process finds a file. For it `System32`, where the system's own account
/// has its folders, means another folder.
pub fn unredirected(path: &Path) -> PathBuf {
    let (text, system) = (
        path.to_string_lossy(),
        format!(r"{}\System32\", *paths::WINDOWS),
    );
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
    let images = process.runs(0).filter(|(range, pages)| {
        pages.Type == MEM_IMAGE && pages.AllocationBase as u64 == range.start
    });
    let load = images
        .filter_map(|(range, _)| Mapped::at(process, range.start))
        .find_map(|image| image.export("LdrLoadDll"));
    let (load, mut context) = (
        load.ok_or(io::ErrorKind::NotFound)? as u32,
        context(thread, WOW64_CONTEXT_CONTROL)?,
    );
    // A `UNICODE_STRING`, and a word for the library's handle.
    let path = wide(library);
    let (text, len) = (
        process.put(bytemuck::cast_slice(&path))? as u32,
        2 * path.len() as u32,
    );
    let name = process.put(bytemuck::bytes_of(&[len << 16 | (len - 2), text, 0]))? as u32;
    let with = |opcode: u8, operand: u32| [&[opcode][..], &operand.to_le_bytes()].concat();
    let push = |value: u32| with(0x68, value);
    // push the start; pushad; push the four arguments; mov eax, load; call eax; popad; ret
    let arguments = [name + 8, name, 0, 0].map(push).concat();
    let code = [
        push(context.Eip),
        vec![0x60],
        arguments,
        with(0xb8, load),
        vec![0xff, 0xd0, 0x61, 0xc3],
    ]
    .concat();
    let start = process.put(&code)?;
    process.protect(start, code.len(), PAGE_EXECUTE_READ)?;
    context.Eip = start as u32;
    // SAFETY: only the other process's thread changes.
    check(unsafe { Wow64SetThreadContext(thread.as_raw_handle(), &context) })
}
