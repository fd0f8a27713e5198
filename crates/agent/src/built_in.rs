//! The hooks on functions that no loader binds: an allocator inside the executable, and the
//! program's own pools. The recorder lists them in the ledger, and a platform puts a jump at the start of each.

use crate::call::{self, Resized};
use crate::cpu::Caller;
use crate::{hot, os, pools};
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use ledger::{PATCHES, Patch, Role};

type W = usize;

/// A pool's function that is given more than this was not given a size.
const LARGEST_POOL_BLOCK: W = 1 << 31;

/// What the agent keeps of a patch, since the ledger can be scribbled on and may go away.
pub struct Site {
    pub function: AtomicUsize,
    pub trampoline: AtomicUsize,
    pub jump: AtomicU64,
    pub jump_len: AtomicU32,
    role: AtomicU32,
    argument: AtomicU32,
}

static SITES: [Site; PATCHES] = [const {
    Site {
        function: AtomicUsize::new(0),
        trampoline: AtomicUsize::new(0),
        jump: AtomicU64::new(0),
        jump_len: AtomicU32::new(0),
        role: AtomicU32::new(0),
        argument: AtomicU32::new(0),
    }
}; PATCHES];

/// Takes a `step` for each patch. An allocator or a pool is hooked whole or not at all, because a missed
/// free would look like a leak.
fn each(patches: &[Patch], mut step: impl FnMut(&Patch, Role) -> Option<()>) {
    for pool in [false, true] {
        let all = || patches.iter().map_while(|patch| Some((patch, patch.role()?)));
        let all = || all().filter(|(_, role)| role.is_pool() == pool);
        if all().filter(|(patch, role)| step(patch, *role).is_none()).count() > 0 {
            all().for_each(|(patch, _)| patch.jump.store(0, Release));
            let theirs =
                |site: &&Site| Role::from_number(site.role.load(Relaxed)).map(Role::is_pool) == Some(pool);
            SITES.iter().filter(theirs).for_each(|site| site.role.store(0, Relaxed));
        }
    }
}

/// Gets ready for the jumps. `locate` finds a patch's function, with whatever `build` needs to fill in the
/// trampoline and the jump of the site that has this index.
pub fn prepare<T>(
    patches: &[Patch],
    locate: impl Fn(&Patch) -> Option<(W, T)>,
    mut build: impl FnMut(W, T, &Site, u32) -> Option<()>,
) {
    SITES.iter().for_each(|site| site.role.store(0, Relaxed));
    each(patches, |patch, role| {
        let (function, place) = locate(patch)?;
        patch.address.store(function as u64, Relaxed);
        // A jump stays after a detach, and so does all that it leads to.
        let (site, index) =
            SITES.iter().zip(0..).find(|(site, _)| [function, 0].contains(&site.function.load(Relaxed)))?;
        if site.function.load(Relaxed) == 0 {
            build(function, place, site, index)?;
            site.function.store(function, Relaxed);
        }
        site.role.store(role as u32, Relaxed);
        site.argument.store(patch.argument.load(Relaxed), Relaxed);
        patch.jump_len.store(site.jump_len.load(Relaxed), Relaxed);
        patch.jump.store(site.jump.load(Relaxed), Release);
        Some(())
    });
}

/// Has the jump of each site that is ready written.
pub fn hook(patches: &[Patch], write: impl Fn(&Site) -> Option<()>) {
    each(patches, |patch, _| {
        let address = Some(patch.address.load(Relaxed)).filter(|_| patch.jump.load(Relaxed) != 0)?;
        write(SITES.iter().find(|site| site.function.load(Relaxed) as u64 == address)?)
    });
}

/// The place of the size among a pool function's arguments: the first, unless that is the pool.
fn guess_size(site: &Site, first: W) -> u32 {
    let place = u32::from(first >= LARGEST_POOL_BLOCK || first >= 16 * os::PAGE && os::is_readable(first));
    site.argument.store(place, Relaxed);
    place
}

/// Stands in for the function of site `index`. `invoke` makes the program's own call, to an address that
/// it is given. The result only tells a platform whether to wipe leftovers.
#[inline(always)]
pub fn dispatch(index: W, arguments: [W; 6], caller: Caller, invoke: impl Fn(W) -> W) -> W {
    let Some(site) = SITES.get(index) else { crate::cpu::trap() };
    let place = site.argument.load(Relaxed);
    let at = |place: u32| arguments.get(place as W).copied().unwrap_or(0);
    let (first, target) = (at(0), site.trampoline.load(Relaxed));
    let real = || invoke(target);
    let array = || at(place.wrapping_sub(1)).saturating_mul(at(place));
    let resize = |size: W| call::resize(caller, first, size, || Resized::of(real(), size));
    match Role::from_number(site.role.load(Relaxed)) {
        None => _ = real(),
        Some(Role::Allocate) => return hot::allocate(caller, at(place), 0, (), |()| real()),
        Some(Role::AllocateArray) => return hot::allocate(caller, array(), W::MAX, (), |()| real()),
        Some(Role::AllocateInto) => {
            // SAFETY: the real function has just stored the block's address there.
            let stored = || if real() as i32 == 0 { unsafe { *(first as *const W) } } else { 0 };
            return call::allocate(caller, at(place), 0, stored);
        }
        Some(Role::AllocatePath) if at(1) != 0 => _ = real(),
        // SAFETY: that is what the recorder knows a function of this name to return.
        Some(Role::AllocateString | Role::AllocatePath) => return unsafe { call::string(caller, real) },
        Some(Role::Resize) => return resize(at(place)),
        Some(Role::ResizeArray) => return resize(array()),
        Some(Role::ResizeInPlace) => {
            call::resize(caller, first, at(place), || match real() {
                usable if usable < at(place) => Resized::Failed,
                usable => Resized::To(first, usable),
            });
        }
        Some(Role::Free) if at(place) == 0 => _ = real(),
        Some(Role::Free) => _ = call::free_through(at(place), caller.heap(), real),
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
    0
}
