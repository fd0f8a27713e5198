//! Sends every route to a function through its hook, without touching any code.
//!
//! It rewrites the function's entry in its library's symbol table, so that whatever is bound later
//! finds the hook: lazy calls, `dlsym`, new libraries, even those with `RTLD_DEEPBIND`. Then it
//! rewrites the bindings that exist already. Both go by address, which also catches aliases such
//! as `tc_malloc`.

use crate::cpu::WORD;
use crate::os::linux::arch::{page_size, syscall};
use crate::os::linux::image::{self, Image};
use crate::os::linux::loader::{LOADER, is_agent};
use crate::os::linux::threads;
use core::sync::atomic::{AtomicUsize, Ordering::Release};
use libc::{PF_R, PF_W, PF_X, PROT_EXEC, PROT_READ, PROT_WRITE, PT_GNU_RELRO, PT_LOAD};

/// How long to wait for another thread to finish loading a library.
const LOADING_MILLISECONDS: u32 = 2000;
const FILTER_WORDS: usize = 32;

/// The address of a function, and of the one to take its place.
#[derive(Clone, Copy)]
pub struct Redirection {
    pub from: usize,
    pub to: usize,
}

impl Redirection {
    /// It is skipped, as is any other from zero.
    pub const NONE: Redirection = Redirection { from: 0, to: 0 };
}

struct Redirections<'a> {
    all: &'a [Redirection],
    /// A Bloom filter. Every symbol of the C library is looked up, so one bit rules out most.
    filter: [u64; FILTER_WORDS],
}

/// The word and the bit for an address in the filter. Functions are aligned to 16 bytes.
fn filter_bit(address: usize) -> (usize, u64) {
    let number = address >> 4;
    (number / 64 % FILTER_WORDS, 1 << (number % 64))
}

impl<'a> Redirections<'a> {
    fn new(all: &'a [Redirection]) -> Self {
        let mut new = Redirections {
            all,
            filter: [0; FILTER_WORDS],
        };
        for redirection in new.used() {
            let (word, bit) = filter_bit(redirection.from);
            new.filter[word] |= bit;
        }
        new
    }

    fn used(&self) -> impl Iterator<Item = &'a Redirection> + use<'a> {
        self.all.iter().filter(|redirection| redirection.from != 0)
    }

    fn replacement(&self, address: usize) -> Option<usize> {
        let (word, bit) = filter_bit(address);
        if self.filter[word] & bit == 0 {
            return None;
        }
        Some(
            self.used()
                .find(|redirection| redirection.from == address)?
                .to,
        )
    }

    /// Whether the symbol table of `image` may have any of the functions.
    fn concern(&self, image: Image) -> bool {
        let span = image.span();
        self.used()
            .any(|Redirection { from, to }| span.contains(from) || span.contains(to))
    }
}

/// Makes the redirections in every loaded object. `others_run` says that other threads may be
/// binding symbols meanwhile.
///
/// # Safety
/// Each `to` must be a function that the program can call in place of its `from`.
pub unsafe fn redirect(redirections: &[Redirection], others_run: bool) {
    let redirections = Redirections::new(redirections);
    // SAFETY: the caller vouches for the functions.
    unsafe { rebind_all(&redirections, others_run) };
    if !others_run {
        return;
    }
    // A thread may have looked a symbol up before that pass, and stored it after.
    for _ in 0..LOADING_MILLISECONDS {
        threads::pause();
        // SAFETY: as above.
        if unsafe { rebind_all(&redirections, others_run) } {
            break;
        }
    }
}

/// Returns whether it left no object out.
///
/// # Safety
/// As for [`redirect`].
unsafe fn rebind_all(redirections: &Redirections, others_run: bool) -> bool {
    let mut is_complete = true;
    image::for_each(|image, _| {
        // The loader still writes to a library that it is relocating, so its pages must stay as
        // they are.
        if others_run && image::is_relocated(image.span().start) == Some(false) {
            is_complete = false;
        } else if !is_agent(image) {
            // SAFETY: the caller vouches for the functions.
            unsafe { rebind(image, redirections) };
        }
    });
    is_complete
}

