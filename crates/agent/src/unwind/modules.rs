//! The executables and libraries that stacks have run through.
//!
//! A module is noted when an unwind first meets it, so nothing has to wrap the loader.

use crate::memory::{Slot, Storage};
use crate::os::Image;
use crate::tables::SampleFilter;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

pub struct Module {
    next: Slot<Module>,
    record: &'static ledger::Module,
    is_loaded: AtomicBool,
    /// What [`Image::identity`] was when it was last loaded.
    identity: AtomicUsize,
    pub id: u16,
    pub image: Image,
}

impl Module {
    pub fn mark_unloaded(&self) {
        self.is_loaded.store(false, Release);
    }

    /// Whether an image with this build id is the same file at the same place.
    fn is_same(&self, image: Image, build_id: &[u8]) -> bool {
        !build_id.is_empty()
            && self.image.span() == image.span()
            && self.record.build_id_bytes().eq(build_id.iter().copied())
    }
}

pub struct Modules {
    newest: Slot<Module>,
    count: AtomicU32,
    /// Changes when a module is unloaded, which outdates every remembered stack.
    generation: AtomicU32,
    /// While sampling, the filter that decides which frees the agent sees.
    filter: Option<&'static SampleFilter>,
}

impl Modules {
    pub fn new(filter: Option<&'static SampleFilter>) -> Self {
        Modules {
            newest: Slot::empty(),
            count: AtomicU32::new(0),
            generation: AtomicU32::new(0),
            filter,
        }
    }

    #[inline(always)]
    pub fn generation(&self) -> u32 {
        self.generation.load(Relaxed)
    }

    pub fn next_generation(&self) {
        self.generation.fetch_add(1, AcqRel);
    }

    fn all(&self) -> impl Iterator<Item = &'static Module> {
        core::iter::successors(self.newest.get(), |module| module.next.get())
    }

    fn loaded(&self) -> impl Iterator<Item = &'static Module> {
        self.all().filter(|module| module.is_loaded.load(Acquire))
    }

    /// Those that have this identity. Two threads may each have noted the same one.
    pub fn loaded_as(&self, identity: usize) -> impl Iterator<Item = &'static Module> {
        self.loaded()
            .filter(move |module| module.identity.load(Relaxed) == identity)
    }

    /// The module at `address`, if a stack has run through it.
    pub fn known(&self, address: usize) -> Option<&'static Module> {
        self.loaded()
            .find(|module| module.image.span().contains(&address))
    }

    /// The module that is mapped at `address`.
    pub fn at(&self, storage: &Storage, address: usize) -> Option<&'static Module> {
        self.known(address)
            .or_else(|| self.add(storage, Image::at(address)?))
    }

    /// Notes a `parent`'s modules in its forked child, which must not ask the loader: another
    /// thread may have held its lock.
    pub fn inherit(&self, storage: &Storage, parent: &Modules) {
        for module in parent.loaded() {
            self.add(storage, module.image);
        }
    }

    #[cold]
    fn add(&self, storage: &Storage, image: Image) -> Option<&'static Module> {
        let build_id = image.build_id();
        // The free that tells of its unloading must not be let through unseen.
        if let Some(filter) = self.filter {
            filter.count(image.identity(), 1);
        }
        // A plugin that is loaded again and again keeps its id, and so its stacks.
        if let Some(module) = self.all().find(|module| module.is_same(image, build_id)) {
            module.identity.store(image.identity(), Relaxed);
            module.is_loaded.store(true, Release);
            return Some(module);
        }
        // Ids begin at one, because module zero is "none".
        let step = |count: u32| (count < u16::MAX.into()).then_some(count + 1);
        let id = self.count.fetch_update(Relaxed, Relaxed, step).ok()? as u16 + 1;
        let (offset, record) = storage.new_record::<ledger::Module>()?;
        describe(record, image, build_id, storage.tick());
        storage.header().modules[usize::from(id)].store(offset, Release);
        let module = storage.arena.hold(Module {
            next: Slot::empty(),
            record,
            is_loaded: AtomicBool::new(true),
            identity: image.identity().into(),
            id,
            image,
        })?;
        self.newest.push(module, &module.next);
        Some(module)
    }
}

fn describe(record: &ledger::Module, image: Image, build_id: &[u8], tick: u32) {
    let span = image.span();
    record.span.set(span.start as u64..span.end as u64);
    record.bias.store(image.bias() as u64, Relaxed);
    record.tick.store(tick, Relaxed);
    for (slot, byte) in record.build_id.iter().zip(build_id) {
        slot.store(*byte, Relaxed);
    }
    let stored_len = build_id.len().min(record.build_id.len());
    record.build_id_len.store(stored_len as u32, Relaxed);
    image.write_names(record);
}
