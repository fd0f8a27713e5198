//! The variables that load the agent: hidden from the program, and put back for an `exec`.
//!
//! They come last, so that the program's own strings lie where they would have: `LD_PRELOAD`, which
//! for an emulator is wrapped in another variable, and then the ledger's path. The user's own of
//! these, if any, stay in their places with another first letter.

use crate::cpu::WORD;
use crate::os::linux::environment::{self, Strings, strings, value_of};
use crate::os::linux::{arch, loader};
use core::ffi::{CStr, c_char};
use ledger::{FOR_GUEST, GUEST_VARIABLE, LEDGER_VARIABLE, OWN_FILES, SET_ASIDE, TEXT_LEN, Text};

const PRELOAD_VARIABLE: &str = "LD_PRELOAD";
/// The variables that may have been set aside.
const REPLACED: [&str; 3] = [PRELOAD_VARIABLE, LEDGER_VARIABLE, GUEST_VARIABLE];
/// How many variables load the agent.
const ADDED: usize = 2;

fn is_named(entry: &[u8], name: &str) -> bool {
    entry
        .strip_prefix(name.as_bytes())
        .is_some_and(|rest| rest.starts_with(b"="))
}

/// A service has its variables from systemd. Its value is no path, and its children do not load the
/// agent by it.
fn is_ledger_path(entry: &CStr) -> bool {
    value_of(entry, LEDGER_VARIABLE).is_some_and(|value| value.to_bytes().starts_with(b"/"))
}

/// The descriptor that a path from the recorder names, if it is one that the agent made.
pub fn own_descriptor(path: &[u8]) -> Option<usize> {
    let number = path.strip_prefix(OWN_FILES.as_bytes())?;
    str::from_utf8(number).ok()?.parse().ok()
}

/// If the program before this one made the ledger and the agent, closes their descriptors.
pub fn close_inherited(ledger: &CStr) {
    let libraries = environment::get(PRELOAD_VARIABLE).map(CStr::to_bytes);
    let agent = libraries.and_then(|list| list.split(|byte| *byte == b':').next());
    for path in [Some(ledger.to_bytes()), agent] {
        if let Some(file) = path.and_then(own_descriptor) {
            // SAFETY: the descriptor was opened for the agent alone.
            unsafe { arch::syscall(libc::SYS_close, [file]) };
            loader::forget_agents_path();
        }
    }
}

/// Whether an environment is meant for an agent, as when the program is itself an unbury.
///
/// # Safety
/// `variables` must be an environment.
pub unsafe fn loads_an_agent(variables: Strings) -> bool {
    // SAFETY: the caller vouches for the array.
    unsafe { strings(variables) }
        .last()
        .is_some_and(is_ledger_path)
}

/// The process's own array of variables, without its null.
struct Entries(&'static mut [*const c_char]);

impl Entries {
    fn all(&self) -> impl Iterator<Item = &'static CStr> {
        // SAFETY: the environment's strings are never freed.
        self.0.iter().map(|entry| unsafe { CStr::from_ptr(*entry) })
    }

    fn find(&self, name: &str) -> Option<&'static CStr> {
        self.all().find(|entry| is_named(entry.to_bytes(), name))
    }

    fn move_to_front(&mut self, name: &str) {
        let position = self
            .all()
            .position(|entry| is_named(entry.to_bytes(), name));
        for index in (0..position.unwrap_or(0)).rev() {
            self.0.swap(index, index + 1);
        }
    }
}

/// The first letter that a variable had before it was set aside, if it was.
fn own_first_letter(entry: &[u8]) -> Option<u8> {
    let rest = entry.strip_prefix(&[SET_ASIDE])?;
    let name = REPLACED
        .iter()
        .find(|name| name.get(1..).is_some_and(|tail| is_named(rest, tail)))?;
    name.bytes().next()
}

/// Gives the program the environment that it would have had without unbury.
///
/// # Safety
/// No other thread may be using the environment.
pub unsafe fn hide() {
    let array = environment::current().cast_mut();
    // SAFETY: that is an environment.
    let len = unsafe { strings(array) }.count();
    // SAFETY: the caller vouches that nothing else uses it.
    let mut entries = Entries(unsafe { core::slice::from_raw_parts_mut(array, len) });
    let Some(preload) = entries.find(PRELOAD_VARIABLE) else {
        return;
    };
    if !entries.find(LEDGER_VARIABLE).is_some_and(is_ledger_path) {
        return;
    }
    let wraps_preload = |entry: &CStr| entry.to_bytes().ends_with(preload.to_bytes());
    let is_guest = entries.find(GUEST_VARIABLE).is_some_and(wraps_preload);

    // An emulator may have shuffled them, so each is first moved to the front.
    entries.move_to_front(LEDGER_VARIABLE);
    entries.move_to_front(PRELOAD_VARIABLE);
    if is_guest {
        entries.move_to_front(GUEST_VARIABLE);
    }
    let skipped = usize::from(is_guest);
    for entry in entries.0.iter().skip(skipped) {
        // SAFETY: the environment's strings are never freed.
        let text = unsafe { CStr::from_ptr(*entry) };
        if let Some(letter) = own_first_letter(text.to_bytes()) {
            // SAFETY: the kernel has put the string on the stack, where it is writable.
            unsafe { entry.cast_mut().cast::<u8>().write(letter) };
        }
    }

    // The array stays where it is, because musl passes that address to `main`. Some runtimes find
    // the auxiliary vector behind its end, so the two spare words become an entry to ignore.
    let kept_with_null = len - skipped - ADDED + 1;
    // SAFETY: all that is written is within the array and its null.
    unsafe {
        let array = array.add(skipped);
        array.copy_from(array.add(ADDED), kept_with_null);
        let spare = array.add(kept_with_null).cast::<[usize; ADDED]>();
        spare.write([libc::AT_IGNORE as usize, 0]);
        environment::replace(array);
    }
}

