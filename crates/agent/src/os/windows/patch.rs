//! Puts jumps to the hooks at the starts of functions, and takes them out again.
//!
//! The trampolines are made once and never freed, because a thread may be in one at any time.

use super::image::Image;
use super::memory::{self, GRANULE};
use super::others::Others;
use super::real::{COUNT, FIRST_OPTIONAL, FUNCTIONS};
use super::{arch, hooks};
use crate::cpu::trampoline::{self, MAX_LEN, Trampoline};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;
use ledger::JUMP_LEN;
use windows_sys::Win32::System::LibraryLoader::GetProcAddress;
use windows_sys::Win32::System::Memory::*;

/// One hooked function. Its code is aligned, as Control Flow Guard wants its targets.
#[repr(C, align(16))]
pub struct Patch {
    pub trampoline: [u8; MAX_LEN],
    extras: arch::Extras,
    function: usize,
    original: [u8; JUMP_LEN],
    pub jump: [u8; JUMP_LEN],
    moved: [u8; JUMP_LEN],
}

/// A page near a module, which is executable and constant once it is filled in.
#[repr(C)]
pub struct Patches<const N: usize = COUNT> {
    pub all: [Patch; N],
    /// What the system's unwinder is told of each trampoline.
    table: [[u32; 3]; N],
}

static LATEST: AtomicPtr<Patches> = AtomicPtr::new(core::ptr::null_mut());

fn page_near(image: Image, len: usize) -> Option<usize> {
    let Some(reach) = arch::REACH else {
        return memory::allocate(
            0..len,
            MEM_RESERVE | MEM_COMMIT | arch::PLACEMENT,
            PAGE_READWRITE,
        );
    };
    let mut places = (GRANULE..reach).step_by(GRANULE).flat_map(|step| {
        [
            image.span().start.wrapping_sub(step),
            image
                .span()
                .end
                .next_multiple_of(GRANULE)
                .wrapping_add(step),
        ]
    });
    places.find_map(|start| {
        memory::query(start).filter(|pages| start != 0 && pages.State == MEM_FREE)?;
        memory::allocate(start..start + len, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)
    })
}

impl Patch {
    fn fill(&mut self, image: Image, function: usize, hook: usize) -> Option<()> {
        let offset = function.checked_sub(image.bias())? as u32;
        let original = image.bytes_from(offset);
        let built = Trampoline::build(original, function, self.trampoline.as_ptr() as usize)?;
        (self.function, self.original, self.trampoline, self.moved) =
            (function, *original.first_chunk()?, built.code, built.moved);
        self.jump = trampoline::jump(function, self.extras.fill(image, offset, &built, hook))?;
        Some(())
    }

    fn is(&self, bytes: [u8; JUMP_LEN]) -> bool {
        // SAFETY: neither ntdll nor the executable is ever unloaded.
        self.function != 0
            && unsafe { (self.function as *const [u8; JUMP_LEN]).read_volatile() == bytes }
    }
}

impl Patches {
    /// Call it before other threads are suspended.
    pub fn prepare(ntdll: Image) -> Option<&'static Patches> {
        // They are never rebuilt. Another tool that has hooked a function since may lead on to this
        // agent's hook, and hooking it again would make a loop.
        Self::latest().or_else(|| Self::build(ntdll))
    }

    pub fn latest() -> Option<&'static Patches> {
        // SAFETY: only `build` stores to it, and the page is never freed.
        unsafe { LATEST.load(Relaxed).as_ref() }
    }

    fn build(ntdll: Image) -> Option<&'static Patches> {
        let find = |(name, hook): (&core::ffi::CStr, usize)| {
            // SAFETY: the name is a C string.
            unsafe { GetProcAddress(ntdll.bias() as _, name.as_ptr().cast()) }
                .map(|function| (function as usize, hook))
        };
        let patches = Self::new(ntdll, hooks::all().map(find), FIRST_OPTIONAL)?;
        FUNCTIONS
            .iter()
            .zip(&patches.all)
            .for_each(|(real, patch)| real.store(patch.trampoline.as_ptr() as usize, Relaxed));
        LATEST.store(core::ptr::from_ref(patches).cast_mut(), Relaxed);
        Some(patches)
    }
}

impl<const N: usize> Patches<N> {
    /// For `functions` of `image`, each with its hook. Only the first so many are `required`.
    pub fn new(
        image: Image,
        functions: impl Iterator<Item = Option<(usize, usize)>>,
        required: usize,
    ) -> Option<&'static Self> {
        let page = page_near(image, size_of::<Self>())?;
        // SAFETY: the page is fresh, and zero is valid for every field.
        let patches = unsafe { &mut *(page as *mut Self) };
        for ((patch, pair), place) in patches.all.iter_mut().zip(functions).zip(0..) {
            if pair
                .and_then(|(function, hook)| patch.fill(image, function, hook))
                .is_none()
            {
                (place >= required).then(|| patch.function = 0)?;
            }
        }
        let trampolines = patches
            .all
            .iter()
            .map(|patch| (patch.trampoline.as_ptr() as usize, &patch.extras));
        // SAFETY: the page is complete, and stays for good.
        let ready = unsafe {
            arch::register(page, &mut patches.table, trampolines)
                && VirtualProtect(page as _, size_of::<Self>(), PAGE_EXECUTE_READ, &mut 0) != 0
        };
        ready.then_some(patches)
    }

    /// Says whether every function now leads to its hook.
    pub fn install(&self, others: &Others) -> bool {
        let to_do = || self.all.iter().filter(|patch| patch.is(patch.original));
        // A thread may have run the first instruction of a function and not the next.
        let evade = |thread: &super::others::Other| {
            let Some(address) = thread.address() else {
                return Some(());
            };
            let inside = |patch: &Patch| {
                let copy = patch
                    .moved
                    .get(address.wrapping_sub(patch.function))
                    .filter(|_| address != patch.function)?;
                Some(patch.trampoline.as_ptr() as usize + usize::from(*copy))
            };
            // SAFETY: the trampoline has a copy of the instruction, and goes on as the function does.
            to_do()
                .find_map(inside)
                .map_or(Some(()), |copy| unsafe { thread.move_to(copy) })
        };
        others.all().iter().all(|thread| evade(thread).is_some())
            // SAFETY: no thread is within these bytes, and each hook stands in for its function.
            && to_do().all(|patch| unsafe { memory::overwrite(patch.function, &patch.jump, true) })
            && self.all.iter().take(FIRST_OPTIONAL).all(|patch| patch.is(patch.jump))
    }

    /// A function that another tool has hooked over the agent's jump is left alone.
    pub fn remove(&self, _: &Others) {
        for patch in self.all.iter().filter(|patch| patch.is(patch.jump)) {
            // SAFETY: these are the function's own bytes, and a thread can only be at their start.
            unsafe { memory::overwrite(patch.function, &patch.original, true) };
        }
    }
}
