//! Matches a suppression's frames with a stack.

use super::frames::{ALLOCATORS, Named, in_allocator, public};
use recording::Origin;

/// Where valgrind's own allocator is, for the `obj:` that names it.
const PRELOAD: &str = "vgpreload_";

#[derive(Clone, Debug)]
pub enum Pattern {
    /// Valgrind's: the first frames below the allocator.
    Stack(Vec<Frame>),
    /// LeakSanitizer's: any frame's function, file or module.
    Anywhere(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Frame {
    /// Any number of frames.
    Gap,
    /// As written, and then without the marks of one build or one C library.
    Function {
        written: String,
        plain: String,
        public: String,
    },
    Object(String),
    Source(String, Option<u32>),
}

/// Whether `pattern` is all of `text`, where `*` is any run and `one`, if given, any one byte.
fn glob(pattern: &str, text: &str, one: Option<u8>) -> bool {
    let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
    let (mut at, mut read, mut star) = (0, 0, None);
    while read < text.len() {
        match (pattern.get(at).copied(), star) {
            (Some(b'*'), _) => (at, star) = (at + 1, Some((at + 1, read))),
            (Some(byte), _) if byte == text[read] || Some(byte) == one => {
                (at, read) = (at + 1, read + 1)
            }
            (_, Some((after, from))) => {
                (at, read, star) = (after, from + 1, Some((after, from + 1)))
            }
            (_, None) => return false,
        }
    }
    pattern[at..].iter().all(|byte| *byte == b'*')
}

fn fits(pattern: &str, text: &str) -> bool {
    glob(pattern, text, Some(b'?'))
}

/// Whether `mangled` is a C++ function of one file, which has only this bare name once it is inlined.
fn is_static(mangled: &str, name: &str) -> bool {
    mangled.starts_with("_Z")
        && ["L", "_GLOBAL__N_1"]
            .iter()
            .any(|mark| mangled.contains(&format!("{mark}{}{name}", name.len())))
}

impl Frame {
    fn parse(line: &str) -> Option<Frame> {
        if line == "..." {
            return Some(Frame::Gap);
        }
        let (kind, value) = line
            .split_once(':')
            .map(|(kind, value)| (kind, value.trim_start()))?;
        match kind {
            _ if value.is_empty() => None,
            "fun" => {
                // As in `dlopen@@GLIBC_2.34`, `parse.constprop.0` or an inlined `vector<int>`.
                let name = value
                    .split(['@', '.', '<'])
                    .next()
                    .filter(|name| !name.contains(['*', '?']));
                let plain = name.filter(|name| !name.is_empty()).unwrap_or(value);
                Some(Frame::Function {
                    written: value.into(),
                    plain: plain.into(),
                    public: public(plain),
                })
            }
            "obj" => Some(Frame::Object(value.into())),
            "src" => Some(
                match value
                    .rsplit_once(':')
                    .and_then(|(file, line)| Some((file, line.parse().ok()?)))
                {
                    Some((file, line)) => Frame::Source(file.into(), Some(line)),
                    None => Frame::Source(value.into(), None),
                },
            ),
            _ => None,
        }
    }

    fn may_be_allocator(&self) -> bool {
        match self {
            Frame::Function { written, .. } => {
                // The `j` is a 32-bit size.
                ALLOCATORS.iter().any(|name| fits(written, name))
                    || ["_Znwj", "_Znaj"].contains(&written.as_str())
            }
            Frame::Object(path) => {
                path.contains(PRELOAD) || fits(path, "/usr/libexec/valgrind/vgpreload_memcheck.so")
            }
            Frame::Source(file, _) => fits(file, "vg_replace_malloc.c"),
            Frame::Gap => false,
        }
    }

    fn is_allocator(&self) -> bool {
        matches!(self, Frame::Function { written, .. } if ALLOCATORS.contains(&written.as_str()))
    }

    fn matches(
        &self,
        Named {
            place,
            names,
            public: known,
            object,
        }: &Named,
    ) -> bool {
        match self {
            Frame::Gap => true,
            Frame::Function {
                written,
                plain,
                public,
            } => {
                names
                    .iter()
                    .any(|name| fits(written, name) || name == plain)
                    || place.inlined
                        && place
                            .function
                            .as_deref()
                            .is_some_and(|name| is_static(plain, name))
                    || known.as_ref().is_some_and(|known| fits(public, known))
            }
            Frame::Object(path) => {
                // The loader may know a library by a link, and valgrind knows it by the file itself.
                let is_version_of = |link: &str| {
                    let file = path.rsplit('/').next().unwrap_or_default();
                    link.contains(".so.")
                        && file
                            .strip_prefix(link)
                            .is_some_and(|rest| rest.starts_with('.'))
                };
                fits(path, object)
                    || fits(path, &format!("/usr{object}"))
                    || place
                        .module
                        .as_deref()
                        .is_some_and(|name| fits(path, name) || is_version_of(name))
            }
            Frame::Source(file, line) => {
                [place.file_name(), place.file.as_deref()]
                    .into_iter()
                    .flatten()
                    .any(|name| fits(file, name))
                    && line.is_none_or(|line| place.line == Some(line))
            }
        }
    }
}

impl Pattern {
    /// From valgrind's lines, or else the index of the one that is no frame.
    pub fn from_the_allocator<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Self, usize> {
        let mut frames = lines
            .enumerate()
            .map(|(index, line)| Frame::parse(line).ok_or(index))
            .collect::<Result<Vec<_>, _>>()?;
        // A recorded stack has no frame for the allocator. Valgrind's has two when one calls another.
        let own = frames
            .iter()
            .skip(1)
            .take_while(|frame| frame.is_allocator())
            .count();
        match frames.first() {
            Some(first) if first.may_be_allocator() => drop(frames.drain(..=own)),
            Some(Frame::Gap) => drop(frames.drain(..if own > 0 { own + 1 } else { 0 })),
            _ => {}
        }
        frames.dedup_by(|a, b| *a == Frame::Gap && *b == Frame::Gap);
        Ok(Pattern::Stack(frames))
    }

    /// From LeakSanitizer's template, which is a part of a name unless `^` or `$` anchors it.
    pub fn anywhere(template: &str) -> Self {
        let open = template
            .strip_prefix('^')
            .map_or_else(|| format!("*{template}"), String::from);
        Pattern::Anywhere(
            open.strip_suffix('$')
                .map_or_else(|| format!("{open}*"), String::from),
        )
    }

    pub fn matches(&self, stack: &[&Named]) -> bool {
        match self {
            Pattern::Stack(frames) => begins_with(
                &stack[in_allocator(stack.iter().map(|named| &named.place))..],
                frames,
            ),
            Pattern::Anywhere(pattern) => stack.iter().any(
                |Named {
                     place,
                     public,
                     object,
                     ..
                 }| {
                    let texts = place
                        .function
                        .iter()
                        .chain(&place.short)
                        .chain(public)
                        .chain(&place.file);
                    texts.chain([object]).any(|text| glob(pattern, text, None))
                },
            ),
        }
    }
}

fn begins_with(stack: &[&Named], frames: &[Frame]) -> bool {
    // What the runtime inlines differs from one of its builds to the next.
    let is_optional =
        |at: usize| stack[at].place.inlined && stack[at].place.origin == Origin::Runtime;
    // The places in the stack at which the next frame may be, in order.
    let mut starts = vec![0];
    for frame in frames {
        let Some(first) = starts.first().copied() else {
            break;
        };
        if *frame == Frame::Gap {
            starts = (first..=stack.len()).collect();
            continue;
        }
        let (mut next, mut at) = (Vec::new(), first);
        for start in starts {
            at = at.max(start);
            while at < stack.len() && (at == start || is_optional(at - 1)) {
                if frame.matches(stack[at]) {
                    next.push(at + 1);
                }
                at += 1;
            }
        }
        starts = next;
    }
    !starts.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_go_back_as_far_as_they_must() {
        for (pattern, text) in [
            ("*", ""),
            ("a*b*c", "abbcbc"),
            ("_Z?4*", "_ZN4list"),
            ("*.so*", "a.s.so.1"),
        ] {
            assert!(fits(pattern, text), "{pattern}");
        }
        for (pattern, text) in [("", "a"), ("a*b", "abc"), ("a?", "a"), ("b*", "ab")] {
            assert!(!fits(pattern, text), "{pattern}");
        }
        assert!(!glob("a?c", "abc", None));
    }
}
