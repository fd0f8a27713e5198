//! Makes a process that has not begun load the agent.
//!
//! The agent becomes the executable's first import, so the loader starts it before any of the
//! program's libraries. It then puts the header back as it was.

use super::agent::Agent;
use super::handle::{check, own, wide};
use super::inject::{bytes_of, load_library};
use super::pe::Mapped;
use super::remote::{IMAGE_BASE, Remote};
use super::wow64;
use ledger::Handover;
use object::pe::*;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null_mut;
use windows_sys::Win32::Foundation::PAPCFUNC;
use windows_sys::Win32::Security::{
    GetTokenInformation, IsTokenRestricted, TOKEN_QUERY, TokenIsAppContainer,
};
use windows_sys::Win32::System::Memory::MEM_FREE;
use windows_sys::Win32::System::Threading::{OpenProcessToken, QueueUserAPC};

const DESCRIPTOR_LEN: usize = size_of::<ImageImportDescriptor>();
const MAX_IMPORTS: usize = 4096;
const GRANULE: u64 = 1 << 16;
/// An import's offset from the image must fit 31 bits.
const REACH: u64 = 1 << 31;

/// `thread` is the process's first, which is suspended.
pub fn preload(
    process: &Remote,
    thread: &OwnedHandle,
    agent: &Agent,
    handover: Handover,
) -> io::Result<()> {
    let handover = Handover {
        magic: Handover::AT_START,
        ..handover
    };
    add_import(process, agent, handover)
        .unwrap_or_else(|| queue_load(process, thread, agent, handover))
}

/// A sandboxed process may be unable to read the agent, and would not start without an import.
fn is_sandboxed(process: &Remote) -> bool {
    let (mut token, mut is_container) = (null_mut(), 0u32);
    // SAFETY: each call gets a buffer of the size that it is told, and the token is this function's own.
    unsafe {
        OpenProcessToken(process.raw(), TOKEN_QUERY, &mut token);
        own(token).map_or(true, |token| {
            GetTokenInformation(
                token.as_raw_handle(),
                TokenIsAppContainer,
                (&raw mut is_container).cast(),
                4,
                &mut 0,
            );
            is_container != 0 || IsTokenRestricted(token.as_raw_handle()) != 0
        })
    }
}

/// `None` if this way is closed and nothing was changed.
fn add_import(process: &Remote, agent: &Agent, mut handover: Handover) -> Option<io::Result<()>> {
    let (image, path) = (
        Mapped::at(process, process.environment_word(IMAGE_BASE)?)?,
        agent.ascii_path()?,
    );
    // The loader ignores a .NET program's imports. And without a table of addresses in the header,
    // it would make the new descriptors' page writable and not the old addresses'.
    let is_usual = image
        .directory(IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR)
        .is_none()
        && image.directory(IMAGE_DIRECTORY_ENTRY_IAT).is_some();
    let (old_offset, _) = image
        .directory(IMAGE_DIRECTORY_ENTRY_IMPORT)
        .filter(|_| is_usual && !is_sandboxed(process))?;
    let mut old = Vec::new();
    for address in (image.base + u64::from(old_offset)..)
        .step_by(DESCRIPTOR_LEN)
        .take(MAX_IMPORTS)
    {
        let descriptor = process.read(address, DESCRIPTOR_LEN)?;
        if descriptor[12..16] == [0; 4] {
            break;
        }
        old.extend(descriptor);
    }
    let changed = [
        IMAGE_DIRECTORY_ENTRY_IMPORT,
        IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT,
    ]
    .map(|index| image.entry_address(index));
    handover.changed = [
        [changed[0], process.word(changed[0])?],
        [changed[1], process.word(changed[1])?],
    ];

    let len = build(handover, &path, &old, 0).0.len();
    let gaps = process
        .runs(image.base + image.len)
        .take_while(|(range, _)| range.start < image.base + REACH - 2 * GRANULE);
    let mut starts = gaps
        .filter(|(_, pages)| pages.State == MEM_FREE)
        .map(|(range, _)| range.start.next_multiple_of(GRANULE));
    let start = starts.find_map(|start| process.allocate(start, len).ok())?;
    let (bytes, directory) = build(handover, &path, &old, (start - image.base) as u32);
    // Bound imports would let the loader skip the list.
    let write = || {
        process.write(start, &bytes)?;
        process.overwrite(changed[1], &[0; 8])?;
        process.overwrite(changed[0], bytemuck::bytes_of(&directory))
    };
    Some(write())
}

/// The handover and a new list of imports, for pages at this offset from the image. Also returns
/// the list's offset and length.
fn build(handover: Handover, library: &str, old: &[u8], offset: u32) -> (Vec<u8>, [u32; 2]) {
    let mut bytes = bytes_of(handover);
    let mut add = |part: &[u8]| {
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        bytes.extend(part);
        offset + (bytes.len() - part.len()) as u32
    };
    let (function, name) = (
        add(b"\0\0unbury_attach\0"),
        add(format!("{library}\0").as_bytes()),
    );
    // To a 32-bit loader, too, this is a list of one.
    let [lookups, addresses] = [(); 2].map(|()| add(bytemuck::bytes_of(&[u64::from(function), 0])));
    let list = [
        bytemuck::bytes_of(&[lookups, 0, 0, name, addresses]),
        old,
        &[0; DESCRIPTOR_LEN],
    ]
    .concat();
    let directory = [add(&list), list.len() as u32];
    (bytes, directory)
}

/// The thread runs this once the libraries have started, and before the executable does. If the
/// load fails, the program runs without the agent.
fn queue_load(
    process: &Remote,
    thread: &OwnedHandle,
    agent: &Agent,
    handover: Handover,
) -> io::Result<()> {
    process.put(&bytes_of(handover))?;
    if process.is_32_bit() {
        return wow64::load_at_start(process, thread, &agent.path);
    }
    let path = process.put(bytemuck::cast_slice(&wide(&agent.path)))?;
    // SAFETY: the function takes one pointer, and is never called in this process.
    check(unsafe {
        QueueUserAPC(
            std::mem::transmute::<u64, PAPCFUNC>(load_library()),
            thread.as_raw_handle(),
            path as usize,
        )
    } as i32)
}
