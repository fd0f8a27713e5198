//! Copies the stacks that a ledger's tallies name into the recording, each once.

use crate::os;
use ledger::{CHUNK_NODES, Ledger, NodeChunk, root};
use rangemap::RangeMap;
use recording::{
    Entry, Frame, FrameId, Module, ModuleId, Node, NodeId, Origin, Site, SiteId, Stack, Update, Writer,
};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// A map from small integers that costs four bytes for each.
#[derive(Default)]
struct Dense(Vec<u32>);

impl Dense {
    fn get(&self, key: u32) -> Option<u32> {
        self.0.get(key as usize)?.checked_sub(1)
    }

    fn insert(&mut self, key: u32, value: u32) {
        self.0.resize(self.0.len().max(key as usize + 1), 0);
        self.0[key as usize] = value + 1;
    }
}

/// The innermost frame of a stack, and the id of its callers.
fn node(ledger: Ledger, id: u32) -> Option<(ledger::Frame, u32)> {
    let chunk = ledger.header().node_chunks.get(id as usize / CHUNK_NODES)?.load(Acquire);
    let node = &ledger.get::<NodeChunk>(chunk)?[id as usize % CHUNK_NODES];
    Some((
        ledger::Frame(node.frame.load(Relaxed)),
        Some(node.parent.load(Relaxed)).filter(|parent| *parent < id)?,
    ))
}

/// Where each module is. One that was loaded over another comes later.
pub fn modules(ledger: Ledger) -> RangeMap<u64, u16> {
    let record = |id: u16| {
        Some((
            ledger.get::<ledger::Module>(ledger.header().modules[usize::from(id)].load(Acquire))?.span.get(),
            id,
        ))
    };
    (1..=u16::MAX).map_while(record).filter(|(span, _)| !span.is_empty()).collect()
}

/// Call [`Stacks::flush`] before anything that uses the ids is added to the recording.
pub struct Stacks {
    pub pid: u32,
    pub process: usize,
    /// The recording's heap for each of the ledger's.
    pub heaps: FxHashMap<u16, u32>,
    modules: FxHashMap<u16, Option<ModuleId>>,
    frames: FxHashMap<ledger::Frame, FrameId>,
    /// The recording's node for each of the ledger's stack ids.
    nodes: Dense,
    /// The site for each of the ledger's stack ids.
    sites: Dense,
    new_frames: Vec<Frame>,
    new_nodes: Vec<Node>,
    new_sites: Vec<Site>,
    /// Whether a stack made no sense.
    pub damaged: bool,
}

impl Stacks {
    pub fn new(pid: u32, process: usize) -> Self {
        let (modules, frames, nodes, sites, new_frames, new_nodes, new_sites) = Default::default();
        Stacks {
            pid,
            process,
            heaps: FxHashMap::default(),
            modules,
            frames,
            nodes,
            sites,
            new_frames,
            new_nodes,
            new_sites,
            damaged: false,
        }
    }

    /// The site of the ledger's stack `id`.
    #[inline]
    pub fn site(&mut self, ledger: Ledger, writer: &mut Writer, id: u32) -> SiteId {
        SiteId(self.sites.get(id).unwrap_or_else(|| self.add_site(ledger, writer, id)))
    }

    fn add_site(&mut self, ledger: Ledger, writer: &mut Writer, id: u32) -> u32 {
        let marker = (id >= root::COUNT).then(|| node(ledger, id)).flatten();
        let (heap, callers) =
            marker.and_then(|(frame, callers)| Some((frame.heap()?, callers))).unwrap_or((0, id));
        let Some(stack) = self.stack(ledger, writer, callers) else {
            self.damaged = true;
            return self.site(ledger, writer, root::BROKEN).0;
        };
        let heap = self.heap(ledger, writer, heap);
        let site = (writer.recording().processes[self.process].sites.len() + self.new_sites.len()) as u32;
        self.new_sites.push(Site { stack, heap });
        self.sites.insert(id, site);
        site
    }

    pub fn stack(&mut self, ledger: Ledger, writer: &mut Writer, mut id: u32) -> Option<Stack> {
        let mut missing = Vec::new();
        let mut stack = loop {
            match (id, self.nodes.get(id)) {
                (root::COMPLETE, _) => break Stack::Start,
                (root::TRUNCATED, _) => break Stack::Truncated,
                (root::BROKEN, _) => break Stack::Broken,
                (_, Some(node)) => break Stack::Node(NodeId(node)),
                (_, None) => {}
            }
            let (frame, callers) = node(ledger, id)?;
            missing.push((id, frame));
            id = callers;
        };
        for (id, frame) in missing.into_iter().rev() {
            let node = (writer.recording().nodes.len() + self.new_nodes.len()) as u32;
            let frame = self.frame(ledger, writer, frame);
            self.new_nodes.push(Node { frame, callers: stack });
            self.nodes.insert(id, node);
            stack = Stack::Node(NodeId(node));
        }
        Some(stack)
    }

    fn frame(&mut self, ledger: Ledger, writer: &mut Writer, frame: ledger::Frame) -> FrameId {
        if let Some(id) = self.frames.get(&frame) {
            return *id;
        }
        let module = self.module(ledger, writer, frame.module());
        let bias = module.map_or(0, |module| writer.recording().modules[module.index()].bias);
        let id = FrameId((writer.recording().frames.len() + self.new_frames.len()) as u32);
        self.new_frames.push(Frame { module, offset: frame.address().wrapping_sub(bias) });
        self.frames.insert(frame, id);
        id
    }

    pub fn module(&mut self, ledger: Ledger, writer: &mut Writer, id: u16) -> Option<ModuleId> {
        *self.modules.entry(id).or_insert_with(|| {
            let record =
                ledger.get::<ledger::Module>(ledger.header().modules[usize::from(id)].load(Acquire))?;
            let os::Identified { path, origin, pe_image } = os::identify_module(self.pid, record);
            let build_id = record.build_id.iter().take(record.build_id_len.load(Relaxed) as usize);
            let is_allocator = ledger.header().layout.allocator.get() == record.span.get();
            writer.push(Entry::Module(Module {
                path,
                build_id: build_id.map(|byte| byte.load(Relaxed)).collect(),
                bias: record.bias.load(Relaxed),
                first_tick: record.tick.load(Relaxed),
                origin: if is_allocator && origin == Origin::System { Origin::Runtime } else { origin },
            }));
            let module = ModuleId(writer.recording().modules.len() as u32 - 1);
            pe_image.into_iter().for_each(|image| writer.push(Entry::PeImage(module, image)));
            Some(module)
        })
    }

    /// The frame for an address of data in the module with this ledger id.
    pub fn data(&mut self, ledger: Ledger, writer: &mut Writer, module: u16, address: u64) -> FrameId {
        self.frame(ledger, writer, ledger::Frame::new(module, address))
    }

    /// The recording's id for the allocator's module, if a stack has run through it.
    pub fn allocator(&self, ledger: Ledger) -> Option<ModuleId> {
        *self.modules.get(&(ledger.header().layout.allocator_module.load(Relaxed) as u16))?
    }

    /// Adds the new frames, nodes and sites to the recording.
    pub fn flush(&mut self, writer: &mut Writer) {
        if !(self.new_sites.is_empty() && self.new_frames.is_empty() && self.new_nodes.is_empty()) {
            writer.push(Entry::Frames(std::mem::take(&mut self.new_frames)));
            writer.push(Entry::Nodes(std::mem::take(&mut self.new_nodes)));
            writer.update(self.process, Update::Sites(std::mem::take(&mut self.new_sites)));
        }
    }
}
