//! The variables that load the agent: hidden from the program, and put back for an `exec`.
//!
//! They come last, so that the program's own strings lie where they would have: `LD_PRELOAD`, which
//! for an emulator is wrapped in another variable, and then the ledger's path. The user's own of
//! these, if any, stay in their places with another first letter.

use core::ffi::{CStr, c_char};
use ledger::{FOR_GUEST, GUEST_VARIABLE, LEDGER_VARIABLE, SET_ASIDE};

pub type Strings = *const *const c_char;

const PRELOAD: &[u8] = b"LD_PRELOAD=";
/// The variables that may have been set aside.
const REPLACED: [&str; 3] = ["LD_PRELOAD", LEDGER_VARIABLE, GUEST_VARIABLE];

unsafe extern "C" {
    static mut environ: Strings;
}

/// The strings of a null-terminated array, which may itself be null.
///
/// # Safety
/// The array and its strings must stay valid while the result is used.
pub unsafe fn strings(array: Strings) -> impl Iterator<Item = &'static CStr> + Clone {
    // SAFETY: the caller vouches for everything up to the first null.
    (0..).map_while(move |index| unsafe {
        let string = *array.as_ref().map(|_| &*array.add(index))?;
        (!string.is_null()).then(|| CStr::from_ptr(string))
    })
}

