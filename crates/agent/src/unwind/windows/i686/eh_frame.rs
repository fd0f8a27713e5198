//! Reads the `.eh_frame` that MinGW gives a 32-bit image. It has no index, so each search takes
//! long.

use crate::os::windows::image::{Image, number};
use crate::unwind::i686::layout::{Base, Layout};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, LittleEndian, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow, X86,
};

/// Offsets from the PE signature.
const SECTION_COUNT: usize = 6;
const OPTIONAL_LEN: usize = 20;
const OPTIONAL_HEADER: usize = 24;
/// The length of a section's header, and offsets in it.
const SECTION_LEN: usize = 40;
const VIRTUAL_SIZE: usize = 8;
const VIRTUAL_ADDRESS: usize = 12;

/// Room for the rules of the four preserved registers and of the return address.
struct Storage;

impl UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 6];
    type Stack = [UnwindTableRow<usize, Storage>; 3];
}

fn section(image: Image) -> Option<&'static [u8]> {
    let half = |offset| Some(number(image.header(), offset)? as u16 as usize);
    let headers = image
        .header()
        .get(OPTIONAL_HEADER + half(OPTIONAL_LEN)?..)?
        .as_chunks::<SECTION_LEN>()
        .0;
    // A name of nine letters is either cut, or kept in a part of the file that is not mapped.
    let mut named = headers
        .iter()
        .take(half(SECTION_COUNT)?)
        .filter(|header| header.starts_with(b".eh_fram") || header[0] == b'/');
    named.find_map(|header| {
        let bytes = image
            .bytes_from(number(header, VIRTUAL_ADDRESS)?)
            .get(..number(header, VIRTUAL_SIZE)? as usize)?;
        // After its length, the first record has a zero id, a version, and an augmentation.
        matches!(bytes.get(4..10)?, [0, 0, 0, 0, 1 | 3, b'z']).then_some(bytes)
    })
}

/// The offset of the entry for `address`. Compilers for Windows give a function's start as a
/// distance in four bytes, and skipping entries by that is many times as fast as parsing them.
fn find(section: &[u8], address: u32) -> Option<usize> {
    let after = |offset: &usize| {
        (offset + 4)
            .checked_add(number(section, *offset)? as usize)
            .filter(|next| *next < section.len())
    };
    core::iter::successors(Some(0), after).find(|offset| {
        let [len, common, distance, size] =
            [0, 4, 8, 12].map(|field| number(section, offset + field).unwrap_or(0));
        let start = (section.as_ptr() as u32 + *offset as u32 + 8).wrapping_add(distance);
        len != 0 && common != 0 && address.wrapping_sub(start) < size
    })
}

/// The frame at the instruction that has `address`.
#[inline(never)]
pub fn layout(image: Image, address: u32) -> Option<Layout> {
    let bytes = section(image)?;
    let bases = BaseAddresses::default().set_eh_frame(bytes.as_ptr() as u64);
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_address_size(4);
    let entry = section
        .fde_from_offset(
            &bases,
            EhFrameOffset(find(bytes, address)?),
            EhFrame::cie_from_offset,
        )
        .ok()?;
    let mut context = UnwindContext::<usize, Storage>::new_in();
    let row = entry
        .unwind_info_for_address(&section, &bases, &mut context, address.into())
        .ok()?;
    let (base, size) = match *row.cfa() {
        CfaRule::RegisterAndOffset {
            register: X86::ESP,
            offset,
        } => (Base::Call, offset),
        CfaRule::RegisterAndOffset {
            register: X86::EBP,
            offset,
        } => (Base::FramePointer, offset),
        CfaRule::RegisterAndOffset { .. } => return None,
        // A function that aligns its stack keeps a copy of its return address in a usual frame.
        CfaRule::Expression(_) => return Some(Layout::USUAL),
    };
    let saved = match row.register(X86::EBP) {
        None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => 0,
        Some(RegisterRule::Offset(offset)) => offset.checked_neg()?,
        _ => return None,
    };
    Some(Layout {
        base,
        size: size.try_into().ok()?,
        saved: saved.try_into().ok()?,
    })
}
