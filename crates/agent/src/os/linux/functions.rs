//! Functions of the C library that the agent calls by their addresses, and not by their names.

use core::sync::atomic::AtomicUsize;

/// The C library's own `clock_gettime`. A preloaded one may allocate, or fake the time.
pub static CLOCK_GETTIME: AtomicUsize = AtomicUsize::new(0);
/// `_dl_find_object`, or zero before glibc 2.35.
pub static FIND_OBJECT: AtomicUsize = AtomicUsize::new(0);
/// The C library's `exit`.
pub static EXIT: AtomicUsize = AtomicUsize::new(0);
/// The `malloc` that the program would have had without the agent.
pub static MALLOC: AtomicUsize = AtomicUsize::new(0);

/// Calls a C function whose arguments and result are integers or pointers.
///
/// # Safety
/// `function` must be such a function, and the call must be sound with these arguments.
#[inline(always)]
pub unsafe fn call<const N: usize>(function: usize, arguments: [usize; N]) -> usize {
    use core::mem::transmute;
    type Nullary = extern "C" fn() -> usize;
    type Unary = extern "C" fn(usize) -> usize;
    type Binary = extern "C" fn(usize, usize) -> usize;
    type Longest = extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;
    // SAFETY: the caller vouches for the function. A function ignores surplus arguments.
    unsafe {
        // The short forms spare the hooks on `malloc` and `free` the zeroing of registers.
        match *arguments.as_slice() {
            [] => transmute::<usize, Nullary>(function)(),
            [a] => transmute::<usize, Unary>(function)(a),
            [a, b] => transmute::<usize, Binary>(function)(a, b),
            _ => {
                let at = |index: usize| arguments.get(index).copied().unwrap_or(0);
                transmute::<usize, Longest>(function)(at(0), at(1), at(2), at(3), at(4), at(5))
            }
        }
    }
}
