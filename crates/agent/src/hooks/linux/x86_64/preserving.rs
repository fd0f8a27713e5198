//! Enters a hook without changing any register.
//!
//! A compiler that sees both a function and its caller lets the caller keep values in the registers
//! that the function does not use, and may not align the stack. So a hook on such a function must
//! leave every register as the function itself leaves it.

use core::arch::naked_asm;

pub const RELAY_LEN: usize = 19;

/// The registers that a call may change.
#[repr(C, align(16))]
pub struct Saved {
    /// The six arguments, `rax`, `r10`, `r11`, and padding.
    general: [usize; 10],
    vector: [u128; 16],
}

impl Saved {
    #[inline(always)]
    pub fn arguments(&self) -> [usize; 6] {
        core::array::from_fn(|index| self.general[index])
    }
}

/// Code that pushes `index` and jumps to `entry`.
pub fn relay(index: u32, entry: usize) -> [u8; RELAY_LEN] {
    // push index; jmp [rip]; and then the address.
    let mut code = [
        0x68, 0, 0, 0, 0, 0xff, 0x25, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    ];
    code[1..5].copy_from_slice(&index.to_le_bytes());
    code[11..].copy_from_slice(&entry.to_le_bytes());
    code
}

/// The instructions that store the registers in the [`Saved`] that `$base` points to, or load them.
macro_rules! transfer {
    (store $base:literal) => {
        concat!(
            ".set .Lat, 0\n.irp r, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11\n",
            "mov [",
            $base,
            " + .Lat], \\r\n.set .Lat, .Lat + 8\n.endr\n",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n",
            "movaps [",
            $base,
            " + 80 + 16 * \\n], xmm\\n\n.endr",
        )
    };
    (load $base:literal) => {
        concat!(
            ".set .Lat, 0\n.irp r, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11\n",
            "mov \\r, [",
            $base,
            " + .Lat]\n.set .Lat, .Lat + 8\n.endr\n",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n",
            "movaps xmm\\n, [",
            $base,
            " + 80 + 16 * \\n]\n.endr",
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
            ".cfi_def_cfa_offset 16",
            "push rbp",
            ".cfi_def_cfa_offset 24",
            ".cfi_offset rbp, -24",
            "mov rbp, rsp",
            ".cfi_def_cfa_register rbp",
            "and rsp, -16",
            "sub rsp, 336",
            $crate::hooks::linux::arch::preserving::transfer!(store "rsp"),
            "mov rdi, rsp", "mov rsi, [rbp + 8]", "lea rdx, [rbp + 16]", "mov rcx, [rbp]",
            "call {hook}",
            $crate::hooks::linux::arch::preserving::transfer!(load "rsp"),
            // Copies of the block's address would hide its loss from the scan.
            ".irp at, 0, 8, 16, 24, 32, 40, 48, 56, 64",
            "mov qword ptr [rsp + \\at], 0",
            ".endr",
            "leave",
            ".cfi_def_cfa rsp, 16",
            ".cfi_restore rbp",
            "lea rsp, [rsp + 8]",
            ".cfi_def_cfa_offset 8",
            "ret",
            ".cfi_endproc",
            hook = sym $hook, personality = sym $personality,
        )
    };
}

/// Calls `function` with the registers in `saved` and the first four arguments above `return_slot`,
/// stores the registers again, and returns `rax`.
///
/// # Safety
/// That call must be sound.
#[unsafe(naked)]
pub unsafe extern "C" fn invoke(saved: *mut Saved, function: usize, return_slot: usize) -> usize {
    naked_asm!(
        ".cfi_startproc",
        "push rbx",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbx, -16",
        "sub rsp, 48",
        ".cfi_def_cfa_offset 64",
        "mov rbx, rdi",
        "mov [rsp + 32], rsi",
        "movups xmm0, [rdx + 8]",
        "movups [rsp], xmm0",
        "movups xmm0, [rdx + 24]",
        "movups [rsp + 16], xmm0",
        transfer!(load "rbx"),
        "call [rsp + 32]",
        ".globl unbury_invoked",
        ".hidden unbury_invoked",
        "unbury_invoked:",
        transfer!(store "rbx"),
        "add rsp, 48",
        ".cfi_def_cfa_offset 16",
        "pop rbx",
        ".cfi_def_cfa_offset 8",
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
