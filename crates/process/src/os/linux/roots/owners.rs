//! Names whose each stretch of the roots is, for the report's "held by".

use super::KERNEL;
use crate::os::linux::freeze::Frozen;
use crate::os::linux::memory::ProcessMemory;
use crate::os::linux::process::thread_name;
use crate::os::linux::processor::Processor;
use crate::root_hints::RootHints;
use rangemap::{RangeMap, RangeSet};
use recording::Holder;
use std::ops::Range;

/// `program` is what the program mapped itself, and `allocator` what blocks are carved from.
pub fn of(
    frozen: &Frozen,
    hints: &RootHints,
    program: &RangeSet<u64>,
    allocator: &[Range<u64>],
    stacks: &[Range<u64>],
) -> RangeMap<u64, Holder> {
    let memory = &frozen.memory;
    // Where two overlap, the later one wins.
    let mut owners = Vec::new();
    // After a late attach, nobody saw who made the anonymous mappings.
    let unseen = memory
        .areas
        .iter()
        .filter(|area| area.is_file() || !hints.all_blocks_known)
        .map(|area| &area.range);
    for range in unseen.chain(program.iter()) {
        owners.push((range.clone(), mapping(memory, range)));
    }
    for range in allocator {
        owners.push((range.clone(), Holder::OlderBlock));
    }
    let processor = Processor::of(hints.layout);
    for thread in &frozen.threads {
        let name = thread_name(frozen.pid, thread.id).unwrap_or_else(|| thread.id.to_string());
        let stack = stacks
            .iter()
            .find(|stack| stack.contains(&thread.stack_pointer));
        // On an unknown stack it still needs the one word that its registers are credited to.
        let top = stack.map_or(thread.stack_pointer.saturating_add(8), |stack| stack.end);
        owners.push((thread.stack_pointer..top, Holder::Stack(name.clone())));
        let storage = processor.storage(thread.thread_pointer);
        owners.push((storage, Holder::ThreadLocal(name)));
    }
    owners.push((KERNEL..KERNEL + 1, Holder::Kernel));
    owners
        .into_iter()
        .filter(|(range, _)| !range.is_empty())
        .collect()
}

fn mapping(memory: &ProcessMemory, range: &Range<u64>) -> Holder {
    let file = memory.area(range.start).filter(|area| area.is_file());
    let name = file.map(|area| area.file_name()).unwrap_or_default();
    Holder::Mapping(name, range.end - range.start)
}
