//! Puts the jumps to [`crate::built_in`]'s hooks in place.

use super::super::arch::{self, Saved};
use super::super::image::{self, Image};
use super::super::memory::{self, PAGE};
use super::super::start::is_agent;
use crate::built_in::{self, Site};
use crate::cpu::Caller;
use crate::cpu::trampoline::{self, MAX_LEN, Trampoline};
use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use ledger::Patch;

type W = usize;

/// Set while a built-in allocator may be in the call that started the agent, which no hook saw.
static STARTING: AtomicBool = AtomicBool::new(false);

pub fn is_starting() -> bool {
    STARTING.load(Relaxed)
}

pub fn set_starting(starting: bool) {
    STARTING.store(starting, Relaxed);
}

/// The code that stands near a function.
#[repr(C, align(16))]
struct Stub {
    trampoline: [u8; MAX_LEN],
    relay: [u8; arch::RELAY_LEN],
}

/// A patch's function, and its module and length.
fn locate(patch: &Patch) -> Option<(W, (Image, W))> {
    let [offset, len] = patch.symbol.each_ref().map(|word| word.load(Relaxed) as W);
    let name = patch.name.each_ref().map(|byte| byte.load(Relaxed));
    image::find_map(|image, _| match offset {
        0 => {
            let symbol =
                image.symbol(CStr::from_bytes_until_nul(&name).ok()?).filter(|_| !is_agent(image))?;
            Some((image.bias().wrapping_add(symbol.st_value as W), (image, symbol.st_size as W)))
        }
        _ => Some((image.bias().wrapping_add(offset), (image, len))),
    })
}

/// Builds the way from a function to its hook and back. `page` has room for more stubs.
fn build(
    function: W,
    (image, len): (Image, W),
    site: &Site,
    index: u32,
    page: &mut &'static mut [Stub],
) -> Option<()> {
    let code = image.bytes_from(function).filter(|code| trampoline::has_room(code, len))?;
    let reaches = |place| trampoline::jump(function, place).is_some();
    if page.first().is_none_or(|stub| !reaches(stub.relay.as_ptr() as W)) {
        let start = memory::map_near(image.span(), reaches)?;
        // SAFETY: the page is fresh and never unmapped, and zeros make a stub.
        *page = unsafe { core::slice::from_raw_parts_mut(start as *mut Stub, PAGE / size_of::<Stub>()) };
    }
    let stub = page.split_off_first_mut()?;
    let built = Trampoline::build(code, function, stub.trampoline.as_ptr() as W)?;
    let (jump, jump_len) = trampoline::detour(code, function, stub.relay.as_ptr() as W)?;
    // SAFETY: no thread runs in this page before the jumps are written.
    unsafe {
        memory::write_code(stub.trampoline.as_ptr() as W, &built.code)?;
        memory::write_code(stub.relay.as_ptr() as W, &arch::relay(index, enter as *const () as W))?;
    }
    site.trampoline.store(stub.trampoline.as_ptr() as W, Relaxed);
    site.jump.store(jump, Relaxed);
    site.jump_len.store(jump_len as u32, Relaxed);
    Some(())
}

/// Hooks the functions, or if other threads are `running`, gets ready for the recorder to.
pub fn install(patches: &[Patch], running: bool) {
    let mut page: &mut [Stub] = &mut [];
    built_in::prepare(patches, locate, |function, place, site, index| {
        build(function, place, site, index, &mut page)
    });
    if !running {
        built_in::hook(patches, |site| {
            let jump = site.jump.load(Relaxed).to_le_bytes();
            // SAFETY: this is the only thread, and the relay leads to a hook that stands in for the function.
            unsafe {
                memory::write_code(site.function.load(Relaxed), jump.get(..site.jump_len.load(Relaxed) as W)?)
            }
        });
    }
}

#[unsafe(naked)]
unsafe extern "C" fn enter() {
    arch::enter_preserving!(dispatch, super::heap::new_threw)
}

extern "C" fn dispatch(saved: &mut Saved, index: W, caller: Caller) {
    let (arguments, saved) = (saved.arguments(), core::ptr::from_mut(saved));
    if is_starting() {
        set_starting(false);
    }
    // SAFETY: this is the program's own call, made once, with all its registers.
    built_in::dispatch(index, arguments, caller, |target| unsafe {
        arch::invoke(saved, target, caller.return_slot)
    });
}
