//! Records mappings, threads and handles, each on a timeline of its own.

use super::Recorder;
use super::mappings::{Mapping, Origin};
use crate::tables::Allocation;
use ledger::table::address_of;
use recording::{Amount, Loss, Resource, ResourceUpdate, Row, Scan, SiteId, Tick, Update, Writer};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;

/// The size of a page, by which the agent divides a thread's pointer.
const PAGE: u64 = 4096;

/// Sums lost mappings or threads by site.
#[derive(Default)]
struct Losses(BTreeMap<SiteId, SiteLoss>);

#[derive(Default)]
struct SiteLoss {
    /// The things themselves.
    direct: Amount,
    /// What is committed in them, by site.
    held: BTreeMap<SiteId, Amount>,
    /// The ticks in which they were made.
    births: FxHashSet<u32>,
}

impl Losses {
    fn add(&mut self, site: SiteId, bytes: u64, born: u32, held: &[(SiteId, u64)]) {
        let loss = self.0.entry(site).or_default();
        loss.direct += Amount::block(bytes);
        for &(site, bytes) in held {
            *loss.held.entry(site).or_default() += Amount { bytes, blocks: 0 };
        }
        loss.births.insert(born);
    }

    /// A scan with these losses, at the time of the heap's.
    fn into_scan(self, of_heap: &Scan) -> Scan {
        let losses = self.0.into_iter().map(|(site, loss)| Loss {
            site,
            direct: loss.direct,
            held: loss.held.into_iter().collect(),
            generations: loss.births.len() as u32,
            cycle: Vec::new(),
        });
        Scan {
            time: of_heap.time,
            at_exit: of_heap.at_exit,
            losses: losses.collect(),
            ..Scan::default()
        }
    }
}

/// A handle has no size, so it is given one, by which it is judged as a block is.
fn weighed(resource: Resource, mut row: Row) -> Row {
    if resource == Resource::Handle {
        for amount in [&mut row.allocated, &mut row.freed] {
            amount.bytes = amount.blocks.saturating_mul(Resource::HANDLE_WEIGHT);
        }
    }
    row
}

impl Recorder {
    /// The site of the mappings with this origin.
    pub(super) fn mapping_site(&mut self, origin: Origin, writer: &mut Writer) -> SiteId {
        let heap = if origin.is_reserved {
            Resource::RESERVED
        } else {
            0
        };
        let ledger = self.shared.ledger();
        self.stacks
            .resource_site(ledger, writer, Resource::Mapping, origin.stack, heap)
    }

    /// Ends tick `number` of each resource that the process has used. `rows` are its threads' and
    /// handles'.
    pub(super) fn end_resource_ticks(
        &mut self,
        number: u32,
        end: u64,
        mut rows: Vec<(Resource, Row)>,
        writer: &mut Writer,
    ) {
        for (origin, totals) in self.mappings.take_tallies() {
            if self.stacks.feeds_a_pool(self.shared.ledger(), origin.stack) {
                continue;
            }
            let row = Row {
                site: self.mapping_site(origin, writer),
                born: origin.born,
                allocated: totals.allocated,
                freed: totals.freed,
            };
            rows.push((Resource::Mapping, row));
        }
        self.stacks.flush(writer);

        let process = &writer.recording().processes[self.process];
        let used = Vec::from_iter(process.resources.keys().copied());
        for resource in used {
            let mut own_rows: Vec<Row> = rows
                .iter()
                .filter(|(of, _)| *of == resource)
                .map(|(_, row)| weighed(resource, *row))
                .collect();
            let update = ResourceUpdate::Tick(Tick::new(number, end, &mut own_rows));
            writer.update(self.process, Update::Resource(resource, update));
        }
    }

    /// Records the mappings that a `scan` found lost, and the joinable threads that have ended.
    /// `made` has the threads and handles, and `running` the threads' control blocks, if no
    /// thread will be joined any more.
    pub(super) fn note_lost_resources(
        &mut self,
        scan: &Scan,
        lost: &[&Mapping],
        made: &[Allocation],
        running: Option<&[u64]>,
        writer: &mut Writer,
    ) {
        let mappings = self.lost_mappings(lost, writer);
        let threads = match running {
            Some(running) => self.unjoined_threads(made, running, writer),
            None => Losses::default(),
        };
        self.stacks.flush(writer);
        for (resource, losses) in [(Resource::Mapping, mappings), (Resource::Thread, threads)] {
            let process = &writer.recording().processes[self.process];
            if process.resources.contains_key(&resource) {
                let update = ResourceUpdate::Scan(losses.into_scan(scan));
                writer.update(self.process, Update::Resource(resource, update));
            }
        }
    }

    fn lost_mappings(&mut self, lost: &[&Mapping], writer: &mut Writer) -> Losses {
        let mut losses = Losses::default();
        for mapping in lost {
            let mut held = Vec::new();
            for &(origin, bytes) in &mapping.committed {
                held.push((self.mapping_site(origin, writer), bytes));
            }
            let site = self.mapping_site(mapping.origin, writer);
            losses.add(site, mapping.bytes, mapping.origin.born, &held);
        }
        losses
    }

    fn unjoined_threads(
        &mut self,
        made: &[Allocation],
        running: &[u64],
        writer: &mut Writer,
    ) -> Losses {
        // The agent counts a thread as a block, at an address that it makes of its control block's.
        let running: FxHashSet<u64> = running
            .iter()
            .map(|control_block| address_of(ledger::Resource::Thread, control_block / PAGE))
            .collect();
        let ledger = self.shared.ledger();
        let mut losses = Losses::default();
        for resource in made {
            if running.contains(&resource.address) {
                continue;
            }
            let marked = self.stacks.marked_site(ledger, writer, resource.stack);
            if let Some((Resource::Thread, site)) = marked {
                losses.add(site, resource.size, resource.born, &[]);
            }
        }
        losses
    }
}
