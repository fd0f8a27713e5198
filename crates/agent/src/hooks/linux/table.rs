//! The table of hooked functions.

use super::arch::{
    enter_around_throw, enter_if_first, enter_or_fall_back, enter_wide, enter_with_caller,
};
use super::real::FUNCTIONS;
use super::{exec, heap, mapping, operator_new, process, resource, restriction, signal};
use crate::os::linux::c_library::IS_GLIBC;
use core::ffi::CStr;

/// When a function is hooked.
#[derive(Clone, Copy, PartialEq)]
pub enum When {
    /// Always, as an export. The allocator's other names for it are redirected too.
    Heap,
    /// Always, as an export.
    Exported,
    /// When any library defines it. An older C library may not, and programs test for that.
    Optional,
    /// In the C library itself, behind any library that wraps it. Its other names are redirected
    /// too.
    InLibc,
    /// The same in the library for threads, which before glibc 2.34 has functions of its own.
    InThreadLibrary,
    /// The same if the C library is musl.
    InMusl,
    /// When a separate allocator defines it.
    Extension,
    /// When the allocator defines it, or the C++ runtime defines all of them. A program's own
    /// operators get their memory from `malloc` or `mmap`, and are seen there.
    Operator,
}

/// Functions that only glibc is sure to have. An export must have a real function behind it.
#[allow(non_upper_case_globals)]
impl When {
    const GlibcHeap: When = if IS_GLIBC {
        When::Heap
    } else {
        When::Extension
    };
    const GlibcExported: When = if IS_GLIBC {
        When::Exported
    } else {
        When::Optional
    };
}

pub struct Hook {
    pub name: &'static CStr,
    pub when: When,
    pub entry: unsafe extern "C" fn(),
}

/// Defines an entry for each function, its number in `id`, and [`HOOKS`].
///
/// A row has a [`When`], the kind of entry stub, the hook, and the names of the functions. The
/// stubs:
///
/// - `caller` passes four arguments and then the `Caller`, and `wide` six.
/// - `chosen` goes to the hook only for some first arguments, and else to the real function.
/// - `throws` calls the real function itself, between the two halves of the hook.
macro_rules! hooks {
    ($($when:ident $stub:ident $hook:path: $($name:ident)*;)*) => {
        #[allow(non_camel_case_types)]
        enum Id { $($($name,)*)* }

        /// Each hook's place in [`HOOKS`].
        #[allow(non_upper_case_globals, dead_code)]
        pub mod id { $($(pub const $name: usize = super::Id::$name as usize;)*)* }

        pub const COUNT: usize = [$($(id::$name,)*)*].len();

        pub static HOOKS: [Hook; COUNT] = [$($({
            use $hook as hook;
            hooks!(@entry $when $name hooks!(@body $stub hook $name));
            let bytes = concat!(stringify!($name), "\0").as_bytes();
            let Ok(name) = CStr::from_bytes_with_nul(bytes) else { panic!() };
            Hook { name, when: When::$when, entry: $name }
        },)*)*];
    };
    (@entry Heap $name:ident $body:expr) => { hooks!(@entry Exported $name $body); };
    (@entry GlibcHeap $name:ident $body:expr) => { hooks!(@entry GlibcExported $name $body); };
    (@entry GlibcExported $name:ident $body:expr) => {
        #[unsafe(naked)]
        #[cfg_attr(all(feature = "standalone", not(target_env = "musl")), unsafe(no_mangle))]
        unsafe extern "C" fn $name() { $body }
    };
    (@entry Exported $name:ident $body:expr) => {
        #[unsafe(naked)]
        #[cfg_attr(feature = "standalone", unsafe(no_mangle))]
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name() { $body }
    };
    (@entry $when:ident $name:ident $body:expr) => {
        #[unsafe(naked)]
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name() { $body }
    };
    (@body caller $hook:ident $name:ident) => { enter_with_caller!($hook::<{ id::$name }>) };
    (@body wide $hook:ident $name:ident) => { enter_wide!($hook::<{ id::$name }>) };
    (@body chosen $hook:ident $name:ident) => {
        enter_if_first!(
            restriction::first_arguments(id::$name == id::prctl),
            $hook::<{ id::$name }>,
            FUNCTIONS,
            id::$name
        )
    };
    (@body throws $hook:ident $name:ident) => {
        enter_around_throw!(operator_new::before, FUNCTIONS, id::$name, $hook, operator_new::threw)
    };
}