/// Zeroed room for C strings.
struct StringBuffer(&'static mut [u8]);

impl StringBuffer {
    /// Returns the new string's address.
    fn push(&mut self, bytes: &mut dyn Iterator<Item = u8>) -> Option<usize> {
        let mut len = 0;
        for (slot, byte) in self.0.iter_mut().zip(bytes) {
            *slot = byte;
            len += 1;
        }
        let (string, rest) = core::mem::take(&mut self.0).split_at_mut_checked(len + 1)?;
        self.0 = rest;
        Some(string.as_ptr() as usize)
    }
}

fn assignment_to(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().chain(*b"=")
}

/// Fills `buffer` with the `user`'s variables and those that load the agent, as the recorder's
/// `answer` has them. [`room_for`] says how large it must be.
///
/// # Safety
/// `user` must be an environment.
pub unsafe fn reveal(user: Strings, answer: &Text, buffer: &'static mut [u8]) -> Option<Strings> {
    // SAFETY: the caller vouches for `user`.
    let user = unsafe { strings(user) };
    let is_guest = answer.iter().next() == Some(FOR_GUEST);
    let array_len = (user.clone().count() + ADDED + 1) * WORD;
    let (array, text) = buffer.split_at_mut_checked(array_len)?;
    let mut text = StringBuffer(text);
    let mut slots = array.as_chunks_mut::<WORD>().0.iter_mut();

    for entry in user.clone() {
        let bytes = entry.to_bytes();
        let is_replaced = is_named(bytes, PRELOAD_VARIABLE)
            || is_named(bytes, LEDGER_VARIABLE)
            || (is_guest && is_named(bytes, GUEST_VARIABLE));
        let string = if is_replaced {
            text.push(&mut [SET_ASIDE].into_iter().chain(bytes.iter().copied().skip(1)))?
        } else {
            entry.as_ptr() as usize
        };
        *slots.next()? = string.to_ne_bytes();
    }

    // For a guest, `LD_PRELOAD` is the last in the list that the emulator passes on.
    let users_list = user
        .clone()
        .find_map(|entry| value_of(entry, GUEST_VARIABLE));
    let users_list = users_list
        .into_iter()
        .filter(|list| !list.is_empty())
        .flat_map(|list| list.to_bytes().iter().copied().chain(*b","));
    let wrapping = assignment_to(GUEST_VARIABLE)
        .chain(users_list)
        .filter(|_| is_guest);
    let agent = answer.iter().skip_while(|byte| *byte != b':').skip(1);
    // Where there are several, the loader takes the last.
    let users_libraries = user
        .filter_map(|entry| value_of(entry, PRELOAD_VARIABLE))
        .last();
    let users_libraries = users_libraries
        .unwrap_or_default()
        .to_bytes()
        .iter()
        .copied();
    let mut preload = wrapping
        .chain(assignment_to(PRELOAD_VARIABLE))
        .chain(agent)
        .chain(users_libraries);
    *slots.next()? = text.push(&mut preload)?.to_ne_bytes();

    let path = answer
        .iter()
        .skip(is_guest.into())
        .take_while(|byte| *byte != b':');
    *slots.next()? = text
        .push(&mut assignment_to(LEDGER_VARIABLE).chain(path))?
        .to_ne_bytes();
    Some(array.as_ptr().cast())
}

/// The size of a zeroed buffer that is enough for [`reveal`].
///
/// # Safety
/// `user` must be an environment.
pub unsafe fn room_for(user: Strings) -> usize {
    // A string may be copied twice: to set it aside, and into one of the agent's. The rest is for
    // its pointer and its terminators, with plenty to spare.
    let room_for_entry = |entry: &CStr| 32 + 2 * entry.count_bytes();
    // SAFETY: the caller vouches for `user`.
    let users: usize = unsafe { strings(user) }.map(room_for_entry).sum();
    users + 3 * TEXT_LEN
}
