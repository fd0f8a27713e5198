//! The steps that build a recording.
//!
//! The order of variants and fields here, and in every type that they hold, is the file format. To
//! store something new, add a variant at the end.

use crate::*;
use serde::{Deserialize, Serialize};

/// How many items of a long list go in one entry.
const BATCH: usize = 1 << 16;
/// Older restarts than this many are forgotten.
const MAX_RESTARTS: usize = 512;
/// A process that reads more files than this is no job on one input, so later ones are not kept.
const MAX_INPUTS: usize = 512;
/// Past this many intervals, every other one is forgotten.
const MAX_INTERVALS: usize = 4096;

/// One addition to a [`Recording`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    /// The next module.
    Module(Module),
    /// The next frames.
    Frames(Vec<Frame>),
    /// The next nodes.
    Nodes(Vec<Node>),
    /// The names of a frame.
    Symbols(FrameId, Vec<Symbol>),
    /// A source file, a line number and its text.
    SourceLine(String, u32, String),
    /// Something that could not be seen.
    BlindSpot(BlindSpot),
    /// The next process.
    Process(Identity),
    /// News of the process with this index.
    Update(u32, Update),
    /// More about a module that is a Windows image.
    PeImage(ModuleId, PeImage),
    /// The number of processes that are not listed.
    Unlisted(u64),
    /// The machine that the processes ran on.
    Host(String),
    /// A source file, a line number and the mark of its text, which was redacted.
    LineMark(String, u32, u16),
    /// The crates that a module has from a registry.
    Packages(ModuleId, std::collections::BTreeSet<String>),
}

/// One addition to a [`Process`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Update {
    /// The next heap.
    Heap(String),
    /// The next sites.
    Sites(Vec<Site>),
    /// The next tick.
    Tick(Tick),
    /// The next events.
    Events(Vec<Event>),
    /// A scan. It replaces the one before, unless it is the one at exit.
    Scan(Scan),
    /// The end.
    End(End),
    /// More threads that allocated at these sites.
    Threads(Vec<(SiteId, String)>),
    /// The limit on memory.
    Limit(Limit),
    /// Where the heap with this index comes from.
    HeapOrigin(u32, HeapOrigin),
    /// The index of the process that started this one, which is an earlier one.
    Parent(u32),
    /// How it is known, if not through the agent.
    Source(Source),
    /// The next sample of its counters.
    Sample(Sample),
    /// All samples of one counter so far.
    Series(Counter, Series),
    /// From this time on, its counters are those of another process with the same name.
    Restart(u64),
    /// UMDH's ids of these sites.
    BacktraceIds(Vec<(SiteId, String)>),
    /// Its id after a restart.
    Pid(u32),
    /// What kind of process it is.
    Role(Role),
    /// News of its mappings, threads or handles.
    Resource(Resource, ResourceUpdate),
    /// Where its memory is. It replaces a smaller one.
    Breakdown(Breakdown),
    /// The suppressions that the program itself supplies.
    Suppressions(String),
    /// The blocks that the scan at exit reached, by site.
    Reached(Vec<Reached>),
    /// From this time on, about one allocation in so many bytes is sampled.
    Interval(u64, u64),
    /// The limit on its addresses, which is nearer than the one on memory.
    AddressLimit(Limit),
    /// Where its memory is in use. It replaces a smaller one, unless that is the first.
    Usage(Usage),
    /// What the latest scan found only through pointers in unusual forms.
    WeaklyHeld(Amount),
    /// From one time to the other, it read on and on in one file. It replaces a shorter one with that start.
    Input(u64, u64),
    /// It wrote a result of this many bytes as it ended.
    Output(u64),
}

