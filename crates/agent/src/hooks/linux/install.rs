//! Finds the real function behind each hook of the table, and binds the program's calls to the
//! hooks.

use super::real::FUNCTIONS;
use super::redirect::{Redirection, redirect};
use super::table::{COUNT, HOOKS, Hook, SHORTCUTS, When, id};
use crate::os::linux::c_library::IS_GLIBC;
use crate::os::linux::image::{self, Image};
use crate::os::linux::{functions, loader};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

/// Finds what each export would have been bound to without the agent.
pub fn find_real_functions() {
    let mut is_executable = true;
    image::find_map(|image, _| {
        if core::mem::take(&mut is_executable) || loader::is_agent(image) {
            return None;
        }
        let mut is_complete = true;
        for (hook, real) in HOOKS.iter().zip(&FUNCTIONS) {
            let is_exported = matches!(hook.when, When::Heap | When::Exported);
            if is_exported && real.load(Relaxed) == 0 {
                let found = image.lookup(hook.name);
                real.store(found.unwrap_or(0), Relaxed);
                is_complete &= found.is_some();
            }
        }
        is_complete.then_some(())
    });
    functions::MALLOC.store(FUNCTIONS[id::malloc].load(Relaxed), Relaxed);
}

fn defines_an_operator(image: Image) -> bool {
    let is_defined = |hook: &Hook| hook.when == When::Operator && image.lookup(hook.name).is_some();
    HOOKS.iter().any(is_defined)
}

/// The C++ runtime, if the program's operators are all its own. They then call `malloc` and `free`.
fn plain_runtime() -> Option<Image> {
    let runtime = loader::definer(c"_Znwm")?;
    // `std::get_new_handler` tells the runtime from a library that only replaces the operators.
    runtime.lookup(c"_ZSt15get_new_handlerv")?;
    let first = image::find_map(|image, _| defines_an_operator(image).then_some(image))?;
    let is_in_executable = loader::executable()?.span() == runtime.span();
    (first.span() == runtime.span() && !is_in_executable).then_some(runtime)
}

/// The entry that does the work of the C++ runtime's function number `index` by itself, if any.
fn shortcut(index: usize) -> Option<usize> {
    let (_, entry) = SHORTCUTS.iter().find(|(id, _)| *id == index)?;
    Some(*entry as usize)
}

/// Hooks what the exports do not cover, which after a late start is everything.
pub fn install(allocator: Image, libc: Image, is_late: bool) {
    let executable_has_allocator = loader::executable_has_allocator();
    let separate_allocator = Some(allocator).filter(|allocator| allocator.span() != libc.span());
    let allocators_operators = separate_allocator.filter(|image| image.lookup(c"_Znwm").is_some());
    let runtime = match allocators_operators {
        Some(_) => None,
        None => plain_runtime(),
    };
    let mut redirections = [Redirection::NONE; COUNT];
    let entries = HOOKS.iter().zip(&FUNCTIONS).zip(&mut redirections);
    for (index, ((hook, real), redirection)) in entries.enumerate() {
        let shortcut = runtime.and(shortcut(index));
        // Where to look the real function up, unless it is known or is not wanted.
        let source = match hook.when {
            When::Exported if !is_late => continue,
            When::Exported => None,
            When::Optional => loader::definer(hook.name),
            When::InLibc => Some(libc),
            When::InThreadLibrary => loader::definer(c"pthread_sigqueue"),
            When::InMusl => Some(libc).filter(|_| !IS_GLIBC),
            _ if executable_has_allocator => continue,
            When::Heap => None,
            When::Extension => separate_allocator,
            When::Operator => {
                // The runtime's other forms of `delete` are jumps to `free`, so a hook would only
                // add cost.
                let is_new = hook.name.to_bytes().starts_with(b"_Zn");
                allocators_operators.or(runtime.filter(|_| is_new || shortcut.is_some()))
            }
        };
        // After a detach that could not restore a symbol, its hook is found in its place.
        if let Some(image) = source
            && let Some(address) = image.lookup(hook.name)
            && image.span().contains(&address)
        {
            real.store(address, Relaxed);
        }
        *redirection = Redirection {
            from: real.load(Relaxed),
            to: shortcut.unwrap_or(hook.entry as usize),
        };
    }
    // SAFETY: each hook stands in for its function.
    unsafe { redirect(&redirections, is_late) };
    IS_INSTALLED.store(true, Relaxed);
}

/// Binds every call to the real function again.
pub fn uninstall() {
    if !IS_INSTALLED.swap(false, Relaxed) {
        return;
    }
    let entries = HOOKS.iter().map(|hook| hook.entry).enumerate();
    let entries = entries.chain(SHORTCUTS.iter().copied());
    let mut redirections = [Redirection::NONE; 2 * COUNT];
    for (redirection, (index, entry)) in redirections.iter_mut().zip(entries) {
        let real = FUNCTIONS[index].load(Relaxed);
        if real != 0 {
            *redirection = Redirection {
                from: entry as usize,
                to: real,
            };
        }
    }
    // SAFETY: each function is the one that its hook stood in for.
    unsafe { redirect(&redirections, true) };
}
