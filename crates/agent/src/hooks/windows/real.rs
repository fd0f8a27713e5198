//! The functions that the hooks forward to.

use crate::cpu::call_with;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// The hooked functions, as places in [`FUNCTIONS`].
#[derive(Clone, Copy)]
pub enum Function {
    Allocate,
    Reallocate,
    Free,
    Create,
    Destroy,
    Exit,
    Terminate,
    Spawn,
}

/// The functions from this place on are those of `resources`. A system may lack any of them.
pub const FIRST_OPTIONAL: usize = Function::Spawn as usize + 1;
/// The type of their list checks this.
pub const OPTIONAL_COUNT: usize = 33;
pub const COUNT: usize = FIRST_OPTIONAL + OPTIONAL_COUNT;

/// The trampoline of each.
pub static FUNCTIONS: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; COUNT];

impl Function {
    /// # Safety
    /// The call must be sound with these arguments.
    #[inline(always)]
    pub unsafe fn call<const N: usize>(self, arguments: [usize; N]) -> usize {
        // SAFETY: the caller vouches for the call.
        unsafe { forward(self as usize, arguments) }
    }
}

/// Calls the function in this place of [`FUNCTIONS`].
///
/// # Safety
/// The call must be sound with these arguments.
#[inline(always)]
pub unsafe fn forward<const N: usize>(place: usize, arguments: [usize; N]) -> usize {
    use core::mem::transmute;
    let function = FUNCTIONS
        .get(place)
        .map_or(0, |function| function.load(Relaxed));
    // SAFETY: a hook is installed only once it has a trampoline.
    unsafe {
        match *arguments.as_slice() {
            [a, b, c] => transmute::<usize, extern "system" fn(usize, usize, usize) -> usize>(
                function,
            )(a, b, c),
            [a, b, c, d] => transmute::<
                usize,
                extern "system" fn(usize, usize, usize, usize) -> usize,
            >(function)(a, b, c, d),
            _ => {
                let padded =
                    core::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
                call_with(function, &padded)
            }
        }
    }
}
