//! A process's memory, held still for a scan: in place, or as a copy-on-write clone so that the
//! pause is short.

use super::limits;
use super::memory::ProcessMemory;
use super::remote::{CHANGE, Remote};
use super::snapshot::{Snapshot, Snapshots};
use super::stop::{Hold, Stopped, Thread};
use crate::error::FreezeError;
use windows_sys::Win32::System::Threading::PROCESS_CREATE_PROCESS;

/// Whether this system can clone a process at all.
pub fn can_copy() -> bool {
    Snapshots::find().is_some()
}

/// What can be found out before the pause: the means to clone a process, or why there are none.
pub struct Copier(Result<(Snapshots, Remote), &'static str>);

impl Copier {
    /// Finds out whether process `pid` can be copied.
    pub fn prepare(pid: u32, _is_child: bool) -> Self {
        Copier(means_to_copy(pid))
    }

    fn copy(self) -> Result<(Snapshot, Remote), &'static str> {
        let (snapshots, process) = self.0?;
        snapshots.take(process).ok_or("it could not be copied")
    }
}

fn means_to_copy(pid: u32) -> Result<(Snapshots, Remote), &'static str> {
    let snapshots = Snapshots::find().ok_or("this system cannot copy a process")?;
    // A clone is charged for all of its pages at once.
    if let Some(limit) = limits::limit(pid)
        && let Some(used) = limits::private_bytes(pid)
        && used > limit.available / 2
    {
        return Err("there was too little memory to spare for a copy");
    }
    let process = Remote::open(pid, CHANGE | PROCESS_CREATE_PROCESS);
    let process = process.map_err(|_| "it may not be copied")?;
    Ok((snapshots, process))
}

/// What keeps the memory still.
enum Keeper {
    /// It is that of a clone.
    Copy { _snapshot: Snapshot },
    /// The agent holds the threads.
    InPlace(Hold),
}

/// A process whose memory does not change while this lasts.
pub struct Frozen {
    pub(super) threads: Vec<Thread>,
    /// Its memory, or that of its copy.
    pub memory: ProcessMemory,
    /// Why the process is paused although a copy was wanted.
    pub in_place_because: Option<&'static str>,
    keeper: Keeper,
}

impl Frozen {
    /// With a `copier` that works, the threads go on when this returns.
    pub fn new(stopped: Stopped, copier: Option<Copier>) -> Result<Self, FreezeError> {
        let Stopped {
            process,
            threads,
            hold,
        } = stopped;
        let mut in_place_because = None;
        match copier.map(Copier::copy) {
            // A clone fits the registers only if the threads were held until it was made.
            Some(Ok((snapshot, clone))) if hold.lasts() => {
                // The threads go on before the clone's regions are listed.
                drop(hold);
                return Ok(Frozen {
                    threads,
                    memory: ProcessMemory::of(clone),
                    in_place_because,
                    keeper: Keeper::Copy {
                        _snapshot: snapshot,
                    },
                });
            }
            Some(Err(why)) => in_place_because = Some(why),
            Some(Ok(_)) | None => {}
        }
        Ok(Frozen {
            threads,
            memory: ProcessMemory::of(process),
            in_place_because,
            keeper: Keeper::InPlace(hold),
        })
    }

    /// Whether all that was read so far is of one moment.
    pub fn check_valid(&self) -> Result<(), FreezeError> {
        if self.memory.process.status().is_some() || self.memory.areas.is_empty() {
            return Err(FreezeError::Ended);
        }
        match &self.keeper {
            Keeper::InPlace(hold) if !hold.lasts() => Err(FreezeError::Stalled),
            _ => Ok(()),
        }
    }
}
