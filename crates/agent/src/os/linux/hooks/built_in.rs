//! The hooks on functions that no loader binds: an allocator inside the executable, and the
//! program's own pools. The recorder lists them in the ledger.

use super::super::arch::{self, Saved};
use super::super::image::{self, Image};
use super::super::memory::{self, PAGE};
use super::super::real::Heap;
use super::super::start::is_agent;
use crate::call::{self, Resized};
use crate::cpu::Caller;
use crate::cpu::trampoline::{self, MAX_LEN, Trampoline};
use crate::{hot, pools};
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use ledger::{PATCHES, Patch, Role};

type W = usize;

/// A pool's function that is given more than this was not given a size.
const LARGEST_POOL_BLOCK: W = 1 << 32;

/// What the agent keeps of a patch, since the ledger can be scribbled on and may go away.
struct Site {
    patch: AtomicUsize,
    trampoline: AtomicUsize,
    jump: AtomicU64,
    jump_len: AtomicU32,
    role: AtomicU32,
    argument: AtomicU32,
}

static SITES: [Site; PATCHES] = [const {
    Site {
        patch: AtomicUsize::new(0),
        trampoline: AtomicUsize::new(0),
        jump: AtomicU64::new(0),
        jump_len: AtomicU32::new(0),
        role: AtomicU32::new(0),
        argument: AtomicU32::new(0),
    }
}; PATCHES];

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

/// A patch's module, function and length.
fn locate(patch: &Patch) -> Option<(Image, W, W)> {
    let [offset, len] = patch.symbol.each_ref().map(|word| word.load(Relaxed) as W);
    let name = patch.name.each_ref().map(|byte| byte.load(Relaxed));
    image::find_map(|image, _| match offset {
        0 => {
            let symbol =
                image.symbol(CStr::from_bytes_until_nul(&name).ok()?).filter(|_| !is_agent(image))?;
            Some((image, image.bias().wrapping_add(symbol.st_value as W), symbol.st_size as W))
        }
        _ => Some((image, image.bias().wrapping_add(offset), len)),
    })
}

