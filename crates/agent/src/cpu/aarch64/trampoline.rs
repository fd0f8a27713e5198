//! Copies a function's first instruction to another address, where it must do the same.
//!
//! A jump is one instruction. But where the processor checks indirect calls, a function must go on
//! beginning with a landing pad, and the jump then takes the place of the second instruction.

pub const MAX_LEN: usize = 32;

const BTI_C: u32 = 0xd503_245f;
/// `bti c`, `bti jc`, `paciasp` and `pacibsp`.
const LANDING_PADS: [u32; 4] = [BTI_C, 0xd503_24df, 0xd503_233f, 0xd503_237f];
const BRANCH: u32 = 0x1400_0000;
/// `ldr x0, .+8`.
const LOAD_CONSTANT: u32 = 0x5800_0040;
/// `br x16`.
const JUMP_TO_X16: u32 = 0xd61f_0200;

pub struct Trampoline {
    /// The instructions, and a jump to the rest of the function.
    pub code: [u8; MAX_LEN],
    len: usize,
}

fn instructions(code: &[u8]) -> impl Iterator<Item = u32> {
    code.as_chunks()
        .0
        .iter()
        .map(|bytes| u32::from_le_bytes(*bytes))
}

/// How many bytes of a function are replaced.
fn covered(code: &[u8]) -> usize {
    let first = instructions(code).next();
    let has_landing_pad = first.is_some_and(|first| LANDING_PADS.contains(&first));
    if has_landing_pad { 8 } else { 4 }
}

pub fn jump(from: usize, to: usize) -> Option<u32> {
    // A branch has 26 bits for its distance, which counts instructions.
    let distance = to.wrapping_sub(from) as isize;
    (-1 << 27..1 << 27)
        .contains(&distance)
        .then_some(BRANCH | (distance >> 2) as u32 & 0x03ff_ffff)
}

/// What stands at the start of `function`, which has this `code`, to lead to `to`, and its length.
pub fn detour(code: &[u8], function: usize, to: usize) -> Option<(u64, usize)> {
    let len = covered(code);
    let jump = u64::from(jump(function + len - 4, to)?);
    let bytes = match len {
        4 => jump,
        _ => jump << 32 | u64::from(BTI_C),
    };
    Some((bytes, len))
}

/// What takes the place of a whole function, and leads to `to` however far that is. It changes
/// `x16`, as any call may.
pub fn replacement(_function: usize, to: usize) -> Option<[u8; 20]> {
    let words = [
        BTI_C,
        LOAD_CONSTANT | 16,
        JUMP_TO_X16,
        to as u32,
        (to >> 32) as u32,
    ];
    words.map(u32::to_le_bytes).as_flattened().try_into().ok()
}

/// The lowest bit and the width of a branch's distance.
fn branch_field(instruction: u32) -> Option<(u32, u32)> {
    match instruction >> 24 {
        0x14..=0x17 => Some((0, 26)),
        // `b.cond`, `cbz` and `cbnz`.
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Some((5, 19)),
        // `tbz` and `tbnz`.
        0x36 | 0x37 | 0xb6 | 0xb7 => Some((5, 14)),
        _ => None,
    }
}

fn signed_field(instruction: u32, (low, width): (u32, u32)) -> isize {
    ((instruction << (32 - low - width)) as i32 >> (32 - width)) as isize
}

/// Whether a jump can stand at the start of the function that is the first `len` bytes of `code`.
/// No branch may lead between a landing pad and the jump.
pub fn has_room(code: &[u8], len: usize) -> bool {
    let covered = covered(code);
    let leads_to_jump = |(instruction, index): (u32, isize)| {
        branch_field(instruction)
            .is_some_and(|field| index + signed_field(instruction, field) == 1 && covered == 8)
    };
    len >= covered
        && code
            .get(..len)
            .is_some_and(|code| !instructions(code).zip(0..).any(leads_to_jump))
}

