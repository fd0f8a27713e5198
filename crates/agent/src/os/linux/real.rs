//! The functions that the hooks forward to.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// The real function behind each entry of [`super::hooks::HOOKS`], or zero.
pub static FUNCTIONS: [AtomicUsize; super::hooks::COUNT] =
    [const { AtomicUsize::new(0) }; super::hooks::COUNT];
/// The C library's own `clock_gettime`. A preloaded one may allocate, or fake the time.
pub static CLOCK_GETTIME: AtomicUsize = AtomicUsize::new(0);
/// `_dl_find_object`, or zero before glibc 2.35.
pub static FIND_OBJECT: AtomicUsize = AtomicUsize::new(0);
/// The allocator's `malloc_usable_size`, after a late attach.
pub static USABLE_SIZE: AtomicUsize = AtomicUsize::new(0);
/// The C library's `exit`.
pub static EXIT: AtomicUsize = AtomicUsize::new(0);
/// `pthread_attr_init`, `pthread_attr_getdetachstate` and `pthread_attr_getstacksize`, if the program
/// has threads.
pub static THREAD_ATTRIBUTES: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];
/// `_Unwind_Backtrace`, `_Unwind_GetIPInfo` and `_Unwind_GetCFA`, in the checking mode.
pub static UNWINDER: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

/// Calls a C function whose arguments and result are integers or pointers.
///
/// # Safety
/// `function` must be such a function, and the call must be sound with these arguments.
#[inline(always)]
pub unsafe fn call<const N: usize>(function: usize, arguments: [usize; N]) -> usize {
    use core::mem::transmute;
    type W = usize;
    // SAFETY: the caller vouches for the function. A function ignores surplus arguments.
    unsafe {
        match *arguments.as_slice() {
            [] => transmute::<W, extern "C" fn() -> W>(function)(),
            [a] => transmute::<W, extern "C" fn(W) -> W>(function)(a),
            [a, b] => transmute::<W, extern "C" fn(W, W) -> W>(function)(a, b),
            _ => {
                let at = |index: usize| arguments.get(index).copied().unwrap_or(0);
                transmute::<W, extern "C" fn(W, W, W, W, W, W) -> W>(function)(
                    at(0),
                    at(1),
                    at(2),
                    at(3),
                    at(4),
                    at(5),
                )
            }
        }
    }
}

/// Calls the real function behind hook number `F`. By then any hook has tried to start the agent.
///
/// # Safety
/// The call must be sound with these arguments.
#[inline(always)]
pub unsafe fn forward<const F: usize, const N: usize>(arguments: [usize; N]) -> usize {
    // SAFETY: the address was looked up by the hook's own name, and a hook whose function is
    // missing is never bound.
    unsafe { call(FUNCTIONS[F].load(Relaxed), arguments) }
}

/// The allocator's only heap.
#[derive(Clone, Copy)]
pub struct Heap;

impl Heap {
    pub const MANY: bool = false;

    #[inline(always)]
    pub fn id(self) -> u16 {
        0
    }

    /// The size of a block that the program is about to free, or zero if that cannot be asked.
    pub fn size_of(self, address: usize) -> u64 {
        match USABLE_SIZE.load(Relaxed) {
            0 => 0,
            // SAFETY: a block that may be freed may also be measured.
            function => unsafe { call(function, [address]) as u64 },
        }
    }
}
