//! The functions of ntdll that `windows-sys` lacks.

use core::ffi::c_void;
use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS};

/// What a loader notification says of a library.
#[repr(C)]
pub struct Library {
    flags: u32,
    names: [usize; 2],
    pub base: usize,
}

pub type Notify = extern "system" fn(reason: u32, library: &Library, context: usize);

#[cfg_attr(not(target_arch = "x86"), link(name = "ntdll", kind = "raw-dylib"))]
#[cfg_attr(
    target_arch = "x86",
    link(name = "ntdll", kind = "raw-dylib", import_name_type = "undecorated")
)]
unsafe extern "system" {
    pub fn LdrRegisterDllNotification(
        flags: u32,
        notify: Notify,
        context: usize,
        cookie: &mut usize,
    ) -> NTSTATUS;
    pub fn NtGetNextThread(
        process: HANDLE,
        previous: HANDLE,
        access: u32,
        attributes: u32,
        flags: u32,
        next: &mut HANDLE,
    ) -> NTSTATUS;
    pub fn NtQueryInformationThread(
        thread: HANDLE,
        class: u32,
        out: *mut c_void,
        len: u32,
        used: *mut u32,
    ) -> NTSTATUS;
    pub fn NtQueryVirtualMemory(
        process: HANDLE,
        address: usize,
        class: u32,
        out: *mut c_void,
        len: usize,
        used: *mut usize,
    ) -> NTSTATUS;
}

// What compiled code calls by itself. There is no C runtime to provide it.
#[cfg(all(feature = "standalone", target_arch = "x86_64"))]
#[link(name = "ntdll", kind = "raw-dylib")]
#[allow(dead_code)]
unsafe extern "C" {
    fn memcmp(a: *const c_void, b: *const c_void, len: usize) -> i32;
    fn memcpy(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
    fn memmove(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
    fn memset(to: *mut c_void, byte: i32, len: usize) -> *mut c_void;
    fn strlen(text: *const i8) -> usize;
    fn __chkstk();
}

/// The precompiled `core` names these, and nothing reaches them, since nothing here unwinds.
#[cfg(feature = "standalone")]
#[allow(non_snake_case, non_upper_case_globals)]
mod unreached {
    /// The last two would bring in GCC's unwinder, and with that a C runtime.
    #[cfg(all(target_env = "gnu", target_arch = "x86"))]
    mod dwarf {
        #[unsafe(no_mangle)]
        extern "C" fn rust_eh_personality() {}
        #[unsafe(no_mangle)]
        extern "C" fn __register_frame_info() {}
        #[unsafe(no_mangle)]
        extern "C" fn __deregister_frame_info() {}
    }

    #[cfg(target_env = "msvc")]
    #[unsafe(no_mangle)]
    static _fltused: i32 = 0;

    #[cfg(target_env = "msvc")]
    #[unsafe(no_mangle)]
    extern "C" fn __CxxFrameHandler3() -> i32 {
        windows_sys::Win32::System::Kernel::ExceptionContinueSearch
    }
}
