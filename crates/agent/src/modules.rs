//! The executables and libraries that stacks have run through.
//!
//! A module is noted when an unwind first meets it, so nothing has to wrap the loader.

use crate::memory::Slot;
use crate::os;
use crate::tracker::Tracker;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

pub struct Module {
    next: Slot<Module>,
    record: &'static ledger::Module,
    loaded: AtomicBool,
    /// What [`os::Image::identity`] was when it was last loaded.
    identity: AtomicUsize,
    pub id: u16,
    pub image: os::Image,
}

pub struct Modules {
    newest: Slot<Module>,
    count: AtomicU32,
    /// Changes when a module is unloaded, which outdates every remembered stack.
    generation: AtomicU32,
}

impl Modules {
    pub fn new() -> Self {
        Modules {
            newest: Slot::empty(),
            count: AtomicU32::new(0),
            generation: AtomicU32::new(0),
        }
    }

    #[inline(always)]
    pub fn generation(&self) -> u32 {
        self.generation.load(Relaxed)
    }

    fn all(&self) -> impl Iterator<Item = &'static Module> {
        core::iter::successors(self.newest.get(), |module| module.next.get())
    }

    fn loaded(&self) -> impl Iterator<Item = &'static Module> {
        self.all().filter(|module| module.loaded.load(Acquire))
    }

    /// The module at `address`, if a stack has run through it.
    pub fn known(&self, address: usize) -> Option<&'static Module> {
        self.loaded()
            .find(|module| module.image.span().contains(&address))
    }

    /// The module that is mapped at `address`.
    pub fn at(&self, tracker: &Tracker, address: usize) -> Option<&'static Module> {
        self.known(address)
            .or_else(|| self.add(tracker, os::Image::at(address)?))
    }

    /// Notes a `parent`'s modules in its forked child, which must not ask the loader: another thread
    /// may have held its lock.
    pub fn inherit(&self, tracker: &Tracker, parent: &Modules) {
        for module in parent.loaded() {
            self.add(tracker, module.image);
        }
    }

    #[cold]
    fn add(&self, tracker: &Tracker, image: os::Image) -> Option<&'static Module> {
        let build_id = image.build_id();
        // The free that tells of its unloading must not be let through unseen.
        tracker
            .samples
            .inspect(|samples| samples.sieve.count(image.identity(), 1));
        // A plugin that is loaded again and again keeps its id, and so its stacks.
        let same = |module: &&Module| {
            !build_id.is_empty()
                && module.image.span() == image.span()
                && module.record.build_id_bytes().eq(build_id.iter().copied())
        };
        if let Some(module) = self.all().find(same) {
            module.identity.store(image.identity(), Relaxed);
            module.loaded.store(true, Release);
            return Some(module);
        }
        let step = |count: u32| (count < u16::MAX.into()).then_some(count + 1);
        let id = self.count.fetch_update(Relaxed, Relaxed, step).ok()? as u16 + 1;
        let (offset, record) = tracker.record::<ledger::Module>()?;
        record
            .span
            .set(image.span().start as u64..image.span().end as u64);
        record.bias.store(image.bias() as u64, Relaxed);
        record.tick.store(tracker.tick(), Relaxed);
        let stored = record
            .build_id
            .iter()
            .zip(build_id)
            .map(|(slot, byte)| slot.store(*byte, Relaxed));
        record.build_id_len.store(stored.count() as u32, Relaxed);
        image.write_names(record);
        tracker.header().modules[usize::from(id)].store(offset, Release);
        let (loaded, identity) = (AtomicBool::new(true), image.identity().into());
        let module = tracker.arena.hold(Module {
            next: Slot::empty(),
            record,
            loaded,
            identity,
            id,
            image,
        })?;
        self.newest.push(module, &module.next);
        Some(module)
    }

    /// Forgets the module that has this identity, if any: its addresses may soon be another's.
    #[cold]
    pub fn unload(&self, tracker: &Tracker, identity: usize) {
        tracker.visit(|| {
            for module in self
                .loaded()
                .filter(|module| module.identity.load(Relaxed) == identity)
            {
                module.loaded.store(false, Release);
                tracker.rules.forget(module.image.span());
                self.generation.fetch_add(1, AcqRel);
                tracker.alert();
            }
        });
    }
}
