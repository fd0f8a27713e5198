//! Spreads modules over the processor's cores.

use rayon::prelude::*;
use rayon::{ThreadBuilder, ThreadPool, ThreadPoolBuilder};

/// Each may have a large debug file unpacked in memory.
const MOST_THREADS: usize = 8;

/// Does `work` on each job. The threads end with it, since a recorder may run on for days.
pub fn for_each<J: Send>(jobs: &mut [J], work: impl Fn(&mut J) + Sync) {
    if jobs.len() > 1 {
        let cores = std::thread::available_parallelism().map_or(1, Into::into);
        let pool = ThreadPoolBuilder::new().num_threads(cores.min(jobs.len()).min(MOST_THREADS));
        // Jobs differ too much in size to be handed out in batches.
        let run = |pool: &ThreadPool| {
            pool.install(|| jobs.par_iter_mut().with_max_len(1).for_each(&work));
        };
        // A program that leaks threads may have left none for us, and must get its report.
        if pool.build_scoped(ThreadBuilder::run, run).is_ok() {
            return;
        }
    }
    for job in jobs {
        work(job);
    }
}
