//! Leads the functions that were found by their symbols to [`built_in`]'s hook.
//!
//! As a rule that takes a jump. The allocator that defines `malloc` is redirected instead, as its
//! usual functions are, so that its calls to itself cost nothing.

use super::arch::{self, Saved};
use super::libraries;
use super::redirect::{Redirection, redirect};
use crate::cpu::trampoline::{self, MAX_LEN, Trampoline};
use crate::hooks::built_in;
use crate::hooks::sites::{self, Site};
use crate::os::linux::memory::{self, PAGE};
use crate::os::linux::{code, image, loader, procfs};
use crate::unwind::Caller;
use core::ffi::CStr;
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{Layout, PATCHES, Patch};

/// Each stub is aligned as a function is.
const STUB_LEN: usize = (MAX_LEN + arch::RELAY_LEN).next_multiple_of(16);
/// How much of what follows a function is read, for the padding that a jump may cover.
const PADDING: usize = 16;

/// Set while a built-in allocator may be in the call that started the agent, which no hook saw.
static IS_STARTING: AtomicBool = AtomicBool::new(false);

pub fn is_starting() -> bool {
    IS_STARTING.load(Relaxed)
}

pub fn set_starting(is_starting: bool) {
    IS_STARTING.store(is_starting, Relaxed);
}

/// The addresses of the code that stands near a function.
#[derive(Clone, Copy)]
struct Stub {
    /// Runs the instructions that the jump has replaced, and goes on in the function.
    trampoline: usize,
    /// Goes on to [`enter`] with the site's index.
    relay: usize,
}

/// The module that has a function, and the function's length.
struct Extent {
    module: Range<usize>,
    len: usize,
}

/// The address and the extent of a patch's function.
fn locate(patch: &Patch) -> Option<(usize, Extent)> {
    let [address, len] = patch
        .symbol
        .each_ref()
        .map(|word| word.load(Relaxed) as usize);
    let library = patch.library.get();
    if !library.is_empty() {
        let module = library.start as usize..library.end as usize;
        return Some((address, Extent { module, len }));
    }
    if address != 0 {
        let executable = loader::executable()?;
        let module = executable.span();
        return Some((
            executable.bias().wrapping_add(address),
            Extent { module, len },
        ));
    }
    let name = patch.name.each_ref().map(|byte| byte.load(Relaxed));
    let name = CStr::from_bytes_until_nul(&name).ok()?;
    image::find_map(|image, _| {
        let symbol = image.symbol(name).filter(|_| !loader::is_agent(image))?;
        let extent = Extent {
            module: image.span(),
            len: symbol.st_size as usize,
        };
        Some((image.bias().wrapping_add(symbol.st_value as usize), extent))
    })
}

/// The `len` bytes at `start`, unless their library has been unloaded.
fn code_at(start: usize, len: usize) -> Option<&'static [u8]> {
    let end = start.checked_add(len)?;
    let mut pages = (start & !(PAGE - 1)..end).step_by(PAGE);
    if !pages.all(memory::is_readable) {
        return None;
    }
    // SAFETY: the pages were just found readable, and only the loader unmaps them, which is
    // waiting.
    Some(unsafe { core::slice::from_raw_parts(start as *const u8, len) })
}

