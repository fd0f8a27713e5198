//! Checked access to the records of a mapped ledger.

use crate::header::Header;
use crate::plain::Record;

/// A record's distance from the start of the ledger. Zero means "none".
pub type Offset = u32;

/// A mapped ledger.
#[derive(Clone, Copy)]
pub struct Ledger<'a> {
    header: &'a Header,
    base: *const u8,
    len: usize,
    reach: Option<&'a Reach>,
}

/// Makes a ledger usable up to an offset, and says whether that worked.
pub type Reach = dyn Fn(usize) -> bool + Send + Sync;

impl<'a> Ledger<'a> {
    /// The smallest ledger that leaves room for records.
    pub const MIN_LEN: usize = 8 << 20;
    /// The size of a ledger when nothing limits it. Only the pages in use cost memory.
    pub const MAX_LEN: usize = 1 << 30;

    /// The size that leaves a process with these limits most of its addresses, if there is any.
    pub fn len_within(address_space: u64, file_size: u64) -> Option<usize> {
        const SHARE: u64 = 32;
        // The agent maps it in such steps.
        const STEP: usize = 1 << 20;
        let wanted = (address_space / SHARE).clamp(Self::MIN_LEN as u64, Self::MAX_LEN as u64);
        let len = wanted.min(file_size) as usize / STEP * STEP;
        (len >= Self::MIN_LEN).then_some(len)
    }

    /// Views `len` bytes at `base` as a ledger, unless they are too few.
    ///
    /// # Safety
    /// `base` must be aligned to a page. The header, and every record that is then used, must
    /// stay readable and writable for `'a`.
    pub unsafe fn new(base: *const u8, len: usize) -> Option<Self> {
        if len < Self::MIN_LEN {
            return None;
        }
        // SAFETY: the caller vouches for the memory, and a header accepts any bytes.
        let header = unsafe { &*base.cast() };
        Some(Ledger {
            header,
            base,
            len,
            reach: None,
        })
    }

    /// For a mapping whose pages cannot be read until `reach` has been called.
    pub fn growing(self, reach: &'a Reach) -> Self {
        Ledger {
            reach: Some(reach),
            ..self
        }
    }

    /// The header.
    #[inline(always)]
    pub fn header(&self) -> &'a Header {
        self.header
    }

    /// The record at `offset`, unless that is zero, misaligned or out of bounds.
    #[inline]
    pub fn get<T: Record>(&self, offset: Offset) -> Option<&'a T> {
        let start = offset as usize;
        let end = start + size_of::<T>();
        let is_in_bounds = start >= size_of::<Header>() && end <= self.len;
        let is_usable = is_in_bounds && self.reach.is_none_or(|reach| reach(end));
        if !is_usable || !start.is_multiple_of(align_of::<T>()) {
            return None;
        }
        // SAFETY: the range is aligned and inside the mapping, and a record accepts any bytes.
        Some(unsafe { &*self.base.add(start).cast() })
    }
}

const _: () = assert!(size_of::<Header>() < Ledger::MIN_LEN);
