//! Copies the stacks that a ledger's tallies name into the recording, each once.
//!
//! The ledger knows a stack by an id of its own, and its frames by their addresses in one process.
//! The recording knows a call site by its stack and its heap, and frames by their offsets in
//! modules. [`Stacks`] remembers what each id became, so only the first sight of one costs
//! anything.

mod dense_map;
mod heaps;
mod interner;
mod modules;
mod predecessor;

pub use interner::Interner;

use super::ledger_stacks::{self, is_inherited};
use dense_map::DenseMap;
use ledger::{Ledger, root};
use modules::LoadedModule;
use predecessor::Predecessor;
use recording::{
    Entry, Frame, FrameId, Node, NodeId, Recording, Resource, ResourceUpdate, Site, SiteId, Stack,
    Update, Writer,
};
use rustc_hash::FxHashMap;
use std::mem::take;
use std::sync::atomic::Ordering::Relaxed;

/// Call [`Stacks::flush`] before anything that uses the ids is added to the recording.
#[derive(Default)]
pub struct Stacks {
    pid: u32,
    /// The index of the process in the recording.
    pub process: usize,
    /// The recording's heap for each of the ledger's.
    heaps: FxHashMap<u16, u32>,
    /// The files of the process's modules.
    pub libraries: process::Libraries,
    interner: Option<Interner>,
    predecessor: Predecessor,
    /// What each of the ledger's modules is in the recording, if the ledger has a record of it.
    modules: FxHashMap<u16, Option<LoadedModule>>,
    frames: FxHashMap<ledger::Frame, FrameId>,
    /// The recording's node for each of the ledger's stack ids.
    nodes: DenseMap,
    /// The site for each of the ledger's stack ids.
    sites: DenseMap,
    /// The site of each resource, stack id and heap.
    resource_sites: FxHashMap<(Resource, u32, u32), SiteId>,
    /// Whether each of the ledger's stacks runs through a pool's function.
    in_pool: FxHashMap<u32, bool>,
    /// What has an id already, and is not yet in the recording.
    new_frames: Vec<Frame>,
    new_nodes: Vec<Node>,
    new_sites: Vec<Site>,
    /// Whether a stack made no sense.
    pub damaged: bool,
}

impl Stacks {
    pub fn new(pid: u32, interner: Option<Interner>) -> Self {
        Stacks {
            pid,
            interner,
            ..Stacks::default()
        }
    }

    /// Goes on with the stacks that an earlier recorder made for this process.
    pub fn resume(&mut self, ledger: Ledger, recording: &Recording) {
        let process = &recording.processes[self.process];
        let (predecessor, interner) = Predecessor::of(recording, process);
        self.predecessor = predecessor;
        self.interner = Some(interner);
        self.resume_heaps(ledger, process.heaps.len());
    }

    /// The site of the ledger's stack `id`.
    #[inline]
    pub fn site(&mut self, ledger: Ledger, writer: &mut Writer, id: u32) -> SiteId {
        match self.sites.get(id) {
            Some(site) => SiteId(site),
            None => self.add_site(ledger, writer, id),
        }
    }

    fn add_site(&mut self, ledger: Ledger, writer: &mut Writer, id: u32) -> SiteId {
        let (heap, callers) = split_heap(ledger, id).unwrap_or((0, id));
        let Some(stack) = self.stack(ledger, writer, callers) else {
            self.damaged = true;
            return self.site(ledger, writer, root::BROKEN);
        };
        let heap = self.heap(ledger, writer, heap);
        let site = Site { stack, heap };
        let site_id = match self.predecessor.site(None, site) {
            Some(earlier) => earlier,
            None => {
                let recorded = writer.recording().processes[self.process].heap.sites.len();
                let next = SiteId((recorded + self.new_sites.len()) as u32);
                self.new_sites.push(site);
                next
            }
        };
        self.sites.insert(id, site_id.0);
        site_id
    }

    /// The resource and its site, if the ledger's stack `id` made a thread or a handle. The agent
    /// marks such a stack with one more innermost node.
    #[inline]
    pub fn marked_site(
        &mut self,
        ledger: Ledger,
        writer: &mut Writer,
        id: u32,
    ) -> Option<(Resource, SiteId)> {
        let is_heaps = self.sites.get(id).is_some();
        if is_heaps || is_inherited(ledger, id) {
            return None;
        }
        let marker = ledger_stacks::node(ledger, id)?;
        let resource = match marker.frame.resource()? {
            ledger::Resource::Thread => Resource::Thread,
            ledger::Resource::Handle => Resource::Handle,
        };
        let site = self.resource_site(ledger, writer, resource, marker.callers, 0);
        Some((resource, site))
    }

