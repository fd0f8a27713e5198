//! Adds a heap to the recording when a site first uses it, with what tells it from the others.

use super::Stacks;
use crate::recorder::ledger_stacks;
use ledger::{HEAPS, Ledger};
use process::ProcessMemory;
use recording::{FrameId, HeapOrigin, Origin, Update, Writer};
use scan::Target;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// How much of a module's data is searched for a heap's handle.
const MAX_SEARCH: u64 = 16 << 20;

impl Stacks {
    /// The recording's number for the ledger's heap `id`. Zero is always the first heap.
    pub(super) fn heap(&mut self, ledger: Ledger, writer: &mut Writer, id: u16) -> u32 {
        if let Some(heap) = self.heaps.get(&id) {
            return *heap;
        }
        let (name, origin) = if id == 0 {
            (self.first_heaps_name(ledger, writer), None)
        } else {
            // The first heap takes its number before any other does.
            self.heap(ledger, writer, 0);
            self.describe_heap(ledger, writer, id)
        };
        let heap = writer.recording().processes[self.process].heaps.len() as u32;
        self.heaps.insert(id, heap);
        // A later recorder learns the number from there, where zero stands for none.
        let record = &ledger.header().heaps[usize::from(id)];
        record.recorded.store(heap + 1, Relaxed);
        writer.update(self.process, Update::Heap(name));
        if let Some(origin) = origin {
            self.flush(writer);
            writer.update(self.process, Update::HeapOrigin(heap, origin));
        }
        heap
    }

    /// Learns the numbers that an earlier recorder gave. The recording has the first `count`.
    pub(super) fn resume_heaps(&mut self, ledger: Ledger, count: usize) {
        for (record, id) in ledger.header().heaps.iter().zip(0..=u16::MAX) {
            match record.recorded.load(Relaxed).checked_sub(1) {
                Some(heap) if (heap as usize) < count => {
                    self.heaps.insert(id, heap);
                }
                _ => record.recorded.store(0, Relaxed),
            }
        }
    }

    fn first_heaps_name(&mut self, ledger: Ledger, writer: &mut Writer) -> String {
        let allocator = ledger_stacks::allocator_module(ledger);
        match self.module(ledger, writer, allocator) {
            Some(id) => writer.recording().modules[id.index()].name().into_owned(),
            None => process::words::FIRST_HEAP.into(),
        }
    }

    /// The name of a heap other than the first, and where it comes from.
    fn describe_heap(
        &mut self,
        ledger: Ledger,
        writer: &mut Writer,
        id: u16,
    ) -> (String, Option<HeapOrigin>) {
        let record = &ledger.header().heaps[usize::from(id)];
        let handle = record.handle.load(Acquire) & !ledger::Heap::DESTROYED;
        let creator = record.creator.load(Acquire);
        if usize::from(id) == HEAPS - 1 {
            return ("further heaps".into(), None);
        }
        if creator == 0 {
            let variable = self.global_with_value(ledger, writer, handle);
            return (
                format!("heap {handle:#x}"),
                variable.map(HeapOrigin::Global),
            );
        }
        // A later heap from the same stack has the same id and another handle.
        let stack = self.stack(ledger, writer, creator);
        (format!("heap {id}"), stack.map(HeapOrigin::Created))
    }

    /// A global variable of the program's own that has this value.
    fn global_with_value(
        &mut self,
        ledger: Ledger,
        writer: &mut Writer,
        value: u64,
    ) -> Option<FrameId> {
        if value == 0 {
            return None;
        }
        for (span, id) in ledger_stacks::modules_by_address(ledger) {
            let module = self.module(ledger, writer, id)?;
            if writer.recording().modules[module.index()].origin != Origin::Program {
                continue;
            }
            let memory = ProcessMemory::open_part(self.pid, span.clone()).ok()?;
            if let Some(address) = find_word(&memory, &span, value) {
                return Some(self.frame(ledger, writer, ledger::Frame::new(id, address)));
            }
        }
        None
    }
}

/// The address of the first word with this value in the written parts of `span`.
fn find_word(memory: &ProcessMemory, span: &Range<u64>, value: u64) -> Option<u64> {
    for written in memory.written().overlapping(span) {
        let start = written.start.max(span.start);
        let end = written.end.min(span.end);
        let len = (end - start).min(MAX_SEARCH);
        let mut words = vec![0; (len / memory.word_len()) as usize];
        memory.read_words(start, &mut words);
        if let Some(index) = words.iter().position(|word| *word == value) {
            return Some(start + memory.word_len() * index as u64);
        }
    }
    None
}
