//! What a scan shows of where memory is in use, and of the memory that unbury cannot see into.

use crate::blind;
use crate::recorder::Recorder;
use recording::{BlindSpot, Breakdown, Entry, Filling, Resource, SiteId, Update, Usage, Writer};
use rustc_hash::FxHashMap;
use scan::{Blocks, Uses};
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// Private mappings are worth a note from this size on, and rule out "clean" for a program that
/// made fewer allocations than this.
const NOTABLE_MAPPED_BYTES: u64 = 4 << 20;
pub const FEW_ALLOCATIONS: u64 = 100;
/// Of the sites whose blocks or mappings have at least this size, so many are kept.
const LEAST_FILLING: u64 = 4 << 20;
const MOST_FILLINGS: usize = 8;

/// How much of the large blocks and mappings of each site is in use.
#[derive(Default)]
struct Fillings(FxHashMap<(Option<Resource>, SiteId), Filling>);

impl Fillings {
    fn add(&mut self, resource: Option<Resource>, site: SiteId, range: Range<u64>, uses: &Uses) {
        let filling = self.0.entry((resource, site)).or_insert(Filling {
            resource,
            site,
            size: 0,
            used: 0,
        });
        filling.size += range.end - range.start;
        filling.used += uses.used(&range);
    }

    fn fullest(self) -> Vec<Filling> {
        let mut fillings = Vec::from_iter(self.0.into_values());
        fillings.sort_by_key(|filling| (Reverse(filling.used), filling.resource, filling.site));
        fillings.truncate(MOST_FILLINGS);
        fillings
    }
}

impl Recorder {
    /// Records what a scan at `time` saw of the process's memory as a whole.
    pub(super) fn note_usage(
        &mut self,
        uses: &Uses,
        blocks: &Blocks,
        time: u64,
        has_unknown_blocks: bool,
        writer: &mut Writer,
    ) {
        let parts = Breakdown {
            time,
            has_unknown_blocks,
            ..scan::split(uses, blocks)
        };
        let fillings = self.fillings(uses, blocks, writer);
        writer.update(self.process, Update::Breakdown(parts));
        writer.update(self.process, Update::Usage(Usage { parts, fillings }));
        if let Some(spot) = self.unseen_pools(parts, writer) {
            writer.push(Entry::BlindSpot(spot));
        }
    }

    fn fillings(&mut self, uses: &Uses, blocks: &Blocks, writer: &mut Writer) -> Vec<Filling> {
        let mut fillings = Fillings::default();
        for block in blocks.large().filter(|block| block.size >= LEAST_FILLING) {
            if let Some(site) = block.site {
                fillings.add(None, site, block.range(), uses);
            }
        }
        let mapped = Vec::from_iter(self.mappings.usable_of_at_least(LEAST_FILLING));
        for (range, origin) in mapped {
            let site = self.mapping_site(origin, writer);
            fillings.add(Some(Resource::Mapping), site, range, uses);
        }
        fillings.fullest()
    }

    /// Says so if much of the program's memory may be in pools that are not hooked.
    fn unseen_pools(&self, parts: Breakdown, writer: &Writer) -> Option<BlindSpot> {
        if let Some(switch) = process::pool_switch(self.pid) {
            return Some(blind::runtime_pools(switch));
        }
        let has_hooked_pool = self.header().layout.pool_tables[0].load(Relaxed) != 0;
        let spots = &writer.recording().blind_spots;
        let is_noted = spots.iter().any(|spot| spot.code == blind::OWN_MAPPINGS);
        if parts.has_unknown_blocks || has_hooked_pool || is_noted {
            return None;
        }
        let is_mostly_mapped = parts.mappings >= NOTABLE_MAPPED_BYTES.max(parts.heap);
        is_mostly_mapped.then(|| blind::own_mappings(self.allocations < FEW_ALLOCATIONS))
    }
}
