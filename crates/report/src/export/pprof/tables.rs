//! The strings, functions, locations and mappings that a profile's samples refer to, each stored
//! once. Ids count from one, since zero means none.

use super::wire::{Function, Label, Line, Location, Mapping, Profile, ValueType};
use crate::known;
use crate::safe::printable;
use recording::{FrameId, Module, Recording, Stack};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Tables {
    pub profile: Profile,
    strings: FxHashMap<String, i64>,
    functions: FxHashMap<[i64; 3], u64>,
    mappings: FxHashMap<[i64; 2], u64>,
    /// The locations of one recording's frames.
    frames: FxHashMap<FrameId, u64>,
}

impl Tables {
    pub fn new() -> Self {
        let mut tables = Tables::default();
        // The format wants the empty string first.
        tables.string("");
        tables
    }

    /// pprof prints names as they are, so they are made safe for a terminal here.
    pub fn string(&mut self, text: &str) -> i64 {
        let table = &mut self.profile.string_table;
        *self
            .strings
            .entry(printable(text))
            .or_insert_with_key(|text| {
                table.push(text.clone());
                table.len() as i64 - 1
            })
    }

    pub fn label(&mut self, key: &str, text: &str) -> Label {
        Label {
            key: self.string(key),
            text: self.string(text),
        }
    }

    pub fn value_type(&mut self, name: &str, unit: &str) -> ValueType {
        ValueType {
            name: self.string(name),
            unit: self.string(unit),
        }
    }

    /// Frames are another recording's from now on. pprof takes the first mapping for the program.
    pub fn begin(&mut self, recording: &Recording) {
        self.frames.clear();
        let program = recording.main_process().map(|process| process.name());
        let mut modules = recording.modules.iter();
        if let Some(module) = modules.find(|module| Some(&*module.name()) == program) {
            self.mapping(module);
        }
    }

    fn function(&mut self, short_name: &str, full_name: &str, file: &str) -> u64 {
        let name = self.string(short_name);
        let system_name = self.string(full_name);
        let filename = self.string(file);
        let key = [name, system_name, filename];
        let table = &mut self.profile.function;
        *self.functions.entry(key).or_insert_with(|| {
            let id = table.len() as u64 + 1;
            table.push(Function {
                id,
                name,
                system_name,
                filename,
            });
            id
        })
    }

    /// Addresses count from each module's own start, and the flags keep pprof from naming them
    /// again.
    fn mapping(&mut self, module: &Module) -> u64 {
        let filename = self.string(&String::from_utf8_lossy(&module.path));
        let build_id = self.string(&hex::encode(&module.build_id));
        let key = [filename, build_id];
        let table = &mut self.profile.mapping;
        *self.mappings.entry(key).or_insert_with(|| {
            let id = table.len() as u64 + 1;
            table.push(Mapping {
                id,
                memory_limit: 1,
                filename,
                build_id,
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
                has_inline_frames: true,
            });
            id
        })
    }

    fn location(&mut self, mapping_id: u64, address: u64, line: Vec<Line>) -> u64 {
        if let Some(index) = mapping_id.checked_sub(1) {
            let mapping = &mut self.profile.mapping[index as usize];
            mapping.memory_limit = mapping.memory_limit.max(address.saturating_add(1));
        }
        let id = self.profile.location.len() as u64 + 1;
        self.profile.location.push(Location {
            id,
            mapping_id,
            address,
            line,
        });
        id
    }

    fn frame(&mut self, recording: &Recording, frame: FrameId) -> u64 {
        if let Some(id) = self.frames.get(&frame) {
            return *id;
        }
        let places = analysis::places_of(recording, frame);
        let mut lines = Vec::new();
        for place in &places {
            let full_name = place.function.as_deref().unwrap_or_default();
            let file = place.file.as_deref().unwrap_or_default();
            lines.push(Line {
                function_id: self.function(&place.label(), full_name, file),
                line: place.line.unwrap_or(0).into(),
            });
        }
        let mapping = recording
            .module_of(frame)
            .map_or(0, |module| self.mapping(module));
        let address = places.first().and_then(known::address).unwrap_or(0);
        let id = self.location(mapping, address, lines);
        self.frames.insert(frame, id);
        id
    }

    /// The locations of a stack, innermost first. pprof hides a sample that has none.
    pub fn stack(&mut self, recording: &Recording, stack: Stack) -> Vec<u64> {
        let frames: Vec<_> = recording
            .frames_of(stack)
            .map(|frame| self.frame(recording, frame))
            .collect();
        if frames.is_empty() {
            vec![self.named("unknown stack")]
        } else {
            frames
        }
    }

    /// A location that is only a name.
    pub fn named(&mut self, name: &str) -> u64 {
        let line = Line {
            function_id: self.function(name, "", ""),
            line: 0,
        };
        self.location(0, 0, vec![line])
    }
}