/// An entry that refers to something that the recording does not have.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("an entry has a bad {0}")]
pub struct Invalid(&'static str);

fn check(valid: bool, what: &'static str) -> Result<(), Invalid> {
    if valid { Ok(()) } else { Err(Invalid(what)) }
}

fn exists(stack: Stack, nodes: usize) -> bool {
    !matches!(stack, Stack::Node(id) if id.index() >= nodes)
}

impl Entry {
    /// Masks the passwords and tokens in it.
    pub(crate) fn mask_secrets(&mut self) {
        match self {
            Entry::Process(identity) => identity.command = secrets::mask_command(&identity.command),
            Entry::BlindSpot(spot) => spot.message = secrets::mask_sentence(&spot.message),
            _ => {}
        }
    }
}

impl Recording {
    /// Adds an entry, or leaves the recording as it was.
    pub fn apply(&mut self, mut entry: Entry) -> Result<(), Invalid> {
        // An older recording, or another tool's file, may still have them.
        entry.mask_secrets();
        match entry {
            Entry::Module(module) => self.modules.push(module),
            Entry::Frames(frames) => {
                check(
                    frames
                        .iter()
                        .filter_map(|frame| frame.module)
                        .all(|id| id.index() < self.modules.len()),
                    "module",
                )?;
                self.frames.extend(frames);
            }
            Entry::Nodes(nodes) => {
                let valid = |(node, id): (&Node, usize)| {
                    node.frame.index() < self.frames.len() && exists(node.callers, id)
                };
                check(nodes.iter().zip(self.nodes.len()..).all(valid), "stack")?;
                self.nodes.extend(nodes);
            }
            Entry::Symbols(frame, symbols) => {
                check(frame.index() < self.frames.len(), "frame")?;
                self.symbols.insert(frame, symbols);
            }
            Entry::SourceLine(file, line, text) => {
                drop(self.source_lines.insert((file, line), text))
            }
            Entry::LineMark(file, line, mark) => drop(self.line_marks.insert((file, line), mark)),
            Entry::BlindSpot(spot) if self.blind_spots.contains(&spot) => {}
            Entry::BlindSpot(spot) => self.blind_spots.push(spot),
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
            Entry::Update(index, update) => {
                check(
                    !matches!(update, Update::Parent(parent) if parent >= index),
                    "parent",
                )?;
                self.processes
                    .get_mut(index as usize)
                    .ok_or(Invalid("process"))?
                    .apply(update, self.nodes.len(), self.frames.len())?;
            }
        }
        Ok(())
    }

    /// Entries that build this recording.
    pub fn entries(&self) -> impl Iterator<Item = Entry> + '_ {
        let processes = self.processes.iter().zip(0..).flat_map(|(process, index)| {
            let updates = process
                .updates()
                .map(move |update| Entry::Update(index, update));
            [Entry::Process(process.identity.clone())]
                .into_iter()
                .chain(updates)
        });
        (self.modules.iter().cloned().map(Entry::Module))
            .chain(
                self.pe_images
                    .iter()
                    .map(|(module, image)| Entry::PeImage(*module, image.clone())),
            )
            .chain(
                self.packages
                    .iter()
                    .map(|(module, names)| Entry::Packages(*module, names.clone())),
            )
            .chain(
                self.frames
                    .chunks(BATCH)
                    .map(|frames| Entry::Frames(frames.to_vec())),
            )
            .chain(
                self.nodes
                    .chunks(BATCH)
                    .map(|nodes| Entry::Nodes(nodes.to_vec())),
            )
            .chain(self.blind_spots.iter().cloned().map(Entry::BlindSpot))
            .chain(self.host.clone().map(Entry::Host))
            .chain(processes)
            .chain(
                self.line_marks
                    .iter()
                    .map(|((file, line), mark)| Entry::LineMark(file.clone(), *line, *mark)),
            )
            .chain((self.unlisted > 0).then_some(Entry::Unlisted(self.unlisted)))
            .chain(
                self.symbols
                    .iter()
                    .map(|(frame, symbols)| Entry::Symbols(*frame, symbols.clone())),
            )
            .chain(
                self.source_lines.iter().map(|((file, line), text)| {
                    Entry::SourceLine(file.clone(), *line, text.clone())
                }),
            )
    }
}

