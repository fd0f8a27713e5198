//! Notes the pointers that the program gives to the kernel, where no scan could find them: an
//! alternate signal stack, and requests for asynchronous I/O.

use crate::os::linux::{arch, memory, threads};
use crate::tracking::linux::own_tracker;
use ledger::Holds;

type W = usize;

/// The words of a `struct iocb` that are the program's own data and its buffer.
const DATA: W = 0;
const BUFFER: W = 3;
/// A `struct io_event` has this many words, of which the first two are its request's data and
/// address.
const EVENT_WORDS: W = 4;

fn holds() -> Option<&'static Holds> {
    Some(&own_tracker()?.header().holds)
}

fn word(array: W, index: W) -> Option<W> {
    memory::read(array.wrapping_add(index * size_of::<W>()))
}

/// `None` means that the thread has no alternate stack any more.
pub fn signal_stack_set(start: Option<W>) {
    let key = arch::thread_pointer() as u64;
    match (holds(), start) {
        (Some(holds), Some(start)) => holds.insert(key, threads::thread_id(), [start as u64, 0, 0]),
        (Some(holds), None) => holds.remove(key),
        (None, _) => {}
    }
}

/// The kernel copies a request, so a program may use one `struct iocb` for many, each with other
/// data.
fn request_key(address: W, data: Option<W>) -> u64 {
    address as u64 ^ (data.unwrap_or(0) as u64).rotate_left(32)
}

/// Stands in for `io_submit`. Another thread may get a request's result before `real` has returned.
pub fn submit(count: W, requests: W, real: impl FnOnce() -> W) -> W {
    let Some(holds) = holds() else { return real() };
    let from =
        |first: W| (first..count.min(i32::MAX as W)).map_while(|index| word(requests, index));
    for request in from(0).take_while(|request| *request != 0) {
        let data = word(request, DATA);
        let pointers =
            [Some(request), data, word(request, BUFFER)].map(|one| one.unwrap_or(0) as u64);
        holds.insert(request_key(request, data), 0, pointers);
    }
    let submitted = real();
    let refused = from((submitted as isize).max(0) as W);
    refused.for_each(|request| holds.remove(request_key(request, word(request, DATA))));
    submitted
}

/// Call it when `io_getevents` has returned `count`.
pub fn completed(events: W, count: W) {
    let Some(holds) = holds() else { return };
    let key = |start: W| Some(request_key(word(events, start + 1)?, word(events, start)));
    let keys = (0..(count as isize).max(0) as W).map_while(|index| key(index * EVENT_WORDS));
    keys.for_each(|key| holds.remove(key));
}
