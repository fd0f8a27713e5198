//! Reads the x86-64 instructions that show a function to change stacks.

use super::relative;

/// `call`, and `jmp` through memory. Four bytes of distance follow each.
const CALL: u8 = 0xe8;
const JUMP: [u8; 2] = [0xff, 0x25];

/// The target of the call that `code` ends with, at `end`.
pub fn callee(code: &[u8], end: u64) -> Option<u64> {
    let [CALL, operand @ ..] = code.last_chunk::<5>()? else {
        return None;
    };
    relative(end, operand)
}

/// If the `code` at `start` only jumps to a library's function, where that one's address is.
pub fn slot(code: &[u8], start: u64) -> Option<u64> {
    // A landing pad and a prefix may come first.
    let at = [0, 4, 5]
        .into_iter()
        .find(|at| code[*at..].starts_with(&JUMP))?;
    let operand = at + JUMP.len();
    let end = start + (operand + size_of::<i32>()) as u64;
    relative(end, &code[operand..])
}

/// Whether it has a `mov` to `rsp`, other than an epilogue's from `rbp`.
pub fn loads_stack_pointer(code: &[u8]) -> bool {
    let is_load = |bytes: &[u8]| match *bytes {
        // The two encodings of `mov rsp, rbp`.
        [0x48, 0x89, 0xec] | [0x48, 0x8b, 0xe5] => false,
        // A store of a register, whose destination is the register `rsp`.
        [0x48 | 0x4c, 0x89, operands] => operands & 0xc7 == 0xc4,
        // A load into `rsp`, from a register or from memory.
        [0x48 | 0x49, 0x8b, operands] => operands & 0x38 == 0x20,
        _ => false,
    };
    code.windows(3).any(is_load)
}

/// Whether the `words` at `place` are those of a `ucontext_t` or a signal's frame, from its stack
/// pointer on.
pub fn is_context(place: u64, [.., floating_point]: [u64; 9]) -> bool {
    /// The registers end with the address of the floating-point state, which follows within this
    /// many bytes.
    const REST: u64 = 1024;
    (place..place.saturating_add(REST)).contains(&floating_point)
}