impl Trampoline {
    /// Builds the code that stands at `place` for the `original` bytes at `function`. `None` if
    /// they are too odd to move.
    pub fn build(original: &[u8], function: usize, place: usize) -> Option<Trampoline> {
        let mut trampoline = Trampoline {
            code: [0; MAX_LEN],
            len: 0,
        };
        let covered = covered(original);
        for (instruction, at) in instructions(original.get(..covered)?).zip((function..).step_by(4))
        {
            match (branch_field(instruction), instruction >> 24) {
                (Some(field @ (low, width)), _) => {
                    let target = at.wrapping_add_signed(4 * signed_field(instruction, field));
                    if (function..function + covered).contains(&target) {
                        return None;
                    }
                    // It is taken to the second instruction from here, and else that one is
                    // skipped.
                    trampoline.push(instruction & !(((1 << width) - 1) << low) | 2 << low)?;
                    trampoline.push(BRANCH | 2)?;
                    trampoline.push(jump(place + trampoline.len, target)?)?;
                }
                // `adr` and `adrp` become a load of the address.
                (None, top) if top & 0x1f == 0x10 => {
                    let distance =
                        signed_field(instruction, (5, 19)) << 2 | (top >> 5 & 3) as isize;
                    let address = match top >> 7 {
                        0 => at.wrapping_add_signed(distance),
                        _ => (at & !0xfff).wrapping_add_signed(distance << 12),
                    };
                    let load = LOAD_CONSTANT | instruction & 31;
                    let words = [load, BRANCH | 3, address as u32, (address >> 32) as u32];
                    for word in words {
                        trampoline.push(word)?;
                    }
                }
                // A call would return to code without unwind data.
                (None, 0x94..=0x97) => return None,
                (None, 0xd6 | 0xd7) if instruction >> 21 & 7 == 1 => return None,
                // A load from near the instruction.
                (None, top) if top & 0x3b == 0x18 => return None,
                _ => trampoline.push(instruction)?,
            }
        }
        trampoline.push(jump(place + trampoline.len, function + covered)?)?;
        Some(trampoline)
    }

    fn push(&mut self, instruction: u32) -> Option<()> {
        *self.code.get_mut(self.len..)?.first_chunk_mut()? = instruction.to_le_bytes();
        self.len += 4;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PACIASP: u32 = 0xd503_233f;
    const PUSH: u32 = 0xa9bf_7bfd;
    const RET: u32 = 0xd65f_03c0;

    fn bytes(code: &[u32]) -> Vec<u8> {
        code.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// The copy at 0x2000 of a function at 0x1000.
    fn copy(original: &[u32]) -> Option<Vec<u32>> {
        let built = Trampoline::build(&bytes(original), 0x1000, 0x2000)?;
        Some(instructions(&built.code[..built.len]).collect())
    }

    #[test]
    fn a_landing_pad_stays_in_front_of_the_jump() {
        assert_eq!(copy(&[PUSH, RET]), Some(vec![PUSH, 0x17ff_fc00]));
        assert_eq!(
            detour(&bytes(&[PUSH]), 0x1000, 0x2000),
            Some((0x1400_0400, 4))
        );
        assert_eq!(
            copy(&[PACIASP, PUSH]),
            Some(vec![PACIASP, PUSH, 0x17ff_fc00])
        );
        assert_eq!(
            detour(&bytes(&[PACIASP]), 0x1000, 0x2000),
            Some((0x1400_03ff_d503_245f, 8))
        );
        assert_eq!(detour(&bytes(&[PUSH]), 0x1000, 0x1000 + (128 << 20)), None);
    }

    #[test]
    fn relative_operands_still_lead_to_the_same_place() {
        // cbz x0, 0x1020
        assert_eq!(
            copy(&[0xb400_0100]).unwrap()[..3],
            [0xb400_0040, 0x1400_0002, 0x17ff_fc06]
        );
        // tbnz w1, #3, 0xff0
        assert_eq!(
            copy(&[0x371f_ff81]).unwrap()[..3],
            [0x3718_0041, 0x1400_0002, 0x17ff_fbfa]
        );
        // adrp x3, 0x6000
        assert_eq!(
            copy(&[0xb000_0023]).unwrap()[..4],
            [0x5800_0043, 0x1400_0003, 0x6000, 0]
        );
    }

    #[test]
    fn what_cannot_be_moved_is_refused() {
        // bl, blr x1, a load of a literal, and a branch to itself
        for instruction in [0x9400_0010, 0xd63f_0020, 0x5800_0100, BRANCH] {
            assert_eq!(copy(&[instruction]), None);
        }
        // A loop that begins right behind the landing pad.
        assert!(!has_room(
            &bytes(&[BTI_C, 0xf940_0000, 0xb5ff_ffe0, RET]),
            16
        ));
        assert!(has_room(&bytes(&[RET]), 4) && !has_room(&bytes(&[BTI_C, RET]), 4));
    }
}
