//! Copies the stacks that a ledger's tallies name into the recording, each once.

use super::known::{Build, Earlier, Known, intern};
use ledger::{CHUNK_NODES, Ledger, NodeChunk, root};
use rangemap::RangeMap;
use recording::{
    Entry, Frame, FrameId, Module, ModuleId, Node, NodeId, Origin, Recording, Resource,
    ResourceUpdate, Site, SiteId, Stack, Update, Writer,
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
    let chunk = ledger
        .header()
        .node_chunks
        .get(id as usize / CHUNK_NODES)?
        .load(Acquire);
    let node = &ledger.get::<NodeChunk>(chunk)?[id as usize % CHUNK_NODES];
    Some((
        ledger::Frame(node.frame.load(Relaxed)),
        Some(node.parent.load(Relaxed)).filter(|parent| *parent < id)?,
    ))
}

/// The module that has the innermost frame of a stack.
pub fn innermost_module(ledger: Ledger<'_>, id: u32) -> Option<(u16, &ledger::Module)> {
    let module = node(ledger, id).filter(|_| id >= root::COUNT)?.0.module();
    Some((
        module,
        ledger.get(ledger.header().modules[usize::from(module)].load(Acquire))?,
    ))
}

/// The innermost address of a stack, if an allocator was found in that module by its symbols.
pub fn in_allocators_module(ledger: Ledger, id: u32) -> Option<u64> {
    let (header, span) = (ledger.header(), innermost_module(ledger, id)?.1.span.get());
    let in_executable = ledger::Patch::used(&header.patches).iter();
    let in_executable =
        in_executable.filter(|patch| patch.role().is_some_and(|role| !role.is_pool()));
    let mut allocators = (header
        .layout
        .hooked
        .iter()
        .chain([&header.layout.allocator]))
    .map(|library| library.get().start)
    .chain(in_executable.map(|patch| patch.address.load(Relaxed)));
    allocators
        .any(|address| span.contains(&address))
        .then_some(node(ledger, id)?.0.address())
}

/// The modules, with their ids.
pub fn records(ledger: Ledger<'_>) -> impl Iterator<Item = (u16, &ledger::Module)> {
    (1..=u16::MAX).map_while(move |id| {
        Some((
            id,
            ledger.get(ledger.header().modules[usize::from(id)].load(Acquire))?,
        ))
    })
}

/// Where each module is. One that was loaded over another comes later.
pub fn modules(ledger: Ledger) -> RangeMap<u64, u16> {
    records(ledger)
        .map(|(id, module)| (module.span.get(), id))
        .filter(|(span, _)| !span.is_empty())
        .collect()
}

/// Whether a stack is that of a block which a forked child has from its parent.
#[inline]
pub fn is_inherited(ledger: Ledger, id: u32) -> bool {
    (root::COUNT..ledger.header().layout.first_stack.load(Relaxed)).contains(&id)
}

/// Call [`Stacks::flush`] before anything that uses the ids is added to the recording.
#[derive(Default)]
pub struct Stacks {
    pub pid: u32,
    pub process: usize,
    /// The recording's heap for each of the ledger's.
    pub heaps: FxHashMap<u16, u32>,
    /// The files of the process's modules.
    pub libraries: process::Libraries,
    known: Option<Known>,
    earlier: Earlier,
    /// Each of the ledger's modules in the recording, and what was added to its addresses.
    modules: FxHashMap<u16, Option<(ModuleId, u64)>>,
    frames: FxHashMap<ledger::Frame, FrameId>,
    /// The recording's node for each of the ledger's stack ids.
    nodes: Dense,
    /// The site for each of the ledger's stack ids.
    sites: Dense,
    /// The site of each resource, stack id and heap.
    resource_sites: FxHashMap<(Resource, u32, u32), SiteId>,
    /// Whether each of the ledger's stacks runs through a pool's function.
    in_pool: FxHashMap<u32, bool>,
    new_frames: Vec<Frame>,
    new_nodes: Vec<Node>,
    new_sites: Vec<Site>,
    /// Whether a stack made no sense.
    pub damaged: bool,
}

