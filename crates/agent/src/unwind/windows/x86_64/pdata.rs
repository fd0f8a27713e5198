//! Reduces a function's unwind codes to a [`Rule`].
//!
//! The codes list what the prologue did, last step first. Undoing them on symbols and not on
//! values gives the caller's stack pointer as an offset from one of two registers.

use crate::os::windows::image::{Image, number};
use crate::unwind::rule::{Rule, Step};

/// The frame pointer's number among the registers.
const RBP: u8 = 5;
/// The flag of data that goes on in another function's.
const CHAINED: u8 = 4;
/// A damaged image may have a chain that goes round.
const MAX_CHAIN: usize = 32;

/// The offsets in a `RUNTIME_FUNCTION`.
const START: usize = 0;
const END: usize = 4;
const DATA: usize = 8;

/// The operations of unwind codes, as Microsoft names them after `UWOP_`.
const PUSH_NONVOL: u8 = 0;
const ALLOC_LARGE: u8 = 1;
const ALLOC_SMALL: u8 = 2;
const SET_FPREG: u8 = 3;
const SAVE_NONVOL: u8 = 4;
const SAVE_NONVOL_FAR: u8 = 5;
const EPILOG: u8 = 6;
const SPARE_CODE: u8 = 7;
const SAVE_XMM128: u8 = 8;
const SAVE_XMM128_FAR: u8 = 9;
const PUSH_MACHFRAME: u8 = 10;

/// The unwind data of a function, or of a part of one.
pub struct Info {
    /// The offset of its first instruction in the image.
    pub start: u32,
    pub version: u8,
    flags: u8,
    /// The frame register, and above it the register's distance from the stack pointer.
    pub frame: u8,
    pub codes: &'static [[u8; 2]],
    /// What follows the codes.
    trailer: &'static [u8],
}

impl Info {
    /// The data for the instruction at this offset in the image.
    pub fn find(image: Image, offset: u32) -> Option<Info> {
        let functions = image.functions();
        let after = functions.partition_point(|function| {
            number(function, START).is_some_and(|start| start <= offset)
        });
        let function = functions.get(after.checked_sub(1)?)?;
        if offset >= number(function, END)? {
            return None;
        }
        Self::read(image, function)
    }

    fn read(image: Image, mut function: &[u8]) -> Option<Info> {
        // An odd offset is that of another function's entry, whose data this one shares.
        let data = number(function, DATA)?;
        if data & 1 == 1 {
            function = image.bytes_from(data - 1);
        }
        let (&[first, _, count, frame], rest) = image
            .bytes_from(number(function, DATA)?)
            .split_first_chunk()?;
        let codes = rest.as_chunks().0.get(..count.into())?;
        let trailer = rest
            .get(usize::from(count).next_multiple_of(2) * 2..)
            .unwrap_or_default();
        Some(Info {
            start: number(function, START)?,
            version: first & 7,
            flags: first >> 3,
            frame,
            codes,
            trailer,
        })
    }
}

/// A register plus an offset.
#[derive(Clone, Copy)]
struct Place {
    /// `FromStack` or `FromFrame`.
    register: Step,
    offset: i64,
}

struct State {
    stack_pointer: Place,
    /// Where the caller's frame pointer is.
    saved: Option<Place>,
    was_interrupted: bool,
}

impl State {
    /// Undoes the codes of the instructions that end within `done` bytes of the start.
    fn undo(&mut self, info: &Info, done: u32) -> Option<()> {
        let has_frame_pointer = info.frame & 15 == RBP;
        let from_frame = Place {
            register: Step::FromFrame,
            offset: -i64::from(info.frame & 0xf0),
        };
        // Registers are saved relative to the stack pointer as the prologue left it.
        let base = if has_frame_pointer {
            from_frame
        } else {
            self.stack_pointer
        };
        let mut codes = info.codes;
        while let Some(&[end, packed]) = codes.first() {
            let operation = packed & 15;
            let detail = packed >> 4;
            let len = match operation {
                ALLOC_LARGE => 2 + usize::from(detail != 0),
                SAVE_NONVOL | SAVE_XMM128 => 2,
                SAVE_NONVOL_FAR | SPARE_CODE | SAVE_XMM128_FAR => 3,
                EPILOG if info.version == 1 => 2,
                _ => 1,
            };
            let operand = match *codes.get(1..len)? {
                [words] => i64::from(u16::from_le_bytes(words)) * 8,
                [[a, b], [c, d]] => u32::from_le_bytes([a, b, c, d]).into(),
                _ => 0,
            };
            codes = codes.get(len..)?;
            if u32::from(end) > done {
                continue;
            }
            match operation {
                PUSH_NONVOL => {
                    if detail == RBP {
                        self.saved = Some(self.stack_pointer);
                    }
                    self.stack_pointer.offset += 8;
                }
                ALLOC_LARGE => self.stack_pointer.offset += operand,
                ALLOC_SMALL => self.stack_pointer.offset += i64::from(detail) * 8 + 8,
                SET_FPREG if has_frame_pointer => self.stack_pointer = from_frame,
                SAVE_NONVOL | SAVE_NONVOL_FAR if detail == RBP => {
                    self.saved = Some(Place {
                        offset: base.offset + operand,
                        ..base
                    })
                }
                SAVE_NONVOL..=SAVE_XMM128_FAR => {}
                PUSH_MACHFRAME => {
                    // The detail says whether an error code was pushed too.
                    self.stack_pointer.offset += i64::from(detail) * 8;
                    self.was_interrupted = true;
                }
                _ => return None,
            }
        }
        Some(())
    }

    /// The rule, once the whole prologue is undone.
    fn rule(&self) -> Option<Rule> {
        let Place { register, offset } = self.stack_pointer;
        let above_return_address = offset + 8;
        if self.saved.is_some_and(|saved| saved.register != register) {
            return None;
        }
        let step = match register {
            Step::FromStack if self.was_interrupted => Step::Interrupted,
            _ if self.was_interrupted => return None,
            _ => register,
        };
        let saved = self.saved.map(|saved| saved.offset - above_return_address);
        Some(Rule::new(step, above_return_address, saved))
    }
}

/// The rule for the instruction at this offset in the image.
pub fn rule(image: Image, offset: u32) -> Option<Rule> {
    let mut info = Info::find(image, offset)?;
    let mut state = State {
        stack_pointer: Place {
            register: Step::FromStack,
            offset: 0,
        },
        saved: None,
        was_interrupted: false,
    };
    state.undo(&info, offset.wrapping_sub(info.start))?;
    for _ in 0..MAX_CHAIN {
        if info.flags & CHAINED == 0 {
            return state.rule();
        }
        info = Info::read(image, info.trailer)?;
        state.undo(&info, u32::MAX)?;
    }
    None
}
