//! Lends a scan threads and huge pages.
//!
//! No gain from several threads was seen on two busy cores, and it is unmeasured on more.

use crate::os;
use rayon::{ScopeFifo, ThreadBuilder, ThreadPoolBuilder};
use std::collections::VecDeque;
use std::sync::mpsc::sync_channel;

/// Reading fewer bytes than this is over before threads would pay.
const WORTH_THREADS: u64 = 32 << 20;
/// More would wait for the one thread that takes the results, and crowd out the watched program.
const MOST_THREADS: usize = 8;
/// So many jobs for each thread may be begun and not yet taken, which bounds their results' memory.
const AHEAD: usize = 5;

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
    if bytes < WORTH_THREADS {
        return 1;
    }
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS))
}

/// Passes the result of each job to `take`, in the order of `jobs`.
fn in_order<J: Sync, R: Send>(
    threads: usize,
    jobs: &[J],
    work: impl Fn(&J) -> R + Sync,
    mut take: impl FnMut(R),
) {
    if threads > 1 {
        // The pool ends with the call. unbury forks and blocks signals, and a lasting thread would
        // have to be ready for both.
        let builder = ThreadPoolBuilder::new().num_threads(threads);
        let pooled = builder.build_scoped(ThreadBuilder::run, |pool| {
            pool.in_place_scope_fifo(|scope| stream(scope, threads * AHEAD, jobs, &work, &mut take))
        });
        // A limit on processes or on memory may forbid threads, and then no job has run.
        if pooled.is_ok() {
            return;
        }
    }
    for job in jobs {
        take(work(job));
    }
}

/// Keeps so many jobs `under_way` while this thread takes the results. A parallel iterator would
/// give them in order only once it had them all.
fn stream<'a, J: Sync, R: Send + 'a>(
    scope: &ScopeFifo<'a>,
    under_way: usize,
    jobs: &'a [J],
    work: &'a (impl Fn(&J) -> R + Sync),
    mut take: impl FnMut(R),
) {
    let mut begin = jobs.iter().map(|job| {
        let (sender, result) = sync_channel(1);
        scope.spawn_fifo(move |_| {
            // Nobody waits for the result if another job has panicked.
            let _ = sender.send(work(job));
        });
        result
    });
    let mut results: VecDeque<_> = begin.by_ref().take(under_way).collect();
    // A job that panics sends nothing, and the scope passes its panic on.
    while let Some(Ok(result)) = results.pop_front().map(|oldest| oldest.recv()) {
        results.extend(begin.next());
        take(result);
    }
}

#[cfg(test)]
mod tests {
    use super::{AHEAD, in_order};
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    #[test]
    fn results_come_in_the_order_of_the_jobs_on_any_number_of_threads() {
        let jobs = Vec::from_iter(0..100);
        for threads in [1, 3, 200] {
            let mut results = Vec::new();
            in_order(threads, &jobs, |job| *job, |result| results.push(result));
            assert_eq!(results, jobs);
        }
    }

    #[test]
    fn the_threads_get_only_a_few_jobs_ahead() {
        const THREADS: usize = 3;
        let jobs = Vec::from_iter(0..1000);
        let furthest = AtomicUsize::new(0);
        let work = |job: &usize| {
            furthest.fetch_max(*job, SeqCst);
            *job
        };
        in_order(THREADS, &jobs, work, |job| {
            assert!(furthest.load(SeqCst) <= job + THREADS * AHEAD);
        });
    }

    #[test]
    #[should_panic(expected = "a bad job")]
    fn a_job_that_panics_does_not_leave_the_results_short_in_silence() {
        let work = |job: &u32| assert!(*job != 50, "a bad job");
        in_order(3, &Vec::from_iter(0..100), work, |()| {});
    }
}
