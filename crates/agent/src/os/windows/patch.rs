//! Puts jumps to the hooks at the starts of ntdll's functions, and takes them out again.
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

/// How far from ntdll the trampolines may be. A jump reaches twice as far.
const REACH: usize = 1 << 30;

/// One hooked function. Its code is aligned, as Control Flow Guard wants its targets.
#[repr(C, align(16))]
struct Patch {
    trampoline: [u8; MAX_LEN],
    extras: arch::Extras,
    function: usize,
    original: [u8; JUMP_LEN],
    jump: [u8; JUMP_LEN],
    moved: [u8; JUMP_LEN],
}

/// A page near ntdll, which is executable and constant once it is filled in.
#[repr(C)]
pub struct Patches {
    all: [Patch; COUNT],
    /// What the system's unwinder is told of each trampoline.
    table: [[u32; 3]; COUNT],
}

static LATEST: AtomicPtr<Patches> = AtomicPtr::new(core::ptr::null_mut());

fn page_near(image: Image) -> Option<usize> {
    let mut places = (GRANULE..REACH).step_by(GRANULE).flat_map(|step| {
        [image.span().start.wrapping_sub(step), image.span().end.next_multiple_of(GRANULE).wrapping_add(step)]
    });
    places.find_map(|start| {
        memory::query(start).filter(|pages| start != 0 && pages.State == MEM_FREE)?;
        memory::allocate(start..start + size_of::<Patches>(), MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)
    })
}

impl Patch {
    fn fill(&mut self, ntdll: Image, function: usize, hook: usize) -> Option<()> {
        let offset = function.checked_sub(ntdll.bias())? as u32;
        let original = ntdll.bytes_from(offset);
        let built = Trampoline::build(original, function, self.trampoline.as_ptr() as usize)?;
        (self.function, self.original, self.trampoline, self.moved) =
            (function, *original.first_chunk()?, built.code, built.moved);
        self.jump = trampoline::jump(function, self.extras.fill(ntdll, offset, &built, hook))?;
        Some(())
    }

    fn is(&self, bytes: [u8; JUMP_LEN]) -> bool {
        // SAFETY: ntdll is never unloaded.
        self.function != 0 && unsafe { (self.function as *const [u8; JUMP_LEN]).read_volatile() == bytes }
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
        let page = page_near(ntdll)?;
        // SAFETY: the page is fresh, and zero is valid for every field.
        let patches = unsafe { &mut *(page as *mut Patches) };
        for ((patch, (name, hook)), place) in patches.all.iter_mut().zip(hooks::all()).zip(0..) {
            // SAFETY: the name is a C string.
            let function = unsafe { GetProcAddress(ntdll.bias() as _, name.as_ptr().cast()) };
            if function.and_then(|function| patch.fill(ntdll, function as usize, hook)).is_none() {
                (place >= FIRST_OPTIONAL).then(|| patch.function = 0)?;
            }
        }
        let trampolines = patches.all.iter().map(|patch| (patch.trampoline.as_ptr() as usize, &patch.extras));
        // SAFETY: the page is complete, and stays for good.
        let ready = unsafe {
            arch::register(page, &mut patches.table, trampolines)
                && VirtualProtect(page as _, size_of::<Patches>(), PAGE_EXECUTE_READ, &mut 0) != 0
        };
        ready.then_some(())?;
        FUNCTIONS
            .iter()
            .zip(&patches.all)
            .for_each(|(real, patch)| real.store(patch.trampoline.as_ptr() as usize, Relaxed));
        LATEST.store(patches, Relaxed);
        Some(patches)
    }

    /// Says whether every function now leads to its hook.
    pub fn install(&self, others: &Others) -> bool {
        let to_do = || self.all.iter().filter(|patch| patch.is(patch.original));
        // A thread may have run the first instruction of a function and not the next.
        let evade = |thread: &super::others::Other| {
            let Some(address) = thread.address() else { return Some(()) };
            let inside = |patch: &Patch| {
                let copy = patch
                    .moved
                    .get(address.wrapping_sub(patch.function))
                    .filter(|_| address != patch.function)?;
                Some(patch.trampoline.as_ptr() as usize + usize::from(*copy))
            };
            // SAFETY: the trampoline has a copy of the instruction, and goes on as the function does.
            to_do().find_map(inside).map_or(Some(()), |copy| unsafe { thread.move_to(copy) })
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
