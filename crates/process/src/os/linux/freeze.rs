//! A process's memory, held still for a scan: in place, or as a copy-on-write clone so that the
//! pause is short.

use super::copy::ProcessCopy;
use super::kernel::{Held, Sources};
use super::memory::ProcessMemory;
use super::stop::{Stopped, Thread, refused};
use super::traced::Traced;
use crate::error::FreezeError;

pub use super::copy::Copier;

/// A process whose memory does not change while this lasts.
pub struct Frozen {
    pub(super) pid: u32,
    /// Its memory, or that of its copy.
    pub memory: ProcessMemory,
    pub(super) threads: Vec<Thread>,
    /// What it had only through the kernel.
    pub(super) kernel: Held,
    /// Why a running process could not be copied.
    pub in_place_because: Option<&'static str>,
    /// The threads that stay stopped, if there is no copy.
    _traced: Vec<Traced>,
    _copy: Option<ProcessCopy>,
}

impl Frozen {
    /// Whether all that was read so far is of one moment.
    pub fn check_valid(&self) -> Result<(), FreezeError> {
        self.memory.check_alive()
    }

    /// With a `copier`, lets the threads go at once if it can.
    pub fn new(stopped: Stopped, copier: Option<Copier>) -> Result<Self, FreezeError> {
        let thread = stopped.threads[0].id;
        let kernel = match &copier {
            Some(copier) => copier.sources.read(thread),
            None => Sources::list(thread).read(thread),
        };
        let (copy, in_place_because) = match copier.map(|copier| copier.copy(&stopped)) {
            Some(Ok(copy)) => (Some(copy), None),
            Some(Err(why)) => (None, Some(why.reason())),
            None => (None, None),
        };
        let Stopped {
            pid,
            mut traced,
            mut threads,
            guest,
        } = stopped;
        // An exiting thread comes first, and waits by itself.
        let first_is_traced = traced
            .iter()
            .any(|traced| traced.id.as_raw() as u32 == thread);
        let waiting = usize::from(!first_is_traced);
        if let Some(copy) = &copy {
            // This ends the pause.
            traced.clear();
            copy.make_expendable();
        }
        let id = copy.as_ref().map_or(thread, ProcessCopy::id);
        let mut memory = ProcessMemory::open(id).map_err(|error| refused(id, &error))?;
        if let Some(guest) = guest {
            guest.reveal(&mut memory, &mut threads, waiting)?;
        }
        Ok(Frozen {
            pid,
            memory,
            threads,
            kernel,
            in_place_because,
            _traced: traced,
            _copy: copy,
        })
    }
}
