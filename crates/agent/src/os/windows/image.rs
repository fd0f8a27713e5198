//! A loaded PE image, read from its own headers in memory. Nothing here takes the loader's lock.

use super::arch::{DIRECTORY_COUNT, IMAGE_MAGIC};
use super::memory;
use super::ntdll::NtQueryVirtualMemory;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use windows_sys::Win32::System::LibraryLoader::GetModuleHandleW;
use windows_sys::Win32::System::Memory::MEM_IMAGE;
use windows_sys::Win32::System::Threading::GetCurrentProcess;
use windows_sys::core::PCWSTR;

/// Where the file's first header has the offset of the PE signature.
const SIGNATURE_OFFSET: usize = 0x3c;
/// Offsets from the PE signature.
const TIMESTAMP: usize = 8;
const MAGIC: usize = 24;
const SIZE_OF_IMAGE: usize = 80;
const DIRECTORIES: usize = DIRECTORY_COUNT + 4;

const EXCEPTION_DIRECTORY: usize = 3;
const DEBUG_DIRECTORY: usize = 6;
/// The length of an entry of the debug directory, and offsets in it.
const DEBUG_ENTRY_LEN: usize = 28;
const DEBUG_TYPE: usize = 12;
const DEBUG_DATA_LEN: usize = 16;
const DEBUG_DATA: usize = 20;
/// A GUID and an age.
const BUILD_ID_LEN: usize = 20;
const CODEVIEW: u32 = 2;
const MAPPED_FILE_NAME: u32 = 2;

/// Its methods may be called only while the image is loaded, except `span`.
#[derive(Clone, Copy)]
pub struct Image {
    base: usize,
    len: usize,
    /// From the PE signature on.
    header: &'static [u8],
    /// `.pdata`.
    functions: &'static [u8],
}

/// The little-endian number at `offset`.
pub fn number(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Where the library with this name is, or zero. This one may take the loader's lock.
pub fn base_of(name: PCWSTR) -> usize {
    // SAFETY: the names are constants.
    super::threads::keeping_last_error(|| unsafe { GetModuleHandleW(name) as usize })
}

/// The agent's own image.
pub fn own() -> Option<Image> {
    Image::at(own as *const () as usize)
}

impl Image {
    /// The image that is mapped at `address`.
    pub fn at(address: usize) -> Option<Image> {
        let base = memory::query(address)
            .filter(|pages| pages.Type == MEM_IMAGE)?
            .AllocationBase as usize;
        let mut image = Image {
            base,
            len: memory::PAGE,
            header: &[],
            functions: &[],
        };
        let start = image.bytes_from(0);
        image.header = start
            .get(number(start, SIGNATURE_OFFSET)? as usize..)
            .filter(|header| header.starts_with(b"PE\0\0"))?;
        // A process may have images of the other width mapped too.
        if number(image.header, MAGIC)? & 0xffff != IMAGE_MAGIC {
            return None;
        }
        image.len = number(image.header, SIZE_OF_IMAGE)? as usize;
        image.functions = image.directory(EXCEPTION_DIRECTORY).unwrap_or_default();
        image.span().contains(&address).then_some(image)
    }

    /// The readable bytes from this offset on. A packed image may have junk for offsets.
    pub fn bytes_from(self, offset: u32) -> &'static [u8] {
        let start = self.base.wrapping_add(offset as usize);
        let len = memory::readable_len(start).min(self.len.saturating_sub(offset as usize));
        // SAFETY: the pages were found readable, and stay so while the image is loaded.
        unsafe { core::slice::from_raw_parts(start as *const u8, len) }
    }

    pub fn directory(self, index: usize) -> Option<&'static [u8]> {
        if index >= number(self.header, DIRECTORY_COUNT)? as usize {
            return None;
        }
        // Each entry is an offset and a length.
        let entry = self.header.get(DIRECTORIES + 8 * index..)?;
        self.bytes_from(number(entry, 0)?)
            .get(..number(entry, 4)? as usize)
    }

    #[allow(dead_code, reason = "each width reads the parts that it needs")]
    pub fn header(self) -> &'static [u8] {
        self.header
    }

    #[allow(dead_code, reason = "each width reads the parts that it needs")]
    pub fn functions(self) -> &'static [[u8; 12]] {
        self.functions.as_chunks().0
    }

    pub fn span(self) -> Range<usize> {
        self.base..self.base + self.len
    }

    pub fn bias(self) -> usize {
        self.base
    }

    /// What the loader's notice of an unload says.
    pub fn identity(self) -> usize {
        self.base
    }

    /// The GUID and the age, and then the PDB's path.
    fn codeview(self) -> Option<(&'static [u8], &'static [u8])> {
        let entries = self
            .directory(DEBUG_DIRECTORY)?
            .as_chunks::<DEBUG_ENTRY_LEN>()
            .0;
        let entry = entries
            .iter()
            .find(|entry| number(*entry, DEBUG_TYPE) == Some(CODEVIEW))?;
        let record = self
            .bytes_from(number(entry, DEBUG_DATA)?)
            .get(..number(entry, DEBUG_DATA_LEN)? as usize)?;
        record.strip_prefix(b"RSDS")?.split_at_checked(BUILD_ID_LEN)
    }

    pub fn build_id(self) -> &'static [u8] {
        let (build_id, _) = self.codeview().unwrap_or_default();
        build_id
    }

    /// Stores the time stamp, the PDB's path, and the file's NT path in UTF-16.
    pub fn write_names(self, record: &ledger::Module) {
        let timestamp = number(self.header, TIMESTAMP).unwrap_or(0);
        record.timestamp.store(timestamp, Relaxed);
        let (_, pdb) = self.codeview().unwrap_or_default();
        record
            .pdb
            .set(pdb.iter().copied().take_while(|byte| *byte != 0));
        // The record is the buffer, because the stack may be small.
        let bytes = &record.path.bytes;
        let Some(buffer) = bytes.get(bytes.as_ptr().align_offset(8)..) else {
            return;
        };
        let out = buffer.as_ptr().cast_mut().cast();
        // SAFETY: the call writes only within the buffer, whose bytes are atomics.
        let status = unsafe {
            NtQueryVirtualMemory(
                GetCurrentProcess(),
                self.base,
                MAPPED_FILE_NAME,
                out,
                buffer.len(),
                &mut 0,
            )
        };
        // The answer is two words, which begin with the length, and then the text.
        if status == 0
            && let [low, high, ..] = buffer
        {
            let len = u16::from_le_bytes([low.load(Relaxed), high.load(Relaxed)]);
            let text = buffer.iter().skip(2 * crate::cpu::WORD).take(len.into());
            record.path.set(text.map(|byte| byte.load(Relaxed)));
        }
    }
}
