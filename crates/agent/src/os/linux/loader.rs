//! What the dynamic loader has loaded: itself, the agent, and whatever defines a symbol.

use super::image::{self, Image};
use core::ffi::CStr;
use core::sync::atomic::AtomicU64;
use ledger::Span;

/// The loader's own image, if it frees a library's name when it unloads the library.
pub static LOADER: Span = Span {
    start: AtomicU64::new(0),
    end: AtomicU64::new(0),
};

#[inline(always)]
pub fn is_in_loader(address: usize) -> bool {
    LOADER.get().contains(&(address as u64))
}

pub fn is_agent(image: Image) -> bool {
    image.span().contains(&(&raw const LOADER as usize))
}

/// The executable, which is always first.
pub fn executable() -> Option<Image> {
    image::find_map(|image, _| Some(image))
}

/// Whether the executable defines `malloc`, in which case the loader never binds it to the hook.
pub fn executable_has_allocator() -> bool {
    executable().is_some_and(|image| image.lookup(c"malloc").is_some())
}

/// The first object other than the agent that defines `name`.
pub fn definer(name: &CStr) -> Option<Image> {
    image::find_map(|image, _| {
        let defines = !is_agent(image) && image.lookup(name).is_some();
        defines.then_some(image)
    })
}

/// The address of that definition.
pub fn lookup(name: &CStr) -> Option<usize> {
    definer(name)?.lookup(name)
}

/// The agent was loaded through a descriptor whose number the program will reuse, and a debugger
/// would open whatever that is by then.
pub fn forget_agents_path() {
    if let Some(agent) = Image::at(forget_agents_path as *const () as usize) {
        // SAFETY: the loader's copy of the path is longer than one byte, and stays a C string.
        unsafe { (agent.identity() as *mut u8).write_volatile(b'#') };
    }
}