/// A stub from the `rest` of a page, or from a new page, that a jump from `function` reaches.
fn stub_near(function: usize, module: Range<usize>, rest: &mut Range<usize>) -> Option<Stub> {
    let reaches = |target| trampoline::jump(function, target).is_some();
    if rest.len() < STUB_LEN || !reaches(rest.start + MAX_LEN) {
        let start = code::map_near(module, reaches)?;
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
///
/// # Safety
/// The stub must be new from [`stub_near`].
unsafe fn build_jump(function: usize, len: usize, site: &Site, stub: Stub) -> Option<()> {
    let bytes =
        code_at(function, len + PADDING).filter(|bytes| trampoline::has_room(bytes, len))?;
    let built = Trampoline::build(bytes, function, stub.trampoline)?;
    let (jump, jump_len) = trampoline::detour(bytes, function, stub.relay)?;
    // SAFETY: no thread runs this stub before the jump is written.
    unsafe { code::write(stub.trampoline, &built.code)? };
    site.trampoline.store(stub.trampoline, Relaxed);
    site.jump.store(jump, Relaxed);
    site.jump_len.store(jump_len as u32, Relaxed);
    Some(())
}

/// A site that is redirected has a jump of no bytes, and the address of its relay in place of
/// those.
fn build_redirection(function: usize, site: &Site, stub: Stub) {
    site.trampoline.store(function, Relaxed);
    site.jump.store(stub.relay as u64, Relaxed);
    site.jump_len.store(0, Relaxed);
}

/// The bytes of a site's jump, and how many of them count.
fn jump_of(site: &Site) -> ([u8; 8], usize) {
    let bytes = site.jump.load(Relaxed).to_le_bytes();
    let len = site.jump_len.load(Relaxed) as usize;
    (bytes, len.min(bytes.len()))
}

fn is_in_place(site: &Site) -> bool {
    let (jump, len) = jump_of(site);
    len == 0 || code_at(site.function.load(Relaxed), len) == jump.get(..len)
}

/// Hooks the functions, or if `others_run`, gets ready for the recorder to. No new jump goes into a
/// function that `may_be_running`.
///
/// # Safety
/// Each patch must be a function of this process that does what its role says. Unless `others_run`,
/// no thread may be in any but those that `may_be_running`.
pub unsafe fn install(
    patches: &[Patch],
    layout: &Layout,
    others_run: bool,
    may_be_running: impl Fn(usize) -> bool,
) {
    if Patch::used(patches).is_empty() || procfs::IS_FORBIDDEN.load(Relaxed) {
        return;
    }
    for site in sites::all().filter(|site| !is_in_place(site)) {
        site.vacate();
    }
    let mut rest_of_page = 0..0;
    let build = |function, Extent { module, len }, site: &Site, index| {
        let stub = stub_near(function, module, &mut rest_of_page)?;
        let relay = arch::relay(index, enter as *const () as usize);
        // SAFETY: no thread runs this stub before anything leads to it.
        unsafe { code::write(stub.relay, &relay)? };
        if should_redirect(function, layout, patches) {
            build_redirection(function, site, stub);
            return Some(());
        }
        if may_be_running(function) {
            return None;
        }
        // SAFETY: the stub is new.
        unsafe { build_jump(function, len, site, stub) }
    };
    sites::prepare(patches, locate, build);
    let mut prepared = Patch::used(patches).iter().filter_map(sites::of);
    if prepared.any(Site::is_redirected) {
        let others_run = others_run || may_be_running(layout.allocator.get().start as usize);
        redirect_sites(Direction::ToHooks, others_run);
    }
    if others_run {
        return;
    }
    sites::write_jumps(patches, |site| {
        if is_in_place(site) {
            return Some(());
        }
        let (jump, len) = jump_of(site);
        // SAFETY: no thread is in the function, and the relay leads to a hook that stands in for
        // it.
        unsafe { code::write(site.function.load(Relaxed), jump.get(..len)?) }
    });
}

/// A pool that the user names may be in the same library, and is called from inside it too.
fn should_redirect(function: usize, layout: &Layout, patches: &[Patch]) -> bool {
    let is_librarys = patches
        .first()
        .is_some_and(|patch| !patch.library.get().is_empty());
    is_librarys && layout.allocator.get().contains(&(function as u64))
}

#[derive(Clone, Copy)]
enum Direction {
    ToHooks,
    Back,
}

/// It is not inlined, so that only those who need it have its array on their stack.
#[inline(never)]
fn redirect_sites(direction: Direction, others_run: bool) {
    let mut redirections = [Redirection::NONE; PATCHES];
    let redirected = sites::all().filter(|site| site.is_redirected());
    for (redirection, site) in redirections.iter_mut().zip(redirected) {
        let function = site.function.load(Relaxed);
        let relay = site.jump.load(Relaxed) as usize;
        *redirection = match direction {
            Direction::ToHooks => Redirection {
                from: function,
                to: relay,
            },
            Direction::Back => Redirection {
                from: relay,
                to: function,
            },
        };
    }
    // SAFETY: each relay leads to a hook that stands in for its function.
    unsafe { redirect(&redirections, others_run) };
}

/// Makes every site pass its calls through, and binds the redirected functions as they were.
pub fn uninstall() {
    for site in sites::all() {
        site.disable();
    }
    if sites::all().any(Site::is_redirected) {
        redirect_sites(Direction::Back, true);
    }
}

/// # Safety
/// Only a relay may jump to it.
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    arch::enter_preserving!(dispatch, super::operator_new::threw)
}

/// # Safety
/// It must be the program's own call of the function of site `index`, with the `saved` registers.
unsafe extern "C" fn dispatch(saved: &mut Saved, index: usize, caller: Caller) {
    let arguments = saved.arguments();
    let saved = core::ptr::from_mut(saved);
    if is_starting() {
        set_starting(false);
    }
    // The loader takes its memory from an allocator in the executable too.
    libraries::notice(caller);
    // SAFETY: this is the program's own call, made once, with all its registers.
    unsafe {
        let invoke = |target| arch::invoke(saved, target, caller.return_slot());
        built_in::dispatch(index, arguments, caller, invoke);
    }
}
