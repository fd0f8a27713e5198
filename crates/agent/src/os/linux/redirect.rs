//! Sends every route to a function through its hook, without touching any code.
//!
//! It rewrites the function's entry in its library's symbol table, so that whatever is bound later
//! finds the hook: lazy calls, `dlsym`, new libraries, even those with `RTLD_DEEPBIND`. Then it
//! rewrites the bindings that exist already. Both go by address, which also catches aliases such
//! as `tc_malloc`.

use super::arch::{page_size, syscall};
use super::image::{self, Image};
use super::start::{LOADER, is_agent};
use core::sync::atomic::{AtomicUsize, Ordering::Release};
use libc::{PF_R, PF_W, PF_X, PROT_EXEC, PROT_READ, PROT_WRITE};

/// How long to wait for another thread to finish loading a library.
const LOADING_MILLISECONDS: u32 = 2000;

/// Replaces the first address of each pair with the second. A pair of zeros is skipped. `running`
/// says that other threads may be binding symbols meanwhile.
pub fn redirect(pairs: &[(usize, usize)], running: bool) {
    let used = || pairs.iter().filter(|(old, _)| *old != 0);
    let span =
        used().map(|(old, _)| *old).min().unwrap_or(1)..=used().map(|(old, _)| *old).max().unwrap_or(0);
    let replacement = |address: usize| {
        span.contains(&address).then(|| used().find(|(old, _)| *old == address))?.map(|(_, new)| *new)
    };
    let pass = || {
        let mut complete = true;
        image::find_map(|image, _| {
            // The loader still writes to a library that it is relocating, so its pages must stay as they are.
            let ready = !running || image.is_relocated();
            if ready && !is_agent(image) {
                let defines =
                    used().any(|(old, new)| image.span().contains(old) || image.span().contains(new));
                rebind(image, defines, replacement);
            }
            complete &= ready;
            None::<()>
        });
        complete
    };
    pass();
    // A thread may have looked a symbol up before that pass, and stored it after.
    let again = |_| {
        super::threads::pause();
        pass()
    };
    _ = running && (0..LOADING_MILLISECONDS).any(again);
}

fn rebind(image: Image, defines: bool, replacement: impl Fn(usize) -> Option<usize>) {
    let symbols = if defines { image.symbols() } else { &[] };
    for symbol in symbols.iter().filter(|symbol| symbol.st_shndx != 0) {
        if let Some(new) = replacement(image.bias().wrapping_add(symbol.st_value as usize)) {
            write(image, &raw const symbol.st_value as usize, new.wrapping_sub(image.bias()));
        }
    }
    // The loader keeps the allocator's addresses in variables that no relocation names.
    let is_loader = LOADER.get().start == image.span().start as u64;
    let variables = image.segments(libc::PT_GNU_RELRO).filter(|_| is_loader);
    let variables =
        variables.flat_map(|(range, _)| (range.start.next_multiple_of(8)..range.end & !7).step_by(8));
    for place in image.bindings().filter(|place| place.is_multiple_of(8)).chain(variables) {
        // SAFETY: the loader has written to this word, so it is mapped.
        if let Some(new) = replacement(unsafe { (place as *const usize).read_volatile() }) {
            write(image, place, new);
        }
    }
}

/// Stores a word in `image`, and leaves its page as protected as it was.
fn write(image: Image, place: usize, value: usize) {
    let Some((_, segment)) = image.segments(libc::PT_LOAD).find(|(range, _)| range.contains(&place)) else {
        return;
    };
    let len = page_size();
    let page = place & !(len - 1);
    let sealed = image
        .segments(libc::PT_GNU_RELRO)
        .any(|(range, _)| range.start < page + len && page + len <= range.end);
    let flags = if sealed { PF_R } else { segment.p_flags };
    let protection = [(PF_R, PROT_READ), (PF_W, PROT_WRITE), (PF_X, PROT_EXEC)]
        .into_iter()
        .filter(|(flag, _)| flags & flag != 0)
        .fold(0, |all, (_, protection)| all | protection);
    // SAFETY: the word is an aligned address that the loader owns, and it is replaced in one store
    // by the address of an equivalent function. The page never loses access that it had.
    unsafe {
        let protect = |protection: i32| {
            flags & PF_W != 0 || syscall(libc::SYS_mprotect, [page, len, protection as usize]) == 0
        };
        if protect(protection | PROT_WRITE) {
            AtomicUsize::from_ptr(place as *mut usize).store(value, Release);
            protect(protection);
        }
    }
}
