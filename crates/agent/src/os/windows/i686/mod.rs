//! What is special to a 32-bit process: it has few addresses to spare, and no `.pdata`.

pub mod backtrace;
mod code;
mod eh_frame;
mod frame_data;

pub use frame_data::forget as forget_images;

use super::image::{Image, base_of};
use super::{heaps, memory};
use crate::cpu::i686::decode::ends_in_call;
use crate::cpu::i686::layout::{Layout, Site};
use crate::cpu::i686::trace::{self, Code};
use crate::cpu::trampoline::Trampoline;
use crate::unwind::Rule;
use code::Loaded;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use ledger::Header;
use ledger::samples::FIRST_INTERVAL;
use windows_sys::Win32::System::Diagnostics::Debug::{CONTEXT, CONTEXT_CONTROL_X86};
use windows_sys::core::w;

/// Where a thread's environment block has its TLS slots.
pub const SLOTS: usize = 0xe10;
/// The optional header's first field, and the offset of the number of directories from the PE signature.
pub const IMAGE_MAGIC: u32 = 0x10b;
pub const DIRECTORY_COUNT: usize = 116;

/// Only so much of the section is mapped. It holds about a million and a half frames.
pub const LEDGER_LEN: usize = 32 << 20;
/// Each has a stack of at least 64 KiB.
pub const MAX_THREADS: usize = 1 << 16;
/// `MEM_TOP_DOWN`, so that the agent's memory does not cut up what the program has given back.
pub const PLACEMENT: u32 = 0x10_0000;
/// A jump reaches every address, so trampolines may be anywhere.
pub const REACH: Option<usize> = None;

/// Unless the user says otherwise, the agent takes at most this part of the address space.
const SHARE: u64 = 8;
/// The third word of a segment heap.
const SEGMENT_HEAP: u32 = 0xddee_ddee;

/// The bases of ntdll and kernel32.
static LOWEST: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

/// Fills in what the user left open, to suit the process.
pub fn adapt(header: &Header) {
    forget_images();
    LOWEST
        .iter()
        .zip([w!("ntdll"), w!("kernel32")])
        .for_each(|(base, name)| base.store(base_of(name), Relaxed));
    let addresses: u64 = if memory::query(1 << 31).is_some() {
        4 << 30
    } else {
        2 << 30
    };
    let _ = header
        .max_memory
        .compare_exchange(0, addresses / SHARE, Relaxed, Relaxed);
    // A segment heap puts blocks closer than the table's cells are. Samples may lie anywhere.
    // SAFETY: a heap's handle is the address of its header.
    if unsafe { *(heaps::process_heap() as *const u32).add(2) } == SEGMENT_HEAP
        && header
            .interval
            .compare_exchange(0, FIRST_INTERVAL, Relaxed, Relaxed)
            .is_ok()
    {
        header.interval_adapts.store(1, Relaxed);
    }
}

/// The rule for the call that has its last byte at this offset in the image.
pub fn rule(image: Image, offset: u32) -> Option<Rule> {
    let (code, address) = (Loaded::default(), image.bias() as u32 + offset + 1);
    memory::is_executable(address as usize - 1).then_some(())?;
    let follows_call = ends_in_call(code.before(address, 7));
    // Windows keeps frame pointers, also in the functions that begin a thread and never return.
    let usual = || {
        LOWEST
            .iter()
            .any(|base| base.load(Relaxed) == image.bias())
            .then_some(Layout::USUAL)
    };
    if !follows_call {
        return Some(
            Site {
                layout: usual(),
                ..Site::default()
            }
            .pack(),
        );
    }
    let traced = trace::to_return(&code, address);
    let layout = (traced
        .filter(|traced| !traced.is_guess)
        .map(|traced| traced.layout))
    .or_else(|| eh_frame::layout(image, address - 1))
    .or_else(|| trace::from_prologue(&code, address).map(|_| Layout::USUAL))
    .or_else(usual)
    .or_else(|| frame_data::layout(image, &code, address))
    .or(traced.map(|traced| traced.layout));
    Some(
        Site {
            follows_call,
            layout,
            pops: traced.map_or(0, |traced| traced.pops),
        }
        .pack(),
    )
}

/// A thread's registers.
#[derive(Clone, Copy)]
pub struct Context(pub CONTEXT);

impl Context {
    /// One that asks for the instruction's address.
    pub fn control() -> Self {
        Context(CONTEXT {
            ContextFlags: CONTEXT_CONTROL_X86,
            ..CONTEXT::default()
        })
    }

    pub fn address(&self) -> usize {
        self.0.Eip as usize
    }

    pub fn set_address(&mut self, address: usize) {
        self.0.Eip = address as u32;
    }
}

/// A trampoline needs nothing besides its code: a jump reaches the hook, and exceptions need no tables.
pub struct Extras;

impl Extras {
    pub fn fill(&mut self, _: Image, _: u32, _: &Trampoline, hook: usize) -> usize {
        hook
    }
}

/// # Safety
/// It does nothing.
pub unsafe fn register<'a>(
    _: usize,
    _: &mut [[u32; 3]],
    _: impl Iterator<Item = (usize, &'a Extras)>,
) -> bool {
    true
}

/// An executable's own functions have many calling conventions, so none is hooked. The recorder says so.
pub mod built_in {
    pub fn prepare(_: &[ledger::Patch]) {}

    pub fn hook(_: &[ledger::Patch], _: &super::super::others::Others) {}
}
