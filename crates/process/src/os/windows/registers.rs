//! Reads the registers of a suspended thread, of either width.

use super::handle::check;
use super::wow64;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use windows_sys::Win32::System::Diagnostics::Debug::{
    CONTEXT, CONTEXT_FULL_AMD64, GetThreadContext, WOW64_CONTEXT_CONTROL,
    WOW64_CONTEXT_EXTENDED_REGISTERS, WOW64_CONTEXT_INTEGER,
};

/// Where a 32-bit context's extended registers have the eight vector registers.
const NARROW_VECTORS: Range<usize> = 160..288;

pub struct Registers {
    pub stack_pointer: u64,
    /// The others that may hold pointers, with the vector registers cut into words.
    pub values: Vec<u64>,
}

/// The system needs this alignment, and `windows-sys` leaves it out.
#[derive(Default)]
#[repr(C, align(16))]
struct Aligned(CONTEXT);

impl Registers {
    pub fn of_64_bit(thread: &OwnedHandle) -> Option<Self> {
        let mut aligned = Aligned::default();
        let context = &mut aligned.0;
        context.ContextFlags = CONTEXT_FULL_AMD64;
        // SAFETY: the call fills in the aligned buffer.
        check(unsafe { GetThreadContext(thread.as_raw_handle(), context) }).ok()?;
        let mut values = vec![
            context.Rax,
            context.Rcx,
            context.Rdx,
            context.Rbx,
            context.Rbp,
            context.Rsi,
            context.Rdi,
            context.R8,
            context.R9,
            context.R10,
            context.R11,
            context.R12,
            context.R13,
            context.R14,
            context.R15,
        ];
        // SAFETY: both views of the vector registers are plain data.
        let vectors = unsafe { context.Anonymous.FltSave.XmmRegisters };
        for vector in vectors {
            values.extend([vector.Low, vector.High as u64]);
        }
        Some(Registers {
            stack_pointer: context.Rsp,
            values,
        })
    }

    pub fn of_32_bit(thread: &OwnedHandle) -> Option<Self> {
        let parts =
            WOW64_CONTEXT_CONTROL | WOW64_CONTEXT_INTEGER | WOW64_CONTEXT_EXTENDED_REGISTERS;
        let context = wow64::context(thread, parts).ok()?;
        let mut values = vec![
            context.Eax,
            context.Ecx,
            context.Edx,
            context.Ebx,
            context.Ebp,
            context.Esi,
            context.Edi,
        ];
        let (vector_words, _) = context.ExtendedRegisters[NARROW_VECTORS].as_chunks();
        values.extend(vector_words.iter().copied().map(u32::from_le_bytes));
        Some(Registers {
            stack_pointer: context.Esp.into(),
            values: values.into_iter().map(u64::from).collect(),
        })
    }
}
