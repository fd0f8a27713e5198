//! The sites: one for each function that was found by its symbol and hooked. The recorder lists
//! those functions in the ledger, and a platform leads each to its site, as a rule by a jump at its
//! start.

#![cfg_attr(
    target_arch = "x86",
    allow(dead_code, reason = "its calling conventions are too many to hook")
)]

use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use ledger::{PATCHES, Patch, Role};

/// An allocator's code is far smaller than this, even in a debug build.
const LARGEST_ALLOCATOR: usize = 4 << 20;
/// What a site has for a function once its library is gone. Those that were never used have zero.
const VACANT: usize = 1;

/// What the agent keeps of a [`Patch`], since the ledger can be scribbled on and may go away.
pub struct Site {
    pub function: AtomicUsize,
    /// Where to call the real function.
    pub trampoline: AtomicUsize,
    /// The bytes that lead from the function's start to the site, and how many there are.
    pub jump: AtomicU64,
    pub jump_len: AtomicU32,
    role: AtomicU32,
    pub argument: AtomicU32,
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

#[inline(always)]
pub fn at(index: usize) -> Option<&'static Site> {
    SITES.get(index)
}

/// The sites that were ever used. Each has its index for good.
pub fn all() -> impl Iterator<Item = &'static Site> + Clone {
    SITES
        .iter()
        .take_while(|site| site.function.load(Relaxed) != 0)
}

impl Site {
    pub fn role(&self) -> Option<Role> {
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

    fn distance_to(&self, other: &Site) -> usize {
        other
            .function
            .load(Relaxed)
            .abs_diff(self.function.load(Relaxed))
    }

    /// How to call the function with this role in the same allocator, whose functions lie together.
    pub fn sibling(&self, role: Role) -> Option<usize> {
        let nearest = all()
            .filter(|other| other.role() == Some(role))
            .min_by_key(|other| self.distance_to(other))?;
        let is_same_allocator = self.distance_to(nearest) < LARGEST_ALLOCATOR;
        is_same_allocator.then(|| nearest.trampoline.load(Relaxed))
    }
}

pub fn of(patch: &Patch) -> Option<&'static Site> {
    all().find(|site| site.function.load(Relaxed) as u64 == patch.address.load(Relaxed))
}

/// The functions of each allocator, and of the pool. The recorder lists each one's together.
pub fn groups(patches: &[Patch]) -> impl Iterator<Item = &[Patch]> {
    let owner = |patch: &Patch| (patch.role().is_some_and(Role::is_pool), patch.library.get());
    Patch::used(patches).chunk_by(move |a, b| owner(a) == owner(b))
}

/// Takes a `step` for each patch. An allocator or a pool is hooked whole or not at all, because a
/// missed free would look like a leak.
fn for_whole_groups(patches: &[Patch], mut step: impl FnMut(&Patch) -> Option<()>) {
    for group in groups(patches) {
        // Every step is taken, so that the recorder can name the function that is missing.
        let mut has_failed = false;
        for patch in group {
            has_failed |= step(patch).is_none();
        }
        if !has_failed {
            continue;
        }
        for patch in group {
            patch.jump.store(0, Release);
            if let Some(site) = of(patch) {
                site.disable();
            }
        }
    }
}

/// Gets ready for the jumps. `locate` finds a patch's function, with whatever `build` needs to fill
/// in the trampoline and the jump of the site that has this index.
pub fn prepare<T>(
    patches: &[Patch],
    locate: impl Fn(&Patch) -> Option<(usize, T)>,
    mut build: impl FnMut(usize, T, &Site, u32) -> Option<()>,
) {
    for_whole_groups(patches, |patch| {
        let (function, location) = locate(patch)?;
        patch.address.store(function as u64, Relaxed);
        let site = match of(patch) {
            // A jump stays after a detach, and so does all that it leads to.
            Some(site) => site,
            None => {
                let is_free = |site: &Site| site.function.load(Relaxed) <= VACANT;
                let (site, index) = SITES.iter().zip(0..).find(|(site, _)| is_free(site))?;
                build(function, location, site, index)?;
                site.function.store(function, Relaxed);
                site
            }
        };
        site.argument.store(patch.argument.load(Relaxed), Relaxed);
        site.role.store(patch.role()? as u32, Relaxed);
        patch.jump_len.store(site.jump_len.load(Relaxed), Relaxed);
        patch.jump.store(site.jump.load(Relaxed), Release);
        Some(())
    });
}

/// Has the jump of each site that is ready written.
pub fn write_jumps(patches: &[Patch], write: impl Fn(&Site) -> Option<()>) {
    for_whole_groups(patches, |patch| {
        let is_ready = patch.jump.load(Relaxed) != 0;
        write(of(patch).filter(|_| is_ready)?)
    });
}
