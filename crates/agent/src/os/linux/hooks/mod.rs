//! The table of hooked functions.

pub mod built_in;
mod heap;
mod kernel;
mod mapping;
pub mod process;
mod resource;
mod restriction;
mod sandbox;
pub mod sanitizer;
mod signal;

use super::arch::{
    enter_around_throw, enter_if_first, enter_or_fall_back, enter_wide, enter_with_caller,
};
use super::c_library::IS_GLIBC;
use super::image::{self, Image};
use super::real::FUNCTIONS;
use super::redirect::redirect;
use super::start::{definer, is_agent};
use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

/// When a function is hooked.
#[derive(Clone, Copy, PartialEq)]
enum When {
    /// Always, as an export. The allocator's other names for it are redirected too.
    Heap,
    /// Always, as an export.
    Exported,
    /// When any library defines it. An older C library may not, and programs test for that.
    Optional,
    /// In the C library itself, behind any library that wraps it. Its other names are redirected too.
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
    name: &'static CStr,
    when: When,
    entry: unsafe extern "C" fn(),
}

/// Defines an entry for each function, its number in `id`, and [`HOOKS`].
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
            let Ok(name) = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) else { panic!() };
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
        enter_if_first!(restriction::first_arguments(id::$name), $hook::<{ id::$name }>, FUNCTIONS, id::$name)
    };
    (@body throws $hook:ident $name:ident) => {
        enter_around_throw!(heap::before_new, FUNCTIONS, id::$name, $hook, heap::new_threw)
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
    Extension caller heap::sized: mi_malloc mi_malloc_small mi_zalloc mi_malloc_aligned mi_zalloc_aligned;
    Extension caller heap::zeroed_array: mi_calloc mi_calloc_aligned;
    Extension caller heap::resized_in_arena: rallocx;
    Extension caller heap::resized_or_kept: mi_realloc mi_realloc_aligned;
    Extension caller heap::resized_in_place: xallocx;
    Extension caller heap::string: strdup strndup mi_strdup mi_strndup;
    Extension caller heap::path: realpath;
    Extension caller heap::freed_through:
        dallocx sdallocx cfree free_sized free_aligned_sized tc_free_sized
        mi_free mi_free_size mi_free_aligned mi_free_size_aligned;

    Operator throws heap::after_new:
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
        open openat creat socket accept accept4 dup dup2 dup3 epoll_create epoll_create1 eventfd timerfd_create signalfd
        inotify_init inotify_init1 mkstemp mkostemp;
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
    Exported wide process::executed: execve execvpe;
    Exported wide process::executed_file: fexecve;
    Optional wide process::executed_at: execveat;
}

/// The C++ runtime's own operators only call `malloc` and `free`. So their hooks do that themselves,
/// and leave it to the real `new` to call the handler or throw if there is no memory.
macro_rules! shortcuts {
    (new: $($new:ident)*; delete: $($delete:ident)*;) => {
        static SHORTCUTS: &[(usize, unsafe extern "C" fn())] = &[
            $((id::$new, shortcuts!(@entry enter_or_fall_back!(heap::sized::<{ id::malloc }>, FUNCTIONS, id::$new))),)*
            $((id::$delete, shortcuts!(@entry enter_with_caller!(heap::freed::<{ id::free }>))),)*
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

fn shortcut(index: usize) -> Option<usize> {
    SHORTCUTS
        .iter()
        .find(|(id, _)| *id == index)
        .map(|(_, entry)| *entry as usize)
}

pub fn real_malloc() -> usize {
    FUNCTIONS[id::malloc].load(Relaxed)
}

/// Whether the executable defines `malloc`, in which case the loader never binds it to the hook.
pub fn executable_has_allocator() -> bool {
    image::find_map(|executable, _| Some(executable.lookup(c"malloc").is_some())) == Some(true)
}

/// Finds what each export would have been bound to without the agent.
pub fn find_real_functions() {
    let mut is_executable = true;
    image::find_map(|image, _| {
        if core::mem::take(&mut is_executable) || is_agent(image) {
            return None;
        }
        let mut missing = false;
        for (hook, real) in HOOKS.iter().zip(&FUNCTIONS) {
            if matches!(hook.when, When::Heap | When::Exported) && real.load(Relaxed) == 0 {
                let found = image.lookup(hook.name);
                real.store(found.unwrap_or(0), Relaxed);
                missing |= found.is_none();
            }
        }
        (!missing).then_some(())
    });
}

/// The C++ runtime, if the program's operators are all its own. They then call `malloc` and `free`.
fn plain_runtime() -> Option<Image> {
    let runtime =
        definer(c"_Znwm").filter(|image| image.lookup(c"_ZSt15get_new_handlerv").is_some())?;
    let operators = || HOOKS.iter().filter(|hook| hook.when == When::Operator);
    let first = image::find_map(|image, _| {
        operators()
            .any(|hook| image.lookup(hook.name).is_some())
            .then_some(image)
    })?;
    let in_executable = image::find_map(|executable, _| Some(executable.span() == runtime.span()))?;
    (first.span() == runtime.span() && !in_executable).then_some(runtime)
}

/// Hooks what the exports do not cover, which after a `late` start is everything.
pub fn install(allocator: Image, libc: Image, late: bool) {
    let has_own = executable_has_allocator();
    let separate = Some(allocator).filter(|allocator| allocator.span() != libc.span());
    let operators = separate.filter(|allocator| allocator.lookup(c"_Znwm").is_some());
    let runtime = if operators.is_some() {
        None
    } else {
        plain_runtime()
    };
    let mut pairs = [(0, 0); COUNT];
    for (index, ((hook, real), pair)) in HOOKS.iter().zip(&FUNCTIONS).zip(&mut pairs).enumerate() {
        let (is_new, shortcut) = (
            hook.name.to_bytes().starts_with(b"_Zn"),
            runtime.and(shortcut(index)),
        );
        let source = match hook.when {
            When::Exported if !late => continue,
            When::Exported => None,
            When::Optional => definer(hook.name),
            When::InLibc => Some(libc),
            When::InThreadLibrary => definer(c"pthread_sigqueue"),
            When::InMusl => Some(libc).filter(|_| !IS_GLIBC),
            _ if has_own => continue,
            When::Heap => None,
            When::Extension => separate,
            // The runtime's other forms of `delete` are jumps to `free`, so a hook would only add cost.
            When::Operator => operators.or(runtime.filter(|_| is_new || shortcut.is_some())),
        };
        // After a detach that could not restore a symbol, its hook is found in its place.
        if let Some(address) = source.and_then(|image| {
            image
                .lookup(hook.name)
                .filter(|at| image.span().contains(at))
        }) {
            real.store(address, Relaxed);
        }
        *pair = (real.load(Relaxed), shortcut.unwrap_or(hook.entry as usize));
    }
    redirect(&pairs, late);
    IS_INSTALLED.store(true, Relaxed);
}

/// Binds every call to the real function again.
pub fn uninstall() {
    if !IS_INSTALLED.swap(false, Relaxed) {
        return;
    }
    let entries = HOOKS
        .iter()
        .map(|hook| hook.entry)
        .enumerate()
        .chain(SHORTCUTS.iter().copied());
    let mut pairs = [(0, 0); 2 * COUNT];
    for (pair, (index, entry)) in pairs.iter_mut().zip(entries) {
        *pair = Some((entry as usize, FUNCTIONS[index].load(Relaxed)))
            .filter(|(_, real)| *real != 0)
            .unwrap_or_default();
    }
    redirect(&pairs, true);
}
