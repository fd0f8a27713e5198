//! The unusual forms of pointer, and the fields that may hold them.

use crate::block::Group;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// A whole pointer at an odd address, as in a packed record.
    Unaligned,
    /// One with a tag or a count in its highest bits.
    Tagged,
    /// Its lower half alone, as GLib keeps it when that is all there is.
    Narrow,
    /// The distance from the start of the block that has it, as in fontconfig.
    FromBlock,
    /// The distance from the field itself.
    FromField,
    /// [`Form::FromBlock`] in half a word.
    NarrowFromBlock,
    /// [`Form::FromField`] in half a word.
    NarrowFromField,
}

impl Form {
    /// How many forms there are.
    pub const COUNT: usize = Form::NarrowFromField as usize + 1;

    /// Whether it is a distance. The other forms are addresses.
    pub fn is_offset(self) -> bool {
        matches!(self, Form::FromBlock | Form::FromField) || self.is_narrow_offset()
    }

    pub fn is_narrow_offset(self) -> bool {
        matches!(self, Form::NarrowFromBlock | Form::NarrowFromField)
    }
}

/// The place of an array's one field, and of the roots'.
pub const ANY_PLACE: u16 = u16::MAX;

/// One place in all blocks of a group, read in one form.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Field {
    /// `None` stands for the roots.
    pub group: Option<Group>,
    /// The offset in each block, or [`ANY_PLACE`].
    pub place: u16,
    pub form: Form,
}
