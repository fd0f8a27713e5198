//! glibc, from 2.17.

use crate::os::linux::image::Image;
use crate::os::linux::{functions, loader};
use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicI32, AtomicPtr};

pub const IS_GLIBC: bool = true;
pub const PACKS_BLOCKS: bool = false;
pub const MARK: &CStr = c"gnu_get_libc_version";
pub const SPAWN_STACK: usize = 0;
pub const LAST_STEP: &CStr = c"_exit";
pub const FIRST_FREE_SIGNAL: i32 = 34;

/// The loader's record for debuggers, `struct r_debug_extended`. Only its second version has
/// `next`.
#[repr(C)]
struct Namespace {
    version: AtomicI32,
    _objects_and_breakpoint: [usize; 2],
    /// Zero while no object is being added or removed.
    state: AtomicI32,
    _loader: usize,
    next: AtomicPtr<Namespace>,
}

/// The first namespace, if the loader links the others to it.
static NAMESPACES: AtomicPtr<Namespace> = AtomicPtr::new(core::ptr::null_mut());

unsafe extern "C" {
    static __libc_stack_end: *const usize;

}

pub fn loader() -> Option<Image> {
    // An executable may have a copy of any of the loader's variables, so a function tells it.
    let loader = loader::definer(c"_dl_debug_state")?;
    // Namespaces were linked in the release that brought this function.
    if functions::FIND_OBJECT.load(Relaxed) != 0 {
        NAMESPACES.store(loader.lookup(c"_r_debug").unwrap_or(0) as *mut _, Relaxed);
    }
    Some(loader)
}

/// The loader also allocates for new threads. Its lock is not for then: in a forked child it may be
/// taken for good.
pub fn may_be_loading() -> bool {
    // SAFETY: these records are in the loader's own data, and stay there.
    let at = |record: &AtomicPtr<Namespace>| unsafe { record.load(Acquire).as_ref() };
    let Some(first) = at(&NAMESPACES) else {
        return true;
    };
    let are_linked = first.version.load(Acquire) >= 2;
    let next = |namespace: &&Namespace| {
        if are_linked {
            at(&namespace.next)
        } else {
            None
        }
    };
    let mut namespaces = core::iter::successors(Some(first), next);
    namespaces.any(|namespace| namespace.state.load(Relaxed) != 0)
}

pub fn first_environment() -> *const *const c_char {
    // SAFETY: the loader sets this to the address of `argc`, which the arguments and the
    // environment follow.
    unsafe { __libc_stack_end.add(*__libc_stack_end + 2).cast() }
}

/// # Safety
/// Nothing is needed, because glibc gives the child enough stack.
pub unsafe fn on_spawn_stack(_start: Option<usize>, work: impl FnOnce() -> usize) -> usize {
    work()
}
