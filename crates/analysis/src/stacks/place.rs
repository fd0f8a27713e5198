//! Frames as a person sees them: one place for each function, inlined or not.

use super::names;
use super::sources::SourcePath;
use recording::{FrameId, Origin, Recording, Stack, Symbol};

/// One function at one frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The frame.
    pub frame: FrameId,
    /// The function's full name.
    pub function: Option<String>,
    /// That name without arguments and template parameters.
    pub short: Option<String>,
    /// The source file's path.
    pub file: Option<String>,
    /// The source line.
    pub line: Option<u32>,
    /// The module's file name.
    pub module: Option<String>,
    /// The address in the module.
    pub offset: u64,
    /// Whether the function was inlined into the next place.
    pub inlined: bool,
    /// Whose code it is.
    pub origin: Origin,
    /// Whether its source is a package's, whatever module it was compiled into.
    pub is_from_a_package: bool,
}

/// A source line, or an address where there are no lines. The compiler may have made many copies
/// of a line, so a function without lines counts as one culprit.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Culprit {
    label: String,
    file_or_module: Option<String>,
    line: Option<u32>,
}

/// Whether a Rust function's path begins with a crate that its module has from a registry.
fn is_in_a_registry_crate(recording: &Recording, frame: FrameId, function: &str) -> bool {
    let Some((first, _)) = function.split_once("::") else {
        return false;
    };
    let module = recording.frames[frame.index()].module;
    let crates = module.and_then(|module| recording.packages.get(&module));
    crates.is_some_and(|crates| crates.contains(first))
}

impl Place {
    fn new(recording: &Recording, frame: FrameId, symbol: &Symbol, inlined: bool) -> Self {
        let module = recording.module_of(frame);
        let source = symbol.file.as_deref().map(SourcePath::new);
        let short = symbol.name.as_deref().map(names::shorten);
        let is_from_a_package = match &source {
            Some(source) => source.is_from_a_package(),
            None => short
                .as_deref()
                .is_some_and(|name| is_in_a_registry_crate(recording, frame, name)),
        };
        // Templates, inlined functions and static libraries put other people's code in any module.
        let is_runtime = symbol.name.as_deref().is_some_and(names::is_runtime)
            || source.is_some_and(|source| source.is_runtime());
        let origin = match module.map_or(Origin::Program, |module| module.origin) {
            _ if is_runtime => Origin::Runtime,
            Origin::Program if is_from_a_package => Origin::System,
            origin => origin,
        };
        Place {
            frame,
            short,
            function: symbol.name.clone(),
            file: symbol.file.clone(),
            line: symbol.line,
            module: module.map(|module| module.name().into_owned()),
            offset: recording.frames[frame.index()].offset,
            inlined,
            origin,
            is_from_a_package,
        }
    }

    /// Whether it is the program's own code.
    pub(crate) fn is_own(&self) -> bool {
        self.origin == Origin::Program
    }

    /// Whether it is a language's runtime, the loader or the allocator.
    pub(crate) fn is_runtime(&self) -> bool {
        self.origin == Origin::Runtime
    }

    /// What it has in common with the other copies of its line.
    pub(crate) fn culprit(&self) -> Culprit {
        Culprit {
            label: self.label(),
            file_or_module: self.file.clone().or_else(|| self.module.clone()),
            line: self.line,
        }
    }

    /// Whether both are one culprit.
    pub(crate) fn is_same_line(&self, other: &Place) -> bool {
        // The numbers are compared first, since that needs no allocation.
        self.line == other.line && self.culprit() == other.culprit()
    }

    /// The last part of the source file's path.
    pub fn file_name(&self) -> Option<&str> {
        self.file.as_deref()?.rsplit(['/', '\\']).next()
    }

    /// The mark of its line's text, if that was at hand.
    pub(crate) fn line_mark(&self, recording: &Recording) -> Option<u16> {
        let line = self.file.clone().zip(self.line)?;
        let of_text = recording
            .source_lines
            .get(&line)
            .map(|text| Recording::mark_of(text));
        of_text.or(recording.line_marks.get(&line).copied())
    }

    /// The short name, or else `module+offset`.
    pub fn label(&self) -> String {
        match (&self.short, &self.module) {
            (Some(name), _) => name.clone(),
            (None, Some(module)) => format!("{module}+{:#x}", self.offset),
            (None, None) => format!("{:#x}", self.offset),
        }
    }
}

/// The places of a frame, innermost first. There is at least one.
pub fn places_of(recording: &Recording, frame: FrameId) -> Vec<Place> {
    let symbols = recording.symbols.get(&frame).map_or(&[][..], Vec::as_slice);
    if symbols.is_empty() {
        return vec![Place::new(recording, frame, &Symbol::default(), false)];
    }
    // Only the outermost function has a frame of its own.
    let outermost = symbols.len() - 1;
    let place = |(index, symbol)| Place::new(recording, frame, symbol, index < outermost);
    symbols.iter().enumerate().map(place).collect()
}

/// The places of a stack, innermost first.
pub fn places(recording: &Recording, stack: Stack) -> Vec<Place> {
    recording
        .frames_of(stack)
        .flat_map(|frame| places_of(recording, frame))
        .collect()
}
