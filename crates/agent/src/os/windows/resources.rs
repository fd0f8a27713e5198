//! The hooks on the system calls that map memory and make handles.
//!
//! The agent makes these calls too, also while it is giving a thread its state. So they count only
//! on a thread that has its state, and is in the program.

use super::hooks::unwound;
use super::real::{FIRST_OPTIONAL, forward};
use crate::call::Call;
use crate::cpu::{Caller, entry};
use crate::os::Heap;
use crate::resources::{made, released, remapped};
use crate::thread::place;
use core::ffi::CStr;
use ledger::{MapChange, Resource};
use windows_sys::Win32::Foundation::DUPLICATE_CLOSE_SOURCE;
use windows_sys::Win32::System::Memory::{MEM_COMMIT, MEM_RELEASE, MEM_RESERVE};

type W = usize;
/// No hooked function has more.
type Arguments = [W; 14];

const THIS_PROCESS: W = W::MAX;

/// A system call that is under way.
struct Hooked {
    function: usize,
    arguments: Arguments,
    caller: Caller,
}

impl Hooked {
    /// Makes the call. The status comes back as an unsigned number, which the entry leaves alone.
    fn forward(&self) -> W {
        // SAFETY: these are the arguments that the program gave to this same function.
        unsafe { forward(self.function, self.arguments) as u32 as W }
    }

    fn is_programs(&self) -> bool {
        Call::current().is_some_and(|call| call.place() == place::PROGRAM)
    }

    /// The word that the argument in this place points to.
    ///
    /// # Safety
    /// The system must have read or written it.
    unsafe fn through(&self, place: usize) -> W {
        // SAFETY: the caller vouches for the word.
        self.arguments.get(place).map_or(0, |pointer| unsafe {
            (*pointer as *const W).read_unaligned()
        })
    }

    /// The same before the call, when the pointer may be a bad one.
    fn peek(&self, place: usize) -> W {
        let is_valid = self
            .arguments
            .get(place)
            .is_some_and(|pointer| super::memory::is_readable(*pointer));
        // SAFETY: the word was just found readable.
        if is_valid {
            unsafe { self.through(place) }
        } else {
            0
        }
    }

    /// ntdll maps for its heaps, its loader and its threads, and none of that is the program's doing.
    fn note(&self, process: usize, start: W, len: W, change: MapChange) {
        let Some(Call { tracker, .. }) = Call::current().filter(|_| self.is_programs()) else {
            return;
        };
        let is_systems = tracker
            .header()
            .layout
            .libc
            .get()
            .contains(&(self.caller.return_address() as u64));
        if self.arguments.get(process) == Some(&THIS_PROCESS)
            && start != 0
            && (!is_systems || change == MapChange::Unmapped)
        {
            remapped(
                tracker,
                start..start.saturating_add(len),
                change,
                Some(self.caller).filter(|_| len > 0),
            );
        }
    }
}

fn is_success(status: W) -> bool {
    status as i32 >= 0
}

fn allocated<const SIZE: usize>(call: Hooked) -> W {
    let (wanted, status, kind) = (
        call.peek(1),
        call.forward(),
        call.arguments[SIZE + 1] as u32,
    );
    if is_success(status) && kind & (MEM_COMMIT | MEM_RESERVE) != 0 {
        // SAFETY: the system has just written both.
        let (start, len) = unsafe { (call.through(1), call.through(SIZE)) };
        let change = match (
            kind & MEM_COMMIT != 0,
            kind & MEM_RESERVE != 0 || wanted == 0,
        ) {
            (true, true) => MapChange::Mapped,
            (true, false) => MapChange::Committed,
            (false, _) => MapChange::Reserved,
        };
        call.note(0, start, len, change);
        if wanted != 0 && change != MapChange::Committed {
            call.note(0, start, len, MapChange::Pinned);
        }
    }
    status
}

fn freed(call: Hooked) -> W {
    if call.arguments[3] as u32 & MEM_RELEASE != 0 {
        call.note(0, call.peek(1), 0, MapChange::Unmapped);
        return call.forward();
    }
    let status = call.forward();
    if is_success(status) {
        // SAFETY: the system has just written both.
        unsafe { call.note(0, call.through(1), call.through(2), MapChange::Decommitted) };
    }
    status
}

fn viewed<const SIZE: usize>(call: Hooked) -> W {
    let status = call.forward();
    if is_success(status) {
        // SAFETY: the system has just written both.
        unsafe { call.note(1, call.through(2), call.through(SIZE), MapChange::Mapped) };
    }
    status
}

fn unviewed(call: Hooked) -> W {
    call.note(0, call.arguments[1], 0, MapChange::Unmapped);
    call.forward()
}

/// For a function that stores a handle through its argument number `AT`.
fn opened<const AT: usize>(call: Hooked) -> W {
    let status = call.forward();
    if is_success(status) && call.arguments[AT] != 0 && call.is_programs() {
        // SAFETY: the system has just written it.
        made(
            call.caller,
            Resource::Handle,
            unsafe { call.through(AT) } as u64 / 4,
            0,
        );
    }
    status
}

fn close(call: &Hooked, handle: W) {
    if call.is_programs() && handle as isize > 0 {
        released(Resource::Handle, handle as u64 / 4);
    }
}

fn closed(call: Hooked) -> W {
    close(&call, call.arguments[0]);
    call.forward()
}

fn duplicated(call: Hooked) -> W {
    if call.arguments[0] == THIS_PROCESS && call.arguments[6] as u32 & DUPLICATE_CLOSE_SOURCE != 0 {
        close(&call, call.arguments[1]);
    }
    if call.arguments[2] == THIS_PROCESS {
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

        pub const COUNT: usize = [$($(Id::$name,)*)*].len();

        /// Each function's name in ntdll and its hook.
        #[allow(non_snake_case)]
        pub fn all() -> [(&'static CStr, W); COUNT] {
            [$($({
                extern "system" fn hook(a: W, b: W, c: W, d: W, return_slot: W, frame_pointer: W) -> W {
                    let caller = Caller { return_slot, frame_pointer, heap: Heap::NONE };
                    let argument = |index: usize| match [a, b, c, d].get(index) {
                        Some(register) => *register,
                        // SAFETY: the function has this argument.
                        None if index < $count => unsafe { caller.argument(index) },
                        None => 0,
                    };
                    $hook(Hooked { function: FIRST_OPTIONAL + Id::$name as usize, arguments: core::array::from_fn(argument), caller })
                }
                entry!($name, $count, hook, unwound);
                const NAME: &CStr = match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => panic!(),
                };
                (NAME, $name as *const () as W)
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
        NtCreateFile 11 NtOpenFile 6 NtCreateNamedPipeFile 14 NtCreateEvent 5 NtOpenEvent 3 NtCreateMutant 4
        NtOpenMutant 3 NtCreateSemaphore 5 NtOpenSemaphore 3 NtCreateTimer 4 NtCreateSection 7 NtOpenSection 3
        NtCreateIoCompletion 4 NtCreateKey 7 NtOpenKey 3 NtOpenKeyEx 4 NtOpenProcess 4 NtOpenThread 4
        NtCreateThreadEx 11 NtCreateJobObject 3;
    opened::<2> => NtOpenProcessToken 3;
    opened::<3> => NtOpenProcessTokenEx 4 NtOpenThreadToken 4;
    opened::<4> => NtOpenThreadTokenEx 5;
}
