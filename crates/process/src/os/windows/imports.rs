//! Makes a process that has not begun load the agent.
//!
//! The agent becomes the executable's first import, so the loader starts it before any of the
//! program's libraries. It then puts the header back as it was.

use super::agent::Agent;
use super::handle::{check, wide};
use super::inject::{bytes_of, load_library};
use super::pe::Mapped;
use super::remote::{IMAGE_BASE, Remote};
use super::{token, wow64};
use ledger::Handover;
use object::pe::*;
use std::io;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use windows_sys::Win32::Foundation::PAPCFUNC;
use windows_sys::Win32::System::Memory::MEM_FREE;
use windows_sys::Win32::System::Threading::QueueUserAPC;

const DESCRIPTOR_LEN: usize = size_of::<ImageImportDescriptor>();
/// Where a descriptor has the offset of its library's name. The one that ends a list has zero.
const DESCRIPTOR_NAME: Range<usize> = 12..16;
const MAX_IMPORTS: usize = 4096;
/// Allocations start at multiples of this.
const GRANULE: u64 = 1 << 16;
/// An import's offset from the image must fit 31 bits.
const REACH: u64 = 1 << 31;

/// The bytes of the pages that are added to the process: the handover, and then a list of imports.
struct Addition {
    bytes: Vec<u8>,
    /// How far above the image's base the pages are.
    offset: u32,
    /// The list's offset from that base and its length, as the header has them.
    directory: [u32; 2],
}

/// Has the process load the agent. `thread` is its first, which is suspended.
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
    match add_import(process, agent, handover) {
        Some(result) => result,
        None => queue_load(process, thread, agent, handover),
    }
}

/// `None` if this way is closed and nothing was changed.
fn add_import(process: &Remote, agent: &Agent, mut handover: Handover) -> Option<io::Result<()>> {
    let image = Mapped::at(process, process.environment_word(IMAGE_BASE)?)?;
    let path = agent.ascii_path()?;
    let (old_offset, _) = image.directory(IMAGE_DIRECTORY_ENTRY_IMPORT)?;
    if !takes_another_import(process, &image) {
        return None;
    }
    let old = read_descriptors(process, image.base + u64::from(old_offset))?;

    let imports_entry = image.entry_address(IMAGE_DIRECTORY_ENTRY_IMPORT);
    let bound_entry = image.entry_address(IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT);
    handover.changed = [
        [imports_entry, process.word(imports_entry)?],
        [bound_entry, process.word(bound_entry)?],
    ];

    // The addition's contents depend on where it goes, and its length does not.
    let len = Addition::new(handover, &path, &old, 0).bytes.len();
    let start = allocate_above(process, &image, len)?;
    let addition = Addition::new(handover, &path, &old, (start - image.base) as u32);
    let write = || {
        process.write(start, &addition.bytes)?;
        // Bound imports would let the loader skip the list.
        process.overwrite(bound_entry, &[0; size_of::<ImageDataDirectory>()])?;
        process.overwrite(imports_entry, bytemuck::bytes_of(&addition.directory))
    };
    Some(write())
}

fn takes_another_import(process: &Remote, image: &Mapped) -> bool {
    let has = |directory| image.directory(directory).is_some();
    // The loader ignores a .NET program's imports.
    let is_managed = has(IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR);
    // Without this, it would make the new descriptors' page writable and not the old addresses'.
    let has_address_table = has(IMAGE_DIRECTORY_ENTRY_IAT);
    // A sandboxed process may be unable to read the agent, and would not start without an import.
    !is_managed && has_address_table && !token::is_sandboxed(&process.handle)
}

/// The bytes of the list of imports at `start`, without the descriptor that ends it.
fn read_descriptors(process: &Remote, start: u64) -> Option<Vec<u8>> {
    let mut list = Vec::new();
    for address in (start..).step_by(DESCRIPTOR_LEN).take(MAX_IMPORTS) {
        let descriptor = process.read(address, DESCRIPTOR_LEN)?;
        if descriptor[DESCRIPTOR_NAME] == [0; 4] {
            break;
        }
        list.extend(descriptor);
    }
    Some(list)
}

/// New pages that an offset from `image` can reach.
fn allocate_above(process: &Remote, image: &Mapped, len: usize) -> Option<u64> {
    // That leaves a granule for rounding up, and one for the pages.
    let limit = image.base + REACH - 2 * GRANULE;
    for (range, pages) in process.runs(image.base + image.len) {
        if range.start >= limit {
            break;
        }
        if pages.State == MEM_FREE
            && let Ok(start) = process.allocate(range.start.next_multiple_of(GRANULE), len)
        {
            return Some(start);
        }
    }
    None
}

impl Addition {
    /// The list has one function of `library`, and then the `old` descriptors.
    fn new(handover: Handover, library: &str, old: &[u8], offset: u32) -> Self {
        let mut addition = Addition {
            bytes: bytes_of(handover),
            offset,
            directory: [0; 2],
        };
        // Two bytes before a function's name hint at its place among the exports.
        let function = addition.append(b"\0\0unbury_attach\0");
        let name = addition.append(format!("{library}\0").as_bytes());
        // To a 32-bit loader, too, this is a list of one.
        let functions = [u64::from(function), 0];
        let lookups = addition.append(bytemuck::bytes_of(&functions));
        let addresses = addition.append(bytemuck::bytes_of(&functions));
        // The zeros are for a time stamp and a chain of forwarders.
        let descriptor = [lookups, 0, 0, name, addresses];
        let list = [bytemuck::bytes_of(&descriptor), old, &[0; DESCRIPTOR_LEN]].concat();
        addition.directory = [addition.append(&list), list.len() as u32];
        addition
    }

    /// Adds `part` at a whole word, and returns its offset from the image's base.
    fn append(&mut self, part: &[u8]) -> u32 {
        let start = self.bytes.len().next_multiple_of(size_of::<u64>());
        self.bytes.resize(start, 0);
        self.bytes.extend(part);
        self.offset + start as u32
    }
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
    let queued = unsafe {
        let load = std::mem::transmute::<u64, PAPCFUNC>(load_library());
        QueueUserAPC(load, thread.as_raw_handle(), path as usize)
    };
    check(queued as i32)
}
