//! glibc, from 2.17.

use super::super::environment::Strings;
use super::super::image::Image;
use super::super::{exit, family, real, start};
use crate::unwind::Rule;
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicI32, AtomicPtr};

pub const IS_GLIBC: bool = true;
pub const PACKS_BLOCKS: bool = false;
pub const MARK: &CStr = c"gnu_get_libc_version";
pub const SPAWN_STACK: usize = 0;
pub const LAST_STEP: &CStr = c"_exit";
pub const FIRST_FREE_SIGNAL: i32 = 34;

/// The loader's record for debuggers, `struct r_debug_extended`. Only its second version has `next`.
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
    fn __cxa_atexit(handler: extern "C" fn(usize, i32), argument: usize, library: usize) -> i32;
    fn __register_atfork(
        prepare: extern "C" fn(),
        parent: Option<extern "C" fn()>,
        child: extern "C" fn(),
        library: usize,
    ) -> i32;
}

pub fn loader() -> Option<Image> {
    // An executable may have a copy of any of the loader's variables, so a function tells it.
    let loader = start::definer(c"_dl_debug_state")?;
    // Namespaces were linked in the release that brought this function.
    if real::FIND_OBJECT.load(Relaxed) != 0 {
        NAMESPACES.store(loader.lookup(c"_r_debug").unwrap_or(0) as *mut _, Relaxed);
    }
    Some(loader)
}

/// The loader also allocates for new threads. Its lock is not for then: in a forked child it may be taken for good.
pub fn may_be_loading() -> bool {
    // SAFETY: these records are in the loader's own data, and stay there.
    let at = |record: &AtomicPtr<Namespace>| unsafe { record.load(Acquire).as_ref() };
    let Some(first) = at(&NAMESPACES) else {
        return true;
    };
    let has_more = first.version.load(Acquire) >= 2;
    core::iter::successors(Some(first), |namespace| {
        has_more.then(|| at(&namespace.next))?
    })
    .any(|namespace| namespace.state.load(Relaxed) != 0)
}

pub fn first_environment() -> Strings {
    // SAFETY: the loader sets this to the address of `argc`, which the arguments and the environment follow.
    unsafe { __libc_stack_end.add(*__libc_stack_end + 2).cast() }
}

/// glibc and the programs that are built for it have unwind data.
pub fn infer_rule(_: Image, _address: usize) -> Rule {
    Rule::UNKNOWN
}

/// # Safety
/// Nothing is needed, because glibc gives the child enough stack.
pub unsafe fn on_spawn_stack(_start: Option<usize>, work: impl FnOnce() -> usize) -> usize {
    work()
}

/// It is registered before the loader's own handler, so it runs after every destructor.
/// `__libc_freeres` is never called: it crashes whatever still runs.
extern "C" fn at_exit(_: usize, status: i32) {
    exit::scan(real::EXIT.load(Relaxed), status);
}

pub fn register_handlers() {
    // SAFETY: the handlers have the right types, and the agent is never unloaded.
    unsafe {
        __cxa_atexit(at_exit, 0, 0);
        __register_atfork(
            family::before_fork,
            Some(family::in_parent),
            family::in_child,
            0,
        );
    }
}
