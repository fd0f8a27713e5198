//! Answers a scan's questions about call sites and modules, from the ledger and the recording.

use crate::recorder::events::Events;
use crate::recorder::stacks::Stacks;
use ledger::{Ledger, root};
use rangemap::RangeMap;
use recording::{Frame, FrameId, SiteId, Writer};

pub struct ScanContext<'a> {
    pub ledger: Ledger<'a>,
    pub writer: &'a mut Writer,
    pub stacks: &'a mut Stacks,
    pub events: &'a Events,
    /// The ledger's id of the module at each address.
    pub modules: RangeMap<u64, u16>,
}

impl scan::Context for ScanContext<'_> {
    fn site_for_size(&mut self, _size: u64) -> SiteId {
        self.stacks.site(self.ledger, self.writer, root::BROKEN)
    }

    fn order(&self, block: u64) -> Option<u32> {
        self.events.order(block)
    }

    fn in_module(&self, address: u64) -> bool {
        self.modules.contains_key(&address)
    }

    fn frame(&mut self, address: u64) -> Option<FrameId> {
        let place = ledger::Frame::new(*self.modules.get(&address)?, address);
        Some(self.stacks.frame(self.ledger, self.writer, place))
    }

    fn call_site(&self, site: SiteId) -> Option<Frame> {
        let recording = self.writer.recording();
        let stack = recording.processes[self.stacks.process].heap.stack(site);
        let innermost = recording.frames_of(stack).next()?;
        Some(recording.frames[innermost.index()])
    }
}
