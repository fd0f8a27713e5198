//! The functions that the hooks forward to.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

pub use super::heaps::Heap;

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

pub const COUNT: usize = Function::Spawn as usize + 1;

/// The trampoline of each.
pub static FUNCTIONS: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; COUNT];

type W = usize;

impl Function {
    /// # Safety
    /// The call must be sound with these arguments.
    #[inline(always)]
    pub unsafe fn call<const N: usize>(self, arguments: [W; N]) -> W {
        use core::mem::transmute;
        let function = FUNCTIONS[self as usize].load(Relaxed);
        let at = |index: usize| arguments.get(index).copied().unwrap_or(0);
        // SAFETY: a hook is installed only once it has a trampoline, and a function ignores surplus
        // arguments.
        unsafe {
            match *arguments.as_slice() {
                [a, b, c] => transmute::<W, extern "system" fn(W, W, W) -> W>(function)(a, b, c),
                [a, b, c, d] => transmute::<W, extern "system" fn(W, W, W, W) -> W>(function)(a, b, c, d),
                _ => transmute::<W, extern "system" fn(W, W, W, W, W, W, W, W, W, W, W) -> W>(function)(
                    at(0),
                    at(1),
                    at(2),
                    at(3),
                    at(4),
                    at(5),
                    at(6),
                    at(7),
                    at(8),
                    at(9),
                    at(10),
                ),
            }
        }
    }
}
