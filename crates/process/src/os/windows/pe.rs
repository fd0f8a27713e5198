//! The headers of an image that is mapped in another process.

use super::remote::Remote;
use object::LittleEndian as LE;
use object::pe::{self, ImageDataDirectory, ImageDosHeader, ImageNtHeaders32, ImageNtHeaders64};
use object::read::pe::{ExportTable, ImageNtHeaders, ImageOptionalHeader};

/// The headers are taken to fit in the first page.
const PAGE: usize = 4096;
/// The most of a directory that is read.
const MAX_DIRECTORY: u32 = 16 << 20;

/// An executable or a library in a process.
pub struct Mapped<'a> {
    process: &'a Remote,
    pub base: u64,
    pub len: u64,
    pub is_large_address_aware: bool,
    /// The address of the table of directories.
    table: u64,
    /// Each one's offset and length.
    directories: Vec<(u32, u32)>,
}

impl<'a> Mapped<'a> {
    /// `None` unless it is an image of the process's own width.
    pub fn at(process: &'a Remote, base: u64) -> Option<Self> {
        if process.is_32_bit() {
            Self::read::<ImageNtHeaders32>(process, base)
        } else {
            Self::read::<ImageNtHeaders64>(process, base)
        }
    }

    fn read<Headers: ImageNtHeaders>(process: &'a Remote, base: u64) -> Option<Self> {
        let page = process.read(base, PAGE)?;
        let start = u64::from(ImageDosHeader::parse(&*page).ok()?.nt_headers_offset());
        let mut cursor = start;
        let (header, directories) = Headers::parse(&*page, &mut cursor).ok()?;
        let flags = header.file_header().characteristics.get(LE);
        let directories = directories.iter().map(ImageDataDirectory::address_range);
        Some(Mapped {
            process,
            base,
            len: header.optional_header().size_of_image().into(),
            is_large_address_aware: flags.contains(pe::IMAGE_FILE_LARGE_ADDRESS_AWARE),
            table: base + start + size_of::<Headers>() as u64,
            directories: directories.collect(),
        })
    }

    /// A directory's offset and length, if the image has it.
    pub fn directory(&self, index: usize) -> Option<(u32, u32)> {
        self.directories
            .get(index)
            .copied()
            .filter(|(offset, _)| *offset != 0)
    }

    /// The address at which the header has those two.
    pub fn entry_address(&self, index: usize) -> u64 {
        self.table + (index * size_of::<ImageDataDirectory>()) as u64
    }

    /// The address of the function or the variable that the image exports under this name.
    pub fn export(&self, name: &str) -> Option<u64> {
        let (offset, len) = self.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT)?;
        let address = self.base + u64::from(offset);
        let len = len.min(MAX_DIRECTORY) as usize;
        let bytes = self.process.read(address, len)?;
        let table = ExportTable::parse(&bytes, offset).ok()?;
        let (_, index) = table
            .name_iter()
            .find(|(pointer, _)| table.name_from_pointer(*pointer) == Ok(name.as_bytes()))?;
        Some(self.base + u64::from(table.address_by_index(index).ok()?))
    }

    /// The value of the image's `__security_cookie`.
    pub fn security_cookie(&self) -> Option<u64> {
        let (offset, _) = self.directory(pe::IMAGE_DIRECTORY_ENTRY_LOAD_CONFIG)?;
        let field = if self.process.is_32_bit() {
            std::mem::offset_of!(pe::ImageLoadConfigDirectory32, security_cookie)
        } else {
            std::mem::offset_of!(pe::ImageLoadConfigDirectory64, security_cookie)
        };
        let configuration = self.base + u64::from(offset);
        let cookie_address = self.process.pointer(configuration + field as u64)?;
        self.process.pointer(cookie_address)
    }
}