/// Builds the way from a function to its hook and back. `page` has room for more stubs.
fn prepare(patch: &Patch, role: Role, page: &mut &'static mut [Stub]) -> Option<()> {
    let (image, function, len) = locate(patch)?;
    patch.address.store(function as u64, Relaxed);
    // A jump stays after a detach, and so does all that it leads to.
    let (site, index) =
        SITES.iter().zip(0..).find(|(site, _)| [function, 0].contains(&site.patch.load(Relaxed)))?;
    if site.patch.load(Relaxed) == 0 {
        let code = image.bytes_from(function).filter(|code| trampoline::has_room(code, len))?;
        if page.first().is_none_or(|stub| trampoline::jump(function, stub.relay.as_ptr() as W).is_none()) {
            let start = memory::map_near(image.span())?;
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
        site.patch.store(function, Relaxed);
    }
    site.role.store(role as u32, Relaxed);
    site.argument.store(patch.argument.load(Relaxed), Relaxed);
    patch.jump_len.store(site.jump_len.load(Relaxed), Relaxed);
    patch.jump.store(site.jump.load(Relaxed), Release);
    Some(())
}

/// Hooks the functions, or if other threads are `running`, gets ready for the recorder to. An
/// allocator is hooked whole or not at all, because a missed free would look like a leak.
pub fn install(patches: &[Patch], running: bool) {
    let mut page: &mut [Stub] = &mut [];
    SITES.iter().for_each(|site| site.role.store(0, Relaxed));
    for pool in [false, true] {
        let all = || patches.iter().map_while(|patch| Some((patch, patch.role()?)));
        let all = || all().filter(|(_, role)| role.is_pool() == pool);
        let write = |(patch, _): (&Patch, _)| {
            let (address, jump) = (patch.address.load(Relaxed), patch.jump.load(Relaxed).to_le_bytes());
            let site = SITES.iter().find(|site| site.patch.load(Relaxed) as u64 == address)?;
            // SAFETY: this is the only thread, and the relay leads to a hook that stands in for the function.
            unsafe {
                memory::write_code(site.patch.load(Relaxed), jump.get(..site.jump_len.load(Relaxed) as W)?)
            }
        };
        let is_hooked = all().filter(|(patch, role)| prepare(patch, *role, &mut page).is_none()).count() == 0
            && (running || all().try_for_each(write).is_some());
        if !is_hooked {
            all().for_each(|(patch, _)| patch.jump.store(0, Release));
            let theirs =
                |site: &&Site| Role::from_number(site.role.load(Relaxed)).map(Role::is_pool) == Some(pool);
            SITES.iter().filter(theirs).for_each(|site| site.role.store(0, Relaxed));
        }
    }
}

#[unsafe(naked)]
unsafe extern "C" fn enter() {
    arch::enter_preserving!(dispatch, super::heap::new_threw)
}

/// The place of the size among a pool function's arguments: the first, unless that is the pool.
fn guess_size(site: &Site, first: W) -> u32 {
    let place = u32::from(first >= LARGEST_POOL_BLOCK || first >= 16 * PAGE && memory::is_readable(first));
    site.argument.store(place, Relaxed);
    place
}

extern "C" fn dispatch(saved: &mut Saved, index: W, caller: Caller) {
    let Some(site) = SITES.get(index) else { crate::cpu::trap() };
    let (arguments, place) = (saved.arguments(), site.argument.load(Relaxed));
    let at = |place: u32| arguments.get(place as W).copied().unwrap_or(0);
    let (first, target, saved) = (at(0), site.trampoline.load(Relaxed), core::ptr::from_mut(saved));
    // SAFETY: this is the program's own call, made once, with all its registers.
    let real = || unsafe { arch::invoke(saved, target, caller.return_slot) };
    let array = || at(place.wrapping_sub(1)).saturating_mul(at(place));
    let resize = |size: W| call::resize(caller, first, size, || super::heap::outcome(real(), size));
    if is_starting() {
        set_starting(false);
    }
    match Role::from_number(site.role.load(Relaxed)) {
        None => _ = real(),
        Some(Role::Allocate) => _ = hot::allocate(caller, at(place), 0, (), |()| real()),
        Some(Role::AllocateArray) => _ = hot::allocate(caller, array(), W::MAX, (), |()| real()),
        Some(Role::AllocateInto) => {
            // SAFETY: the real function has just stored the block's address there.
            let stored = || if real() as i32 == 0 { unsafe { *(first as *const W) } } else { 0 };
            call::allocate(caller, at(place), 0, stored);
        }
        Some(Role::Resize) => _ = resize(at(place)),
        Some(Role::ResizeArray) => _ = resize(array()),
        Some(Role::ResizeInPlace) => {
            call::resize(caller, first, at(place), || match real() {
                usable if usable < at(place) => Resized::Failed,
                usable => Resized::To(first, usable),
            });
        }
        Some(Role::Free) if at(place) == 0 => _ = real(),
        Some(Role::Free) => _ = call::free_through(at(place), Heap, real),
        Some(Role::PoolAllocate) => {
            let place = if place == Patch::GUESS { guess_size(site, first) } else { place };
            let size = if place & Patch::FIXED == 0 { at(place) } else { (place & !Patch::FIXED) as W };
            pools::allocated(
                caller,
                if place == 0 { 0 } else { first },
                real(),
                size.min(LARGEST_POOL_BLOCK),
            );
        }
        Some(Role::PoolFree) => {
            pools::free(&if place == Patch::GUESS { [first, at(1)] } else { [at(place), 0] });
            real();
        }
        Some(Role::PoolReset) => {
            pools::reset(first);
            real();
        }
    }
}
