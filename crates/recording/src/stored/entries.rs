//! The entries of a file.

use super::code::{Frame, Module, Node, PeImage, Symbol};
use super::memory::{Breakdown, Counter, Limit, Sample, Span, Usage};
use super::process::{BlindSpot, End, HeapOrigin, Identity, Role, Source};
use super::profile::{Amount, Event, Resource, Site, Tick};
use super::scan::{Reached, Scan};
use super::{convert_all, load_by_site, store_by_site};
use crate::entry;
use crate::model::{self, FrameId, ModuleId};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Entry<'a> {
    Module(Module<'a>),
    Frames(Vec<Frame>),
    Nodes(Vec<Node>),
    Symbols(u32, Vec<Symbol<'a>>),
    SourceLine(&'a str, u32, &'a str),
    BlindSpot(BlindSpot<'a>),
    Process(Identity<'a>),
    Update(u32, Update<'a>),
    PeImage(u32, PeImage<'a>),
    Unlisted(u64),
    Host(&'a str),
    LineMark(&'a str, u32, u16),
    Packages(u32, Vec<&'a str>),
}

impl<'a> From<&'a entry::Entry> for Entry<'a> {
    fn from(entry: &'a entry::Entry) -> Self {
        match entry {
            entry::Entry::Module(module) => Self::Module(Module::from(module)),
            entry::Entry::Frames(frames) => Self::Frames(convert_all(frames)),
            entry::Entry::Nodes(nodes) => Self::Nodes(convert_all(nodes)),
            entry::Entry::Symbols(frame, symbols) => Self::Symbols(frame.0, convert_all(symbols)),
            entry::Entry::SourceLine(file, line, text) => Self::SourceLine(file, *line, text),
            entry::Entry::BlindSpot(spot) => Self::BlindSpot(BlindSpot::from(spot)),
            entry::Entry::Process(identity) => Self::Process(Identity::from(identity)),
            entry::Entry::Update(process, update) => Self::Update(*process, Update::from(update)),
            entry::Entry::PeImage(module, image) => Self::PeImage(module.0, PeImage::from(image)),
            entry::Entry::Unlisted(count) => Self::Unlisted(*count),
            entry::Entry::Host(name) => Self::Host(name),
            entry::Entry::LineMark(file, line, mark) => Self::LineMark(file, *line, *mark),
            entry::Entry::Packages(module, names) => {
                Self::Packages(module.0, names.iter().map(String::as_str).collect())
            }
        }
    }
}

impl From<Entry<'_>> for entry::Entry {
    fn from(stored: Entry) -> Self {
        match stored {
            Entry::Module(module) => Self::Module(module.into()),
            Entry::Frames(frames) => Self::Frames(convert_all(frames)),
            Entry::Nodes(nodes) => Self::Nodes(convert_all(nodes)),
            Entry::Symbols(frame, symbols) => Self::Symbols(FrameId(frame), convert_all(symbols)),
            Entry::SourceLine(file, line, text) => {
                Self::SourceLine(file.to_owned(), line, text.to_owned())
            }
            Entry::BlindSpot(spot) => Self::BlindSpot(spot.into()),
            Entry::Process(identity) => Self::Process(identity.into()),
            Entry::Update(process, update) => Self::Update(process, update.into()),
            Entry::PeImage(module, image) => Self::PeImage(ModuleId(module), image.into()),
            Entry::Unlisted(count) => Self::Unlisted(count),
            Entry::Host(name) => Self::Host(name.to_owned()),
            Entry::LineMark(file, line, mark) => Self::LineMark(file.to_owned(), line, mark),
            Entry::Packages(module, names) => Self::Packages(
                ModuleId(module),
                names.into_iter().map(String::from).collect(),
            ),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Update<'a> {
    Heap(&'a str),
    Sites(Vec<Site>),
    Tick(Tick<'a>),
    Events(Vec<Event>),
    Scan(Scan<'a>),
    End(End<'a>),
    Threads(Vec<(u32, &'a str)>),
    Limit(Limit),
    HeapOrigin(u32, HeapOrigin),
    Parent(u32),
    Source(Source),
    Sample(Sample),
    Series(Counter, Vec<Span>),
    Restart(u64),
    BacktraceIds(Vec<(u32, &'a str)>),
    Pid(u32),
    Role(Role),
    Resource(Resource, ResourceUpdate<'a>),
    Breakdown(Breakdown),
    Suppressions(&'a str),
    Reached(Vec<Reached>),
    Interval(u64, u64),
    AddressLimit(Limit),
    Usage(Usage),
    WeaklyHeld(Amount),
    Input(u64, u64),
    Output(u64),
}

impl<'a> From<&'a entry::Update> for Update<'a> {
    fn from(update: &'a entry::Update) -> Self {
        match update {
            entry::Update::Heap(name) => Self::Heap(name),
            entry::Update::Sites(sites) => Self::Sites(convert_all(sites)),
            entry::Update::Tick(tick) => Self::Tick(Tick::from(tick)),
            entry::Update::Events(events) => Self::Events(convert_all(events)),
            entry::Update::Scan(scan) => Self::Scan(Scan::from(scan)),
            entry::Update::End(end) => Self::End(End::from(end)),
            entry::Update::Threads(names) => Self::Threads(store_by_site(names, String::as_str)),
            entry::Update::Limit(limit) => Self::Limit(Limit::from(limit)),
            entry::Update::HeapOrigin(heap, origin) => {
                Self::HeapOrigin(*heap, HeapOrigin::from(origin))
            }
            entry::Update::Parent(parent) => Self::Parent(*parent),
            entry::Update::Source(source) => Self::Source(Source::from(source)),
            entry::Update::Sample(sample) => Self::Sample(Sample::from(sample)),
            entry::Update::Series(counter, series) => {
                Self::Series(Counter::from(counter), convert_all(series.spans()))
            }
            entry::Update::Restart(time) => Self::Restart(*time),
            entry::Update::BacktraceIds(ids) => {
                Self::BacktraceIds(store_by_site(ids, String::as_str))
            }
            entry::Update::Pid(pid) => Self::Pid(*pid),
            entry::Update::Role(role) => Self::Role(Role::from(role)),
            entry::Update::Resource(resource, update) => {
                Self::Resource(Resource::from(resource), ResourceUpdate::from(update))
            }
            entry::Update::Breakdown(breakdown) => Self::Breakdown(Breakdown::from(breakdown)),
            entry::Update::Suppressions(text) => Self::Suppressions(text),
            entry::Update::Reached(reached) => Self::Reached(convert_all(reached)),
            entry::Update::Interval(time, bytes) => Self::Interval(*time, *bytes),
            entry::Update::AddressLimit(limit) => Self::AddressLimit(Limit::from(limit)),
            entry::Update::Usage(usage) => Self::Usage(Usage::from(usage)),
            entry::Update::WeaklyHeld(amount) => Self::WeaklyHeld(Amount::from(amount)),
            entry::Update::Input(from, to) => Self::Input(*from, *to),
            entry::Update::Output(bytes) => Self::Output(*bytes),
        }
    }
}

impl From<Update<'_>> for entry::Update {
    fn from(stored: Update) -> Self {
        match stored {
            Update::Heap(name) => Self::Heap(name.to_owned()),
            Update::Sites(sites) => Self::Sites(convert_all(sites)),
            Update::Tick(tick) => Self::Tick(tick.into()),
            Update::Events(events) => Self::Events(convert_all(events)),
            Update::Scan(scan) => Self::Scan(scan.into()),
            Update::End(end) => Self::End(end.into()),
            Update::Threads(names) => Self::Threads(load_by_site(names)),
            Update::Limit(limit) => Self::Limit(limit.into()),
            Update::HeapOrigin(heap, origin) => Self::HeapOrigin(heap, origin.into()),
            Update::Parent(parent) => Self::Parent(parent),
            Update::Source(source) => Self::Source(source.into()),
            Update::Sample(sample) => Self::Sample(sample.into()),
            Update::Series(counter, series) => {
                Self::Series(counter.into(), model::Series(convert_all(series)))
            }
            Update::Restart(time) => Self::Restart(time),
            Update::BacktraceIds(ids) => Self::BacktraceIds(load_by_site(ids)),
            Update::Pid(pid) => Self::Pid(pid),
            Update::Role(role) => Self::Role(role.into()),
            Update::Resource(resource, update) => Self::Resource(resource.into(), update.into()),
            Update::Breakdown(breakdown) => Self::Breakdown(breakdown.into()),
            Update::Suppressions(text) => Self::Suppressions(text.to_owned()),
            Update::Reached(reached) => Self::Reached(convert_all(reached)),
            Update::Interval(time, bytes) => Self::Interval(time, bytes),
            Update::AddressLimit(limit) => Self::AddressLimit(limit.into()),
            Update::Usage(usage) => Self::Usage(usage.into()),
            Update::WeaklyHeld(amount) => Self::WeaklyHeld(amount.into()),
            Update::Input(from, to) => Self::Input(from, to),
            Update::Output(bytes) => Self::Output(bytes),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum ResourceUpdate<'a> {
    Sites(Vec<Site>),
    #[serde(borrow)]
    Tick(Tick<'a>),
    Scan(Scan<'a>),
}

impl<'a> From<&'a entry::ResourceUpdate> for ResourceUpdate<'a> {
    fn from(update: &'a entry::ResourceUpdate) -> Self {
        match update {
            entry::ResourceUpdate::Sites(sites) => Self::Sites(convert_all(sites)),
            entry::ResourceUpdate::Tick(tick) => Self::Tick(Tick::from(tick)),
            entry::ResourceUpdate::Scan(scan) => Self::Scan(Scan::from(scan)),
        }
    }
}

impl From<ResourceUpdate<'_>> for entry::ResourceUpdate {
    fn from(stored: ResourceUpdate) -> Self {
        match stored {
            ResourceUpdate::Sites(sites) => Self::Sites(convert_all(sites)),
            ResourceUpdate::Tick(tick) => Self::Tick(tick.into()),
            ResourceUpdate::Scan(scan) => Self::Scan(scan.into()),
        }
    }
}
