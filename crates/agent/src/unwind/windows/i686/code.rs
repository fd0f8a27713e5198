//! Reads the loaded modules for a trace, which may be led to any address.

use crate::os::windows::image::{Image, number};
use crate::os::windows::memory;
use crate::unwind::i686::trace::Code;
use core::cell::Cell;
use windows_sys::Win32::System::Memory::{
    MEM_IMAGE, PAGE_EXECUTE_READ, PAGE_EXECUTE_READWRITE, PAGE_EXECUTE_WRITECOPY, PAGE_READONLY,
};

const IMPORT_ADDRESSES: usize = 12;

/// Readable pages of an image, and their protection.
#[derive(Clone, Copy, Default)]
struct Run {
    start: u32,
    len: u32,
    protection: u32,
}

/// A trace goes only to a module that has a frame on the stack, and to those that it imports. So
/// none of them is unloaded meanwhile.
#[derive(Default)]
pub struct Loaded {
    /// The most recently found comes first.
    recent: [Cell<Run>; 8],
}

impl Run {
    fn is_code(&self) -> bool {
        self.protection & (PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY) != 0
    }
}

impl Loaded {
    fn run(&self, address: u32) -> Option<Run> {
        let mut recent = self.recent.iter().map(Cell::get);
        if let Some(run) = recent.find(|run| address.wrapping_sub(run.start) < run.len) {
            return Some(run);
        }
        let pages = memory::query(address as usize)?;
        if pages.Type != MEM_IMAGE || !memory::can_read(&pages) {
            return None;
        }
        let run = Run {
            start: pages.BaseAddress as u32,
            len: pages.RegionSize as u32,
            protection: pages.Protect,
        };
        let mut newer = run;
        for slot in &self.recent {
            newer = slot.replace(newer);
        }
        Some(run)
    }
}

/// # Safety
/// The bytes must be in runs that [`Loaded::run`] found.
unsafe fn slice<'a>(start: u32, end: u32) -> &'a [u8] {
    // SAFETY: those are readable while their module is loaded.
    unsafe { core::slice::from_raw_parts(start as *const u8, (end - start) as usize) }
}

impl Code for Loaded {
    fn bytes(&self, address: u32) -> &[u8] {
        let Some(run) = self.run(address) else {
            return &[];
        };
        // SAFETY: the bytes are the rest of the run.
        unsafe { slice(address, run.start + run.len) }
    }

    fn before(&self, address: u32, len: u32) -> &[u8] {
        let lowest = address.saturating_sub(len);
        let mut start = address;
        while start > lowest
            && let Some(run) = self.run(start - 1).filter(Run::is_code)
        {
            start = run.start.max(lowest);
        }
        if start == address {
            return &[];
        }
        // SAFETY: the runs that were just found cover the bytes.
        unsafe { slice(start, address) }
    }

    fn constant(&self, address: u32) -> Option<u32> {
        // MinGW leaves the addresses of imports writable.
        let is_import = || {
            let table =
                Image::at(address as usize).and_then(|image| image.directory(IMPORT_ADDRESSES));
            table.is_some_and(|table| table.as_ptr_range().contains(&(address as *const u8)))
        };
        let is_constant =
            self.run(address)?.protection & (PAGE_READONLY | PAGE_EXECUTE_READ) != 0 || is_import();
        number(self.bytes(address), 0).filter(|_| is_constant)
    }
}
