//! Reads the environment without the C library, which may not have set itself up yet.

use core::ffi::{CStr, c_char};

pub type Strings = *const *const c_char;

unsafe extern "C" {
    static mut environ: Strings;
}

/// The strings of a null-terminated array, which may itself be null.
///
/// # Safety
/// The array and its strings must stay valid while the result is used.
pub unsafe fn strings(array: Strings) -> impl Iterator<Item = &'static CStr> + Clone {
    (0..).map_while(move |index| {
        if array.is_null() {
            return None;
        }
        // SAFETY: the caller vouches for everything up to the first null.
        let string = unsafe { *array.add(index) };
        // SAFETY: as above.
        (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) })
    })
}

/// The process's environment.
pub fn current() -> Strings {
    // SAFETY: the C library defines the variable.
    let array = unsafe { environ };
    if array.is_null() {
        return super::c_library::first_environment();
    }
    array
}

/// Makes `array` the process's environment.
///
/// # Safety
/// It must be an environment that stays valid, and no other thread may be reading the old one.
pub unsafe fn replace(array: Strings) {
    // SAFETY: the caller vouches for it.
    unsafe { environ = array };
}

/// The value of a variable.
pub fn get(name: &str) -> Option<&'static CStr> {
    // SAFETY: the environment's strings are never freed.
    unsafe { value_in(current(), name) }
}

/// # Safety
/// `variables` must be an environment, and stay valid while the result is used.
pub unsafe fn value_in(variables: Strings, name: &str) -> Option<&'static CStr> {
    // SAFETY: the caller vouches for the array.
    unsafe { strings(variables) }.find_map(|entry| value_of(entry, name))
}

/// The value in an `entry` of the environment, if that is the variable `name`.
pub fn value_of<'a>(entry: &'a CStr, name: &str) -> Option<&'a CStr> {
    let rest = entry.to_bytes_with_nul().strip_prefix(name.as_bytes())?;
    CStr::from_bytes_until_nul(rest.strip_prefix(b"=")?).ok()
}
