//! A loaded ELF object, read from its own headers in memory.

use super::arch::syscall;
use super::memory::PAGE;
use super::{functions, procfs};
use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;
use libc::{Elf64_Ehdr, Elf64_Phdr, dl_phdr_info};

const NT_GNU_BUILD_ID: u32 = 3;
/// No library fits between segments that are this close.
const LARGEST_GAP: usize = 64 << 10;

/// Its methods may be called only while the object is loaded, except `span`.
#[derive(Clone, Copy)]
pub struct Image {
    start: usize,
    end: usize,
    bias: usize,
    name: *const c_char,
    headers: *const [Elf64_Phdr],
}

/// The public start of the loader's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
}

/// `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    start: *const Elf64_Ehdr,
    end: usize,
    link_map: *const LinkMap,
    rest: [usize; 8],
}

/// Calls `visit` with each loaded object, in the order of symbol lookup, and with the calling
/// thread's storage for it, until one returns something. This takes the loader's lock.
pub fn find_map<T, F: FnMut(Image, usize) -> Option<T>>(visit: F) -> Option<T> {
    struct State<T, F> {
        visit: F,
        result: Option<T>,
        is_executable: bool,
    }
    unsafe extern "C" fn callback<T, F: FnMut(Image, usize) -> Option<T>>(
        info: *mut dl_phdr_info,
        _: usize,
        state: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description.
        let info = unsafe { &*info };
        // SAFETY: this is the state that was given to the loader below.
        let state = unsafe { &mut *state.cast::<State<T, F>>() };
        // musl has the executable's name as it was typed, in memory that a server may write over.
        let name = if state.is_executable {
            c"".as_ptr()
        } else {
            info.dlpi_name
        };
        state.is_executable = false;
        let headers = core::ptr::slice_from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
        let image = Image::new(info.dlpi_addr as usize, name, headers);
        state.result = (state.visit)(image, info.dlpi_tls_data as usize);
        state.result.is_some().into()
    }
    let mut state = State {
        visit,
        result: None,
        is_executable: true,
    };
    // SAFETY: the callback's type matches the state's.
    unsafe { libc::dl_iterate_phdr(Some(callback::<T, F>), (&raw mut state).cast()) };
    state.result
}

/// The same for every object.
pub fn for_each(mut visit: impl FnMut(Image, usize)) {
    find_map(|image, storage| {
        visit(image, storage);
        None::<()>
    });
}

/// A number that rises whenever an object is loaded or unloaded, in any namespace. This takes the
/// loader's lock.
pub fn changes() -> u64 {
    unsafe extern "C" fn callback(info: *mut dl_phdr_info, _: usize, count: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and the count that was given to it below.
        unsafe { *count.cast() = (*info).dlpi_adds.wrapping_add((*info).dlpi_subs) };
        1
    }
    let mut count = 0u64;
    // SAFETY: the callback's type matches the count's.
    unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut count).cast()) };
    count
}

/// Whether the loader has finished with the object at `address`. Before glibc 2.35 there is no way
/// to ask.
pub fn is_relocated(address: usize) -> Option<bool> {
    let find_object = functions::FIND_OBJECT.load(Relaxed);
    if find_object == 0 {
        return None;
    }
    let mut found = core::mem::MaybeUninit::<Found>::uninit();
    // SAFETY: `_dl_find_object` only fills in its second argument.
    let status = unsafe { functions::call(find_object, [address, found.as_mut_ptr() as usize]) };
    Some(status as c_int == 0)
}

impl Image {
    fn new(bias: usize, name: *const c_char, headers: *const [Elf64_Phdr]) -> Self {
        let mut image = Image {
            start: usize::MAX,
            end: 0,
            bias,
            name,
            headers,
        };
        // SAFETY: the call only reads the auxiliary vector, which always has this entry.
        let is_loader = bias != 0 && bias as u64 == unsafe { libc::getauxval(libc::AT_BASE) };
        for (range, _) in image.segments(libc::PT_LOAD) {
            // The kernel leaves the gap in an old loader free, and other libraries go there.
            if is_loader && image.end != 0 && range.start.saturating_sub(image.end) > LARGEST_GAP {
                break;
            }
            image.start = image.start.min(range.start);
            image.end = image.end.max(range.end);
        }
        image
    }

    /// The object that is mapped at `address`.
    pub fn at(address: usize) -> Option<Image> {
        // glibc 2.35 and later can answer without the loader's lock.
        let find_object = functions::FIND_OBJECT.load(Relaxed);
        if find_object != 0 {
            // SAFETY: it is plain data.
            let mut found: Found = unsafe { core::mem::zeroed() };
            // SAFETY: `_dl_find_object` only fills in its second argument.
            let status =
                unsafe { functions::call(find_object, [address, &raw mut found as usize]) };
            if status as c_int != 0 {
                return None;
            }
            // SAFETY: the object stays loaded, because its code is on this thread's stack.
            if let Some(image) = unsafe { Image::from_first_page(&found) } {
                return Some(image);
            }
        }
        find_map(|image, _| image.span().contains(&address).then_some(image))
    }

