//! Tells the scan what it cannot learn from outside: which memory is the allocator's and which is
//! the agent's, and what the program is built for.

use super::arch::invoked;
use crate::cpu;
use crate::os::linux::image::{self, Image};
use crate::os::linux::{arch, environment, loader};
use crate::tracking::Tracker;
use crate::tracking::linux::name_allocator;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use ledger::Layout;
use ledger::processor::Processor;

/// Storage that is further than this from the thread pointer is that of a library which was loaded
/// later, and is on the heap.
const MAX_STATIC_TLS: usize = 16 << 20;

fn wide(range: Range<usize>) -> Range<u64> {
    range.start as u64..range.end as u64
}

pub fn describe(tracker: &Tracker, libc: Image, allocator: Image) {
    let layout = &tracker.header().layout;
    layout.libc.set(wide(libc.span()));
    layout
        .own_allocator
        .store(loader::executable_has_allocator().into(), Relaxed);
    name_allocator(tracker);
    describe_processor(&layout.processor);
    // A frame's address is inside its call.
    let pool_call = if tracker.pools.is_some() {
        invoked() as u64 - 1
    } else {
        0
    };
    layout.pool_call.store(pool_call, Relaxed);
    let has_separate_allocator = allocator.span() != libc.span();
    image::for_each(|image, storage| {
        let offsets = describe_tls(layout, image, storage);
        if loader::is_agent(image) {
            layout.agent.set(wide(image.span()));
        } else if has_separate_allocator && image.span() == allocator.span() {
            layout.allocator.set(wide(image.span()));
            layout.allocator_tls.set(wide(offsets));
        }
    });
}

/// Notes how far an image's thread-local `storage` reaches, and returns its wrapping offsets from
/// the thread pointer.
fn describe_tls(layout: &Layout, image: Image, storage: usize) -> Range<usize> {
    let segment = image.segments(libc::PT_TLS).next().filter(|_| storage != 0);
    let len = segment.map_or(0, |(range, _)| range.len());
    let start = storage.wrapping_sub(arch::thread_pointer());
    let end = start.wrapping_add(len);
    let reach = if arch::TLS_IS_ABOVE {
        end
    } else {
        start.wrapping_neg()
    };
    if len > 0 && reach < MAX_STATIC_TLS {
        layout.static_tls.fetch_max(reach as u64, Relaxed);
    }
    start..end
}

fn describe_processor(processor: &Processor) {
    // SAFETY: with no address, the call only tells where the break is.
    let break_start = unsafe { arch::syscall(libc::SYS_brk, [0]) } as usize;
    let facts = [
        (&processor.machine, arch::ELF_MACHINE.into()),
        (&processor.page, arch::page_size()),
        (&processor.tags, !cpu::untagged(u64::MAX) as usize),
        (&processor.descriptor, arch::descriptor_len()),
        (&processor.first_stack, environment::current() as usize),
        (&processor.break_start, break_start),
        (
            &processor.break_variable,
            loader::lookup(c"__curbrk").unwrap_or(0),
        ),
        (
            &processor.thread_count,
            loader::lookup(c"__nptl_nthreads").unwrap_or(0),
        ),
    ];
    for (slot, value) in facts {
        slot.store(value as u64, Relaxed);
    }
}
