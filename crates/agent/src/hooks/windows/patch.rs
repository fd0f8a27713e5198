//! Puts jumps to the hooks at the starts of functions, and takes them out again.
//!
//! The trampolines are made once and never freed, because a thread may be in one at any time.

use super::arch::extras::{self, Extras};
use super::real::FIRST_OPTIONAL;
use crate::cpu::trampoline::{self, MAX_LEN, Trampoline};
use crate::os::Image;
use crate::os::windows::arch::PLACEMENT;
use crate::os::windows::memory::{self, GRANULE};
use crate::os::windows::others::{Other, Others};
use ledger::JUMP_LEN;
use windows_sys::Win32::System::Memory::*;

/// The address of a function, and of the hook that stands in for it.
#[derive(Clone, Copy)]
pub struct Detour {
    pub function: usize,
    pub hook: usize,
}

/// One hooked function. Its code is aligned, as Control Flow Guard wants its targets.
#[repr(C, align(16))]
pub struct Patch {
    pub trampoline: [u8; MAX_LEN],
    extras: Extras,
    /// Zero if it cannot be hooked.
    function: usize,
    original: [u8; JUMP_LEN],
    pub jump: [u8; JUMP_LEN],
    /// For each offset in the function that the jump covers, where that instruction's copy is.
    moved: [u8; JUMP_LEN],
}

/// A page near a module, which is executable and constant once it is filled in.
#[repr(C)]
pub struct Patches<const N: usize> {
    pub all: [Patch; N],
    /// What the system's unwinder is told of each trampoline.
    table: [[u32; 3]; N],
}

/// New pages, at `start` or with zero anywhere.
fn new_pages(start: usize, len: usize, placement: u32) -> Option<usize> {
    // SAFETY: it reserves.
    unsafe {
        memory::allocate(
            start..start + len,
            MEM_RESERVE | MEM_COMMIT | placement,
            PAGE_READWRITE,
        )
    }
}

fn pages_near(image: Image, len: usize) -> Option<usize> {
    let Some(reach) = extras::REACH else {
        return new_pages(0, len, PLACEMENT);
    };
    for distance in (GRANULE..reach).step_by(GRANULE) {
        let below = image.span().start.wrapping_sub(distance);
        let above = image
            .span()
            .end
            .next_multiple_of(GRANULE)
            .wrapping_add(distance);
        for start in [below, above] {
            let is_free =
                start != 0 && memory::query(start).is_some_and(|pages| pages.State == MEM_FREE);
            if is_free && let Some(pages) = new_pages(start, len, 0) {
                return Some(pages);
            }
        }
    }
    None
}

impl Patch {
    fn fill(&mut self, image: Image, Detour { function, hook }: Detour) -> Option<()> {
        let offset = function.checked_sub(image.bias())? as u32;
        let original = image.bytes_from(offset);
        let built = Trampoline::build(original, function, self.trampoline.as_ptr() as usize)?;
        self.original = *original.first_chunk()?;
        self.function = function;
        self.trampoline = built.code;
        self.moved = built.moved;
        let target = self.extras.fill(image, offset, &built, hook);
        self.jump = trampoline::jump(function, target)?;
        Some(())
    }

    fn begins_with(&self, bytes: [u8; JUMP_LEN]) -> bool {
        let start = self.function as *const [u8; JUMP_LEN];
        // SAFETY: neither ntdll nor the executable is ever unloaded.
        !start.is_null() && unsafe { start.read_volatile() } == bytes
    }

    fn is_installed(&self) -> bool {
        self.begins_with(self.jump)
    }

    /// The copy of the instruction at `address`, if the jump will cover that and not begin there.
    fn copy_of(&self, address: usize) -> Option<usize> {
        let offset = address.wrapping_sub(self.function);
        let copy = self.moved.get(offset).filter(|_| offset != 0)?;
        Some(self.trampoline.as_ptr() as usize + usize::from(*copy))
    }
}

impl<const N: usize> Patches<N> {
    /// For functions of `image`. Only the first so many are `required`.
    ///
    /// # Safety
    /// Each must be the start of a function, with a hook that the program can call in its place.
    pub unsafe fn new(
        image: Image,
        detours: impl Iterator<Item = Option<Detour>>,
        required: usize,
    ) -> Option<&'static Self> {
        let page = pages_near(image, size_of::<Self>())?;
        // SAFETY: the page is fresh, and zero is valid for every field.
        let patches = unsafe { &mut *(page as *mut Self) };
        for (index, (patch, detour)) in patches.all.iter_mut().zip(detours).enumerate() {
            if detour
                .and_then(|detour| patch.fill(image, detour))
                .is_some()
            {
                continue;
            }
            if index < required {
                return None;
            }
            patch.function = 0;
        }
        let trampolines = patches
            .all
            .iter()
            .map(|patch| (patch.trampoline.as_ptr() as usize, &patch.extras));
        // SAFETY: the page is complete, and stays for good.
        let is_ready = unsafe {
            extras::register(page, &mut patches.table, trampolines)
                && VirtualProtect(page as _, size_of::<Self>(), PAGE_EXECUTE_READ, &mut 0) != 0
        };
        is_ready.then_some(patches)
    }

    fn not_installed(&self) -> impl Iterator<Item = &Patch> {
        self.all
            .iter()
            .filter(|patch| patch.begins_with(patch.original))
    }

    /// A thread may have run the first instruction of a function and not the next. False if it has,
    /// and cannot be moved.
    fn move_out_of_the_way(&self, thread: &Other) -> bool {
        let Some(address) = thread.address() else {
            return true;
        };
        let Some(copy) = self
            .not_installed()
            .find_map(|patch| patch.copy_of(address))
        else {
            return true;
        };
        // SAFETY: the trampoline has a copy of the instruction, and goes on as the function does.
        unsafe { thread.move_to(copy) }.is_some()
    }

    /// Says whether every function that is required now leads to its hook.
    pub fn install(&self, others: &Others) -> bool {
        if !others
            .all()
            .iter()
            .all(|thread| self.move_out_of_the_way(thread))
        {
            return false;
        }
        for patch in self.not_installed() {
            // SAFETY: no thread is within these bytes, and each hook stands in for its function.
            if !unsafe { memory::overwrite(patch.function, &patch.jump, true) } {
                return false;
            }
        }
        self.all
            .iter()
            .take(FIRST_OPTIONAL)
            .all(Patch::is_installed)
    }

    /// A function that another tool has hooked over the agent's jump is left alone.
    pub fn remove(&self, _: &Others) {
        for patch in self.all.iter().filter(|patch| patch.is_installed()) {
            // SAFETY: these are the function's own bytes, and a thread can only be at their start.
            unsafe { memory::overwrite(patch.function, &patch.original, true) };
        }
    }
}