/// # Safety
/// As for [`redirect`].
unsafe fn rebind(image: Image, redirections: &Redirections) {
    let mut writer = Writer {
        image,
        opened: None,
    };
    let symbols = if redirections.concern(image) {
        image.symbols()
    } else {
        &[]
    };
    for symbol in symbols.iter().filter(|symbol| symbol.st_shndx != 0) {
        let address = image.bias().wrapping_add(symbol.st_value as usize);
        if let Some(new) = redirections.replacement(address) {
            // SAFETY: the word says where a function is, and the caller vouches for the new one.
            unsafe {
                writer.write(
                    &raw const symbol.st_value as usize,
                    new.wrapping_sub(image.bias()),
                )
            };
        }
    }
    // The loader keeps the allocator's addresses in variables that no relocation names.
    let is_loader = LOADER.get().start == image.span().start as u64;
    let loaders_words =
        image
            .segments(PT_GNU_RELRO)
            .filter(|_| is_loader)
            .flat_map(|(range, _)| {
                (range.start.next_multiple_of(WORD)..range.end & !(WORD - 1)).step_by(WORD)
            });
    let bindings = image.bindings().filter(|word| word.is_multiple_of(WORD));
    for word in bindings.chain(loaders_words) {
        // SAFETY: the loader has written to this word, so it is mapped.
        let address = unsafe { (word as *const usize).read_volatile() };
        if let Some(new) = redirections.replacement(address) {
            // SAFETY: the word holds a function's address, and the caller vouches for the new one.
            unsafe { writer.write(word, new) };
        }
    }
}

/// A page that is writable only until this is dropped.
struct OpenPage {
    start: usize,
    own_protection: i32,
}

impl Drop for OpenPage {
    fn drop(&mut self) {
        // SAFETY: this is the access that the page had before.
        unsafe { protect(self.start, self.own_protection) };
    }
}

/// # Safety
/// The page must keep all the access that the program needs.
unsafe fn protect(page: usize, protection: i32) -> bool {
    // SAFETY: the caller vouches for it.
    unsafe { syscall(libc::SYS_mprotect, [page, page_size(), protection as usize]) == 0 }
}

/// Stores words in an image, and leaves its pages as protected as they were.
struct Writer {
    image: Image,
    opened: Option<OpenPage>,
}

impl Writer {
    /// # Safety
    /// `address` must be an aligned word that the program works as well with if it has this
    /// `value`.
    unsafe fn write(&mut self, address: usize, value: usize) {
        if self.make_writable(address) {
            // SAFETY: the word is writable, and other threads see either value whole.
            unsafe { AtomicUsize::from_ptr(address as *mut usize) }.store(value, Release);
        }
    }

    fn make_writable(&mut self, address: usize) -> bool {
        let start = address & !(page_size() - 1);
        let end = start + page_size();
        let mut segments = self.image.segments(PT_LOAD);
        let Some((_, segment)) = segments.find(|(range, _)| range.contains(&address)) else {
            return false;
        };
        // Once it has relocated them, the loader seals the pages that end within this segment.
        let is_sealed = self
            .image
            .segments(PT_GNU_RELRO)
            .any(|(range, _)| range.start < end && end <= range.end);
        let flags = if is_sealed { PF_R } else { segment.p_flags };
        let is_open = self.opened.as_ref().is_some_and(|page| page.start == start);
        if flags & PF_W != 0 || is_open {
            return true;
        }
        self.opened = None;
        let mut own_protection = 0;
        for (flag, protection) in [(PF_R, PROT_READ), (PF_X, PROT_EXEC)] {
            if flags & flag != 0 {
                own_protection |= protection;
            }
        }
        // SAFETY: the page is the image's, and only gains access.
        if unsafe { protect(start, own_protection | PROT_WRITE) } {
            self.opened = Some(OpenPage {
                start,
                own_protection,
            });
        }
        self.opened.is_some()
    }
}
