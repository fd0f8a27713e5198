//! Lets the unbury commands of a machine take turns.

use super::handle::{own, wait, wide};
use std::os::windows::io::AsRawHandle;
use std::ptr::null;
use std::time::Duration;
use windows_sys::Win32::System::Threading::{CreateMutexW, ReleaseMutex};

/// Any user can take such a name, and must not be able to hold an administrator up for longer.
const PATIENCE: Duration = Duration::from_secs(30);

/// Does the `work` while no other command does work of this `name`.
pub fn in_turn<T>(name: &str, work: impl FnOnce() -> T) -> T {
    let name = wide(format!(r"Global\unbury-{name}"));
    // SAFETY: the name ends in a NUL, and the handle is new.
    let Ok(mutex) = (unsafe { own(CreateMutexW(null(), 0, name.as_ptr())) }) else {
        return work();
    };
    wait(&mutex, PATIENCE);
    let result = work();
    // SAFETY: the handle is open. The call does nothing if the wait ran out.
    unsafe { ReleaseMutex(mutex.as_raw_handle()) };
    result
}