/// The process's environment.
pub fn current() -> Strings {
    // SAFETY: the C library defines the variable.
    Some(unsafe { environ })
        .filter(|array| !array.is_null())
        .unwrap_or_else(super::c_library::first_environment)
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

fn value_of(entry: &'static CStr, name: &str) -> Option<&'static CStr> {
    CStr::from_bytes_until_nul(
        entry
            .to_bytes_with_nul()
            .strip_prefix(name.as_bytes())?
            .strip_prefix(b"=")?,
    )
    .ok()
}

/// The descriptor that a path from the recorder names, if it is one that the agent made.
pub fn own_descriptor(path: &[u8]) -> Option<usize> {
    str::from_utf8(path.strip_prefix(ledger::OWN_FILES.as_bytes())?)
        .ok()?
        .parse()
        .ok()
}

/// If the program before this one made the ledger and the agent, closes their descriptors.
pub fn close_inherited(ledger: &CStr) {
    let agent =
        get("LD_PRELOAD").and_then(|list| list.to_bytes().split(|byte| *byte == b':').next());
    for file in [Some(ledger.to_bytes()), agent]
        .into_iter()
        .flatten()
        .filter_map(own_descriptor)
    {
        // SAFETY: the descriptor was opened for the agent alone.
        unsafe { super::arch::syscall(libc::SYS_close, [file]) };
        super::loader::forget_agents_path();
    }
}

/// Whether an environment is meant for an agent, as when the program is itself an unbury.
///
/// # Safety
/// `variables` must be an environment.
pub unsafe fn loads_an_agent(variables: Strings) -> bool {
    // SAFETY: the caller vouches for the array.
    let last = unsafe { strings(variables) }.last();
    // A service's value is no path, and its children do not load the agent by it.
    last.and_then(|last| value_of(last, LEDGER_VARIABLE))
        .is_some_and(|path| path.to_bytes().starts_with(b"/"))
}

/// Gives the program the environment that it would have had without unbury.
pub fn hide() {
    // SAFETY: constructors run on one thread, and the strings are never freed.
    let entries = unsafe {
        core::slice::from_raw_parts_mut(current().cast_mut(), strings(current()).count())
    };
    // SAFETY: as above.
    let text = |entry: &*const c_char| unsafe { CStr::from_ptr(*entry) }.to_bytes();
    let find = |entries: &[*const c_char], name: &str| {
        entries.iter().position(|entry| is_named(text(entry), name))
    };
    let (Some(ledger), Some(preload)) =
        (find(entries, LEDGER_VARIABLE), find(entries, "LD_PRELOAD"))
    else {
        return;
    };
    let is_guest = find(entries, GUEST_VARIABLE)
        .is_some_and(|at| text(&entries[at]).ends_with(text(&entries[preload])));
    // A service has its variables from systemd, and keeps them.
    if text(&entries[ledger]).get(LEDGER_VARIABLE.len() + 1) != Some(&b'/') {
        return;
    }
    // An emulator may have shuffled them, so each is first moved to the front.
    let names = [LEDGER_VARIABLE, "LD_PRELOAD"]
        .into_iter()
        .chain(is_guest.then_some(GUEST_VARIABLE));
    for name in names {
        (0..find(entries, name).unwrap_or(0))
            .rev()
            .for_each(|index| entries.swap(index, index + 1));
    }
    let entries = &mut entries[usize::from(is_guest)..];
    for entry in entries.iter() {
        let Some(rest) = text(entry).strip_prefix(&[SET_ASIDE]) else {
            continue;
        };
        if let Some(name) = REPLACED
            .iter()
            .find(|name| name.get(1..).is_some_and(|tail| is_named(rest, tail)))
        {
            // SAFETY: the kernel has put the string on the stack, where it is writable.
            unsafe { entry.cast_mut().cast::<u8>().write(name.as_bytes()[0]) };
        }
    }
    // The array stays where it is, because musl passes that address to `main`. Some runtimes find
    // the auxiliary vector behind its end, so the two spare words become an entry to ignore.
    // SAFETY: all that is written is within the array and its null.
    unsafe {
        let (array, len) = (current().cast_mut().add(is_guest.into()), entries.len());
        array.copy_from(array.add(2), len - 1);
        array
            .add(len - 1)
            .cast::<[usize; 2]>()
            .write([libc::AT_IGNORE as usize, 0]);
        environ = array;
    }
}

fn is_named(entry: &[u8], name: &str) -> bool {
    entry
        .strip_prefix(name.as_bytes())
        .is_some_and(|rest| rest.starts_with(b"="))
}

/// Fills `buffer` with `user`'s variables and those that load the agent, as the recorder's `answer`
/// has them. [`room_for`] says how large it must be.
///
/// # Safety
/// `user` must be an environment.
pub unsafe fn reveal(
    user: Strings,
    answer: &ledger::Text,
    buffer: &'static mut [u8],
) -> Option<Strings> {
    // SAFETY: the caller vouches for `user`.
    let user = unsafe { strings(user) };
    let is_guest = answer.iter().next() == Some(FOR_GUEST);
    let path = answer
        .iter()
        .skip(is_guest.into())
        .take_while(|byte| *byte != b':');
    let others = user
        .clone()
        .find_map(|entry| value_of(entry, GUEST_VARIABLE))
        .filter(|list| !list.is_empty());
    let others = others
        .into_iter()
        .flat_map(|list| list.to_bytes().iter().copied().chain(*b","));
    let wrapping = GUEST_VARIABLE
        .bytes()
        .chain(*b"=")
        .chain(others)
        .filter(|_| is_guest);
    let agent = wrapping
        .chain(PRELOAD.iter().copied())
        .chain(answer.iter().skip_while(|byte| *byte != b':').skip(1));
    let users_preload = user
        .clone()
        .filter_map(|entry| entry.to_bytes().strip_prefix(PRELOAD))
        .last();
    let (array, mut text) = buffer.split_at_mut_checked((user.clone().count() + 3) * 8)?;
    let mut store = |bytes: &mut dyn Iterator<Item = u8>| {
        let len = text
            .iter_mut()
            .zip(bytes)
            .map(|(slot, byte)| *slot = byte)
            .count();
        let (string, rest) = core::mem::take(&mut text).split_at_mut_checked(len + 1)?;
        text = rest;
        Some(string.as_ptr() as usize)
    };
    let mut slots = array.as_chunks_mut::<8>().0.iter_mut();
    for entry in user {
        let bytes = entry.to_bytes();
        let is_replaced =
            |name: &&str| is_named(bytes, name) && (is_guest || *name != GUEST_VARIABLE);
        let string = match REPLACED.iter().any(is_replaced) {
            true => store(&mut [SET_ASIDE].into_iter().chain(bytes.iter().copied().skip(1)))?,
            false => entry.as_ptr() as usize,
        };
        *slots.next()? = string.to_ne_bytes();
    }
    *slots.next()? =
        store(&mut agent.chain(users_preload.unwrap_or_default().iter().copied()))?.to_ne_bytes();
    *slots.next()? = store(&mut LEDGER_VARIABLE.bytes().chain(*b"=").chain(path))?.to_ne_bytes();
    Some(array.as_ptr().cast())
}

/// The size of a zeroed buffer that is enough for [`reveal`].
///
/// # Safety
/// `user` must be an environment.
pub unsafe fn room_for(user: Strings) -> usize {
    // SAFETY: the caller vouches for `user`.
    unsafe { strings(user) }
        .map(|entry| 32 + 2 * entry.count_bytes())
        .sum::<usize>()
        + 3 * ledger::TEXT_LEN
}
