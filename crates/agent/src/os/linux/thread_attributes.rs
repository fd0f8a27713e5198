//! Reads a `pthread_attr_t`. Before glibc 2.34 only a program with threads has the functions for
//! that, so the agent cannot link to them.

use super::{functions, loader};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// The functions' addresses, or zero.
static INITIALISE: AtomicUsize = AtomicUsize::new(0);
static GET_DETACH_STATE: AtomicUsize = AtomicUsize::new(0);
static GET_STACK_SIZE: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct Attributes {
    pub stack_size: usize,
    pub is_joinable: bool,
}

pub fn find_functions() {
    for (slot, name) in [
        (&INITIALISE, c"pthread_attr_init"),
        (&GET_DETACH_STATE, c"pthread_attr_getdetachstate"),
        (&GET_STACK_SIZE, c"pthread_attr_getstacksize"),
    ] {
        slot.store(loader::lookup(name).unwrap_or(0), Relaxed);
    }
}

/// What a thread gets that is made with these attributes. Null stands for the usual ones.
///
/// # Safety
/// `attributes` must be null or initialised.
pub unsafe fn read(mut attributes: usize) -> Option<Attributes> {
    let initialise = INITIALISE.load(Relaxed);
    let get_detach_state = GET_DETACH_STATE.load(Relaxed);
    let get_stack_size = GET_STACK_SIZE.load(Relaxed);
    if initialise == 0 || get_detach_state == 0 || get_stack_size == 0 {
        return None;
    }
    let mut usual = MaybeUninit::<libc::pthread_attr_t>::zeroed();
    let mut state = 0;
    let mut stack_size = 0;
    // SAFETY: each call only fills in its last argument.
    unsafe {
        if attributes == 0 {
            attributes = usual.as_mut_ptr() as usize;
            functions::call(initialise, [attributes]);
        }
        functions::call(get_detach_state, [attributes, &raw mut state as usize]);
        functions::call(get_stack_size, [attributes, &raw mut stack_size as usize]);
    }
    Some(Attributes {
        stack_size,
        is_joinable: state == libc::PTHREAD_CREATE_JOINABLE,
    })
}