    /// The site of the ledger's stack `id` among those of a `resource`.
    pub fn resource_site(
        &mut self,
        ledger: Ledger,
        writer: &mut Writer,
        resource: Resource,
        id: u32,
        heap: u32,
    ) -> SiteId {
        if let Some(site) = self.resource_sites.get(&(resource, id, heap)) {
            return *site;
        }
        let stack = self.stack(ledger, writer, id).unwrap_or(Stack::Broken);
        self.flush(writer);
        let site = Site { stack, heap };
        let site_id = match self.predecessor.site(Some(resource), site) {
            Some(earlier) => earlier,
            None => self.add_resource_site(writer, resource, site),
        };
        self.resource_sites.insert((resource, id, heap), site_id);
        site_id
    }

    fn add_resource_site(&self, writer: &mut Writer, resource: Resource, site: Site) -> SiteId {
        let process = &writer.recording().processes[self.process];
        let profile = process.resources.get(&resource);
        let next = SiteId(profile.map_or(0, |profile| profile.sites.len() as u32));
        let update = ResourceUpdate::Sites(vec![site]);
        writer.update(self.process, Update::Resource(resource, update));
        next
    }

    /// Whether a stack gets memory for a pool. Counting that besides the pool's blocks would count
    /// it twice, so it shows only if a scan finds it lost.
    #[inline]
    pub fn feeds_a_pool(&mut self, ledger: Ledger, id: u32) -> bool {
        let pool_call = ledger.header().layout.pool_call.load(Relaxed);
        if pool_call == 0 {
            return false;
        }
        let search = || ledger_stacks::runs_through(ledger, id, pool_call);
        *self.in_pool.entry(id).or_insert_with(search)
    }

    /// The recording's stack for the ledger's stack `id`. `None` if that makes no sense.
    fn stack(&mut self, ledger: Ledger, writer: &mut Writer, mut id: u32) -> Option<Stack> {
        // Walk outwards to callers that were copied before, and then copy the rest inwards.
        let mut missing = Vec::new();
        let mut stack = loop {
            if let Some(stack) = self.copied_stack(id) {
                break stack;
            }
            let node = ledger_stacks::node(ledger, id)?;
            missing.push((id, node.frame));
            id = node.callers;
        };
        let agent = ledger.header().layout.agent.get();
        for (id, frame) in missing.into_iter().rev() {
            // A hook's own frame lies between the program and what the real function allocates.
            if agent.contains(&frame.address()) {
                continue;
            }
            let node = Node {
                frame: self.frame(ledger, writer, frame),
                callers: stack,
            };
            let node_id = self.add_node(writer, node);
            self.nodes.insert(id, node_id.0);
            stack = Stack::Node(node_id);
        }
        Some(stack)
    }

    /// The recording's stack for the ledger's stack `id`, if there is nothing to copy for it.
    fn copied_stack(&self, id: u32) -> Option<Stack> {
        match id {
            root::COMPLETE => Some(Stack::Start),
            root::TRUNCATED => Some(Stack::Truncated),
            root::BROKEN => Some(Stack::Broken),
            root::UNSURE => Some(Stack::Unsure),
            _ => Some(Stack::Node(NodeId(self.nodes.get(id)?))),
        }
    }

    fn add_node(&mut self, writer: &Writer, node: Node) -> NodeId {
        let next = NodeId((writer.recording().nodes.len() + self.new_nodes.len()) as u32);
        let id = match &self.interner {
            Some(interner) => interner.node(node, next),
            None => next,
        };
        if id == next {
            self.new_nodes.push(node);
        }
        id
    }

    /// The recording's frame for an address, of code or of data, in one of the ledger's modules.
    pub fn frame(&mut self, ledger: Ledger, writer: &mut Writer, place: ledger::Frame) -> FrameId {
        if let Some(id) = self.frames.get(&place) {
            return *id;
        }
        let module = self.loaded_module(ledger, writer, place.module());
        let bias = module.map_or(0, |module| module.bias);
        let frame = Frame {
            module: module.map(|module| module.id),
            offset: place.address().wrapping_sub(bias),
        };
        let next = FrameId((writer.recording().frames.len() + self.new_frames.len()) as u32);
        let id = match &self.interner {
            Some(interner) => interner.frame(frame, next),
            None => next,
        };
        if id == next {
            self.new_frames.push(frame);
        }
        self.frames.insert(place, id);
        id
    }

    /// Adds the new frames, nodes and sites to the recording.
    pub fn flush(&mut self, writer: &mut Writer) {
        if self.new_sites.is_empty() && self.new_frames.is_empty() && self.new_nodes.is_empty() {
            return;
        }
        writer.push(Entry::Frames(take(&mut self.new_frames)));
        writer.push(Entry::Nodes(take(&mut self.new_nodes)));
        writer.update(self.process, Update::Sites(take(&mut self.new_sites)));
    }
}

/// The ledger's heap of a stack and the id of the rest, if that heap is not the first. It is then
/// one more innermost node, so that a block's cell needs no room for it.
fn split_heap(ledger: Ledger, id: u32) -> Option<(u16, u32)> {
    let marker = ledger_stacks::node(ledger, id)?;
    Some((marker.frame.heap()?, marker.callers))
}
