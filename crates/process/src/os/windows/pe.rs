//! The headers of an image that is mapped in another process.

use super::remote::Remote;
use object::LittleEndian as LE;
use object::pe::{self, ImageDosHeader, ImageNtHeaders32, ImageNtHeaders64};
use object::read::pe::{ExportTable, ImageNtHeaders, ImageOptionalHeader};

const PAGE: usize = 4096;
/// The most of a directory that is read.
const MAX_DIRECTORY: u32 = 16 << 20;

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
        match process.is_32_bit() {
            true => Self::read::<ImageNtHeaders32>(process, base),
            false => Self::read::<ImageNtHeaders64>(process, base),
        }
    }

    fn read<Headers: ImageNtHeaders>(process: &'a Remote, base: u64) -> Option<Self> {
        let page = process.read(base, PAGE)?;
        let start = u64::from(ImageDosHeader::parse(&*page).ok()?.nt_headers_offset());
        let (header, directories) = Headers::parse(&*page, &mut { start }).ok()?;
        Some(Mapped {
            process,
            base,
            len: header.optional_header().size_of_image().into(),
            is_large_address_aware: header
                .file_header()
                .characteristics
                .get(LE)
                .contains(pe::IMAGE_FILE_LARGE_ADDRESS_AWARE),
            table: base + start + size_of::<Headers>() as u64,
            directories: directories
                .iter()
                .map(|directory| directory.address_range())
                .collect(),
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
        self.table + 8 * index as u64
    }

    pub fn export(&self, name: &str) -> Option<u64> {
        let (offset, len) = self.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT)?;
        let bytes = self.process.read(
            self.base + u64::from(offset),
            len.min(MAX_DIRECTORY) as usize,
        )?;
        let table = ExportTable::parse(&bytes, offset).ok()?;
        let (_, index) = table
            .name_iter()
            .find(|(pointer, _)| table.name_from_pointer(*pointer) == Ok(name.as_bytes()))?;
        Some(self.base + u64::from(table.address_by_index(index).ok()?))
    }

    /// The value of the image's `__security_cookie`.
    pub fn security_cookie(&self) -> Option<u64> {
        let (offset, _) = self.directory(pe::IMAGE_DIRECTORY_ENTRY_LOAD_CONFIG)?;
        let field = match self.process.is_32_bit() {
            true => std::mem::offset_of!(pe::ImageLoadConfigDirectory32, security_cookie),
            false => std::mem::offset_of!(pe::ImageLoadConfigDirectory64, security_cookie),
        };
        self.process.pointer(
            self.process
                .pointer(self.base + u64::from(offset) + field as u64)?,
        )
    }
}
