//! A 32-bit process, which has no `.pdata`. Its rules come from the best of several sources.

pub mod backtrace;
mod code;
mod eh_frame;
mod frame_data;

pub use frame_data::forget as forget_images;

use crate::cpu::i686::decode::{LONGEST_CALL, ends_in_call};
use crate::os::windows::image::base_of;
use crate::os::{self, Image};
use crate::unwind::i686::layout::{Layout, Site};
use crate::unwind::i686::trace::{self, Code};
use crate::unwind::rule::Rule;
use code::Loaded;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use ledger::Header;
use windows_sys::core::w;

/// The bases of the system's two lowest libraries.
static NTDLL: AtomicUsize = AtomicUsize::new(0);
static KERNEL32: AtomicUsize = AtomicUsize::new(0);

/// Gets ready for a new tracking.
pub fn begin() {
    forget_images();
    NTDLL.store(base_of(w!("ntdll")), Relaxed);
    KERNEL32.store(base_of(w!("kernel32")), Relaxed);
}

/// Windows keeps frame pointers, also in the functions that begin a thread and never return.
fn system_layout(image: Image) -> Option<Layout> {
    let is_systems = image.bias() == NTDLL.load(Relaxed) || image.bias() == KERNEL32.load(Relaxed);
    is_systems.then_some(Layout::USUAL)
}

/// The rule for the call that has its last byte at `address` in `image`.
pub fn rule_in_image(image: Image, address: usize, header: &Header) -> Rule {
    if !os::is_executable(address) {
        return Rule::UNKNOWN;
    }
    let code = Loaded::default();
    let return_address = address as u32 + 1;
    if !ends_in_call(code.before(return_address, LONGEST_CALL as u32)) {
        let site = Site {
            layout: system_layout(image),
            ..Site::default()
        };
        return site.pack();
    }
    let traced = trace::to_return(&code, return_address);
    let surely_traced = traced.filter(|traced| !traced.is_guess);
    // Asking the recorder makes the program wait, so only a guess comes after that.
    let layout = surely_traced
        .map(|traced| traced.layout)
        .or_else(|| eh_frame::layout(image, address as u32))
        .or_else(|| trace::from_prologue(&code, return_address).map(|_| Layout::USUAL))
        .or_else(|| system_layout(image))
        .or_else(|| frame_data::layout(header, image, &code, return_address))
        .or(traced.map(|traced| traced.layout));
    let site = Site {
        follows_call: true,
        layout,
        pops: traced.map_or(0, |traced| traced.pops),
    };
    site.pack()
}