    /// The object that the loader has found, if that begins with a page that has all its headers.
    ///
    /// # Safety
    /// The object must still be loaded.
    unsafe fn from_first_page(found: &Found) -> Option<Image> {
        // For an executable with gaps, the loader reports one segment and not the whole.
        if !(found.start as usize).is_multiple_of(PAGE) {
            return None;
        }
        // SAFETY: the page is the object's, and any bytes make a header.
        let header = unsafe { &*found.start };
        if !header.e_ident.starts_with(b"\x7fELF") {
            return None;
        }
        let offset = header.e_phoff as usize;
        let count = usize::from(header.e_phnum);
        if offset + count * size_of::<Elf64_Phdr>() > PAGE {
            return None;
        }
        let first = found.start.wrapping_byte_add(offset).cast();
        // SAFETY: the loader keeps this record for as long as the object.
        let map = unsafe { &*found.link_map };
        Some(Image::new(
            map.bias,
            map.name,
            core::ptr::slice_from_raw_parts(first, count),
        ))
    }

    /// The addresses and the header of each segment of this type.
    pub fn segments(self, kind: u32) -> impl Iterator<Item = (Range<usize>, &'static Elf64_Phdr)> {
        // SAFETY: the object is loaded, so its program headers are mapped.
        unsafe { &*self.headers }
            .iter()
            .filter(move |header| header.p_type == kind)
            .map(move |header| {
                let start = self.bias.wrapping_add(header.p_vaddr as usize);
                (start..start + header.p_memsz as usize, header)
            })
    }

    /// The bytes from `address` to the end of its readable segment.
    pub fn bytes_from(self, address: usize) -> Option<&'static [u8]> {
        let (range, _) = self
            .segments(libc::PT_LOAD)
            .find(|(range, header)| range.contains(&address) && header.p_flags & libc::PF_R != 0)?;
        // SAFETY: the loader mapped the whole segment.
        Some(unsafe { core::slice::from_raw_parts(address as *const u8, range.end - address) })
    }

    pub fn span(self) -> Range<usize> {
        self.start..self.end
    }

    pub fn bias(self) -> usize {
        self.bias
    }

    /// The address of the loader's copy of the name. The loader frees it when it unloads the
    /// object, before it can load another, and that is how the agent learns of every unload.
    pub fn identity(self) -> usize {
        self.name as usize
    }

    pub fn build_id(self) -> &'static [u8] {
        let in_segment = |(range, header): (Range<usize>, &Elf64_Phdr)| {
            let notes = self.bytes_from(range.start)?.get(..range.len())?;
            find_build_id(notes, (header.p_align as usize).max(4))
        };
        self.segments(libc::PT_NOTE)
            .find_map(in_segment)
            .unwrap_or_default()
    }

    /// Stores an absolute path to the object's file.
    pub fn write_names(self, ledger::Module { path, .. }: &ledger::Module) {
        // SAFETY: the object is loaded, so its name is a C string.
        let name = unsafe { CStr::from_ptr(self.name) }.to_bytes();
        // The record is the buffer, because the stack may be small.
        let prefix_len = match name.first() {
            Some(b'/') => 0,
            Some(_) => read_current_folder(&path.bytes),
            None => read_executables_path(&path.bytes),
        };
        // The folder's final NUL becomes the separator.
        let prefix = path
            .bytes
            .iter()
            .take(prefix_len)
            .map(|byte| match byte.load(Relaxed) {
                0 => b'/',
                byte => byte,
            });
        path.set(prefix.chain(name.iter().copied()));
    }
}

fn find_build_id(mut notes: &[u8], align: usize) -> Option<&[u8]> {
    // A note begins with the lengths of its owner's name and of its contents, and its type.
    const HEADER_LEN: usize = 12;
    loop {
        let (header, rest) = notes.split_first_chunk::<HEADER_LEN>()?;
        let word =
            |index: usize| Some(u32::from_ne_bytes(*header.get(index * 4..)?.first_chunk()?));
        let start = (HEADER_LEN + word(0)? as usize).next_multiple_of(align);
        let end = start + word(1)? as usize;
        if word(2)? == NT_GNU_BUILD_ID && rest.starts_with(b"GNU\0") {
            return notes.get(start..end);
        }
        notes = notes.get(end.next_multiple_of(align)..)?;
    }
}

/// Returns the length with the final NUL, or zero.
fn read_current_folder(buffer: &[AtomicU8]) -> usize {
    if procfs::IS_FORBIDDEN.load(Relaxed) {
        return 0;
    }
    // SAFETY: the call writes only within the buffer.
    let len = unsafe { syscall(libc::SYS_getcwd, [buffer.as_ptr() as usize, buffer.len()]) };
    len.max(0) as usize
}

/// Returns the length, or zero.
fn read_executables_path(buffer: &[AtomicU8]) -> usize {
    // An emulator answers truly only for the first, which fails once the first thread has ended.
    for link in [c"/proc/self/exe", c"/proc/thread-self/exe"] {
        let arguments = [
            0,
            link.as_ptr() as usize,
            buffer.as_ptr() as usize,
            buffer.len(),
        ];
        // SAFETY: the call writes only within the buffer.
        let len = unsafe { syscall(libc::SYS_readlinkat, arguments) };
        if len > 0 {
            return len as usize;
        }
    }
    0
}
