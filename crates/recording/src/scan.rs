//! What a scan of a process's memory found.

use crate::{Amount, SiteId};
use serde::{Deserialize, Serialize};

/// Which blocks could be reached at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// When, in nanoseconds.
    pub time: u64,
    /// All live blocks.
    pub classes: Classes,
    /// The lost blocks, by the site of the block that holds them.
    pub losses: Vec<Loss>,
}

/// Valgrind's four classes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Classes {
    /// Nothing points to these, except maybe the blocks that they hold.
    pub definitely_lost: Amount,
    /// Only lost blocks point to these.
    pub indirectly_lost: Amount,
    /// Every path to these has a pointer into the middle of a block.
    pub possibly_lost: Amount,
    /// The rest.
    pub still_reachable: Amount,
}

/// The definitely lost blocks of one site, and what only they hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    /// The site.
    pub site: SiteId,
    /// Its definitely lost blocks.
    pub direct: Amount,
    /// The indirectly lost blocks that those hold, by their own sites.
    pub held: Vec<(SiteId, Amount)>,
    /// In how many different ticks all these blocks were born.
    pub generations: u32,
}

impl Scan {
    /// Every site that the scan names.
    pub(crate) fn sites(&self) -> impl Iterator<Item = SiteId> {
        self.losses.iter().flat_map(|loss| loss.held.iter().map(|(site, _)| *site).chain([loss.site]))
    }
}
