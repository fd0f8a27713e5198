//! What differs between processors, and between their calling conventions.

#[cfg(all(target_arch = "x86_64", not(windows)))]
mod system_v;
#[cfg(all(target_arch = "x86_64", not(windows)))]
pub use system_v::*;

#[cfg(all(target_arch = "x86_64", windows))]
mod win64;
#[cfg(all(target_arch = "x86_64", windows))]
pub use win64::*;

#[cfg(target_arch = "x86_64")]
pub mod trampoline;

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod x86;
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
pub use x86::*;

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(any(target_arch = "x86", all(test, target_arch = "x86_64")))]
pub mod i686;
#[cfg(target_arch = "x86")]
mod win32;
#[cfg(target_arch = "x86")]
pub use {i686::trampoline, win32::*};

/// The bytes of a pointer.
pub const WORD: usize = size_of::<usize>();

/// A walk that takes the common one's place, for a processor whose code has no unwind tables.
pub const OWN_WALK: Option<Follow> = {
    #[cfg(target_arch = "x86")]
    let own = Some(i686::walk::follow as Follow);
    #[cfg(not(target_arch = "x86"))]
    let own = None;
    own
};

/// Fills in frames from a count on, and returns the stack's root. `None` means that it is broken.
type Follow = fn(
    &mut crate::unwind::Reader,
    &crate::tracker::Tracker,
    &[crate::memory::Local<u64>],
    &mut usize,
) -> Option<u32>;

impl Caller {
    #[inline(always)]
    pub fn return_address(self) -> usize {
        // SAFETY: the hook has not returned yet, so its return address is still in its slot.
        unsafe { *(self.return_slot as *const usize) }
    }
}