impl Stacks {
    pub fn new(pid: u32, known: Option<Known>) -> Self {
        Stacks {
            pid,
            known,
            ..Stacks::default()
        }
    }

    /// Goes on with the stacks that an earlier recorder made for this process.
    pub fn resume(&mut self, ledger: Ledger, recording: &Recording) {
        let process = &recording.processes[self.process];
        let (earlier, known) = Earlier::of(recording, process);
        self.earlier = earlier;
        self.known = Some(known);
        self.resume_heaps(ledger, process.heaps.len());
    }

    /// The resource and its site, if the ledger's stack `id` made a thread or a handle.
    #[inline]
    pub fn marked_site(
        &mut self,
        ledger: Ledger,
        writer: &mut Writer,
        id: u32,
    ) -> Option<(Resource, SiteId)> {
        (id >= root::COUNT && self.sites.get(id).is_none() && !is_inherited(ledger, id))
            .then_some(())?;
        let (marker, callers) = node(ledger, id)?;
        let resource = match marker.resource()? {
            ledger::Resource::Thread => Resource::Thread,
            ledger::Resource::Handle => Resource::Handle,
        };
        Some((
            resource,
            self.resource_site(ledger, writer, resource, callers, 0),
        ))
    }

    /// Whether a stack gets memory for a pool. Counting that besides the pool's blocks would count it
    /// twice, so it shows only if a scan finds it lost.
    #[inline]
    pub fn feeds_a_pool(&mut self, ledger: Ledger, id: u32) -> bool {
        let call = ledger.header().layout.pool_call.load(Relaxed);
        let callers = |(_, id): &(_, u32)| node(ledger, *id).filter(|_| *id >= root::COUNT);
        let search = || {
            std::iter::successors(node(ledger, id), callers)
                .any(|(frame, _)| frame.address() == call)
        };
        call != 0 && *self.in_pool.entry(id).or_insert_with(search)
    }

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
        let site = self
            .earlier
            .site(Some(resource), Site { stack, heap })
            .unwrap_or_else(|| {
                let known = writer.recording().processes[self.process]
                    .resources
                    .get(&resource);
                let new = SiteId(known.map_or(0, |known| known.sites.len() as u32));
                let update = ResourceUpdate::Sites(vec![Site { stack, heap }]);
                writer.update(self.process, Update::Resource(resource, update));
                new
            });
        self.resource_sites.insert((resource, id, heap), site);
        site
    }

    /// The site of the ledger's stack `id`.
    #[inline]
    pub fn site(&mut self, ledger: Ledger, writer: &mut Writer, id: u32) -> SiteId {
        SiteId(
            self.sites
                .get(id)
                .unwrap_or_else(|| self.add_site(ledger, writer, id)),
        )
    }

    fn add_site(&mut self, ledger: Ledger, writer: &mut Writer, id: u32) -> u32 {
        let marker = (id >= root::COUNT).then(|| node(ledger, id)).flatten();
        let (heap, callers) = marker
            .and_then(|(frame, callers)| Some((frame.heap()?, callers)))
            .unwrap_or((0, id));
        let Some(stack) = self.stack(ledger, writer, callers) else {
            self.damaged = true;
            return self.site(ledger, writer, root::BROKEN).0;
        };
        let heap = self.heap(ledger, writer, heap);
        let new =
            (writer.recording().processes[self.process].sites.len() + self.new_sites.len()) as u32;
        let site = self
            .earlier
            .site(None, Site { stack, heap })
            .map_or(new, |earlier| earlier.0);
        self.new_sites
            .extend((site == new).then_some(Site { stack, heap }));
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
                (root::UNSURE, _) => break Stack::Unsure,
                (_, Some(node)) => break Stack::Node(NodeId(node)),
                (_, None) => {}
            }
            let (frame, callers) = node(ledger, id)?;
            missing.push((id, frame));
            id = callers;
        };
        // A hook's own frame lies between the program and what the real function allocates.
        let agent = ledger.header().layout.agent.get();
        for (id, frame) in missing
            .into_iter()
            .rev()
            .filter(|(_, frame)| !agent.contains(&frame.address()))
        {
            let new = NodeId((writer.recording().nodes.len() + self.new_nodes.len()) as u32);
            let node = Node {
                frame: self.frame(ledger, writer, frame),
                callers: stack,
            };
            let (place, is_new) = intern(&self.known, |known| &mut known.nodes, node, new);
            self.new_nodes.extend(is_new.then_some(node));
            self.nodes.insert(id, place.0);
            stack = Stack::Node(place);
        }
        Some(stack)
    }

    fn frame(&mut self, ledger: Ledger, writer: &mut Writer, address: ledger::Frame) -> FrameId {
        if let Some(id) = self.frames.get(&address) {
            return *id;
        }
        let (module, bias) = self.placed_module(ledger, writer, address.module()).unzip();
        let new = FrameId((writer.recording().frames.len() + self.new_frames.len()) as u32);
        let frame = Frame {
            module,
            offset: address.address().wrapping_sub(bias.unwrap_or(0)),
        };
        let (id, is_new) = intern(&self.known, |known| &mut known.frames, frame, new);
        self.new_frames.extend(is_new.then_some(frame));
        self.frames.insert(address, id);
        id
    }

    pub fn module(&mut self, ledger: Ledger, writer: &mut Writer, id: u16) -> Option<ModuleId> {
        Some(self.placed_module(ledger, writer, id)?.0)
    }

    fn placed_module(
        &mut self,
        ledger: Ledger,
        writer: &mut Writer,
        id: u16,
    ) -> Option<(ModuleId, u64)> {
        *self.modules.entry(id).or_insert_with(|| {
            let record = ledger
                .get::<ledger::Module>(ledger.header().modules[usize::from(id)].load(Acquire))?;
            let process::Identified {
                path,
                origin,
                pe_image,
            } = process::identify_module(
                self.pid,
                &ledger.header().layout,
                record,
                &mut self.libraries,
            );
            let build_id: Vec<u8> = record.build_id_bytes().collect();
            let (bias, new) = (
                record.bias.load(Relaxed),
                ModuleId(writer.recording().modules.len() as u32),
            );
            let span = record.span.get();
            let build = Build {
                path: path.clone(),
                id: build_id.clone(),
                len: span.end.saturating_sub(span.start),
                timestamp: record.timestamp.load(Relaxed),
            };
            if let Some(module) = self.earlier.module(writer.recording(), &build, bias) {
                return Some((module, bias));
            }
            let (module, is_new) = intern(&self.known, |known| &mut known.modules, build, new);
            if is_new {
                // An executable that has an allocator inside is still the program.
                let is_library =
                    memchr::memmem::find(&path, b".so").is_some() || pe_image.is_some();
                let is_allocator = is_library && ledger.header().layout.allocator.get() == span;
                let origin = if is_allocator && origin == Origin::System {
                    Origin::Runtime
                } else {
                    origin
                };
                writer.push(Entry::Module(Module {
                    path,
                    build_id,
                    bias,
                    first_tick: record.tick.load(Relaxed),
                    origin,
                }));
                pe_image
                    .into_iter()
                    .for_each(|image| writer.push(Entry::PeImage(module, image)));
            }
            Some((module, bias))
        })
    }

    /// The frame for an address of data in the module with this ledger id.
    pub fn data(
        &mut self,
        ledger: Ledger,
        writer: &mut Writer,
        module: u16,
        address: u64,
    ) -> FrameId {
        self.frame(ledger, writer, ledger::Frame::new(module, address))
    }

    /// The recording's id for the allocator's module, if a stack has run through it.
    pub fn allocator(&self, ledger: Ledger) -> Option<ModuleId> {
        Some(
            (*self
                .modules
                .get(&(ledger.header().layout.allocator_module.load(Relaxed) as u16))?)?
            .0,
        )
    }

    /// Adds the new frames, nodes and sites to the recording.
    pub fn flush(&mut self, writer: &mut Writer) {
        if !(self.new_sites.is_empty() && self.new_frames.is_empty() && self.new_nodes.is_empty()) {
            writer.push(Entry::Frames(std::mem::take(&mut self.new_frames)));
            writer.push(Entry::Nodes(std::mem::take(&mut self.new_nodes)));
            writer.update(
                self.process,
                Update::Sites(std::mem::take(&mut self.new_sites)),
            );
        }
    }
}
