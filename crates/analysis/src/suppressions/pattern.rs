//! Matches a suppression's frames with a stack.

use super::frames::{ALLOCATORS, Named, in_allocator, public};
use super::glob::Glob;

/// Where valgrind's own allocator is, for the `obj:` or `src:` that names it.
const PRELOAD: &str = "vgpreload_";
const PRELOAD_PATH: &str = "/usr/libexec/valgrind/vgpreload_memcheck.so";
const PRELOAD_SOURCE: &str = "vg_replace_malloc.c";
/// `new` and `new[]` with a size of 32 bits.
const NARROW_NEW: [&str; 2] = ["_Znwj", "_Znaj"];

/// What a suppression asks of a stack.
#[derive(Clone, Debug)]
pub enum Pattern {
    /// Valgrind's: the first frames below the allocator.
    Stack(Vec<Frame>),
    /// LeakSanitizer's: any frame's function, file or module.
    Anywhere(Glob),
}

/// One line of a valgrind suppression.
#[derive(Clone, Debug)]
pub enum Frame {
    /// Any number of frames.
    Gap,
    Function(Function),
    Object(Glob),
    Source(Glob, Option<u32>),
}

/// The name after `fun:`.
#[derive(Clone, Debug)]
pub struct Function {
    written: Glob,
    /// The same without the marks of one build.
    plain: String,
    /// That without the marks of one C library.
    public: Glob,
}

impl Function {
    fn new(written: &str) -> Self {
        // As in `dlopen@@GLIBC_2.34`, `parse.constprop.0` or an inlined `vector<int>`.
        let stem = written.split(['@', '.', '<']).next().unwrap_or_default();
        let is_a_name = !stem.is_empty() && !stem.contains(['*', '?']);
        let plain = if is_a_name { stem } else { written };
        Function {
            written: Glob::valgrind(written),
            plain: plain.into(),
            public: Glob::valgrind(&public(plain)),
        }
    }

    fn matches(&self, frame: &Named) -> bool {
        let is_its_name = |name: &String| self.written.matches(name) || *name == self.plain;
        let inlined = frame
            .place
            .function
            .as_deref()
            .filter(|_| frame.place.inlined);
        frame.names.iter().any(is_its_name)
            || inlined.is_some_and(|name| is_static(&self.plain, name))
            || frame
                .public
                .as_ref()
                .is_some_and(|name| self.public.matches(name))
    }
}

/// Whether `mangled` is a C++ function of one file, which has only this bare name once inlined.
fn is_static(mangled: &str, name: &str) -> bool {
    // The marks of `static`, and of an anonymous namespace.
    let has_mark = |mark: &str| mangled.contains(&format!("{mark}{}{name}", name.len()));
    mangled.starts_with("_Z") && (has_mark("L") || has_mark("_GLOBAL__N_1"))
}

/// The loader may know a library by a `link`, and valgrind knows it by the file itself.
fn is_version_of(path: &str, link: &str) -> bool {
    let file = path.rsplit('/').next().unwrap_or_default();
    let version = file.strip_prefix(link);
    link.contains(".so.") && version.is_some_and(|version| version.starts_with('.'))
}

fn is_in_object(path: &Glob, frame: &Named) -> bool {
    let is_its_file = |name: &str| path.matches(name) || is_version_of(path.text(), name);
    path.matches(&frame.object)
        // On most systems `/lib` is a link to `/usr/lib`.
        || path.matches(&format!("/usr{}", frame.object))
        || frame.place.module.as_deref().is_some_and(is_its_file)
}

impl Frame {
    fn parse(line: &str) -> Option<Frame> {
        if line == "..." {
            return Some(Frame::Gap);
        }
        let (kind, value) = line.split_once(':')?;
        let value = value.trim_start();
        if value.is_empty() {
            return None;
        }
        match kind {
            "fun" => Some(Frame::Function(Function::new(value))),
            "obj" => Some(Frame::Object(Glob::valgrind(value))),
            "src" => Some(Frame::source(value)),
            _ => None,
        }
    }

    /// From `FILE` or `FILE:LINE`.
    fn source(value: &str) -> Frame {
        if let Some((file, line)) = value.rsplit_once(':')
            && let Ok(line) = line.parse()
        {
            return Frame::Source(Glob::valgrind(file), Some(line));
        }
        Frame::Source(Glob::valgrind(value), None)
    }

