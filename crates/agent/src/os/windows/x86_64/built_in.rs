//! Puts the jumps to [`crate::built_in`]'s hooks in place.

use super::super::image::{self, Image};
use super::super::others::Others;
use super::super::patch::Patches;
use super::preserving::{self, Saved};
use crate::built_in::{self, Site};
use crate::cpu::{Caller, trampoline};
use crate::os::Heap;
use core::sync::atomic::Ordering::Relaxed;
use ledger::{JUMP_LEN, Patch};

type W = usize;

/// A patch's function, and its module and length. Only the executable's are known.
fn locate(patch: &Patch) -> Option<(W, (Image, W))> {
    let [offset, len] = patch.symbol.each_ref().map(|word| word.load(Relaxed) as W);
    let executable = Image::at(image::base_of(core::ptr::null())).filter(|_| offset != 0)?;
    Some((executable.bias().wrapping_add(offset), (executable, len)))
}

fn build(function: W, (image, len): (Image, W), site: &Site, index: u32) -> Option<()> {
    let code = image.bytes_from(function.wrapping_sub(image.bias()).try_into().ok()?);
    trampoline::has_room(code, len).then_some(())?;
    let patches = Patches::<1>::new(
        image,
        core::iter::once(Some((function, preserving::relay(index)))),
        1,
    )?;
    let [a, b, c, d, e] = patches.all[0].jump;
    site.trampoline
        .store(patches.all[0].trampoline.as_ptr() as W, Relaxed);
    site.jump
        .store(u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]), Relaxed);
    site.jump_len.store(JUMP_LEN as u32, Relaxed);
    Some(())
}

/// Call it before other threads are suspended.
pub fn prepare(patches: &[Patch]) {
    built_in::sites().for_each(Site::disable);
    built_in::prepare(patches, locate, build);
}

pub fn hook(patches: &[Patch], others: &Others) {
    built_in::hook(patches, |site| {
        // SAFETY: `build` stored the address of the first field of these, which are never freed.
        let own = unsafe { (site.trampoline.load(Relaxed) as *const Patches<1>).as_ref() };
        own?.install(others).then_some(())
    });
}

pub extern "system" fn dispatch(
    saved: &mut Saved,
    index: W,
    return_slot: W,
    frame_pointer: W,
) -> W {
    let caller = Caller {
        return_slot,
        frame_pointer,
        heap: Heap::NONE,
    };
    let ([a, b, c, d], saved) = (saved.arguments(), core::ptr::from_mut(saved));
    // SAFETY: a function with fewer arguments has its caller's frame there.
    let arguments = unsafe { [a, b, c, d, caller.argument(4), caller.argument(5)] };
    // SAFETY: this is the program's own call, made once, with all its registers.
    built_in::dispatch(index, arguments, caller, |target| unsafe {
        preserving::invoke(saved, target, return_slot)
    })
}
