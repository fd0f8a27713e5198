//! Copies a 32-bit function's first instructions to another address. Only branches depend on where
//! they are.

use super::decode::{Effect, Target, decode};
use ledger::JUMP_LEN;

pub const MAX_LEN: usize = 48;

/// Opcodes that four bytes follow.
const JUMP: u8 = 0xe9;
const PUSH: u8 = 0x68;
/// Comes before the opcode of a long conditional jump, whose low bits are those of the short one.
const ESCAPE: u8 = 0x0f;

pub struct Trampoline {
    /// The instructions, and a jump to the rest of the function.
    pub code: [u8; MAX_LEN],
    pub len: usize,
    /// For each offset in the function that the jump covers, where that instruction's copy is.
    pub moved: [u8; JUMP_LEN],
}

/// A jump reaches every address.
pub fn jump(from: usize, to: usize) -> Option<[u8; JUMP_LEN]> {
    let [a, b, c, d] = (to.wrapping_sub(from + JUMP_LEN) as u32).to_le_bytes();
    Some([JUMP, a, b, c, d])
}

impl Trampoline {
    /// Builds the code that stands at `place` for the `original` bytes at `function`. `None` if
    /// they are too odd to move.
    pub fn build(original: &[u8], function: usize, place: usize) -> Option<Trampoline> {
        let mut copy = Trampoline {
            code: [0; MAX_LEN],
            len: 0,
            moved: [0; JUMP_LEN],
        };
        // How many of the function's bytes have been copied.
        let mut copied = 0;
        while let Some(moved) = copy.moved.get_mut(copied) {
            *moved = copy.len as u8;
            let (effect, len) = decode(original.get(copied..)?, (function + copied) as u32)?;
            let bytes = original.get(copied..copied + len as usize)?;
            copied += bytes.len();
            let outside = |target: u32| {
                Some(target as usize).filter(|target| target.wrapping_sub(function) >= JUMP_LEN)
            };
            match (effect, bytes) {
                (Effect::Jump(Target::Direct(target)), _) => {
                    copy.branch(&[JUMP], outside(target)?, place)?
                }
                (
                    Effect::Branch(target),
                    [ESCAPE, condition @ 0x80..=0x8f, ..] | [condition @ 0x70..=0x7f, _],
                ) => copy.branch(&[ESCAPE, condition & 15 | 0x80], outside(target)?, place)?,
                // The callee returns to the function itself, where a stack can be followed.
                (Effect::Call(Target::Direct(target)), _) => {
                    let [a, b, c, d] = ((function + copied) as u32).to_le_bytes();
                    copy.branch(&[PUSH, a, b, c, d, JUMP], outside(target)?, place)?
                }
                // Any other call may have a thread waiting to return into the patch.
                (Effect::Call(_) | Effect::Branch(_), _) => return None,
                _ => copy.push(bytes)?,
            }
        }
        copy.branch(&[JUMP], function + copied, place)?;
        Some(copy)
    }

    fn push(&mut self, bytes: &[u8]) -> Option<()> {
        self.code
            .get_mut(self.len..self.len + bytes.len())?
            .copy_from_slice(bytes);
        self.len += bytes.len();
        Some(())
    }

    fn branch(&mut self, opcode: &[u8], target: usize, place: usize) -> Option<()> {
        self.push(opcode)?;
        self.push(&(target.wrapping_sub(place + self.len + 4) as u32).to_le_bytes())
    }
}
