//! Notes the pointers that the program gives to the kernel, where no scan could find them: an
//! alternate signal stack, and requests for asynchronous I/O.

use crate::os::linux::{arch, memory, threads};
use crate::tracking::linux::own_tracker;
use ledger::Holds;

/// The words of a `struct iocb` that are the program's own data and its buffer.
const DATA: usize = 0;
const BUFFER: usize = 3;
/// A `struct io_event` has this many words, of which the first two are its request's data and
/// address.
const EVENT_WORDS: usize = 4;

fn holds() -> Option<&'static Holds> {
    Some(&own_tracker()?.header().holds)
}

fn word(array: usize, index: usize) -> Option<usize> {
    memory::read(array.wrapping_add(index * size_of::<usize>()))
}

/// `None` means that the thread has no alternate stack any more.
pub fn signal_stack_set(start: Option<usize>) {
    let Some(holds) = holds() else { return };
    let key = arch::thread_pointer() as u64;
    match start {
        Some(start) => holds.insert(key, threads::thread_id(), [start as u64, 0, 0]),
        None => holds.remove(key),
    }
}

/// The kernel copies a request, so a program may use one `struct iocb` for many, each with other
/// data.
fn request_key(address: usize, data: Option<usize>) -> u64 {
    address as u64 ^ (data.unwrap_or(0) as u64).rotate_left(32)
}

/// Stands in for `io_submit`. Another thread may get a request's result before `real` has returned.
pub fn submit(count: usize, requests: usize, real: impl FnOnce() -> usize) -> usize {
    let Some(holds) = holds() else { return real() };
    // A negative count is the program's mistake, which must not make this run for ever.
    let count = count.min(i32::MAX as usize);
    let requests_from = |first: usize| (first..count).map_while(|index| word(requests, index));
    for request in requests_from(0).take_while(|request| *request != 0) {
        let data = word(request, DATA);
        let pointers = [Some(request), data, word(request, BUFFER)];
        let pointers = pointers.map(|pointer| pointer.unwrap_or(0) as u64);
        holds.insert(request_key(request, data), 0, pointers);
    }
    let result = real();
    for refused in requests_from(count_in(result)) {
        holds.remove(request_key(refused, word(refused, DATA)));
    }
    result
}

/// How many requests a call has handled, which after an error is none.
fn count_in(result: usize) -> usize {
    (result as isize).max(0) as usize
}

/// Call it when `io_getevents` has returned this `result`.
pub fn completed(events: usize, result: usize) {
    let Some(holds) = holds() else { return };
    for index in 0..count_in(result) {
        let first_word = index * EVENT_WORDS;
        let Some(request) = word(events, first_word + 1) else {
            break;
        };
        holds.remove(request_key(request, word(events, first_word)));
    }
}
