//! Copies a function's first instructions to another address, where they must do the same.

use ledger::JUMP_LEN;
use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{InstDecoder, Instruction, Opcode, Operand, RegSpec};

pub const MAX_LEN: usize = 48;

/// Opcodes. Each is followed by a distance: of one byte for the short ones, and else of four.
const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const CALL: u8 = 0xe8;
/// Comes before the opcode of a long conditional jump, which is that of the short one plus 16.
const ESCAPE: u8 = 0x0f;
/// `push [rip + 5]`, which pushes the word that follows the next jump.
const PUSH_WORD_AFTER_JUMP: [u8; 6] = [0xff, 0x35, JUMP_LEN as u8, 0, 0, 0];

pub struct Trampoline {
    /// The instructions, and a jump to the rest of the function.
    pub code: [u8; MAX_LEN],
    pub len: usize,
    /// For each offset in the function that the jump covers, where that instruction's copy is.
    pub moved: [u8; JUMP_LEN],
}

/// The operand that leads from the instruction that ends at `from` to `to`.
fn distance(from: usize, to: usize) -> Option<[u8; 4]> {
    Some(
        i32::try_from(to.wrapping_sub(from) as isize)
            .ok()?
            .to_le_bytes(),
    )
}

pub fn jump(from: usize, to: usize) -> Option<[u8; JUMP_LEN]> {
    let [a, b, c, d] = distance(from + JUMP_LEN, to)?;
    Some([JUMP, a, b, c, d])
}

/// What stands at the start of `function` to lead to `to`, and its length.
#[cfg_attr(windows, allow(dead_code, reason = "it writes its jumps itself"))]
pub fn detour(_code: &[u8], function: usize, to: usize) -> Option<(u64, usize)> {
    let [a, b, c, d, e] = jump(function, to)?;
    Some((u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]), JUMP_LEN))
}

/// What takes the place of a whole function, and leads to `to`.
#[cfg_attr(windows, allow(dead_code, reason = "it replaces no function"))]
pub fn replacement(function: usize, to: usize) -> Option<[u8; JUMP_LEN]> {
    jump(function, to)
}

/// The displacement of an operand that counts from the instruction's end.
fn relative_operand(instruction: &Instruction) -> Option<i32> {
    (0..instruction.operand_count()).find_map(|index| match instruction.operand(index) {
        Operand::Disp {
            base: RegSpec::RIP,
            disp,
        } => Some(disp),
        Operand::MemDeref { base: RegSpec::RIP } => Some(0),
        _ => None,
    })
}

/// Where in an instruction's `bytes` that displacement is, which the decoder does not tell.
fn displacement_position(bytes: &[u8], displacement: i32) -> Option<usize> {
    // It follows a ModR/M byte with mode zero and register five.
    let is_operand =
        |window: &[u8]| window[0] & 0xc7 == 5 && window[1..] == displacement.to_le_bytes();
    Some(bytes.windows(5).position(is_operand)? + 1)
}

fn decode(code: &[u8]) -> Option<(Instruction, &[u8])> {
    let instruction = InstDecoder::default().decode_slice(code).ok()?;
    Some((
        instruction,
        code.get(..instruction.len().to_const() as usize)?,
    ))
}

/// How far from its own end a branch leads.
fn branch_offset(bytes: &[u8]) -> Option<i32> {
    match *bytes {
        [JUMP, a, b, c, d] | [ESCAPE, 0x80..=0x8f, a, b, c, d] => {
            Some(i32::from_le_bytes([a, b, c, d]))
        }
        // The short conditional jumps, and `loop` and its kin.
        [0x70..=0x7f | 0xe0..=0xe3 | SHORT_JUMP, offset] => Some((offset as i8).into()),
        _ => None,
    }
}

/// Whether a jump can stand at the start of the function that is the first `len` bytes of `code`.
/// No branch may lead into the jump, and the jump may cover nothing else but padding.
pub fn has_room(code: &[u8], len: usize) -> bool {
    let mut at = 0;
    while at < len.max(JUMP_LEN) {
        let Some((instruction, bytes)) = code.get(at..).and_then(decode) else {
            return false;
        };
        let is_padding = matches!(instruction.opcode(), Opcode::NOP | Opcode::INT);
        let target = branch_offset(bytes)
            .map(|offset| (at + bytes.len()).wrapping_add_signed(offset as isize));
        let covers_other_code = at >= len && !is_padding;
        let leads_into_jump = target.is_some_and(|target| (1..JUMP_LEN).contains(&target));
        if covers_other_code || leads_into_jump {
            return false;
        }
        at += bytes.len();
    }
    len > 0
}

