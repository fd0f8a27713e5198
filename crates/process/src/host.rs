//! Lends a scan threads and huge pages.

use crate::os;
use std::sync::mpsc::sync_channel;
use std::thread;

/// Reading fewer bytes than this is over before threads would pay.
const WORTH_THREADS: u64 = 32 << 20;
/// More would wait for the one thread that takes the results, and crowd out the watched program.
const MOST_THREADS: usize = 8;
/// How many results a thread may have waiting, which bounds their memory.
const AHEAD: usize = 4;

/// This machine's processors and huge pages, for a scan to use.
pub struct ThisMachine;

impl scan::Host for ThisMachine {
    fn large_table<T>(&self, capacity: usize) -> Vec<T> {
        os::large_table(capacity)
    }

    fn in_order<J: Sync, R: Send>(
        &self,
        bytes: u64,
        jobs: &[J],
        work: impl Fn(&J) -> R + Sync,
        take: impl FnMut(R),
    ) {
        in_order(threads_for(bytes), jobs, work, take);
    }
}

/// How many threads should read this many bytes.
fn threads_for(bytes: u64) -> usize {
    match bytes {
        ..WORTH_THREADS => 1,
        _ => thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS)),
    }
}

/// Passes the result of each job to `take`, in the order of `jobs`. The jobs of a thread that cannot
/// be started are done on this one.
fn in_order<J: Sync, R: Send>(
    threads: usize,
    jobs: &[J],
    work: impl Fn(&J) -> R + Sync,
    mut take: impl FnMut(R),
) {
    if threads <= 1 {
        return jobs.iter().map(work).for_each(take);
    }
    thread::scope(|scope| {
        let start = |first| {
            let ((sender, results), work) = (sync_channel(AHEAD), &work);
            let mut own = jobs.iter().skip(first).step_by(threads);
            let run = move || own.try_for_each(|job| sender.send(work(job)).ok());
            drop(thread::Builder::new().spawn_scoped(scope, run));
            results
        };
        let results = Vec::from_iter((0..threads).map(start));
        for (job, results) in jobs.iter().zip(results.iter().cycle()) {
            take(results.recv().unwrap_or_else(|_| work(job)));
        }
    });
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_come_in_the_order_of_the_jobs_on_any_number_of_threads() {
        let jobs = Vec::from_iter(0..100);
        for threads in [1, 3, 200] {
            let mut results = Vec::new();
            super::in_order(threads, &jobs, |job| *job, |result| results.push(result));
            assert_eq!(results, jobs);
        }
    }
}
