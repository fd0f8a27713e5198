//! The hooks on functions that are found by their symbols: those of an allocator inside the executable
//! or a library, and the program's own pools. The recorder lists them in the ledger, and a platform leads
//! each to its hook, as a rule by a jump at its start.

use crate::call::{self, Resized};
use crate::cpu::Caller;
use crate::{bulk, hot, os, pools};
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use ledger::{PATCHES, Patch, Role};

type W = usize;

/// A pool's function that is given more than this was not given a size.
const LARGEST_POOL_BLOCK: W = 1 << 31;
/// An allocator's code is far smaller than this, even in a debug build.
const LARGEST_ALLOCATOR: W = 4 << 20;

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

/// What a site has for a function once its library is gone. Those that were never used have zero.
const VACANT: W = 1;

/// The sites that were ever used. Each has its index for good.
pub fn sites() -> impl Iterator<Item = &'static Site> + Clone {
    SITES
        .iter()
        .take_while(|site| site.function.load(Relaxed) != 0)
}

impl Site {
    fn role(&self) -> Option<Role> {
        Role::from_number(self.role.load(Relaxed))
    }

    /// Makes it pass every call through.
    pub fn disable(&self) {
        self.role.store(Role::Unused as u32, Relaxed);
    }

    /// Lets another function have it. No call may lead to it any more.
    #[cfg_attr(
        windows,
        allow(dead_code, reason = "only the executable has sites there")
    )]
    pub fn vacate(&self) {
        self.disable();
        self.jump_len.store(0, Relaxed);
        self.function.store(VACANT, Relaxed);
    }

    /// Whether the loader's bindings lead to it, and no jump.
    #[cfg_attr(
        windows,
        allow(dead_code, reason = "only the executable has sites there")
    )]
    pub fn is_redirected(&self) -> bool {
        self.function.load(Relaxed) > VACANT && self.jump_len.load(Relaxed) == 0
    }

    /// How to call the function with this role in the same allocator, whose functions lie together.
    fn sibling(&self, role: Role) -> Option<W> {
        let distance = |other: &&Site| {
            other
                .function
                .load(Relaxed)
                .abs_diff(self.function.load(Relaxed))
        };
        let nearest = sites()
            .filter(|other| other.role() == Some(role))
            .min_by_key(distance)?;
        (distance(&nearest) < LARGEST_ALLOCATOR).then(|| nearest.trampoline.load(Relaxed))
    }
}

pub fn site_of(patch: &Patch) -> Option<&'static Site> {
    sites().find(|site| site.function.load(Relaxed) as u64 == patch.address.load(Relaxed))
}

/// The functions of each allocator, and of the pool. The recorder lists each one's together.
pub fn groups(patches: &[Patch]) -> impl Iterator<Item = &[Patch]> {
    let owner = |patch: &Patch| (patch.role().is_some_and(Role::is_pool), patch.library.get());
    Patch::used(patches).chunk_by(move |a, b| owner(a) == owner(b))
}

