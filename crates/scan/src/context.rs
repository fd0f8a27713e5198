//! Ties a scan's results to a recording.

use crate::block::Block;
use recording::{Frame, FrameId, SiteId};

/// Gives the sites and frames that a scan's results refer to, and what else is known of the blocks.
pub trait Context {
    /// The site under which to report blocks of `size` bytes that have none of their own. It may be
    /// the same for all sizes. From a KiB on, `size` is rounded down to a power of two.
    fn site_for_size(&mut self, size: u64) -> SiteId;

    /// When a block was allocated, if that is known more exactly than by its tick.
    fn order(&self, _block: u64) -> Option<u32> {
        None
    }

    /// Whether `address` is in a module.
    fn in_module(&self, _address: u64) -> bool {
        false
    }

    /// The frame that stands for an address in a module.
    fn frame(&mut self, _address: u64) -> Option<FrameId> {
        None
    }

    /// The innermost frame of a site's stack.
    fn call_site(&self, _site: SiteId) -> Option<Frame> {
        None
    }
}

/// The site under which `block` is reported.
#[inline]
pub fn reported_site(block: Block, context: &mut impl Context) -> SiteId {
    match block.site {
        Some(site) => site,
        None => context.site_for_size(block.rounded_size()),
    }
}
