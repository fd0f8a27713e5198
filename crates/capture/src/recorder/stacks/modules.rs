//! Adds a module to the recording when a frame first lies in it.

use super::Stacks;
use super::interner::ModuleKey;
use crate::recorder::ledger_stacks;
use ledger::Ledger;
use recording::{Entry, Module, ModuleId, Origin, Writer};
use std::sync::atomic::Ordering::Relaxed;

/// One of the recording's modules, as a process has loaded it.
#[derive(Clone, Copy)]
pub struct LoadedModule {
    pub id: ModuleId,
    /// What was added to the addresses in its file.
    pub bias: u64,
}

impl Stacks {
    /// The recording's id for the ledger's module `id`.
    pub fn module(&mut self, ledger: Ledger, writer: &mut Writer, id: u16) -> Option<ModuleId> {
        Some(self.loaded_module(ledger, writer, id)?.id)
    }

    /// The recording's id for the allocator's module, if a stack has run through it.
    pub fn allocator(&self, ledger: Ledger) -> Option<ModuleId> {
        let loaded = self.modules.get(&ledger_stacks::allocator_module(ledger))?;
        loaded.map(|module| module.id)
    }

    pub(super) fn loaded_module(
        &mut self,
        ledger: Ledger,
        writer: &mut Writer,
        id: u16,
    ) -> Option<LoadedModule> {
        if let Some(loaded) = self.modules.get(&id) {
            return *loaded;
        }
        let record = ledger_stacks::module(ledger, id);
        let loaded = record.map(|record| self.add_module(ledger, writer, record));
        self.modules.insert(id, loaded);
        loaded
    }

    fn add_module(
        &mut self,
        ledger: Ledger,
        writer: &mut Writer,
        record: &ledger::Module,
    ) -> LoadedModule {
        let layout = &ledger.header().layout;
        let file = process::identify_module(self.pid, layout, record, &mut self.libraries);
        let build_id: Vec<u8> = record.build_id_bytes().collect();
        let bias = record.bias.load(Relaxed);
        let span = record.span.get();
        let key = ModuleKey {
            path: file.path.clone(),
            build_id: build_id.clone(),
            len: span.end.saturating_sub(span.start),
            timestamp: record.timestamp.load(Relaxed),
        };
        if let Some(id) = self.predecessor.module(writer.recording(), &key, bias) {
            return LoadedModule { id, bias };
        }
        let next = ModuleId(writer.recording().modules.len() as u32);
        let id = match &self.interner {
            Some(interner) => interner.module(key, next),
            None => next,
        };
        if id != next {
            return LoadedModule { id, bias };
        }

        // An executable that has an allocator inside is still the program.
        let is_shared_object = memchr::memmem::find(&file.path, b".so").is_some();
        let is_library = is_shared_object || file.pe_image.is_some();
        let is_allocator = is_library && layout.allocator.get() == span;
        let origin = if is_allocator && file.origin == Origin::System {
            Origin::Runtime
        } else {
            file.origin
        };
        writer.push(Entry::Module(Module {
            path: file.path,
            build_id,
            bias,
            first_tick: record.tick.load(Relaxed),
            origin,
        }));
        if let Some(image) = file.pe_image {
            writer.push(Entry::PeImage(id, image));
        }
        LoadedModule { id, bias }
    }
}
