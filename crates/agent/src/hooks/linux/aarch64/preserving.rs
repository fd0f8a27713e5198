//! Enters a hook without changing any register.
//!
//! A compiler that sees both a function and its caller lets the caller keep values in the registers
//! that the function does not use. So a hook on such a function must leave every register as the
//! function itself leaves it. The exceptions are `x16` and `x17`, which a linker may use in any
//! call.

use core::arch::naked_asm;

pub const RELAY_LEN: usize = 20;

/// The registers that a call may change.
#[repr(C, align(16))]
pub struct Saved {
    /// `x0` to `x15`, `x18`, and padding.
    general: [usize; 18],
    vector: [u128; 32],
}

impl Saved {
    #[inline(always)]
    pub fn arguments(&self) -> [usize; 6] {
        core::array::from_fn(|index| self.general[index])
    }
}

/// Code that puts `index` in `x17` and jumps to `entry`.
pub fn relay(index: u32, entry: usize) -> [u8; RELAY_LEN] {
    // mov w17, #index; ldr x16, .+8; br x16
    let words = [
        0x5280_0011 | index << 5,
        0x5800_0050,
        0xd61f_0200,
        entry as u32,
        (entry >> 32) as u32,
    ];
    core::array::from_fn(|at| words[at / 4].to_le_bytes()[at % 4])
}

/// The instructions that store or load, as `$verb` says, the general registers and these `$vectors`
/// in the [`Saved`] that `$base` points to.
macro_rules! transfer {
    ($verb:literal $base:literal $($vectors:literal)*) => {
        concat!(
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n",
            concat!($verb, " x\\n, [", $base, ", #8 * \\n]\n.endr\n"),
            concat!($verb, " x18, [", $base, ", #128]\n"),
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, ",
            "16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31",
            $(", ", $vectors,)*
            concat!("\n", $verb, " q\\n, [", $base, ", #144 + 16 * \\n]\n.endr"),
        )
    };
}

/// The body of the naked entry that a [`relay`] leads to. It calls `$hook(saved, index, caller)`,
/// and returns with the registers as that left them in `saved`. If the function throws,
/// `$personality` runs instead.
macro_rules! enter_preserving {
    ($hook:path, $personality:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_personality 0x1b, {personality}",
            $crate::hooks::linux::arch::frame!(open 16),
            "sub sp, sp, #656",
            ".cfi_adjust_cfa_offset 656",
            // Any function preserves the lower halves of these eight, and none but the hooked one
            // the upper.
            $crate::hooks::linux::arch::preserving::transfer!("str" "sp" 8 9 10 11 12 13 14 15),
            "mov x0, sp", "mov x1, x17", "add x2, sp, #664", "mov x3, x29",
            "bl {hook}",
            $crate::hooks::linux::arch::preserving::transfer!("ldr" "sp" 8 9 10 11 12 13 14 15),
            // Copies of the block's address would hide its loss from the scan.
            ".irp at, 0, 16, 32, 48, 64, 80, 96, 112, 128",
            "stp xzr, xzr, [sp, #\\at]",
            ".endr",
            "add sp, sp, #656",
            ".cfi_adjust_cfa_offset -656",
            $crate::hooks::linux::arch::frame!(close 16),
            "ret",
            ".cfi_endproc",
            hook = sym $hook, personality = sym $personality,
        )
    };
}

/// Calls `function` with the registers in `saved` and the first four arguments above `return_slot`,
/// stores the registers again, and returns `x0`.
///
/// # Safety
/// That call must be sound.
#[unsafe(naked)]
pub unsafe extern "C" fn invoke(saved: *mut Saved, function: usize, return_slot: usize) -> usize {
    naked_asm!(
        ".cfi_startproc",
        super::frame!(open 64),
        "str x0, [sp, #32]",
        "mov x16, x1",
        "mov x17, x0",
        "ldp x0, x1, [x2, #8]",
        "stp x0, x1, [sp]",
        "ldp x0, x1, [x2, #24]",
        "stp x0, x1, [sp, #16]",
        transfer!("ldr" "x17"),
        "blr x16",
        ".globl unbury_invoked",
        ".hidden unbury_invoked",
        "unbury_invoked:",
        "ldr x17, [sp, #32]",
        transfer!("str" "x17"),
        super::frame!(close 64),
        "ret",
        ".cfi_endproc",
    )
}

/// Where the functions that [`invoke`] calls return to.
pub fn invoked() -> usize {
    unsafe extern "C" {
        safe static unbury_invoked: u8;
    }
    &raw const unbury_invoked as usize
}

pub(crate) use {enter_preserving, transfer};
