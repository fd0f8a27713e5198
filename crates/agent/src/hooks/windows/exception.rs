//! Leaves the agent when an exception passes through an entry stub.

use crate::tracking::Call;
use windows_sys::Win32::System::Kernel::ExceptionContinueSearch;

/// A heap with `HEAP_GENERATE_EXCEPTIONS` fails by raising one, which skips the end of the hook.
pub extern "C" fn unwound() -> i32 {
    if let Some(call) = Call::resume() {
        call.thread.journal.set_moving(None);
        call.leave();
    }
    ExceptionContinueSearch
}
