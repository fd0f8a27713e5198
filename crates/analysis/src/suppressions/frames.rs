//! The names by which valgrind and LeakSanitizer know a frame.

use crate::stacks::names::bare;
use crate::stacks::{Namer, Place, is_in_runtime};
use recording::{FrameId, Recording, Stack};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// What a valgrind stack may begin with. A recording does not say which of them was called.
pub const ALLOCATORS: [&str; 19] = [
    "malloc",
    "calloc",
    "realloc",
    "reallocarray",
    "memalign",
    "posix_memalign",
    "aligned_alloc",
    "valloc",
    "pvalloc",
    "_Znwm",
    "_Znam",
    "_ZnwmRKSt9nothrow_t",
    "_ZnamRKSt9nothrow_t",
    "_ZnwmSt11align_val_t",
    "_ZnamSt11align_val_t",
    "_ZnwmSt11align_val_tRKSt9nothrow_t",
    "_ZnamSt11align_val_tRKSt9nothrow_t",
    "operator new",
    "operator new[]",
];

/// What valgrind calls a function or a module that it does not know.
const UNKNOWN: &str = "???";

/// One function at one frame.
pub struct Named {
    pub place: Place,
    /// All that a `fun:` may call it.
    pub names: Vec<String>,
    /// Its name without the C library's decorations, if it is in the runtime.
    pub public: Option<String>,
    /// Its module's path.
    pub object: String,
}

/// The C library has several names for a function, and each tool picks another.
pub fn public(name: &str) -> String {
    let name = name
        .strip_prefix("__GI_")
        .unwrap_or(name)
        .trim_start_matches('_');
    let name = name
        .strip_prefix("libc_")
        .or(name.strip_prefix("new_"))
        .unwrap_or(name);
    name.trim_end_matches("_2_1").replacen("IO_new_", "IO_", 1)
}

/// The name that the linker has for a place, if that is not its plain one.
pub fn mangled<'a>(recording: &'a Recording, place: &Place) -> Option<&'a str> {
    let symbols = recording.symbols.get(&place.frame)?;
    symbols
        .iter()
        .find(|symbol| symbol.name == place.function)?
        .mangled
        .as_deref()
}

/// How many of a stack's first places are inside the allocator, as some are on Windows.
pub fn in_allocator<'a>(places: impl Iterator<Item = &'a Place>) -> usize {
    let inner = places.take_while(|place| place.is_runtime()).zip(1..);
    let is_entry = |place: &Place| {
        place
            .short
            .as_deref()
            .is_some_and(|name| ALLOCATORS.contains(&name))
    };
    inner
        .filter(|(place, _)| is_entry(place))
        .last()
        .map_or(0, |(_, count)| count)
}

/// The part of a stack that valgrind shows below the allocator, which ends at `main`.
pub fn shown(places: &[Place]) -> &[Place] {
    let places = &places[in_allocator(places.iter())..];
    let main = places
        .iter()
        .position(|place| place.function.as_deref() == Some("main"));
    &places[..main.map_or(places.len(), |main| main + 1)]
}

impl Named {
    fn new(recording: &Recording, place: &Place) -> Self {
        let module = recording.module_of(place.frame);
        let linked = mangled(recording, place);
        let unsuffixed = linked
            .and_then(|name| name.split_once('.'))
            .map(|(name, _)| name);
        let inlined = place.short.as_deref().filter(|_| place.inlined).map(bare);
        let all = [
            linked,
            unsuffixed,
            place.function.as_deref(),
            place.short.as_deref(),
            inlined,
        ];
        let mut names: Vec<String> = all.into_iter().flatten().map(String::from).collect();
        names.dedup();
        if names.is_empty() {
            names.push(UNKNOWN.into());
        }
        let is_runtime = is_in_runtime(recording, place.frame);
        Named {
            public: place
                .function
                .as_deref()
                .filter(|_| is_runtime && linked.is_none())
                .map(public),
            object: module.map_or(UNKNOWN.into(), |module| {
                String::from_utf8_lossy(&module.path).into()
            }),
            place: place.clone(),
            names,
        }
    }

    /// All that LeakSanitizer's templates are looked for in.
    pub fn sanitizer_texts(&self) -> impl Iterator<Item = &String> {
        let Place {
            function,
            short,
            file,
            ..
        } = &self.place;
        let texts = [function, short, &self.public, file];
        texts.into_iter().flatten().chain([&self.object])
    }
}

/// Names each frame once.
pub struct Frames<'a> {
    namer: &'a Namer<'a>,
    seen: FxHashMap<FrameId, Rc<[Named]>>,
}

impl<'a> Frames<'a> {
    pub fn new(namer: &'a Namer<'a>) -> Self {
        Frames {
            namer,
            seen: FxHashMap::default(),
        }
    }

    /// The frames of a stack, innermost first, each with its inlined functions.
    pub fn of(&mut self, stack: Stack) -> Vec<Rc<[Named]>> {
        let namer = self.namer;
        let recording = namer.recording;
        let mut frames = Vec::new();
        for frame in recording.frames_of(stack) {
            let named = self.seen.entry(frame).or_insert_with(|| {
                let places = namer.at(frame);
                places
                    .iter()
                    .map(|place| Named::new(recording, place))
                    .collect()
            });
            frames.push(named.clone());
        }
        frames
    }
}
