//! The entries that build a recording again.
//!
//! Each refers only to earlier ones. They are made one at a time, so that writing a large recording
//! does not take its memory a second time.

use super::{Entry, ResourceUpdate, Update};
use crate::model::{Process, Profile, Recording, Role, Source};
use std::iter::once;

/// How many items of a long list go in one entry.
const BATCH: usize = 1 << 16;

fn batches<T: Clone>(list: &[T]) -> impl Iterator<Item = Vec<T>> {
    list.chunks(BATCH).map(<[T]>::to_vec)
}

impl Recording {
    /// Entries that build this recording.
    pub fn entries(&self) -> impl Iterator<Item = Entry> + '_ {
        let modules = self.modules.iter().cloned().map(Entry::Module);
        let images = self
            .pe_images
            .iter()
            .map(|(module, image)| Entry::PeImage(*module, image.clone()));
        let packages = self
            .packages
            .iter()
            .map(|(module, names)| Entry::Packages(*module, names.clone()));
        let blind_spots = self.blind_spots.iter().cloned().map(Entry::BlindSpot);
        let processes = self
            .processes
            .iter()
            .zip(0..)
            .flat_map(|(process, index)| process.entries(index));
        let marks = self
            .line_marks
            .iter()
            .map(|((file, line), mark)| Entry::LineMark(file.clone(), *line, *mark));
        let unlisted = (self.unlisted > 0).then_some(Entry::Unlisted(self.unlisted));
        let symbols = self
            .symbols
            .iter()
            .map(|(frame, symbols)| Entry::Symbols(*frame, symbols.clone()));
        let lines = self
            .source_lines
            .iter()
            .map(|((file, line), text)| Entry::SourceLine(file.clone(), *line, text.clone()));
        modules
            .chain(images)
            .chain(packages)
            .chain(batches(&self.frames).map(Entry::Frames))
            .chain(batches(&self.nodes).map(Entry::Nodes))
            .chain(blind_spots)
            .chain(self.host.clone().map(Entry::Host))
            .chain(processes)
            .chain(marks)
            .chain(unlisted)
            .chain(symbols)
            .chain(lines)
    }
}

impl Process {
    /// Entries that build it as the process with this index.
    fn entries(&self, index: u32) -> impl Iterator<Item = Entry> + '_ {
        let updates = self
            .before_sites()
            .chain(self.of_heap())
            .chain(self.after_scans());
        once(Entry::Process(self.identity.clone()))
            .chain(updates.map(move |update| Entry::Update(index, update)))
    }

    /// The updates that need none of the heap's sites.
    fn before_sites(&self) -> impl Iterator<Item = Update> + '_ {
        let heaps = self.heaps.iter().cloned().map(Update::Heap);
        let role = (self.role != Role::default()).then_some(Update::Role(self.role));
        let resources = self.resources.iter().flat_map(|(resource, profile)| {
            profile
                .updates()
                .map(|update| Update::Resource(*resource, update))
        });
        let intervals = self
            .intervals
            .iter()
            .map(|(time, bytes)| Update::Interval(*time, *bytes));
        let inputs = self
            .inputs
            .iter()
            .map(|(from, to)| Update::Input(*from, *to));
        let output = (self.output > 0).then_some(Update::Output(self.output));
        let origins = self
            .heap_origins
            .iter()
            .map(|(heap, origin)| Update::HeapOrigin(*heap, *origin));
        heaps
            .chain(role)
            .chain(resources)
            .chain(intervals)
            .chain(inputs)
            .chain(output)
            .chain(self.breakdown.map(Update::Breakdown))
            .chain(origins)
            .chain(self.parent.map(Update::Parent))
    }

    /// The heap's sites, and what they did.
    fn of_heap(&self) -> impl Iterator<Item = Update> + '_ {
        let weakly_held =
            (!self.weakly_held.is_zero()).then_some(Update::WeaklyHeld(self.weakly_held));
        batches(&self.heap.sites)
            .map(Update::Sites)
            .chain(self.usages.iter().cloned().map(Update::Usage))
            .chain(weakly_held)
            .chain(self.heap.timeline.ticks().iter().cloned().map(Update::Tick))
            .chain(batches(&self.events).map(Update::Events))
            .chain(self.heap.scans().cloned().map(Update::Scan))
    }

    /// The remaining updates. The end comes last, so that a file that is cut short has none.
    fn after_scans(&self) -> impl Iterator<Item = Update> + '_ {
        let threads = self
            .threads
            .iter()
            .flat_map(|(site, names)| names.iter().map(|name| (*site, name.clone())));
        let source = (self.source != Source::Agent).then_some(Update::Source(self.source));
        let series = self
            .series()
            .map(|(counter, series)| Update::Series(counter, series.clone()));
        let suppressions = (!self.suppressions.is_empty())
            .then(|| Update::Suppressions(self.suppressions.clone()));
        let reached = (!self.reached.is_empty()).then(|| Update::Reached(self.reached.clone()));
        let limit = if self.limit_is_on_addresses {
            self.limit.map(Update::AddressLimit)
        } else {
            self.limit.map(Update::Limit)
        };
        once(Update::Threads(threads.collect()))
            .chain(source)
            .chain(series)
            .chain(self.restarts.iter().copied().map(Update::Restart))
            .chain(self.batches_of_backtrace_ids())
            .chain(suppressions)
            .chain(reached)
            .chain(limit)
            .chain(self.end.clone().map(Update::End))
    }

    fn batches_of_backtrace_ids(&self) -> impl Iterator<Item = Update> + '_ {
        let mut ids = self
            .backtrace_ids
            .iter()
            .map(|(site, id)| (*site, id.clone()));
        std::iter::repeat_with(move || Vec::from_iter(ids.by_ref().take(BATCH)))
            .take_while(|batch| !batch.is_empty())
            .map(Update::BacktraceIds)
    }
}

impl Profile {
    fn updates(&self) -> impl Iterator<Item = ResourceUpdate> + '_ {
        let ticks = self.timeline.ticks().iter().cloned();
        batches(&self.sites)
            .map(ResourceUpdate::Sites)
            .chain(ticks.map(ResourceUpdate::Tick))
            .chain(self.scans().cloned().map(ResourceUpdate::Scan))
    }
}