hooks! {
    Heap caller heap::sized: malloc valloc;
    Heap caller heap::zeroed_for_anyone: calloc;
    Heap caller heap::aligned: memalign aligned_alloc;
    GlibcHeap caller heap::whole_pages: pvalloc;
    Heap caller heap::through_pointer: posix_memalign;
    Heap caller heap::resized: realloc;
    Optional caller heap::resized_array: reallocarray;
    Heap caller heap::freed: free;

    Extension caller heap::in_arena: mallocx;
    Extension caller heap::sized:
        mi_malloc mi_malloc_small mi_zalloc mi_malloc_aligned mi_zalloc_aligned;
    Extension caller heap::zeroed_array: mi_calloc mi_calloc_aligned;
    Extension caller heap::resized_in_arena: rallocx;
    Extension caller heap::resized_or_kept: mi_realloc mi_realloc_aligned;
    Extension caller heap::resized_in_place: xallocx;
    Extension caller heap::string: strdup strndup mi_strdup mi_strndup;
    Extension caller heap::path: realpath;
    Extension caller heap::freed_through:
        dallocx sdallocx cfree free_sized free_aligned_sized tc_free_sized
        mi_free mi_free_size mi_free_aligned mi_free_size_aligned;

    Operator throws operator_new::after:
        _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t
        _ZnwmSt11align_val_t _ZnamSt11align_val_t
        _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t;
    Operator caller heap::freed_through:
        _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t
        _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t
        _ZdlPvSt11align_val_tRKSt9nothrow_t _ZdaPvSt11align_val_tRKSt9nothrow_t;

    Exported wide mapping::mapped: mmap;
    GlibcExported wide mapping::mapped: mmap64;
    Exported wide mapping::unmapped: munmap;
    Exported wide mapping::remapped: mremap;
    Exported caller mapping::protected: mprotect;
    Exported caller mapping::break_moved: sbrk;
    Exported caller mapping::break_set: brk;
    Exported caller mapping::signal_stack_set: sigaltstack;

    Exported caller resource::opened:
        open openat creat socket accept accept4 dup dup2 dup3 epoll_create epoll_create1 eventfd
        timerfd_create signalfd inotify_init inotify_init1 mkstemp mkostemp;
    GlibcExported caller resource::opened:
        open64 openat64 __open_2 __open64_2 __openat_2 __openat64_2 creat64 mkstemp64 mkostemp64;
    Optional caller resource::opened: memfd_create shm_open;
    Exported caller resource::piped: pipe pipe2;
    Exported caller resource::paired: socketpair;
    Exported caller resource::controlled: fcntl;
    Optional caller resource::controlled: fcntl64;
    Exported caller resource::file_opened: fopen tmpfile;
    GlibcExported caller resource::file_opened: fopen64 tmpfile64;
    Exported caller resource::folder_opened: opendir;
    Exported caller resource::closed: close;
    Exported caller resource::file_closed: fclose;
    Exported caller resource::folder_closed: closedir;
    Optional caller resource::thread_created: pthread_create;
    Optional caller resource::thread_joined:
        pthread_join pthread_tryjoin_np pthread_timedjoin_np pthread_clockjoin_np;
    Optional caller resource::thread_detached: pthread_detach;

    Optional chosen restriction::controlled: prctl;
    Optional chosen restriction::numbered: syscall;
    Exported caller restriction::limited: setrlimit;
    GlibcExported caller restriction::limited: setrlimit64;
    Exported caller restriction::limited_for: prlimit;
    GlibcExported caller restriction::limited_for: prlimit64;
    Exported caller restriction::locked: mlockall;

    InLibc caller signal::action_set: sigaction;
    InThreadLibrary caller signal::action_set: __sigaction;
    InLibc caller signal::handler_set: signal __sysv_signal sigset;

    InMusl caller process::loaded: dlopen;
    InLibc caller process::will_exit: daemon quick_exit;
    Exported wide process::exited: _exit _Exit;
    Exported wide exec::executed: execve;
    Exported wide exec::searched_and_executed: execvpe;
    Exported wide exec::executed_file: fexecve;
    Optional wide exec::executed_at: execveat;
}

const _: () = assert!(COUNT <= FUNCTIONS.len());

/// The C++ runtime's own operators only call `malloc` and `free`. So their hooks do that
/// themselves, and leave it to the real `new` to call the handler or throw if there is no memory.
macro_rules! shortcuts {
    (new: $($new:ident)*; delete: $($delete:ident)*;) => {
        pub static SHORTCUTS: &[(usize, unsafe extern "C" fn())] = &[
            $((id::$new, shortcuts!(@entry enter_or_fall_back!(
                heap::sized::<{ id::malloc }>, FUNCTIONS, id::$new
            ))),)*
            $((id::$delete, shortcuts!(@entry enter_with_caller!(
                heap::freed::<{ id::free }>
            ))),)*
        ];
    };
    (@entry $body:expr) => {{
        #[unsafe(naked)]
        unsafe extern "C" fn entry() { $body }
        entry
    }};
}

shortcuts! {
    new: _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t;
    delete: _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm;
}
