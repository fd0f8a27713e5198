//! Reads the ledger's tree of stacks, and the modules that their frames lie in.
//!
//! A stack's id is that of its innermost node. The first [`root::COUNT`] ids have no node: each
//! stands for one way in which a stack can begin.

use ledger::{CHUNK_NODES, Frame, Ledger, Module, NodeChunk, Patch, root};
use rangemap::RangeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// The innermost frame of a stack, and the id of its callers.
#[derive(Clone, Copy)]
pub struct Node {
    pub frame: Frame,
    pub callers: u32,
}

/// The innermost node of a stack. `None` for a root, and for what no agent would write.
pub fn node(ledger: Ledger, id: u32) -> Option<Node> {
    if id < root::COUNT {
        return None;
    }
    let chunks = &ledger.header().node_chunks;
    let chunk = chunks.get(id as usize / CHUNK_NODES)?.load(Acquire);
    let node = &ledger.get::<NodeChunk>(chunk)?[id as usize % CHUNK_NODES];
    let frame = Frame(node.frame.load(Relaxed));
    let callers = node.parent.load(Relaxed);
    // Callers are always made first. Anything else was scribbled, and could be a loop.
    (callers < id).then_some(Node { frame, callers })
}

/// Whether a stack has a frame at this address.
pub fn runs_through(ledger: Ledger, id: u32, address: u64) -> bool {
    std::iter::successors(node(ledger, id), |inner| node(ledger, inner.callers))
        .any(|node| node.frame.address() == address)
}

/// Whether a stack is that of a block which a forked child has from its parent.
#[inline]
pub fn is_inherited(ledger: Ledger, id: u32) -> bool {
    let first_own = ledger.header().layout.first_stack.load(Relaxed);
    (root::COUNT..first_own).contains(&id)
}

/// The module with this id.
pub fn module(ledger: Ledger<'_>, id: u16) -> Option<&Module> {
    ledger.get(ledger.header().modules[usize::from(id)].load(Acquire))
}

/// All modules, with their ids.
pub fn modules(ledger: Ledger<'_>) -> impl Iterator<Item = (u16, &Module)> {
    (1..=u16::MAX).map_while(move |id| Some((id, module(ledger, id)?)))
}

/// The id of the module at each address. Of two that were loaded at one place, the later counts.
pub fn modules_by_address(ledger: Ledger) -> RangeMap<u64, u16> {
    modules(ledger)
        .map(|(id, module)| (module.span.get(), id))
        .filter(|(span, _)| !span.is_empty())
        .collect()
}

/// The id of the module with the allocator that serves `malloc`.
pub fn allocator_module(ledger: Ledger) -> u16 {
    ledger.header().layout.allocator_module.load(Relaxed) as u16
}

/// The module that has the innermost frame of a stack, with its id.
pub fn innermost_module(ledger: Ledger<'_>, stack: u32) -> Option<(u16, &Module)> {
    let id = node(ledger, stack)?.frame.module();
    Some((id, module(ledger, id)?))
}

/// The innermost address of a stack, if an allocator was found in that module by its symbols.
pub fn call_site_in_allocator(ledger: Ledger, stack: u32) -> Option<u64> {
    let header = ledger.header();
    let (_, module) = innermost_module(ledger, stack)?;
    let span = module.span.get();
    let libraries = header
        .layout
        .hooked
        .iter()
        .chain([&header.layout.allocator]);
    let in_libraries = libraries.map(|library| library.get().start);
    let in_executable = Patch::used(&header.patches)
        .iter()
        .filter(|patch| patch.role().is_some_and(|role| !role.is_pool()))
        .map(|patch| patch.address.load(Relaxed));
    let mut allocators = in_libraries.chain(in_executable);
    if !allocators.any(|address| span.contains(&address)) {
        return None;
    }
    Some(node(ledger, stack)?.frame.address())
}
