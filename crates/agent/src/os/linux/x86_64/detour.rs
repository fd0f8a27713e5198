//! Ways to run the agent's code where musl leaves no room for it.

pub const FAR_JUMP_LEN: usize = 12;

/// A jump to anywhere, for the start of a function that is not variadic.
pub fn far_jump(target: usize) -> [u8; FAR_JUMP_LEN] {
    let [a, b, c, d, e, f, g, h] = target.to_le_bytes();
    [0x48, 0xb8, a, b, c, d, e, f, g, h, 0xff, 0xe0]
}

/// Calls `function` with `argument`, on the stack that ends at `top`.
///
/// # Safety
/// The call must be sound, and the stack aligned, unused and large enough.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on(argument: usize, function: usize, top: usize) -> usize {
    core::arch::naked_asm!("push rbp", "mov rbp, rsp", "mov rsp, rdx", "call rsi", "leave", "ret")
}
