//! The ledger of a process whose recorder was killed. The agent keeps a handle to it for this.

use super::agent;
use super::inject::{self, PATIENCE};
use super::remote::Remote;
use super::shared::SharedLedger;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

/// The ledger of a process whose recorder was killed.
pub struct Orphan {
    process: Remote,
    shared: SharedLedger,
    /// The address of the agent's `unbury_reconnect`.
    reconnect: u64,
    /// What its recorder left in [`ledger::Succession`].
    pub began: u64,
    /// The recording that its recorder was writing.
    pub file: PathBuf,
}

impl Orphan {
    /// The ledger of a process that has one and no recorder. This does not disturb the process.
    pub fn find(pid: u32) -> Option<Self> {
        if super::socket::recorder_of(pid).is_some() {
            return None;
        }
        let process = inject::open(pid).ok()?;
        let agent = agent::active(&process).next()?;
        let reconnect = agent.export("unbury_reconnect")?;
        let agents_handle = process.pointer(agent.export("unbury_section")?)?;
        let section = process.take_copy(agents_handle).ok()?;
        let shared = SharedLedger::view(section).ok()?;
        let header = shared.ledger().header();
        if header.magic.load(Relaxed) != ledger::MAGIC {
            return None;
        }
        let began = header.succession.began.load(Relaxed);
        let file = String::from_utf8(header.succession.file.iter().collect()).ok()?;
        Some(Orphan {
            process,
            shared,
            reconnect,
            began,
            file: file.into(),
        })
    }

    /// Makes this process its recorder.
    pub fn adopt(self) -> Option<SharedLedger> {
        self.shared.introduce();
        let handover = self.shared.handover(&self.process).ok()?;
        self.process
            .call(self.reconnect, &inject::bytes_of(handover), PATIENCE)
            .ok()?;
        Some(self.shared)
    }
}
