//! The hooks on the system calls that map memory and make handles.
//!
//! The agent makes these calls too, also while it is giving a thread its state. So they count only
//! on a thread that has its state, and is in the program.

use super::exception::unwound;
use super::process::THIS_PROCESS;
use super::real::{FIRST_OPTIONAL, OPTIONAL_COUNT, forward};
use crate::cpu::entry;
use crate::os::{self, Heap};
use crate::tracking::{Call, Tracker, place, resources};
use crate::unwind::Caller;
use core::ffi::CStr;
use ledger::{MapChange, Resource};
use windows_sys::Win32::Foundation::DUPLICATE_CLOSE_SOURCE;
use windows_sys::Win32::System::Memory::{MEM_COMMIT, MEM_RELEASE, MEM_RESERVE};

/// No hooked function has more.
type Arguments = [usize; 14];

/// A system call that the program is making. It proves that the arguments are the program's own.
struct SystemCall {
    function: usize,
    arguments: Arguments,
    caller: Caller,
}

impl SystemCall {
    /// # Safety
    /// The calling thread must be in the program's own call of the function in this place of the
    /// table, which has `count` arguments, the `first` of them these.
    #[inline(always)]
    unsafe fn new(function: usize, count: usize, first: [usize; 4], caller: Caller) -> Self {
        let argument = |index: usize| match first.get(index) {
            Some(value) => *value,
            // SAFETY: the function has this argument.
            None if index < count => unsafe { caller.argument(index) },
            None => 0,
        };
        SystemCall {
            function,
            arguments: core::array::from_fn(argument),
            caller,
        }
    }

    /// Makes the call. The status comes back as an unsigned number, which the entry leaves alone.
    fn forward(&self) -> usize {
        // SAFETY: these are the arguments that the program gave to this same function.
        unsafe { forward(self.function, self.arguments) as u32 as usize }
    }

    /// Notes a change to the memory of `process`.
    fn note(&self, process: usize, start: usize, len: usize, change: MapChange) {
        let Some(tracker) = tracker_if_in_program() else {
            return;
        };
        if process != THIS_PROCESS || start == 0 {
            return;
        }
        // ntdll maps for its heaps, its loader and its threads, and none of that is the program's
        // doing.
        let ntdll = tracker.header().layout.libc.get();
        let is_systems = ntdll.contains(&(self.caller.return_address() as u64));
        if is_systems && change != MapChange::Unmapped {
            return;
        }
        let caller = (len > 0).then_some(self.caller);
        resources::remapped(tracker, start..start.saturating_add(len), change, caller);
    }
}

fn tracker_if_in_program() -> Option<&'static Tracker> {
    let call = Call::current()?;
    (call.place() == place::PROGRAM).then_some(call.tracker)
}

/// The word that an argument points to.
///
/// # Safety
/// The system must have read or written it.
unsafe fn word_at(pointer: usize) -> usize {
    // SAFETY: the caller vouches for the word.
    unsafe { (pointer as *const usize).read_unaligned() }
}

/// The same before the call, when the pointer may be a bad one. That gives zero.
fn peek(pointer: usize) -> usize {
    if !os::is_readable(pointer) {
        return 0;
    }
    // SAFETY: the word was just found readable.
    unsafe { word_at(pointer) }
}

fn is_success(status: usize) -> bool {
    status as i32 >= 0
}

/// Handles are multiples of four.
fn key(handle: usize) -> u64 {
    handle as u64 / 4
}

/// Argument number `LEN` points to the length, and the kind of allocation follows it.
fn allocated<const LEN: usize>(call: SystemCall) -> usize {
    let [process, start_at, ..] = call.arguments;
    let is_address_chosen = peek(start_at) != 0;
    let status = call.forward();
    let kind = call.arguments[LEN + 1] as u32;
    let commits = kind & MEM_COMMIT != 0;
    let reserves = kind & MEM_RESERVE != 0;
    if !is_success(status) || !(commits || reserves) {
        return status;
    }
    // SAFETY: the system has just written it.
    let start = unsafe { word_at(start_at) };
    // SAFETY: as above.
    let len = unsafe { word_at(call.arguments[LEN]) };
    let change = if !commits {
        MapChange::Reserved
    } else if reserves || !is_address_chosen {
        MapChange::Mapped
    } else {
        MapChange::Committed
    };
    call.note(process, start, len, change);
    if is_address_chosen && change != MapChange::Committed {
        call.note(process, start, len, MapChange::Pinned);
    }
    status
}

fn freed(call: SystemCall) -> usize {
    let [process, start_at, len_at, kind, ..] = call.arguments;
    if kind as u32 & MEM_RELEASE != 0 {
        call.note(process, peek(start_at), 0, MapChange::Unmapped);
        return call.forward();
    }
    let status = call.forward();
    if is_success(status) {
        // SAFETY: the system has just written both.
        unsafe {
            call.note(
                process,
                word_at(start_at),
                word_at(len_at),
                MapChange::Decommitted,
            )
        };
    }
    status
}

