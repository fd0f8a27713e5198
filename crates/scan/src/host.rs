//! What a scan borrows from the machine that it runs on.

/// Lends a scan what only a system can give. The results are the same with any host.
pub trait Host {
    /// An empty vector for a table that is read at random. `capacity` is an estimate, and may be
    /// more than the machine has.
    fn large_table<T>(&self, capacity: usize) -> Vec<T>;

    /// Does `work` for each job, on any threads, and passes the results to `take` in the order of
    /// `jobs`. Together the jobs read about so many `bytes`, which says whether threads pay.
    fn in_order<J: Sync, R: Send>(
        &self,
        bytes: u64,
        jobs: &[J],
        work: impl Fn(&J) -> R + Sync,
        take: impl FnMut(R),
    );
}

/// A host that lends nothing: the caller's thread does all, with ordinary vectors.
pub struct OneThread;

impl Host for OneThread {
    fn large_table<T>(&self, _capacity: usize) -> Vec<T> {
        Vec::new()
    }

    fn in_order<J: Sync, R: Send>(
        &self,
        _bytes: u64,
        jobs: &[J],
        work: impl Fn(&J) -> R + Sync,
        mut take: impl FnMut(R),
    ) {
        for job in jobs {
            take(work(job));
        }
    }
}
