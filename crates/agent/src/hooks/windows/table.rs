//! The table of ntdll's hooked functions, and their patches.

use super::patch::{Detour, Patches};
use super::real::{COUNT, FIRST_OPTIONAL, FUNCTIONS};
use super::{heap, process, resources};
use crate::memory::Slot;
use crate::os::Image;
use crate::os::windows::others::Others;
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use windows_sys::Win32::System::LibraryLoader::GetProcAddress;

/// They are never rebuilt. Another tool that has hooked a function since may lead on to this
/// agent's hook, and hooking it again would make a loop.
static PATCHES: Slot<Patches<COUNT>> = Slot::empty();

/// Each function's name and its hook, in the order of [`super::real::Function`].
fn hooks() -> impl Iterator<Item = (&'static CStr, usize)> {
    let required: [_; FIRST_OPTIONAL] = [
        (
            c"RtlAllocateHeap",
            heap::enter_allocate as *const () as usize,
        ),
        (
            c"RtlReAllocateHeap",
            heap::enter_reallocate as *const () as usize,
        ),
        (c"RtlFreeHeap", heap::enter_free as *const () as usize),
        (c"RtlCreateHeap", heap::enter_create as *const () as usize),
        (c"RtlDestroyHeap", heap::enter_destroy as *const () as usize),
        (c"RtlExitUserProcess", process::exit as *const () as usize),
        (
            c"NtTerminateProcess",
            process::terminate as *const () as usize,
        ),
        (c"NtCreateUserProcess", process::spawn as *const () as usize),
    ];
    required.into_iter().chain(resources::all())
}

/// Call it before other threads are suspended.
pub fn prepare(ntdll: Image) -> Option<&'static Patches<COUNT>> {
    if let Some(patches) = PATCHES.get() {
        return Some(patches);
    }
    let detours = hooks().map(|(name, hook)| {
        // SAFETY: the name is a C string.
        let function = unsafe { GetProcAddress(ntdll.bias() as _, name.as_ptr().cast()) }?;
        Some(Detour {
            function: function as usize,
            hook,
        })
    });
    // SAFETY: each hook stands in for the function of its name.
    let patches = unsafe { Patches::new(ntdll, detours, FIRST_OPTIONAL) }?;
    for (real, patch) in FUNCTIONS.iter().zip(&patches.all) {
        real.store(patch.trampoline.as_ptr() as usize, Relaxed);
    }
    PATCHES.set(Some(patches));
    Some(patches)
}

/// Restores ntdll's functions.
pub fn unhook(others: &Others) {
    if let Some(patches) = PATCHES.get() {
        patches.remove(others);
    }
}
