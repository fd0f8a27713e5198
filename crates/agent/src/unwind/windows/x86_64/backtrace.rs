//! The system's own unwinder, for the checking mode and for the end of the process.

use crate::os::windows::arch::Context;
use crate::unwind::windows::caller::Caller;
use core::ptr::null_mut;
use windows_sys::Win32::System::Diagnostics::Debug::{
    CONTEXT, RtlCaptureContext, RtlLookupFunctionEntry, RtlVirtualUnwind,
};

/// One frame of the calling thread.
#[derive(Clone, Copy)]
pub struct SystemFrame(Context);

impl SystemFrame {
    /// The caller's frame.
    #[inline(always)]
    pub fn here() -> Self {
        let mut context = Context::default();
        // SAFETY: the call fills in the aligned buffer.
        unsafe { RtlCaptureContext(&mut context.0) };
        SystemFrame(context)
    }

    /// Moves to the frame's caller, and returns the base of the image that it left.
    pub fn step(&mut self) -> Option<usize> {
        let Context(context) = &mut self.0;
        let mut base = 0;
        // SAFETY: the registers are those of a live frame of this thread.
        unsafe {
            let function = RtlLookupFunctionEntry(context.Rip, &mut base, null_mut()).as_ref()?;
            RtlVirtualUnwind(
                0,
                base,
                context.Rip,
                function,
                context,
                &mut null_mut(),
                &mut 0,
                null_mut(),
            );
        }
        Some(base as usize)
    }

    fn address(&self) -> usize {
        self.0.address()
    }

    pub fn stack_pointer(&self) -> usize {
        self.0.0.Rsp as usize
    }

    /// The registers that a call preserves.
    pub fn saved(&self) -> [u64; 8] {
        let CONTEXT {
            Rbx,
            Rbp,
            Rsi,
            Rdi,
            R12,
            R13,
            R14,
            R15,
            ..
        } = self.0.0;
        [Rbx, Rbp, Rsi, Rdi, R12, R13, R14, R15]
    }
}

/// Passes each frame's address to `visit`, from `caller` outwards.
#[inline(never)]
pub fn system_backtrace(caller: Caller, visit: &mut dyn FnMut(usize)) -> bool {
    let mut frame = SystemFrame::here();
    let mut has_reached_caller = false;
    while frame.step().is_some() && frame.address() != 0 {
        has_reached_caller |= frame.stack_pointer() == caller.return_slot() + 8;
        if has_reached_caller {
            visit(frame.address() - 1);
        }
    }
    true
}
