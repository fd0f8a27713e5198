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
    // Every symbol of the C library is looked up, so one bit rules out most.
    let (mut sieve, bit) = ([0u64; 32], |address: usize| {
        (address >> 10 & 31, 1 << (address >> 4 & 63))
    });
    used()
        .map(|(old, _)| bit(*old))
        .for_each(|(word, bit)| sieve[word] |= bit);
    let replacement = |address: usize| {
        let (word, bit) = bit(address);
        (sieve[word] & bit != 0)
            .then(|| used().find(|(old, _)| *old == address))?
            .map(|(_, new)| *new)
    };
    let pass = || {
        let mut complete = true;
        image::find_map(|image, _| {
            // The loader still writes to a library that it is relocating, so its pages must stay as they are.
            let ready = !running || image::is_relocated(image.span().start) != Some(false);
            if ready && !is_agent(image) {
                let defines = used()
                    .any(|(old, new)| image.span().contains(old) || image.span().contains(new));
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
    let mut writer = Writer {
        image,
        opened: None,
    };
    let symbols = if defines { image.symbols() } else { &[] };
    for symbol in symbols.iter().filter(|symbol| symbol.st_shndx != 0) {
        if let Some(new) = replacement(image.bias().wrapping_add(symbol.st_value as usize)) {
            writer.write(
                &raw const symbol.st_value as usize,
                new.wrapping_sub(image.bias()),
            );
        }
    }
    // The loader keeps the allocator's addresses in variables that no relocation names.
    let is_loader = LOADER.get().start == image.span().start as u64;
    let variables = image.segments(libc::PT_GNU_RELRO).filter(|_| is_loader);
    let variables = variables
        .flat_map(|(range, _)| (range.start.next_multiple_of(8)..range.end & !7).step_by(8));
    for place in image
        .bindings()
        .filter(|place| place.is_multiple_of(8))
        .chain(variables)
    {
        // SAFETY: the loader has written to this word, so it is mapped.
        if let Some(new) = replacement(unsafe { (place as *const usize).read_volatile() }) {
            writer.write(place, new);
        }
    }
}

/// Stores words in an image, and leaves its pages as protected as they were.
struct Writer {
    image: Image,
    /// The page that is writable only for now, and its own protection.
    opened: Option<(usize, i32)>,
}

impl Writer {
    fn write(&mut self, place: usize, value: usize) {
        if self.open(place).is_some() {
            // SAFETY: the word is a writable, aligned address that the loader owns, and it is replaced in
            // one store by the address of an equivalent function.
            unsafe { AtomicUsize::from_ptr(place as *mut usize) }.store(value, Release);
        }
    }

    fn open(&mut self, place: usize) -> Option<()> {
        let (len, page) = (page_size(), place & !(page_size() - 1));
        let (_, segment) = self
            .image
            .segments(libc::PT_LOAD)
            .find(|(range, _)| range.contains(&place))?;
        let sealed = (self.image.segments(libc::PT_GNU_RELRO))
            .any(|(range, _)| range.start < page + len && page + len <= range.end);
        let flags = if sealed { PF_R } else { segment.p_flags };
        if flags & PF_W != 0 || self.opened.is_some_and(|(opened, _)| opened == page) {
            return Some(());
        }
        self.close();
        let protection = [(PF_R, PROT_READ), (PF_W, PROT_WRITE), (PF_X, PROT_EXEC)]
            .into_iter()
            .filter(|(flag, _)| flags & flag != 0)
            .fold(0, |all, (_, protection)| all | protection);
        self.opened = protect(page, protection | PROT_WRITE).then_some((page, protection));
        self.opened.map(drop)
    }

    fn close(&mut self) {
        self.opened
            .take()
            .map(|(page, protection)| protect(page, protection));
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.close();
    }
}

fn protect(page: usize, protection: i32) -> bool {
    // SAFETY: a writer never takes away access that the page had before it came.
    unsafe { syscall(libc::SYS_mprotect, [page, page_size(), protection as usize]) == 0 }
}
