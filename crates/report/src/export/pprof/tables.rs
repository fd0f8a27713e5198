//! The strings, functions, locations and mappings that a profile's samples refer to, each stored once.

use super::wire::{Function, Label, Line, Location, Mapping, Profile};
use crate::{address, printable};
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

    /// Frames are another recording's from now on. pprof takes the first mapping for the program.
    pub fn begin(&mut self, recording: &Recording) {
        self.frames.clear();
        let program = recording.main_process().map(|process| process.name());
        if let Some(module) = recording
            .modules
            .iter()
            .find(|module| Some(&*module.name()) == program)
        {
            self.mapping(module);
        }
    }

    fn function(&mut self, names: [&str; 3]) -> u64 {
        let key @ [name, system_name, filename] = names.map(|name| self.string(name));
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

    /// Addresses count from each module's own start, and the flags keep pprof from naming them again.
    fn mapping(&mut self, module: &Module) -> u64 {
        let build: String = module
            .build_id
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let key @ [filename, build_id] = [
            self.string(&String::from_utf8_lossy(&module.path)),
            self.string(&build),
        ];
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
        if let Some(mapping) = mapping_id
            .checked_sub(1)
            .map(|index| &mut self.profile.mapping[index as usize])
        {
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
        let lines = places.iter().map(|place| {
            let names =
                [place.function.as_deref(), place.file.as_deref()].map(Option::unwrap_or_default);
            Line {
                function_id: self.function([&place.label(), names[0], names[1]]),
                line: place.line.unwrap_or(0).into(),
            }
        });
        let lines = lines.collect();
        let mapping = recording
            .module_of(frame)
            .map_or(0, |module| self.mapping(module));
        let id = self.location(
            mapping,
            places.first().and_then(address).unwrap_or(0),
            lines,
        );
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
        let function_id = self.function([name, "", ""]);
        self.location(
            0,
            0,
            vec![Line {
                function_id,
                line: 0,
            }],
        )
    }
}
