//! Notes the pointers that the program gives to the kernel, where no scan could find them: an
//! alternate signal stack, and requests for asynchronous I/O.

use super::super::start::own_tracker;
use super::super::{arch, memory, threads};
use ledger::Holds;

type W = usize;

/// The words of a `struct iocb` that are the program's own data and its buffer.
const REQUEST_POINTERS: [W; 2] = [0, 3];
/// A `struct io_event` has this many words, of which the second is its request's address.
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
        (Some(holds), Some(start)) => holds.insert(key, threads::thread_id(), [start as u64, 0]),
        (Some(holds), None) => holds.remove(key),
        (None, _) => {}
    }
}

/// Stands in for `io_submit`. Another thread may get a request's result before `real` has returned.
pub fn submit(count: W, requests: W, real: impl FnOnce() -> W) -> W {
    let Some(holds) = holds() else { return real() };
    let from = |first: W| (first..count.min(i32::MAX as W)).map_while(|index| word(requests, index));
    for request in from(0).take_while(|request| *request != 0) {
        let pointers = REQUEST_POINTERS.map(|index| word(request, index).unwrap_or(0) as u64);
        holds.insert(request as u64, 0, pointers);
    }
    let submitted = real();
    from((submitted as isize).max(0) as W).for_each(|request| holds.remove(request as u64));
    submitted
}

/// Call it when `io_getevents` has returned `count`.
pub fn completed(events: W, count: W) {
    let Some(holds) = holds() else { return };
    let requests = (0..(count as isize).max(0) as W).map_while(|index| word(events, index * EVENT_WORDS + 1));
    requests.for_each(|request| holds.remove(request as u64));
}