/// Argument number `LEN` points to the length.
fn viewed<const LEN: usize>(call: SystemCall) -> usize {
    let [_section, process, start_at, ..] = call.arguments;
    let len_at = call.arguments[LEN];
    let status = call.forward();
    if is_success(status) {
        // SAFETY: the system has just written both.
        unsafe {
            call.note(
                process,
                word_at(start_at),
                word_at(len_at),
                MapChange::Mapped,
            )
        };
    }
    status
}

fn unviewed(call: SystemCall) -> usize {
    let [process, start, ..] = call.arguments;
    call.note(process, start, 0, MapChange::Unmapped);
    call.forward()
}

/// For a function that stores a handle through its argument number `AT`.
fn opened<const AT: usize>(call: SystemCall) -> usize {
    let status = call.forward();
    let handle_at = call.arguments[AT];
    if is_success(status) && handle_at != 0 && tracker_if_in_program().is_some() {
        // SAFETY: the system has just written it.
        let handle = unsafe { word_at(handle_at) };
        resources::made(call.caller, Resource::Handle, key(handle), 0);
    }
    status
}

fn forget(handle: usize) {
    // A negative handle stands for the caller itself.
    if tracker_if_in_program().is_some() && handle as isize > 0 {
        resources::released(Resource::Handle, key(handle));
    }
}

fn closed(call: SystemCall) -> usize {
    let [handle, ..] = call.arguments;
    forget(handle);
    call.forward()
}

fn duplicated(call: SystemCall) -> usize {
    let [from_process, handle, to_process, _, _, _, options, ..] = call.arguments;
    if from_process == THIS_PROCESS && options as u32 & DUPLICATE_CLOSE_SOURCE != 0 {
        forget(handle);
    }
    if to_process == THIS_PROCESS {
        opened::<3>(call)
    } else {
        call.forward()
    }
}

/// Defines an entry for each function with exactly so many arguments, and [`all`].
macro_rules! hooks {
    ($($hook:expr => $($name:ident $count:literal)*;)*) => {
        #[allow(clippy::enum_variant_names)]
        enum Id { $($($name,)*)* }

        /// Each function's name in ntdll and its hook.
        #[allow(non_snake_case)]
        pub fn all() -> [(&'static CStr, usize); OPTIONAL_COUNT] {
            [$($({
                /// # Safety
                /// Only its entry may call it.
                unsafe extern "system" fn hook(
                    a: usize,
                    b: usize,
                    c: usize,
                    d: usize,
                    return_slot: usize,
                    frame_pointer: usize,
                ) -> usize {
                    let function = FIRST_OPTIONAL + Id::$name as usize;
                    // SAFETY: the entry passes on the program's own call.
                    let call = unsafe {
                        let caller = Caller::new(return_slot, frame_pointer, Heap::NONE);
                        SystemCall::new(function, $count, [a, b, c, d], caller)
                    };
                    $hook(call)
                }
                entry!($name, $count, hook, unwound);
                const BYTES: &[u8] = concat!(stringify!($name), "\0").as_bytes();
                const NAME: &CStr = match CStr::from_bytes_with_nul(BYTES) {
                    Ok(name) => name,
                    Err(_) => panic!(),
                };
                (NAME, $name as *const () as usize)
            },)*)*]
        }
    };
}

hooks! {
    allocated::<3> => NtAllocateVirtualMemory 6;
    allocated::<2> => NtAllocateVirtualMemoryEx 7;
    freed => NtFreeVirtualMemory 4;
    viewed::<6> => NtMapViewOfSection 10;
    viewed::<4> => NtMapViewOfSectionEx 9;
    unviewed => NtUnmapViewOfSection 2 NtUnmapViewOfSectionEx 3;
    closed => NtClose 1;
    duplicated => NtDuplicateObject 7;
    opened::<0> =>
        NtCreateFile 11 NtOpenFile 6 NtCreateNamedPipeFile 14 NtCreateEvent 5 NtOpenEvent 3
        NtCreateMutant 4 NtOpenMutant 3 NtCreateSemaphore 5 NtOpenSemaphore 3 NtCreateTimer 4
        NtCreateSection 7 NtOpenSection 3 NtCreateIoCompletion 4 NtCreateKey 7 NtOpenKey 3
        NtOpenKeyEx 4 NtOpenProcess 4 NtOpenThread 4 NtCreateThreadEx 11 NtCreateJobObject 3;
    opened::<2> => NtOpenProcessToken 3;
    opened::<3> => NtOpenProcessTokenEx 4 NtOpenThreadToken 4;
    opened::<4> => NtOpenThreadTokenEx 5;
}
