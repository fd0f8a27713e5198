//! The functions that the hooks forward to.

use crate::os::linux::functions;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// Room for every hook. The table checks that.
const CAPACITY: usize = 160;

/// The real function behind each entry of [`super::table::HOOKS`], or zero.
pub static FUNCTIONS: [AtomicUsize; CAPACITY] = [const { AtomicUsize::new(0) }; CAPACITY];

/// Calls the real function behind hook number `F`. By then any hook has tried to start the agent.
///
/// # Safety
/// The call must be sound with these arguments.
#[inline(always)]
pub unsafe fn forward<const F: usize, const N: usize>(arguments: [usize; N]) -> usize {
    // SAFETY: the address was looked up by the hook's own name, and a hook whose function is
    // missing is never bound.
    unsafe { functions::call(FUNCTIONS[F].load(Relaxed), arguments) }
}
