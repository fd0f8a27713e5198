//! Spreads modules over the processor's cores.

use std::sync::{Mutex, PoisonError};
use std::thread;

/// Each may have a large debug file unpacked in memory.
const MOST_THREADS: usize = 8;

/// Does `work` on each job, on this thread and on as many others as help and can be started.
pub fn for_each<J: Send>(jobs: &mut [J], work: impl Fn(&mut J) + Sync) {
    let threads = match jobs.len() {
        0 | 1 => 1,
        len => thread::available_parallelism()
            .map_or(1, |cores| cores.get().min(len).min(MOST_THREADS)),
    };
    let queue = Mutex::new(jobs.iter_mut());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let run = || std::iter::from_fn(next).for_each(&work);
    thread::scope(|scope| {
        (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, run)));
        run()
    });
}
