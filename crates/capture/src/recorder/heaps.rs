//! Adds a heap to the recording when a site first uses it, with what tells it from the others.

use super::stacks::{Stacks, modules};
use ledger::{HEAPS, Ledger};
use process::ProcessMemory;
use recording::{FrameId, HeapOrigin, Origin, Update, Writer};
use scan::Target;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// How much of a module's data is searched for a heap's handle.
const MAX_SEARCH: u64 = 16 << 20;

impl Stacks {
    /// The recording's number for the ledger's heap `id`. Zero is always the first heap.
    pub fn heap(&mut self, ledger: Ledger, writer: &mut Writer, id: u16) -> u32 {
        if let Some(known) = self.heaps.get(&id) {
            return *known;
        }
        let (name, origin) = if id == 0 {
            let allocator = self.module(
                ledger,
                writer,
                ledger.header().layout.allocator_module.load(Relaxed) as u16,
            );
            let name = allocator.map(|module| {
                writer.recording().modules[module.index()]
                    .name()
                    .into_owned()
            });
            (
                name.unwrap_or_else(|| process::words::FIRST_HEAP.into()),
                None,
            )
        } else {
            self.heap(ledger, writer, 0);
            self.describe_heap(ledger, writer, id)
        };
        let heap = writer.recording().processes[self.process].heaps.len() as u32;
        self.heaps.insert(id, heap);
        ledger.header().heaps[usize::from(id)]
            .recorded
            .store(heap + 1, Relaxed);
        writer.update(self.process, Update::Heap(name));
        if let Some(origin) = origin {
            self.flush(writer);
            writer.update(self.process, Update::HeapOrigin(heap, origin));
        }
        heap
    }

    /// Learns the numbers that an earlier recorder gave. The recording has the first `count` of them.
    pub fn resume_heaps(&mut self, ledger: Ledger, count: usize) {
        for (record, id) in ledger.header().heaps.iter().zip(0..=u16::MAX) {
            match record.recorded.load(Relaxed).checked_sub(1) {
                Some(heap) if (heap as usize) < count => _ = self.heaps.insert(id, heap),
                _ => record.recorded.store(0, Relaxed),
            }
        }
    }

    fn describe_heap(
        &mut self,
        ledger: Ledger,
        writer: &mut Writer,
        id: u16,
    ) -> (String, Option<HeapOrigin>) {
        let record = &ledger.header().heaps[usize::from(id)];
        let handle = record.handle.load(Acquire) & !ledger::Heap::DESTROYED;
        match record.creator.load(Acquire) {
            _ if usize::from(id) == HEAPS - 1 => ("further heaps".into(), None),
            0 => (
                format!("heap {handle:#x}"),
                self.variable(ledger, writer, handle)
                    .map(HeapOrigin::Global),
            ),
            // A later heap from the same stack has the same id and another handle.
            creator => (
                format!("heap {id}"),
                self.stack(ledger, writer, creator).map(HeapOrigin::Created),
            ),
        }
    }

    /// A global variable of the program's own that has this value.
    fn variable(&mut self, ledger: Ledger, writer: &mut Writer, value: u64) -> Option<FrameId> {
        if value == 0 {
            return None;
        }
        for (span, id) in modules(ledger) {
            let module = self.module(ledger, writer, id)?;
            if writer.recording().modules[module.index()].origin != Origin::Program {
                continue;
            }
            let memory = ProcessMemory::open_part(self.pid, span.clone()).ok()?;
            for data in memory.written().overlapping(&span) {
                let (start, end) = (data.start.max(span.start), data.end.min(span.end));
                let mut words =
                    vec![0; (end - start).min(MAX_SEARCH) as usize / memory.word_len() as usize];
                memory.read_words(start, &mut words);
                if let Some(index) = words.iter().position(|word| *word == value) {
                    return Some(self.data(
                        ledger,
                        writer,
                        id,
                        start + memory.word_len() * index as u64,
                    ));
                }
            }
        }
        None
    }
}
