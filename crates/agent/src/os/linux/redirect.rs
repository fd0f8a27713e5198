//! Sends every route to a function through its hook, without touching any code.
//!
//! It rewrites the function's entry in its library's symbol table, so that whatever is bound later
//! finds the hook: lazy calls, `dlsym`, new libraries, even those with `RTLD_DEEPBIND`. Then it
//! rewrites the bindings that exist already. Both go by address, which also catches aliases such
//! as `tc_malloc`.

use super::arch::syscall;
use super::image::{self, Image};
use super::memory::PAGE;
use core::sync::atomic::{AtomicUsize, Ordering::Release};
use libc::{PF_R, PF_W, PF_X, PROT_EXEC, PROT_READ, PROT_WRITE};

/// Replaces each address for which `replacement` gives another. `defines` picks the objects whose
/// symbol tables are worth searching.
pub fn redirect(defines: impl Fn(Image) -> bool, replacement: impl Fn(usize) -> Option<usize>) {
    let agent = write as *const () as usize;
    image::find_map(|image, _| {
        if image.span().contains(&agent) {
            return None;
        }
        let symbols = if defines(image) { image.symbols() } else { &[] };
        for symbol in symbols.iter().filter(|symbol| symbol.st_shndx != 0) {
            if let Some(new) = replacement(image.bias().wrapping_add(symbol.st_value as usize)) {
                write(image, &raw const symbol.st_value as usize, new.wrapping_sub(image.bias()));
            }
        }
        for place in image.bindings().filter(|place| place.is_multiple_of(8)) {
            // SAFETY: the loader has written to this word, so it is mapped.
            if let Some(new) = replacement(unsafe { (place as *const usize).read_volatile() }) {
                write(image, place, new);
            }
        }
        None::<()>
    });
}

/// Stores a word in `image`, and leaves its page as protected as it was.
fn write(image: Image, place: usize, value: usize) {
    let Some((_, segment)) = image.segments(libc::PT_LOAD).find(|(range, _)| range.contains(&place)) else {
        return;
    };
    let page = place & !(PAGE - 1);
    let sealed = image
        .segments(libc::PT_GNU_RELRO)
        .any(|(range, _)| range.start < page + PAGE && page + PAGE <= range.end);
    let flags = if sealed { PF_R } else { segment.p_flags };
    let protection = [(PF_R, PROT_READ), (PF_W, PROT_WRITE), (PF_X, PROT_EXEC)]
        .into_iter()
        .filter(|(flag, _)| flags & flag != 0)
        .fold(0, |all, (_, protection)| all | protection);
    // SAFETY: the word is an aligned address that the loader owns, and it is replaced in one store
    // by the address of an equivalent function. The page never loses access that it had.
    unsafe {
        let protect = |protection: i32| {
            flags & PF_W != 0 || syscall(libc::SYS_mprotect, [page, PAGE, protection as usize]) == 0
        };
        if protect(protection | PROT_WRITE) {
            AtomicUsize::from_ptr(place as *mut usize).store(value, Release);
            protect(protection);
        }
    }
}
