//! Leads functions to [`crate::built_in`]'s hooks.
//!
//! As a rule that takes a jump. The allocator that defines `malloc` is redirected instead, as its usual
//! functions are, so that its calls to itself cost nothing.

use super::super::arch::{self, Saved};
use super::super::memory::{self, PAGE};
use super::super::redirect::redirect;
use super::super::start::is_agent;
use super::super::{image, libraries, procfs};
use crate::built_in::{self, Site};
use crate::cpu::Caller;
use crate::cpu::trampoline::{self, MAX_LEN, Trampoline};
use core::ffi::CStr;
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{Layout, PATCHES, Patch};

type W = usize;

/// Set while a built-in allocator may be in the call that started the agent, which no hook saw.
static STARTING: AtomicBool = AtomicBool::new(false);

pub fn is_starting() -> bool {
    STARTING.load(Relaxed)
}

pub fn set_starting(starting: bool) {
    STARTING.store(starting, Relaxed);
}

/// The addresses of the code that stands near a function.
#[derive(Clone, Copy)]
struct Stub {
    trampoline: W,
    relay: W,
}

/// Each is aligned as a function is.
const STUB_LEN: W = (MAX_LEN + arch::RELAY_LEN).next_multiple_of(16);

/// Where a function is.
struct Place {
    module: Range<W>,
    len: W,
}

/// How much of what follows a function is read, for the padding that a jump may cover.
const PADDING: W = 16;

fn locate(patch: &Patch) -> Option<(W, Place)> {
    let [address, len] = patch.symbol.each_ref().map(|word| word.load(Relaxed) as W);
    let library = patch.library.get();
    if !library.is_empty() {
        return Some((
            address,
            Place {
                module: library.start as W..library.end as W,
                len,
            },
        ));
    }
    let name = patch.name.each_ref().map(|byte| byte.load(Relaxed));
    image::find_map(|image, _| {
        let (address, len) = match address {
            0 => {
                let symbol = image
                    .symbol(CStr::from_bytes_until_nul(&name).ok()?)
                    .filter(|_| !is_agent(image))?;
                (symbol.st_value as W, symbol.st_size as W)
            }
            _ => (address, len),
        };
        Some((
            image.bias().wrapping_add(address),
            Place {
                module: image.span(),
                len,
            },
        ))
    })
}

/// The `len` bytes at `start`, unless their library has been unloaded.
fn code_at(start: W, len: W) -> Option<&'static [u8]> {
    let end = start.checked_add(len)?;
    let mut pages = (start & !(PAGE - 1)..end).step_by(PAGE);
    // SAFETY: the pages were just found readable, and only the loader unmaps them, which is waiting.
    pages
        .all(memory::is_readable)
        .then(|| unsafe { core::slice::from_raw_parts(start as *const u8, len) })
}

/// A stub from the `rest` of a page, or from a new page, that a jump from `function` reaches.
fn stub_near(function: W, module: Range<W>, rest: &mut Range<W>) -> Option<Stub> {
    let reaches = |place| trampoline::jump(function, place).is_some();
    if rest.len() < STUB_LEN || !reaches(rest.start + MAX_LEN) {
        let start = memory::map_near(module, reaches)?;
        *rest = start..start + PAGE;
    }
    let start = rest.start;
    rest.start += STUB_LEN;
    Some(Stub {
        trampoline: start,
        relay: start + MAX_LEN,
    })
}

/// Builds the way from a function to its hook and back.
fn build_jump(function: W, len: W, site: &Site, stub: Stub) -> Option<()> {
    let code = code_at(function, len + PADDING).filter(|code| trampoline::has_room(code, len))?;
    let built = Trampoline::build(code, function, stub.trampoline)?;
    let (jump, jump_len) = trampoline::detour(code, function, stub.relay)?;
    // SAFETY: no thread runs this stub before the jump is written.
    unsafe { memory::write_code(stub.trampoline, &built.code)? };
    site.trampoline.store(stub.trampoline, Relaxed);
    site.jump.store(jump, Relaxed);
    site.jump_len.store(jump_len as u32, Relaxed);
    Some(())
}