impl Process {
    fn apply(&mut self, update: Update, nodes: usize, frames: usize) -> Result<(), Invalid> {
        let known = |site: SiteId| site.index() < self.sites.len();
        match update {
            Update::Heap(name) => self.heaps.push(name),
            Update::Sites(sites) => {
                check(
                    sites.iter().all(|site| {
                        exists(site.stack, nodes) && (site.heap as usize) < self.heaps.len()
                    }),
                    "site",
                )?;
                self.sites.extend(sites);
            }
            Update::Tick(tick) => check(
                tick.rows().all(|row| known(row.site)) && self.timeline.push(tick),
                "tick",
            )?,
            Update::Events(events) => {
                let valid = |(event, index): (&Event, usize)| match event.change {
                    Change::Allocated { site, .. } => known(site),
                    Change::Freed { back } => (1..=index).contains(&(back as usize)),
                };
                check(events.iter().zip(self.events.len()..).all(valid), "event")?;
                self.events.extend(events);
            }
            Update::Scan(scan) => {
                check(scan.is_valid(self.sites.len(), frames), "scan")?;
                self.earlier_scan = self.scan.take().filter(|_| scan.at_exit);
                self.scan = Some(scan);
            }
            Update::End(end) => {
                self.resources
                    .values_mut()
                    .for_each(|resource| resource.end = Some(end.clone()));
                self.end = Some(end);
            }
            Update::Interval(time, bytes) => {
                check(
                    self.intervals.last().is_none_or(|(last, _)| *last <= time),
                    "interval",
                )?;
                if self.intervals.len() == MAX_INTERVALS {
                    self.intervals = self.intervals.iter().copied().step_by(2).collect();
                }
                self.intervals.push((time, bytes));
            }
            Update::Input(from, to) => {
                check(from <= to, "input")?;
                self.inputs
                    .retain(|(began, ended)| *began != from || *ended > to);
                if self.inputs.len() < MAX_INPUTS {
                    self.inputs.push((from, to));
                }
            }
            Update::Output(bytes) => self.output = bytes,
            Update::Role(role) => self.role = role,
            Update::Breakdown(new) => {
                self.breakdown = self
                    .breakdown
                    .filter(|old| old.total() > new.total())
                    .or(Some(new))
            }
            Update::Usage(new) => {
                let is_valid = |filling: &Filling| match filling.resource {
                    Some(resource) => self
                        .resources
                        .get(&resource)
                        .is_some_and(|own| filling.site.index() < own.sites.len()),
                    None => known(filling.site),
                };
                check(new.fillings.iter().all(is_valid), "usage")?;
                match self.usages.get_mut(1) {
                    Some(later) if later.parts.total() > new.parts.total() => {}
                    Some(later) => *later = new,
                    None => self.usages.push(new),
                }
            }
            Update::WeaklyHeld(amount) => self.weakly_held = amount,
            Update::Resource(resource, update) => {
                let update = match update {
                    ResourceUpdate::Sites(sites) => Update::Sites(sites),
                    ResourceUpdate::Tick(tick) => Update::Tick(tick),
                    ResourceUpdate::Scan(scan) => Update::Scan(scan),
                };
                match self.resources.get_mut(&resource) {
                    Some(known) => known.apply(update, nodes, frames)?,
                    None => {
                        let mut new = Process {
                            resource: Some(resource),
                            heaps: vec![String::new(); 2],
                            end: self.end.clone(),
                            ..Process::default()
                        };
                        new.apply(update, nodes, frames)?;
                        self.resources.insert(resource, new);
                    }
                }
            }
            Update::Threads(threads) => {
                check(threads.iter().all(|(site, _)| known(*site)), "thread")?;
                threads
                    .into_iter()
                    .for_each(|(site, name)| self.threads.entry(site).or_default().push(name));
            }
            Update::Limit(limit) => (self.limit, self.limit_is_on_addresses) = (Some(limit), false),
            Update::AddressLimit(limit) => {
                (self.limit, self.limit_is_on_addresses) = (Some(limit), true)
            }
            Update::HeapOrigin(heap, origin) => {
                let valid = match origin {
                    HeapOrigin::Created(stack) => exists(stack, nodes),
                    HeapOrigin::Global(frame) => frame.index() < frames,
                };
                check(valid && (heap as usize) < self.heaps.len(), "heap")?;
                self.heap_origins.insert(heap, origin);
            }
            Update::Parent(parent) => self.parent = Some(parent),
            Update::Pid(pid) => self.identity.pid = pid,
            Update::Source(source) => self.source = source,
            Update::Sample(Sample { time, values }) => {
                check(
                    self.counters.iter().all(|series| series.end() <= time),
                    "sample",
                )?;
                for (series, value) in self.counters.iter_mut().zip(values) {
                    value.inspect(|value| series.push(time, *value));
                }
            }
            Update::Series(counter, series) => {
                check(series.is_valid(), "series")?;
                self.counters[counter as usize] = series;
            }
            Update::Restart(time) => {
                check(
                    self.restarts.last().is_none_or(|last| *last <= time),
                    "restart",
                )?;
                if self.restarts.len() == MAX_RESTARTS {
                    self.restarts.remove(0);
                }
                self.restarts.push(time);
            }
            Update::BacktraceIds(ids) => {
                check(ids.iter().all(|(site, _)| known(*site)), "backtrace")?;
                self.backtrace_ids.extend(ids);
            }
            Update::Suppressions(text) => self.suppressions = text,
            Update::Reached(reached) => {
                check(reached.iter().all(|one| known(one.site)), "class")?;
                self.reached = reached;
            }
        }
        Ok(())
    }

