//! A process that is not unbury's child.

use super::inject::refusal;
use super::remote::{ASK, Remote};
use crate::error::AttachError;
use recording::End;

/// A watched process that unbury did not start.
pub struct Foreign(pub(super) Remote);

impl Foreign {
    /// Holds on to the process, or says why that is refused.
    pub fn open(pid: u32) -> Result<Self, AttachError> {
        let process = Remote::open(pid, ASK).map_err(|error| refusal(pid, &error))?;
        Ok(Foreign(process))
    }

    /// There is no `exec` here, so a descendant ends like any other process.
    pub fn into_descendant(self) -> Self {
        self
    }

    /// How the program ended, if it has. Windows always says, so its own word is not needed.
    pub fn poll(&mut self, _announced: Option<&ledger::ExitContext>) -> Option<End> {
        self.0.status().map(|status| End::Exited(status.into()))
    }
}
