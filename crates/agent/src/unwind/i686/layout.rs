//! How to get from a 32-bit frame to its caller, and how that is packed in a [`Rule`].

use crate::unwind::rule::Rule;

/// What a frame is measured from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    FramePointer,
    /// The stack pointer as the function made its call.
    Call,
    /// The stack pointer once the callee has popped its arguments.
    Return,
    /// The frame ends where the word at `size` below the frame pointer says, and the caller's frame
    /// pointer is at the frame pointer. GCC does this in a function that aligns its stack.
    Kept,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub base: Base,
    /// The distance from there to the end of the return address.
    pub size: u32,
    /// How far below that end the caller's frame pointer is. Zero if it is still in the register.
    pub saved: u32,
}

impl Layout {
    /// What `push ebp; mov ebp, esp` makes.
    pub const USUAL: Layout = Layout {
        base: Base::FramePointer,
        size: 8,
        saved: 8,
    };
}

/// What is known of the code at a return address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Site {
    pub follows_call: bool,
    pub layout: Option<Layout>,
    /// How many bytes of arguments its function pops.
    pub pops: u32,
}

/// The bits of the size, of the saved frame pointer's place and of the arguments, each counted in
/// words.
const SIZE_BITS: u32 = 20;
const SAVED_BITS: u32 = 12;
const POPS_BITS: u32 = 8;
/// The lowest bit says whether it follows a call. Then comes the base plus one, or zero for no
/// layout.
const BASE_SHIFT: u32 = 1;
const BASE_BITS: u32 = 3;
const SIZE_SHIFT: u32 = BASE_SHIFT + BASE_BITS;
const SAVED_SHIFT: u32 = SIZE_SHIFT + SIZE_BITS;
const POPS_SHIFT: u32 = SAVED_SHIFT + SAVED_BITS;

fn words(bytes: u32, bits: u32) -> Option<u64> {
    (bytes.is_multiple_of(4) && bytes / 4 < 1 << bits).then_some((bytes / 4).into())
}

impl Site {
    /// It takes the bits that are zero in [`Rule::UNKNOWN`], so that one says that nothing is
    /// known.
    pub fn pack(self) -> Rule {
        let layout = self.layout.and_then(|Layout { base, size, saved }| {
            let base = (base as u64 + 1) << BASE_SHIFT;
            let size = words(size, SIZE_BITS)? << SIZE_SHIFT;
            let saved = words(saved, SAVED_BITS)? << SAVED_SHIFT;
            Some(base | size | saved)
        });
        let pops = words(self.pops, POPS_BITS).unwrap_or(0) << POPS_SHIFT;
        Rule(Rule::UNKNOWN.0 | pops | layout.unwrap_or(0) | u64::from(self.follows_call))
    }

    #[inline(always)]
    pub fn unpack(Rule(packed): Rule) -> Site {
        let bytes = |shift: u32, bits: u32| ((packed >> shift) as u32 & ((1 << bits) - 1)) * 4;
        let bases = [Base::FramePointer, Base::Call, Base::Return, Base::Kept];
        let base_number = packed as usize >> BASE_SHIFT & ((1 << BASE_BITS) - 1);
        let base = bases.get(base_number.wrapping_sub(1)).copied();
        let size = bytes(SIZE_SHIFT, SIZE_BITS);
        let saved = bytes(SAVED_SHIFT, SAVED_BITS);
        Site {
            follows_call: packed & 1 != 0,
            layout: base.map(|base| Layout { base, size, saved }),
            pops: bytes(POPS_SHIFT, POPS_BITS),
        }
    }
}
