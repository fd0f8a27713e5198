//! Reduces a function's unwind codes to a [`Rule`].
//!
//! The codes list what the prologue did, last step first. Undoing them on symbols and not on
//! values gives the caller's stack pointer as an offset from one of two registers.

use crate::os::windows::image::{Image, number};
use crate::unwind::rule::{Rule, Step};

const RBP: u8 = 5;
const CHAINED: u8 = 4;
const MAX_CHAIN: usize = 32;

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
        let after = functions
            .partition_point(|function| number(function, 0).is_some_and(|start| start <= offset));
        let function = functions.get(after.checked_sub(1)?)?;
        (offset < number(function, 4)?).then(|| Self::read(image, function))?
    }

    fn read(image: Image, mut function: &[u8]) -> Option<Info> {
        // An odd offset is that of another function's entry, whose data this one shares.
        if let odd @ 1.. = number(function, 8).map(|data| data * (data & 1))? {
            function = image.bytes_from(odd - 1);
        }
        let (&[first, _, count, frame], rest) =
            image.bytes_from(number(function, 8)?).split_first_chunk()?;
        let codes = rest.as_chunks().0.get(..count.into())?;
        let trailer = rest
            .get(usize::from(count).next_multiple_of(2) * 2..)
            .unwrap_or_default();
        Some(Info {
            start: number(function, 0)?,
            version: first & 7,
            flags: first >> 3,
            frame,
            codes,
            trailer,
        })
    }
}

/// A register plus an offset. The step is `FromStack` or `FromFrame`.
type Place = (Step, i64);

struct State {
    stack_pointer: Place,
    saved: Option<Place>,
    interrupted: bool,
}

impl State {
    /// Undoes the codes of the instructions that end within `done` bytes of the start.
    fn undo(&mut self, info: &Info, done: u32) -> Option<()> {
        let frame = (Step::FromFrame, -i64::from(info.frame & 0xf0));
        // Registers are saved relative to the stack pointer as the prologue left it.
        let base = if info.frame & 15 == RBP {
            frame
        } else {
            self.stack_pointer
        };
        let mut codes = info.codes;
        while let Some(&[end, operation]) = codes.first() {
            let (operation, detail) = (operation & 15, operation >> 4);
            let len = match operation {
                1 => 2 + usize::from(detail != 0),
                4 | 8 => 2,
                5 | 7 | 9 => 3,
                6 if info.version == 1 => 2,
                _ => 1,
            };
            let operand = match *codes.get(1..len)? {
                [scaled] => i64::from(u16::from_le_bytes(scaled)) * 8,
                [[a, b], [c, d]] => u32::from_le_bytes([a, b, c, d]).into(),
                _ => 0,
            };
            codes = codes.get(len..)?;
            match operation {
                _ if u32::from(end) > done => {}
                0 => {
                    self.saved = if detail == RBP {
                        Some(self.stack_pointer)
                    } else {
                        self.saved
                    };
                    self.stack_pointer.1 += 8;
                }
                1 => self.stack_pointer.1 += operand,
                2 => self.stack_pointer.1 += i64::from(detail) * 8 + 8,
                3 if info.frame & 15 == RBP => self.stack_pointer = frame,
                4 | 5 if detail == RBP => self.saved = Some((base.0, base.1 + operand)),
                4..=9 => {}
                10 => {
                    (self.stack_pointer.1, self.interrupted) =
                        (self.stack_pointer.1 + i64::from(detail) * 8, true)
                }
                _ => return None,
            }
        }
        Some(())
    }
}

/// The rule for the instruction at this offset in the image.
pub fn rule(image: Image, offset: u32) -> Option<Rule> {
    let mut info = Info::find(image, offset)?;
    let mut state = State {
        stack_pointer: (Step::FromStack, 0),
        saved: None,
        interrupted: false,
    };
    state.undo(&info, offset.wrapping_sub(info.start))?;
    for _ in 0..MAX_CHAIN {
        if info.flags & CHAINED != 0 {
            info = Info::read(image, info.trailer)?;
            state.undo(&info, u32::MAX)?;
            continue;
        }
        let (register, caller) = (state.stack_pointer.0, state.stack_pointer.1 + 8);
        if state.saved.is_some_and(|saved| saved.0 != register)
            || (state.interrupted && register != Step::FromStack)
        {
            return None;
        }
        let step = if state.interrupted {
            Step::Interrupted
        } else {
            register
        };
        return Some(Rule::new(
            step,
            caller,
            state.saved.map(|saved| saved.1 - caller),
        ));
    }
    None
}
