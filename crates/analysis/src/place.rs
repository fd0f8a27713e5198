//! Frames as a person sees them: one place for each function, inlined or not.

use crate::names;
use recording::{FrameId, Origin, Recording, Stack, Symbol};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

/// Where standard libraries keep the source that is compiled into programs.
const RUNTIME_SOURCES: [&str; 10] = [
    "/include/c++/",
    "/lib/gcc/",
    "/rustc/",
    "/rust/deps/",
    "/rustlib/src/",
    "/vc/tools/msvc/",
    "/vctools/crt/",
    "minkernel/crts/",
    "/mingw-w64-crt/",
    "/mingw-w64-libraries/",
];

const REGISTRY: &str = "cargo/registry/src/";

/// Where package managers keep the source that is compiled into programs.
const PACKAGE_SOURCES: [&str; 8] = [
    "/usr/include/",
    "/usr/local/include/",
    REGISTRY,
    "cargo/git/checkouts/",
    "/vcpkg_installed/",
    "/.conan2/",
    "/site-packages/",
    "/node_modules/",
];

/// Where projects keep their copies of other people's source.
pub(crate) const VENDORED_SOURCES: [&str; 12] = [
    "/vendor/",
    "/third_party/",
    "/third-party/",
    "/thirdparty/",
    "/3rdparty/",
    "/vendored/",
    "/extern/",
    "/external/",
    "/contrib/",
    "/deps/",
    "/_deps/",
    "/subprojects/",
];

/// A source file's path in the form in which its folders are compared.
pub(crate) fn plain(path: &str) -> String {
    let path = format!("/{}", path.to_ascii_lowercase().replace('\\', "/"));
    // cargo's home may have any name, but a registry's folder in it ends in a hash of 16 digits.
    let is_hash =
        |text: &str| text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let registry = path
        .split_once("/registry/src/")
        .and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('-'));
    match registry.is_some_and(|(_, hash)| is_hash(hash)) {
        true => path.replace("/registry/src/", REGISTRY),
        false => path,
    }
}

/// The folder in a source file's path that shows it to be other people's, if there is one.
pub fn source_mark(path: &str) -> Option<&'static str> {
    let path = plain(path);
    RUNTIME_SOURCES
        .into_iter()
        .chain(PACKAGE_SOURCES)
        .chain(VENDORED_SOURCES)
        .find(|part| path.contains(part))
}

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

impl Place {
    fn new(recording: &Recording, frame: FrameId, symbol: &Symbol, inlined: bool) -> Self {
        let module = recording.module_of(frame);
        let file = plain(symbol.file.as_deref().unwrap_or_default());
        let short = symbol.name.as_deref().map(names::shorten);
        let packages = recording.frames[frame.index()]
            .module
            .and_then(|id| recording.packages.get(&id));
        let package = short
            .as_deref()
            .and_then(|name| name.split_once("::"))
            .map(|(first, _)| first);
        let is_from_a_package = match symbol.file {
            Some(_) => PACKAGE_SOURCES.iter().any(|part| file.contains(part)),
            None => packages
                .zip(package)
                .is_some_and(|(packages, package)| packages.contains(package)),
        };
        let origin = match module.map_or(Origin::Program, |module| module.origin) {
            _ if symbol.name.as_deref().is_some_and(names::is_runtime) => Origin::Runtime,
            _ if RUNTIME_SOURCES.iter().any(|part| file.contains(part)) => Origin::Runtime,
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
    match recording
        .symbols
        .get(&frame)
        .map(Vec::as_slice)
        .unwrap_or_default()
    {
        [] => vec![Place::new(recording, frame, &Symbol::default(), false)],
        chain => (1..)
            .zip(chain)
            .map(|(number, symbol)| Place::new(recording, frame, symbol, number < chain.len()))
            .collect(),
    }
}

/// The places of a stack, innermost first.
pub fn places(recording: &Recording, stack: Stack) -> Vec<Place> {
    recording
        .frames_of(stack)
        .flat_map(|frame| places_of(recording, frame))
        .collect()
}

/// The analysis's only way to names. It remembers which frames were asked about.
pub(crate) struct Namer<'a> {
    pub recording: &'a Recording,
    seen: RefCell<FxHashMap<FrameId, Rc<[Place]>>>,
}

impl<'a> Namer<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        Namer {
            recording,
            seen: RefCell::default(),
        }
    }

    /// The places of a frame, innermost first. There is at least one.
    pub fn at(&self, frame: FrameId) -> Rc<[Place]> {
        self.seen
            .borrow_mut()
            .entry(frame)
            .or_insert_with(|| places_of(self.recording, frame).into())
            .clone()
    }

    /// The places of a stack, innermost first.
    pub fn of(&self, stack: Stack) -> Vec<Place> {
        self.recording
            .frames_of(stack)
            .flat_map(|frame| self.at(frame).to_vec())
            .collect()
    }

    pub fn into_consulted(self) -> BTreeSet<FrameId> {
        self.seen.into_inner().into_keys().collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_registry_is_told_from_a_project_with_such_a_folder() {
        let paths = [
            r"D:\tools\registry\src\mirror-0123456789abcdef\a-1.0.0\lib.rs",
            "/app/registry/src/lib.rs",
            "vendor/a.h",
        ];
        assert_eq!(
            paths.map(super::source_mark),
            [Some(super::REGISTRY), None, Some("/vendor/")]
        );
    }
}
