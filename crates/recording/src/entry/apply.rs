//! Checks an entry and adds it to a recording.
//!
//! Entries come from files, so any id in one may be wrong. Once it is added, all are right.

use super::{Entry, ResourceUpdate, Update};
use crate::model::{
    Change, Event, Filling, HeapOrigin, Holder, Holding, Loss, Node, Object, Process, Profile,
    Recording, Resource, Sample, Scan, Site, SiteId, Stack, Tick, Usage,
};

/// Older restarts than this many are forgotten.
const MAX_RESTARTS: usize = 512;
/// A process that reads more files than this is no job on one input, so later ones are not kept.
const MAX_INPUTS: usize = 512;
/// Past this many intervals, every other one is forgotten.
const MAX_INTERVALS: usize = 4096;
/// The sites of a resource are on heap zero or on [`Resource::RESERVED`].
const HEAPS_OF_A_RESOURCE: usize = Resource::RESERVED as usize + 1;

/// An entry that refers to something that the recording does not have.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("an entry has a bad {0}")]
pub struct Invalid(&'static str);

fn check(is_valid: bool, what: &'static str) -> Result<(), Invalid> {
    if is_valid { Ok(()) } else { Err(Invalid(what)) }
}

/// Whether a stack is among the first so many `nodes`, or has none.
fn exists(stack: Stack, nodes: usize) -> bool {
    stack.node().is_none_or(|id| id.index() < nodes)
}

/// How many frames and nodes a recording has so far.
#[derive(Clone, Copy)]
struct Counts {
    frames: usize,
    nodes: usize,
}

impl Recording {
    /// Adds an entry, or leaves the recording as it was.
    pub fn apply(&mut self, mut entry: Entry) -> Result<(), Invalid> {
        // An older recording, or another tool's file, may still have them.
        entry.mask_secrets();
        match entry {
            Entry::Module(module) => self.modules.push(module),
            Entry::Frames(frames) => {
                let mut modules = frames.iter().filter_map(|frame| frame.module);
                check(modules.all(|id| id.index() < self.modules.len()), "module")?;
                self.frames.extend(frames);
            }
            Entry::Nodes(nodes) => self.add_nodes(nodes)?,
            Entry::Symbols(frame, symbols) => {
                check(frame.index() < self.frames.len(), "frame")?;
                self.symbols.insert(frame, symbols);
            }
            Entry::SourceLine(file, line, text) => {
                self.source_lines.insert((file, line), text);
            }
            Entry::LineMark(file, line, mark) => {
                self.line_marks.insert((file, line), mark);
            }
            Entry::BlindSpot(spot) => {
                if !self.blind_spots.contains(&spot) {
                    self.blind_spots.push(spot);
                }
            }
            Entry::Process(identity) => self.processes.push(Process {
                identity,
                ..Process::default()
            }),
            Entry::PeImage(module, image) => {
                check(module.index() < self.modules.len(), "module")?;
                self.pe_images.insert(module, image);
            }
            Entry::Packages(module, names) => {
                check(module.index() < self.modules.len(), "module")?;
                self.packages.insert(module, names);
            }
            Entry::Unlisted(count) => self.unlisted = count,
            Entry::Host(name) => self.host = Some(name),
            Entry::Update(index, update) => self.update_process(index, update)?,
        }
        Ok(())
    }

    fn add_nodes(&mut self, nodes: Vec<Node>) -> Result<(), Invalid> {
        // A caller is an earlier node, so no stack is a loop.
        let is_valid = |(node, id): (&Node, usize)| {
            node.frame.index() < self.frames.len() && exists(node.callers, id)
        };
        check(nodes.iter().zip(self.nodes.len()..).all(is_valid), "stack")?;
        self.nodes.extend(nodes);
        Ok(())
    }

    fn update_process(&mut self, index: u32, update: Update) -> Result<(), Invalid> {
        if let Update::Parent(parent) = update {
            check(parent < index, "parent")?;
        }
        let counts = Counts {
            frames: self.frames.len(),
            nodes: self.nodes.len(),
        };
        let process = self.processes.get_mut(index as usize);
        process.ok_or(Invalid("process"))?.apply(update, counts)
    }
}

impl Process {
    fn apply(&mut self, update: Update, counts: Counts) -> Result<(), Invalid> {
        match update {
            Update::Heap(name) => self.heaps.push(name),
            Update::HeapOrigin(heap, origin) => self.set_heap_origin(heap, origin, counts)?,
            Update::Sites(sites) => self.heap.add_sites(sites, self.heaps.len(), counts)?,
            Update::Tick(tick) => self.heap.add_tick(tick)?,
            Update::Scan(scan) => self.heap.add_scan(scan, counts)?,
            Update::Resource(resource, update) => self.update_resource(resource, update, counts)?,
            Update::Events(events) => self.add_events(events)?,
            Update::Interval(time, bytes) => self.add_interval(time, bytes)?,
            Update::Input(from, to) => self.add_input(from, to)?,
            Update::Output(bytes) => self.output = bytes,
            Update::Breakdown(new) => {
                if self.breakdown.is_none_or(|old| old.total() <= new.total()) {
                    self.breakdown = Some(new);
                }
            }
            Update::Usage(usage) => self.add_usage(usage)?,
            Update::WeaklyHeld(amount) => self.weakly_held = amount,
            Update::Reached(reached) => {
                check(
                    self.heap.has_sites(reached.iter().map(|one| one.site)),
                    "class",
                )?;
                self.reached = reached;
            }
            Update::Threads(threads) => {
                check(
                    self.heap.has_sites(threads.iter().map(|(site, _)| *site)),
                    "thread",
                )?;
                for (site, name) in threads {
                    self.threads.entry(site).or_default().push(name);
                }
            }
            Update::BacktraceIds(ids) => {
                check(
                    self.heap.has_sites(ids.iter().map(|(site, _)| *site)),
                    "backtrace",
                )?;
                self.backtrace_ids.extend(ids);
            }
            Update::Limit(limit) => {
                self.limit = Some(limit);
                self.limit_is_on_addresses = false;
            }
            Update::AddressLimit(limit) => {
                self.limit = Some(limit);
                self.limit_is_on_addresses = true;
            }
            Update::Sample(sample) => self.add_sample(sample)?,
            Update::Series(counter, series) => {
                check(series.is_valid(), "series")?;
                self.counters[counter as usize] = series;
            }
            Update::Restart(time) => self.add_restart(time)?,
            Update::Role(role) => self.role = role,
            Update::Parent(parent) => self.parent = Some(parent),
            Update::Pid(pid) => self.identity.pid = pid,
            Update::Source(source) => self.source = source,
            Update::Suppressions(text) => self.suppressions = text,
            Update::End(end) => self.end = Some(end),
        }
        Ok(())
    }

    fn set_heap_origin(
        &mut self,
        heap: u32,
        origin: HeapOrigin,
        counts: Counts,
    ) -> Result<(), Invalid> {
        let is_known = match origin {
            HeapOrigin::Created(stack) => exists(stack, counts.nodes),
            HeapOrigin::Global(frame) => frame.index() < counts.frames,
        };
        check(is_known && (heap as usize) < self.heaps.len(), "heap")?;
        self.heap_origins.insert(heap, origin);
        Ok(())
    }

    fn update_resource(
        &mut self,
        resource: Resource,
        update: ResourceUpdate,
        counts: Counts,
    ) -> Result<(), Invalid> {
        if let Some(profile) = self.resources.get_mut(&resource) {
            return profile.apply(update, counts);
        }
        // A bad update must not leave an empty profile behind.
        let mut profile = Profile {
            resource: Some(resource),
            ..Profile::default()
        };
        profile.apply(update, counts)?;
        self.resources.insert(resource, profile);
        Ok(())
    }

    fn add_events(&mut self, events: Vec<Event>) -> Result<(), Invalid> {
        let is_valid = |(event, index): (&Event, usize)| match event.change {
            Change::Allocated { site, .. } => self.heap.has_site(site),
            Change::Freed { back } => (1..=index).contains(&(back as usize)),
        };
        check(
            events.iter().zip(self.events.len()..).all(is_valid),
            "event",
        )?;
        self.events.extend(events);
        Ok(())
    }

    fn add_interval(&mut self, time: u64, bytes: u64) -> Result<(), Invalid> {
        let is_in_order = self.intervals.last().is_none_or(|(last, _)| *last <= time);
        check(is_in_order, "interval")?;
        if self.intervals.len() == MAX_INTERVALS {
            self.intervals = self.intervals.iter().copied().step_by(2).collect();
        }
        self.intervals.push((time, bytes));
        Ok(())
    }

    fn add_input(&mut self, from: u64, to: u64) -> Result<(), Invalid> {
        check(from <= to, "input")?;
        self.inputs
            .retain(|(began, ended)| *began != from || *ended > to);
        if self.inputs.len() < MAX_INPUTS {
            self.inputs.push((from, to));
        }
        Ok(())
    }

    /// Keeps the first usage, and the largest of the later ones.
    fn add_usage(&mut self, new: Usage) -> Result<(), Invalid> {
        let is_valid = |filling: &Filling| {
            let profile = self.profile(filling.resource);
            profile.is_some_and(|profile| profile.has_site(filling.site))
        };
        check(new.fillings.iter().all(is_valid), "usage")?;
        match self.usages.get_mut(1) {
            Some(later) if later.parts.total() > new.parts.total() => {}
            Some(later) => *later = new,
            None => self.usages.push(new),
        }
        Ok(())
    }

    fn add_sample(&mut self, sample: Sample) -> Result<(), Invalid> {
        let is_in_order = self
            .counters
            .iter()
            .all(|series| series.end() <= sample.time);
        check(is_in_order, "sample")?;
        for (series, value) in self.counters.iter_mut().zip(sample.values) {
            if let Some(value) = value {
                series.push(sample.time, value);
            }
        }
        Ok(())
    }

    fn add_restart(&mut self, time: u64) -> Result<(), Invalid> {
        let is_in_order = self.restarts.last().is_none_or(|last| *last <= time);
        check(is_in_order, "restart")?;
        if self.restarts.len() == MAX_RESTARTS {
            self.restarts.remove(0);
        }
        self.restarts.push(time);
        Ok(())
    }
}

impl Profile {
    fn has_site(&self, site: SiteId) -> bool {
        site.index() < self.sites.len()
    }

    fn has_sites(&self, mut sites: impl Iterator<Item = SiteId>) -> bool {
        sites.all(|site| self.has_site(site))
    }

    fn apply(&mut self, update: ResourceUpdate, counts: Counts) -> Result<(), Invalid> {
        match update {
            ResourceUpdate::Sites(sites) => self.add_sites(sites, HEAPS_OF_A_RESOURCE, counts),
            ResourceUpdate::Tick(tick) => self.add_tick(tick),
            ResourceUpdate::Scan(scan) => self.add_scan(scan, counts),
        }
    }

    fn add_sites(&mut self, sites: Vec<Site>, heaps: usize, counts: Counts) -> Result<(), Invalid> {
        let is_valid =
            |site: &Site| exists(site.stack, counts.nodes) && (site.heap as usize) < heaps;
        check(sites.iter().all(is_valid), "site")?;
        self.sites.extend(sites);
        Ok(())
    }

    fn add_tick(&mut self, tick: Tick) -> Result<(), Invalid> {
        check(self.has_sites(tick.rows().map(|row| row.site)), "tick")?;
        let is_in_order = self.timeline.push(tick);
        check(is_in_order, "tick")
    }

    fn add_scan(&mut self, scan: Scan, counts: Counts) -> Result<(), Invalid> {
        let is_valid_object = |object: &Object| {
            let has_class = object
                .class
                .is_none_or(|class| class.index() < counts.frames);
            self.has_site(object.site) && has_class
        };
        let is_valid_loss = |loss: &Loss| {
            self.has_sites(loss.parts().map(|(site, _)| site))
                && loss.cycle.iter().all(is_valid_object)
        };
        let is_valid_holding = |(holding, index): (&Holding, u32)| {
            let has_holder = match holding.holder {
                Holder::Blocks(earlier) => earlier < index,
                Holder::Global(frame) | Holder::OlderBlockOf(frame) => {
                    frame.index() < counts.frames
                }
                _ => true,
            };
            has_holder && is_valid_object(&holding.object)
        };
        check(scan.losses.iter().all(is_valid_loss), "scan")?;
        check(scan.holdings.iter().zip(0..).all(is_valid_holding), "scan")?;
        self.earlier_scan = self.scan.take().filter(|_| scan.at_exit);
        self.scan = Some(scan);
        Ok(())
    }
}
