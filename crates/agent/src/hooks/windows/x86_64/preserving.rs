//! Enters a hook without changing any register, because a compiler that sees both a function and
//! its caller may know which ones that function leaves alone.

use crate::hooks::built_in;
use crate::hooks::windows::exception::unwound;
use crate::os::Heap;
use crate::unwind::Caller;
use core::arch::naked_asm;

/// The registers that a call may change.
#[repr(C, align(16))]
pub struct Saved {
    /// The four arguments, `rax`, `r10`, `r11`, and padding.
    general: [usize; 8],
    vector: [u128; 6],
}

impl Saved {
    #[inline(always)]
    pub fn arguments(&self) -> [usize; 4] {
        core::array::from_fn(|index| self.general[index])
    }
}

/// The instructions that store the registers in the [`Saved`] at `$base`, or load them.
macro_rules! transfer {
    (store $base:literal) => {
        transfer!(
            concat!("mov [", $base, " + .Lat], \\r"),
            concat!("movaps [", $base, " + 64 + 16 * \\n], xmm\\n")
        )
    };
    (load $base:literal) => {
        transfer!(
            concat!("mov \\r, [", $base, " + .Lat]"),
            concat!("movaps xmm\\n, [", $base, " + 64 + 16 * \\n]")
        )
    };
    ($general:expr, $vector:expr) => {
        concat!(
            ".set .Lat, 0\n.irp r, rcx, rdx, r8, r9, rax, r10, r11\n",
            $general,
            "\n.set .Lat, .Lat + 8\n.endr\n.irp n, 0, 1, 2, 3, 4, 5\n",
            $vector,
            "\n.endr",
        )
    };
}

const RELAY_LEN: usize = 10;

/// For each patch, code that pushes its index and jumps to [`enter`].
///
/// # Safety
/// Only the jump at the start of a site's function may lead here.
#[unsafe(naked)]
unsafe extern "C" fn relays() {
    naked_asm!(
        ".set .Lindex, 0",
        ".rept {count}",
        // As bytes, so that the assembler cannot choose shorter forms.
        ".byte 0x68",
        ".long .Lindex",
        ".byte 0xe9",
        ".long {enter} - . - 4",
        ".set .Lindex, .Lindex + 1",
        ".endr",
        count = const ledger::PATCHES,
        enter = sym enter,
    )
}

pub fn relay(index: u32) -> usize {
    relays as *const () as usize + index as usize * RELAY_LEN
}

/// Calls the hook, and returns with the registers as that left them in its [`Saved`].
///
/// # Safety
/// Only a relay may jump to it.
#[unsafe(naked)]
unsafe extern "C" fn enter() {
    naked_asm!(
        ".seh_proc {name}",
        ".seh_handler {unwound}, @unwind",
        // The relay's push.
        ".seh_stackalloc 8",
        "push rbp",
        ".seh_pushreg rbp",
        "mov rbp, rsp",
        ".seh_setframe rbp, 0",
        ".seh_endprologue",
        "and rsp, -16",
        "sub rsp, 192",
        transfer!(store "rsp + 32"),
        "lea rcx, [rsp + 32]", "mov rdx, [rbp + 8]", "lea r8, [rbp + 16]", "mov r9, [rbp]",
        "call {hook}",
        "test rax, rax",
        "jns 2f",
        "call {wipe}",
        "2:",
        transfer!(load "rsp + 32"),
        // Copies of the block's address would hide its loss from the scan.
        ".irp at, 0, 8, 16, 24, 32, 40, 48, 56, 64, 72, 80",
        "mov qword ptr [rsp + \\at], 0",
        ".endr",
        "leave",
        "lea rsp, [rsp + 8]",
        "ret",
        ".seh_endproc",
        name = sym enter,
        hook = sym dispatch,
        unwound = sym unwound,
        wipe = sym crate::cpu::wipe,
    )
}

/// # Safety
/// It must be the program's own call of the function of site `index`, as [`enter`] passes it on.
unsafe extern "system" fn dispatch(
    saved: &mut Saved,
    index: usize,
    return_slot: usize,
    frame_pointer: usize,
) -> usize {
    let [a, b, c, d] = saved.arguments();
    let saved = core::ptr::from_mut(saved);
    // SAFETY: this is the program's own call, made once, with all its registers. A function with
    // fewer arguments has its caller's frame in their places.
    unsafe {
        let caller = Caller::new(return_slot, frame_pointer, Heap::NONE);
        let arguments = [a, b, c, d, caller.argument(4), caller.argument(5)];
        built_in::dispatch(index, arguments, caller, |target| {
            invoke(saved, target, return_slot)
        })
    }
}

/// Calls `function` with the registers in `saved` and the next four arguments from above
/// `return_slot`, stores the registers again, and returns `rax`.
///
/// # Safety
/// That call must be sound.
#[unsafe(naked)]
pub unsafe extern "system" fn invoke(
    saved: *mut Saved,
    function: usize,
    return_slot: usize,
) -> usize {
    naked_asm!(
        ".seh_proc {name}",
        "push rbx",
        ".seh_pushreg rbx",
        "sub rsp, 80",
        ".seh_stackalloc 80",
        ".seh_endprologue",
        "mov rbx, rcx",
        "mov [rsp + 64], rdx",
        "movups xmm0, [r8 + 40]",
        "movups [rsp + 32], xmm0",
        "movups xmm0, [r8 + 56]",
        "movups [rsp + 48], xmm0",
        transfer!(load "rbx"),
        "call [rsp + 64]",
        transfer!(store "rbx"),
        "add rsp, 80",
        "pop rbx",
        "ret",
        ".seh_endproc",
        name = sym invoke,
    )
}
