//! The headers of an image that is mapped in another process.

use super::remote::Remote;
use object::LittleEndian as LE;
use object::pe::{self, ImageDosHeader, ImageNtHeaders64};
use object::read::pe::{ExportTable, ImageNtHeaders};

const PAGE: usize = 4096;
/// The most of a directory that is read.
const MAX_DIRECTORY: u32 = 16 << 20;

pub struct Mapped<'a> {
    process: &'a Remote,
    pub base: u64,
    pub len: u64,
    /// The address of the table of directories.
    table: u64,
    /// Each one's offset and length.
    directories: Vec<(u32, u32)>,
}

impl<'a> Mapped<'a> {
    /// `None` unless it is a 64-bit image.
    pub fn at(process: &'a Remote, base: u64) -> Option<Self> {
        let page = process.read(base, PAGE)?;
        let start = u64::from(ImageDosHeader::parse(&*page).ok()?.nt_headers_offset());
        let (header, directories) = ImageNtHeaders64::parse(&*page, &mut { start }).ok()?;
        Some(Mapped {
            process,
            base,
            len: header.optional_header.size_of_image.get(LE).into(),
            table: base + start + size_of::<ImageNtHeaders64>() as u64,
            directories: directories.iter().map(|directory| directory.address_range()).collect(),
        })
    }

    /// A directory's offset and length, if the image has it.
    pub fn directory(&self, index: usize) -> Option<(u32, u32)> {
        self.directories.get(index).copied().filter(|(offset, _)| *offset != 0)
    }

    /// The address at which the header has those two.
    pub fn entry_address(&self, index: usize) -> u64 {
        self.table + 8 * index as u64
    }

    pub fn export(&self, name: &str) -> Option<u64> {
        let (offset, len) = self.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT)?;
        let bytes = self.process.read(self.base + u64::from(offset), len.min(MAX_DIRECTORY) as usize)?;
        let table = ExportTable::parse(&bytes, offset).ok()?;
        let (_, index) = table
            .name_iter()
            .find(|(pointer, _)| table.name_from_pointer(*pointer) == Ok(name.as_bytes()))?;
        Some(self.base + u64::from(table.address_by_index(index).ok()?))
    }

    /// The value of the image's `__security_cookie`.
    pub fn security_cookie(&self) -> Option<u64> {
        let (offset, _) = self.directory(pe::IMAGE_DIRECTORY_ENTRY_LOAD_CONFIG)?;
        let field = std::mem::offset_of!(pe::ImageLoadConfigDirectory64, security_cookie) as u64;
        self.process.word(self.process.word(self.base + u64::from(offset) + field)?)
    }
}
