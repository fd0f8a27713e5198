//! Records mappings, threads and handles, each on a timeline of its own.

use super::Recorder;
use super::mappings::{Origin, Unit};
use crate::tables::Allocation;
use ledger::table::address_of;
use recording::{Amount, Loss, Resource, ResourceUpdate, Row, Scan, SiteId, Tick, Update, Writer};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// The size of a page, by which the agent divides a thread's pointer.
const PAGE: u64 = 4096;

/// Sums lost things by site.
#[derive(Default)]
struct Losses(BTreeMap<SiteId, Sums>);

/// The things themselves, what is committed in them by site, and the ticks in which they were made.
type Sums = (Amount, BTreeMap<SiteId, Amount>, FxHashSet<u32>);

impl Losses {
    fn add(
        &mut self,
        site: SiteId,
        bytes: u64,
        born: u32,
        held: impl IntoIterator<Item = (SiteId, u64)>,
    ) {
        let (direct, parts, births) = self.0.entry(site).or_default();
        *direct += Amount::block(bytes);
        held.into_iter().for_each(|(site, bytes)| {
            *parts.entry(site).or_default() += Amount { bytes, blocks: 0 }
        });
        births.insert(born);
    }

    fn into_scan(self, like: &Scan) -> Scan {
        let losses = self
            .0
            .into_iter()
            .map(|(site, (direct, held, births))| Loss {
                site,
                direct,
                held: held.into_iter().collect(),
                generations: births.len() as u32,
                cycle: Vec::new(),
            });
        Scan {
            time: like.time,
            at_exit: like.at_exit,
            losses: losses.collect(),
            ..Scan::default()
        }
    }
}

impl Recorder {
    pub(super) fn mapping_site(&mut self, origin: Origin, writer: &mut Writer) -> SiteId {
        let heap = if origin.is_reserved {
            Resource::RESERVED
        } else {
            0
        };
        self.stacks.resource_site(
            self.shared.ledger(),
            writer,
            Resource::Mapping,
            origin.stack,
            heap,
        )
    }

    /// Ends a tick of each resource that the process has used. `rows` are its threads' and handles'.
    pub(super) fn end_resource_ticks(
        &mut self,
        (number, end): (u32, u64),
        mut rows: Vec<(Resource, Row)>,
        writer: &mut Writer,
    ) {
        for (origin, totals) in self.mappings.take_tallies() {
            if self.stacks.feeds_a_pool(self.shared.ledger(), origin.stack) {
                continue;
            }
            let site = self.mapping_site(origin, writer);
            rows.push((
                Resource::Mapping,
                Row {
                    site,
                    born: origin.born,
                    allocated: totals.allocated,
                    freed: totals.freed,
                },
            ));
        }
        self.stacks.flush(writer);
        let used: Vec<_> = writer.recording().processes[self.process]
            .resources
            .keys()
            .copied()
            .collect();
        for resource in used {
            let weigh = |amount: Amount| match resource {
                Resource::Handle => Amount {
                    bytes: amount.blocks.saturating_mul(Resource::HANDLE_WEIGHT),
                    ..amount
                },
                _ => amount,
            };
            let own = rows.iter().filter(|(of, _)| *of == resource);
            let own = own.map(|(_, row)| Row {
                allocated: weigh(row.allocated),
                freed: weigh(row.freed),
                ..*row
            });
            let tick = Tick::new(number, end, &mut own.collect::<Vec<_>>());
            writer.update(
                self.process,
                Update::Resource(resource, ResourceUpdate::Tick(tick)),
            );
        }
    }

    /// Records the mappings that a `scan` found lost, and the joinable threads that have ended.
    /// `made` has the threads and handles, and `running` the threads' control blocks, if no
    /// thread will be joined any more.
    pub(super) fn note_lost_resources(
        &mut self,
        scan: &Scan,
        lost: &[&Unit],
        made: &[Allocation],
        running: Option<&[u64]>,
        writer: &mut Writer,
    ) {
        let (mut mappings, mut threads) = (Losses::default(), Losses::default());
        for unit in lost {
            let held: Vec<_> = unit
                .committed
                .iter()
                .map(|(origin, bytes)| (self.mapping_site(*origin, writer), *bytes))
                .collect();
            mappings.add(
                self.mapping_site(unit.origin, writer),
                unit.bytes,
                unit.origin.born,
                held,
            );
        }
        let key = |block: &u64| address_of(ledger::Resource::Thread, block / PAGE);
        let running: Option<FxHashSet<u64>> =
            running.map(|blocks| blocks.iter().map(key).collect());
        let has_ended = |block: &&Allocation| {
            running
                .as_ref()
                .is_some_and(|running| !running.contains(&block.address))
        };
        for block in made.iter().filter(has_ended) {
            if let Some((Resource::Thread, site)) =
                self.stacks
                    .marked_site(self.shared.ledger(), writer, block.stack)
            {
                threads.add(site, block.size, block.born, []);
            }
        }
        self.stacks.flush(writer);
        for (resource, losses) in [(Resource::Mapping, mappings), (Resource::Thread, threads)] {
            if writer.recording().processes[self.process]
                .resources
                .contains_key(&resource)
            {
                writer.update(
                    self.process,
                    Update::Resource(resource, ResourceUpdate::Scan(losses.into_scan(scan))),
                );
            }
        }
    }
}