/// A site that is redirected has a jump of no bytes, and the address of its relay in place of those.
fn build_redirection(function: W, site: &Site, stub: Stub) {
    site.trampoline.store(function, Relaxed);
    site.jump.store(stub.relay as u64, Relaxed);
    site.jump_len.store(0, Relaxed);
}

fn jump_of(site: &Site) -> ([u8; 8], W) {
    (
        site.jump.load(Relaxed).to_le_bytes(),
        (site.jump_len.load(Relaxed) as W).min(8),
    )
}

fn is_in_place(site: &Site) -> bool {
    let (jump, len) = jump_of(site);
    len == 0 || code_at(site.function.load(Relaxed), len) == jump.get(..len)
}

/// Hooks the functions, or if other threads are `running`, gets ready for the recorder to. No new jump
/// goes into a function that `may_be_running` otherwise.
pub fn install(
    patches: &[Patch],
    layout: &Layout,
    running: bool,
    may_be_running: impl Fn(W) -> bool,
) {
    if Patch::used(patches).is_empty() || procfs::IS_FORBIDDEN.load(Relaxed) {
        return;
    }
    built_in::sites()
        .filter(|site| !is_in_place(site))
        .for_each(Site::vacate);
    let mut page = 0..0;
    built_in::prepare(
        patches,
        locate,
        |function, Place { module, len }, site, index| {
            let stub = stub_near(function, module, &mut page)?;
            // SAFETY: no thread runs this stub before anything leads to it.
            unsafe {
                memory::write_code(stub.relay, &arch::relay(index, enter as *const () as W))?
            };
            match is_redirected(function, layout, patches) {
                true => build_redirection(function, site, stub),
                false if may_be_running(function) => return None,
                false => build_jump(function, len, site, stub)?,
            }
            Some(())
        },
    );
    if Patch::used(patches)
        .iter()
        .filter_map(built_in::site_of)
        .any(Site::is_redirected)
    {
        let running = running || may_be_running(layout.allocator.get().start as W);
        redirect_sites(running, |function, relay| (function, relay));
    }
    if !running {
        built_in::hook(patches, |site| {
            let (jump, len) = jump_of(site);
            // SAFETY: no thread is in the function, and the relay leads to a hook that stands in for it.
            let write =
                || unsafe { memory::write_code(site.function.load(Relaxed), jump.get(..len)?) };
            if is_in_place(site) { Some(()) } else { write() }
        });
    }
}

/// A pool that the user names may be in the same library, and is called from inside it too.
fn is_redirected(function: W, layout: &Layout, patches: &[Patch]) -> bool {
    let is_librarys = patches
        .first()
        .is_some_and(|patch| !patch.library.get().is_empty());
    is_librarys && layout.allocator.get().contains(&(function as u64))
}

/// Replaces one address of each redirected site with the other, as `order` has them.
#[inline(never)]
fn redirect_sites(running: bool, order: fn(W, W) -> (W, W)) {
    let mut pairs = [(0, 0); PATCHES];
    let redirected = built_in::sites().filter(|site| site.is_redirected());
    for (pair, site) in pairs.iter_mut().zip(redirected) {
        *pair = order(site.function.load(Relaxed), site.jump.load(Relaxed) as W);
    }
    redirect(&pairs, running);
}

/// Makes every site pass its calls through, and binds the redirected functions as they were.
pub fn uninstall() {
    built_in::sites().for_each(Site::disable);
    if built_in::sites().any(Site::is_redirected) {
        redirect_sites(true, |function, relay| (relay, function));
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
    // The loader takes its memory from an allocator in the executable too.
    libraries::notice(caller);
    // SAFETY: this is the program's own call, made once, with all its registers.
    built_in::dispatch(index, arguments, caller, |target| unsafe {
        arch::invoke(saved, target, caller.return_slot)
    });
}