/// Takes a `step` for each patch. An allocator or a pool is hooked whole or not at all, because a missed
/// free would look like a leak.
fn each(patches: &[Patch], mut step: impl FnMut(&Patch) -> Option<()>) {
    for group in groups(patches) {
        // Every step is taken, so that the recorder can name the function that is missing.
        if group.iter().filter(|patch| step(patch).is_none()).count() > 0 {
            group.iter().for_each(|patch| patch.jump.store(0, Release));
            group.iter().filter_map(site_of).for_each(Site::disable);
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
    each(patches, |patch| {
        let (function, place) = locate(patch)?;
        patch.address.store(function as u64, Relaxed);
        // A jump stays after a detach, and so does all that it leads to.
        let unused = || {
            let (site, index) = SITES
                .iter()
                .zip(0..)
                .find(|(site, _)| site.function.load(Relaxed) <= VACANT)?;
            build(function, place, site, index)?;
            site.function.store(function, Relaxed);
            Some(site)
        };
        let site = site_of(patch).or_else(unused)?;
        site.argument.store(patch.argument.load(Relaxed), Relaxed);
        site.role.store(patch.role()? as u32, Relaxed);
        patch.jump_len.store(site.jump_len.load(Relaxed), Relaxed);
        patch.jump.store(site.jump.load(Relaxed), Release);
        Some(())
    });
}

/// Has the jump of each site that is ready written.
pub fn hook(patches: &[Patch], write: impl Fn(&Site) -> Option<()>) {
    each(patches, |patch| {
        write(site_of(patch).filter(|_| patch.jump.load(Relaxed) != 0)?)
    });
}

/// The place of the size among a pool function's arguments: the first, unless that is the pool.
fn guess_size(site: &Site, first: W) -> u32 {
    let place =
        u32::from(first >= LARGEST_POOL_BLOCK || first >= 16 * os::PAGE && os::is_readable(first));
    site.argument.store(place, Relaxed);
    place
}

/// Stands in for the function of site `index`. `invoke` makes the program's own call, to an address that
/// it is given. The result only tells a platform whether to wipe leftovers.
#[inline(always)]
pub fn dispatch(index: W, arguments: [W; 6], caller: Caller, invoke: impl Fn(W) -> W) -> W {
    let Some(site) = SITES.get(index) else {
        crate::cpu::trap()
    };
    let place = site.argument.load(Relaxed);
    let at = |place: u32| arguments.get(place as W).copied().unwrap_or(0);
    let (first, target) = (at(0), site.trampoline.load(Relaxed));
    // What an allocator calls is not the program's doing. What a pool calls is.
    let real = || call::unseen(|| invoke(target));
    let before = |steps: u32| at(place.wrapping_sub(steps));
    let after = at(place.wrapping_add(1));
    let array = || before(1).saturating_mul(at(place));
    let resize = |old: W, size: W| call::resize(caller, old, size, || Resized::of(real(), size));
    let resize_or_keep = || {
        call::resize(caller, before(1), at(place), || {
            Resized::or_kept(real(), at(place))
        })
    };
    // SAFETY: the functions that this is for take the place of a block's address first.
    let stored = || unsafe { *(first as *const W) };
    let real_into = || if real() as i32 == 0 { stored() } else { 0 };
    match site.role() {
        None | Some(Role::Unused | Role::VisitHeap) => _ = invoke(target),
        Some(Role::Internal | Role::NumbersOfName) => _ = real(),
        Some(Role::Allocate) => return hot::allocate(caller, at(place), 0, (), |()| real()),
        Some(Role::AllocateInArena) => {
            return bulk::note_arena(call::allocate(caller, at(place), 0, real), after);
        }
        Some(Role::AllocateArray) => {
            return hot::allocate(caller, array(), W::MAX, (), |()| real());
        }
        Some(Role::AllocateInto) => return call::allocate(caller, at(place), 0, real_into),
        Some(Role::AllocatePath) if after != 0 => _ = real(),
        Some(Role::AllocateString | Role::AllocatePath) => {
            // SAFETY: that is what the recorder knows a function of this name to return.
            return unsafe { call::string::<u8>(caller, real) };
        }
        // SAFETY: as above.
        Some(Role::AllocateWideString) => return unsafe { call::string::<u16>(caller, real) },
        // SAFETY: as above.
        Some(Role::AllocateStringInto) => return unsafe { call::string::<u8>(caller, real_into) },
        Some(Role::Resize) => return resize(before(1), at(place)),
        Some(Role::ResizeOrKeep) => return resize_or_keep(),
        Some(Role::ResizeInArena) => return bulk::note_arena(resize_or_keep(), after),
        Some(Role::ResizeOrFree) => {
            let resized = |address| {
                if address == 0 {
                    Resized::Freed
                } else {
                    Resized::To(address, at(place))
                }
            };
            return call::resize(caller, before(1), at(place), || resized(real()));
        }
        Some(Role::ResizeArray) => return resize(before(2), array()),
        // The function only reports that mistake.
        Some(Role::ResizeArrayInto) if first == 0 => _ = real(),
        Some(Role::ResizeArrayInto) => {
            return call::resize(caller, stored(), array(), || {
                Resized::or_kept(real_into(), array())
            });
        }
        Some(Role::ResizeInPlace) => {
            call::resize(caller, first, at(place), || match real() {
                usable if usable < at(place) => Resized::Failed,
                usable => Resized::To(first, usable),
            });
        }
        Some(Role::Free) if at(place) == 0 => _ = real(),
        Some(Role::Free) => _ = call::free_through(at(place), caller.heap(), real),
        Some(Role::DestroyHeap) => {
            // SAFETY: the program is about to destroy that heap.
            unsafe { bulk::destroy_heap(first, site.sibling(Role::VisitHeap)) };
            real();
        }
        Some(Role::ControlByName) => {
            // SAFETY: the real function is about to read the same name.
            unsafe { bulk::control_by_name(first) };
            real();
        }
        Some(Role::ControlByNumbers) => {
            if let Some(translate) = site.sibling(Role::NumbersOfName) {
                // SAFETY: the real function is about to read the same numbers.
                unsafe { bulk::control_by_numbers(first, at(1), translate) };
            }
            real();
        }
        Some(Role::PoolAllocate) => {
            let place = if place == Patch::GUESS {
                guess_size(site, first)
            } else {
                place
            };
            let size = if place & Patch::FIXED == 0 {
                at(place)
            } else {
                (place & !Patch::FIXED) as W
            };
            pools::allocated(
                caller,
                if place == 0 { 0 } else { first },
                invoke(target),
                size.min(LARGEST_POOL_BLOCK),
            );
        }
        Some(Role::PoolFree) => {
            pools::free(&if place == Patch::GUESS {
                [first, at(1)]
            } else {
                [at(place), 0]
            });
            invoke(target);
        }
        Some(Role::PoolReset) => {
            pools::reset(first);
            invoke(target);
        }
    }
    0
}