    fn is_gap(&self) -> bool {
        matches!(self, Frame::Gap)
    }

    fn may_be_allocator(&self) -> bool {
        match self {
            Frame::Function(Function { written, .. }) => {
                ALLOCATORS.iter().any(|name| written.matches(name))
                    || NARROW_NEW.contains(&written.text())
            }
            Frame::Object(path) => path.text().contains(PRELOAD) || path.matches(PRELOAD_PATH),
            Frame::Source(file, _) => file.matches(PRELOAD_SOURCE),
            Frame::Gap => false,
        }
    }

    fn is_allocator(&self) -> bool {
        matches!(self, Frame::Function(function) if ALLOCATORS.contains(&function.written.text()))
    }

    fn matches(&self, frame: &Named) -> bool {
        match self {
            Frame::Gap => true,
            Frame::Function(function) => function.matches(frame),
            Frame::Object(path) => is_in_object(path, frame),
            Frame::Source(file, line) => {
                let place = &frame.place;
                let mut names = place.file_name().into_iter().chain(place.file.as_deref());
                names.any(|name| file.matches(name)) && (line.is_none() || *line == place.line)
            }
        }
    }
}

/// How many of the first `frames` stand for the allocator. A recorded stack has no frame for that,
/// and valgrind's has two when one allocating function calls another.
fn allocator_frames(frames: &[Frame]) -> usize {
    let Some((first, rest)) = frames.split_first() else {
        return 0;
    };
    let further = rest.iter().take_while(|frame| frame.is_allocator()).count();
    if first.may_be_allocator() || first.is_gap() && further > 0 {
        return 1 + further;
    }
    0
}

impl Pattern {
    /// From valgrind's lines, or else the index of the one that is no frame.
    pub fn from_the_allocator<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Self, usize> {
        let mut frames = Vec::new();
        for (index, line) in lines.enumerate() {
            frames.push(Frame::parse(line).ok_or(index)?);
        }
        frames.drain(..allocator_frames(&frames));
        frames.dedup_by(|a, b| a.is_gap() && b.is_gap());
        Ok(Pattern::Stack(frames))
    }

    /// From LeakSanitizer's template, which is a part of a name unless `^` or `$` anchors it.
    pub fn anywhere(template: &str) -> Self {
        let start = match template.strip_prefix('^') {
            Some(anchored) => anchored.to_owned(),
            None => format!("*{template}"),
        };
        let whole = match start.strip_suffix('$') {
            Some(anchored) => anchored.to_owned(),
            None => format!("{start}*"),
        };
        Pattern::Anywhere(Glob::sanitizer(&whole))
    }

    pub fn matches(&self, stack: &[&Named]) -> bool {
        match self {
            Pattern::Stack(frames) => {
                let inside = in_allocator(stack.iter().map(|frame| &frame.place));
                begins_with(&stack[inside..], frames)
            }
            Pattern::Anywhere(glob) => {
                let mut texts = stack.iter().flat_map(|frame| frame.sanitizer_texts());
                texts.any(|text| glob.matches(text))
            }
        }
    }
}

/// What the runtime inlines differs from one of its builds to the next, so a pattern may skip it.
fn is_optional(frame: &Named) -> bool {
    frame.place.inlined && frame.place.is_runtime()
}

/// Follows all ways to match at once, so that gaps take no backtracking.
fn begins_with(stack: &[&Named], frames: &[Frame]) -> bool {
    // The places in the stack at which the next frame may be, in order.
    let mut starts = vec![0];
    for frame in frames {
        let Some(&first) = starts.first() else {
            return false;
        };
        starts = if frame.is_gap() {
            (first..=stack.len()).collect()
        } else {
            ends_of_matches(stack, frame, &starts)
        };
    }
    !starts.is_empty()
}

/// The places in the stack that follow a match of `frame` from one of the `starts`, in order.
fn ends_of_matches(stack: &[&Named], frame: &Frame, starts: &[usize]) -> Vec<usize> {
    let mut ends = Vec::new();
    let mut at = 0;
    for &start in starts {
        at = at.max(start);
        while at < stack.len() && (at == start || is_optional(stack[at - 1])) {
            if frame.matches(stack[at]) {
                ends.push(at + 1);
            }
            at += 1;
        }
    }
    ends
}