impl Trampoline {
    /// Builds the code that stands at `place` for the `original` bytes at `function`. `None` if
    /// they are too odd to move.
    pub fn build(original: &[u8], function: usize, place: usize) -> Option<Trampoline> {
        let mut trampoline = Trampoline {
            code: [0; MAX_LEN],
            len: 0,
            moved: [0; JUMP_LEN],
        };
        // How many of the function's bytes have been copied.
        let mut copied = 0;
        while let Some(moved) = trampoline.moved.get_mut(copied) {
            *moved = trampoline.len as u8;
            let (instruction, bytes) = decode(original.get(copied..)?)?;
            copied += bytes.len();
            let end = function + copied;
            // Nothing may lead into the bytes that the jump replaces.
            let target = |offset: i32| {
                let target = end.wrapping_add_signed(offset as isize);
                (!(function..function + JUMP_LEN).contains(&target)).then_some(target)
            };
            let destination = || target(branch_offset(bytes)?);
            match *bytes {
                [JUMP | SHORT_JUMP, ..] => trampoline.branch(&[JUMP], destination()?, place)?,
                [ESCAPE, condition @ 0x80..=0x8f, ..] => {
                    trampoline.branch(&[ESCAPE, condition], destination()?, place)?
                }
                [condition @ 0x70..=0x7f, _] => {
                    trampoline.branch(&[ESCAPE, condition + 16], destination()?, place)?
                }
                // The callee returns to the function itself, which has unwind data.
                [CALL, a, b, c, d] => {
                    let callee = target(i32::from_le_bytes([a, b, c, d]))?;
                    trampoline.push(&PUSH_WORD_AFTER_JUMP)?;
                    trampoline.branch(&[JUMP], callee, place)?;
                    trampoline.push(&end.to_le_bytes())?;
                }
                // Any other call may have a thread waiting to return into the patch.
                _ if instruction.opcode() == Opcode::CALL => return None,
                // `loop` and its kin have no long form.
                [0xe0..=0xe3, _] => return None,
                _ => {
                    let start = trampoline.len;
                    trampoline.push(bytes)?;
                    if let Some(offset) = relative_operand(&instruction) {
                        let at = start + displacement_position(bytes, offset)?;
                        let moved = distance(place + trampoline.len, target(offset)?)?;
                        *trampoline.code.get_mut(at..)?.first_chunk_mut()? = moved;
                    }
                }
            }
        }
        trampoline.branch(&[JUMP], function + copied, place)?;
        Some(trampoline)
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
        self.push(&distance(place + self.len + 4, target)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The copy at 0x2000 of a function at 0x1000.
    fn copy(original: &[u8]) -> Option<(Vec<u8>, [u8; JUMP_LEN])> {
        Trampoline::build(original, 0x1000, 0x2000)
            .map(|built| (built.code[..built.len].to_vec(), built.moved))
    }

    #[test]
    fn plain_instructions_are_copied_whole() {
        // push rbx; sub rsp, 32
        let (code, moved) = copy(&[0x53, 0x48, 0x83, 0xec, 0x20, 0x90]).unwrap();
        assert_eq!(
            (code, moved[1]),
            (
                vec![0x53, 0x48, 0x83, 0xec, 0x20, 0xe9, 0xfb, 0xef, 0xff, 0xff],
                1
            )
        );
    }

    #[test]
    fn relative_operands_still_lead_to_the_same_place() {
        // test r8, r8; jz 0x1015
        let (code, _) = copy(&[0x4d, 0x85, 0xc0, 0x74, 0x10]).unwrap();
        assert_eq!(code[3..9], [0x0f, 0x84, 0x0c, 0xf0, 0xff, 0xff]);
        // cmp dword [0x1107], 5
        let (code, _) = copy(&[0x83, 0x3d, 0x00, 0x01, 0, 0, 5]).unwrap();
        assert_eq!(code[..7], [0x83, 0x3d, 0x00, 0xf1, 0xff, 0xff, 5]);
        // Another tool's hook: jmp 0x3005
        assert_eq!(
            copy(&[0xe9, 0, 0x20, 0, 0]).unwrap().0[..5],
            [0xe9, 0, 0x10, 0, 0]
        );
    }

    #[test]
    fn a_call_returns_to_the_original() {
        // push rbx; call 0x1106
        let (code, _) = copy(&[0x53, 0xe8, 0, 1, 0, 0]).unwrap();
        assert_eq!(
            code[1..12],
            [0xff, 0x35, 5, 0, 0, 0, 0xe9, 0xfa, 0xf0, 0xff, 0xff]
        );
        assert_eq!(code[12..20], 0x1006u64.to_le_bytes());
    }

    #[test]
    fn what_cannot_be_moved_is_refused() {
        let call = [0xff, 0xd0, 0x90, 0x90, 0x90];
        let looping = [0x90, 0x75, 0xfd, 0x90, 0x90];
        assert!(
            [call, looping]
                .iter()
                .all(|original| copy(original).is_none())
        );
    }

    #[test]
    fn a_jump_covers_only_the_function_and_its_padding() {
        assert!(has_room(&[0xc3, 0x0f, 0x1f, 0x40, 0], 1));
        assert!(!has_room(&[0xc3, 0x53, 0x31, 0xc0, 0xc3], 1));
        // xor eax, eax; inc eax; cmp eax, edi; jne to the inc
        assert!(!has_room(
            &[0x31, 0xc0, 0xff, 0xc0, 0x39, 0xf8, 0x75, 0xfa, 0xc3],
            9
        ));
    }
}
