//! Where a scan learns of the live blocks.

use crate::block::Block;
use crate::error::Error;
use crate::host::Host;
use crate::target::Target;

/// Lists the live blocks of a target, as a tracker's table or an allocator's own structures do.
pub trait BlockSource {
    /// Why the blocks could not be listed, or not be kept.
    type Error: From<Error>;

    /// About how many blocks there are, so that their table need not grow.
    fn expected(&self) -> u64 {
        0
    }

    /// Passes each block to `take`. Any order will do, and that of their addresses is the fastest.
    /// Of blocks that overlap, the youngest is kept.
    fn list(
        &mut self,
        target: &impl Target,
        host: &impl Host,
        take: impl FnMut(Block),
    ) -> Result<(), Self::Error>;
}

impl BlockSource for Vec<Block> {
    type Error = Error;

    fn expected(&self) -> u64 {
        self.len() as u64
    }

    fn list(
        &mut self,
        _target: &impl Target,
        _host: &impl Host,
        mut take: impl FnMut(Block),
    ) -> Result<(), Error> {
        for block in self {
            take(*block);
        }
        Ok(())
    }
}
