//! Leads the functions that were found by their symbols to [`crate::hooks::built_in`]'s hook.

use super::preserving;
use crate::cpu::trampoline;
use crate::hooks::sites::{self, Site};
use crate::hooks::windows::patch::{Detour, Patches};
use crate::os::windows::image::{self, Image};
use crate::os::windows::others::Others;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{JUMP_LEN, Patch};

/// The module that has a function, and the function's length.
struct Extent {
    image: Image,
    len: usize,
}

/// The address and the extent of a patch's function. Only the executable's are known.
fn locate(patch: &Patch) -> Option<(usize, Extent)> {
    let [offset, len] = patch
        .symbol
        .each_ref()
        .map(|word| word.load(Relaxed) as usize);
    let image = Image::at(image::base_of(core::ptr::null())).filter(|_| offset != 0)?;
    Some((image.bias().wrapping_add(offset), Extent { image, len }))
}

/// # Safety
/// `function` must be the start of the function that site `index` is for.
unsafe fn build(
    function: usize,
    Extent { image, len }: Extent,
    site: &Site,
    index: u32,
) -> Option<()> {
    let offset = function.wrapping_sub(image.bias()).try_into().ok()?;
    if !trampoline::has_room(image.bytes_from(offset), len) {
        return None;
    }
    let detour = Detour {
        function,
        hook: preserving::relay(index),
    };
    // SAFETY: the relay leads to a hook that stands in for the site's function.
    let [patch] = &unsafe { Patches::<1>::new(image, core::iter::once(Some(detour)), 1) }?.all;
    let [a, b, c, d, e] = patch.jump;
    site.trampoline
        .store(patch.trampoline.as_ptr() as usize, Relaxed);
    site.jump
        .store(u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]), Relaxed);
    site.jump_len.store(JUMP_LEN as u32, Relaxed);
    Some(())
}

/// Call it before other threads are suspended.
///
/// # Safety
/// Each patch must be a function of the executable that does what its role says.
pub unsafe fn prepare(patches: &[Patch]) {
    for site in sites::all() {
        site.disable();
    }
    // SAFETY: the caller vouches for the functions.
    sites::prepare(patches, locate, |function, extent, site, index| unsafe {
        build(function, extent, site, index)
    });
}

/// # Safety
/// [`prepare`] must have made the sites of these patches.
pub unsafe fn write(patches: &[Patch], others: &Others) {
    sites::write_jumps(patches, |site| {
        // SAFETY: `build` stored the address of the first field of these, which are never freed.
        let own = unsafe { (site.trampoline.load(Relaxed) as *const Patches<1>).as_ref() }?;
        own.install(others).then_some(())
    });
}
