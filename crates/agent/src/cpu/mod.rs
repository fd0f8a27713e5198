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

impl Caller {
    #[inline(always)]
    pub fn return_address(self) -> usize {
        // SAFETY: the hook has not returned yet, so its return address is still in its slot.
        unsafe { *(self.return_slot as *const usize) }
    }
}