    fn updates(&self) -> impl Iterator<Item = Update> + '_ {
        let mut ids = self
            .backtrace_ids
            .iter()
            .map(|(site, id)| (*site, id.clone()));
        let ids = std::iter::from_fn(move || Some(Vec::from_iter(ids.by_ref().take(BATCH))));
        let resources = self.resources.iter().flat_map(|(resource, own)| {
            (own.sites
                .chunks(BATCH)
                .map(|sites| ResourceUpdate::Sites(sites.to_vec())))
            .chain(
                own.timeline
                    .ticks()
                    .iter()
                    .cloned()
                    .map(ResourceUpdate::Tick),
            )
            .chain(
                own.earlier_scan
                    .iter()
                    .chain(&own.scan)
                    .cloned()
                    .map(ResourceUpdate::Scan),
            )
            .map(|update| Update::Resource(*resource, update))
        });
        (self.heaps.iter().cloned().map(Update::Heap))
            .chain((self.role != Role::default()).then_some(Update::Role(self.role)))
            .chain(resources)
            .chain(
                self.intervals
                    .iter()
                    .map(|(time, bytes)| Update::Interval(*time, *bytes)),
            )
            .chain(
                self.inputs
                    .iter()
                    .map(|(from, to)| Update::Input(*from, *to)),
            )
            .chain((self.output > 0).then_some(Update::Output(self.output)))
            .chain(self.breakdown.map(Update::Breakdown))
            .chain(
                self.heap_origins
                    .iter()
                    .map(|(heap, origin)| Update::HeapOrigin(*heap, *origin)),
            )
            .chain(self.parent.map(Update::Parent))
            .chain(
                self.sites
                    .chunks(BATCH)
                    .map(|sites| Update::Sites(sites.to_vec())),
            )
            .chain(self.usages.iter().cloned().map(Update::Usage))
            .chain((!self.weakly_held.is_zero()).then_some(Update::WeaklyHeld(self.weakly_held)))
            .chain(self.timeline.ticks().iter().cloned().map(Update::Tick))
            .chain(
                self.events
                    .chunks(BATCH)
                    .map(|events| Update::Events(events.to_vec())),
            )
            .chain(
                self.earlier_scan
                    .iter()
                    .chain(&self.scan)
                    .cloned()
                    .map(Update::Scan),
            )
            .chain([Update::Threads(
                self.threads
                    .iter()
                    .flat_map(|(site, names)| names.iter().map(|name| (*site, name.clone())))
                    .collect(),
            )])
            .chain((self.source != Source::Agent).then_some(Update::Source(self.source)))
            .chain(
                self.series()
                    .map(|(counter, series)| Update::Series(counter, series.clone())),
            )
            .chain(self.restarts.iter().copied().map(Update::Restart))
            .chain(
                ids.take_while(|ids| !ids.is_empty())
                    .map(Update::BacktraceIds),
            )
            .chain(
                (!self.suppressions.is_empty())
                    .then(|| Update::Suppressions(self.suppressions.clone())),
            )
            .chain((!self.reached.is_empty()).then(|| Update::Reached(self.reached.clone())))
            .chain(self.limit.map(if self.limit_is_on_addresses {
                Update::AddressLimit
            } else {
                Update::Limit
            }))
            .chain(self.end.iter().cloned().map(Update::End))
    }
}
