//! Writes suppressions that valgrind reads too.

use super::Class;
use super::frames::{bare, in_allocator, mangled, public};
use crate::gate::parts;
use crate::place::{Namer, Place};
use crate::{Finding, Kind};
use recording::{Origin, Recording};

/// Valgrind takes no more frames than this.
const MOST_FRAMES: usize = 24;
/// The length of the hash at the end of a Rust symbol, which changes from build to build.
const RUST_HASH: usize = "0123456789abcdefE".len();

/// One frame of a suppression: `fun` or `obj`, and the pattern.
pub type Step = (&'static str, String);

/// A recording does not say which of the allocator's functions was called.
fn allocator() -> Step {
    ("fun", "*".into())
}

fn step(recording: &Recording, place: &Place) -> Step {
    let is_library = recording.module_of(place.frame).is_some_and(|module| module.origin == Origin::Runtime);
    let (kind, pattern) = match (mangled(recording, place), &place.short) {
        (_, None) => ("obj", format!("*{}*", place.module.as_deref().unwrap_or_default())),
        // An inlined function goes by its bare name, and by the mangled one in a build that calls it.
        (Some(_), Some(short))
            if place.inlined && !short.contains(['{', ' ']) && !short.contains("operator") =>
        {
            ("fun", format!("*{}*", bare(short)))
        }
        (Some(name), Some(short)) if place.inlined || !name.starts_with("_Z") => match name.starts_with("_R")
        {
            true if !short.contains('{') => ("fun", format!("*{}*", bare(short))),
            _ => ("fun", if place.inlined { bare(short) } else { short }.into()),
        },
        (Some(name), _) => {
            let name = name.split(".llvm.").next().unwrap_or(name);
            let path = name.get(..name.len().saturating_sub(RUST_HASH)).filter(|path| path.ends_with("17h"));
            ("fun", path.map_or(name.into(), |path| format!("{path}*")))
        }
        (None, Some(short)) if is_library => ("fun", format!("*{}*", public(short))),
        (None, Some(short)) => ("fun", short.clone()),
    };
    (kind, pattern.replace(|character: char| character.is_control(), "?"))
}

/// The frames of a suppression for these places below the allocator.
pub fn for_stack(recording: &Recording, places: &[Place]) -> Vec<Step> {
    [allocator()]
        .into_iter()
        .chain(places.iter().map(|place| step(recording, place)))
        .take(MOST_FRAMES)
        .collect()
}

/// A suppression as it stands in a file. An empty step is any number of frames.
pub fn text(name: &str, classes: &[Class], steps: &[Step]) -> String {
    let kinds: Vec<_> = classes.iter().map(|class| class.name()).collect();
    let frames = steps.iter().map(|(kind, pattern)| match *kind {
        "" => "   ...\n".into(),
        _ => format!("   {kind}:{pattern}\n"),
    });
    let name = name.replace(|character: char| character.is_control(), " ");
    format!(
        "{{\n   {name}\n   Memcheck:Leak\n   match-leak-kinds: {}\n{}}}\n",
        kinds.join(","),
        String::from_iter(frames)
    )
}

/// Suppressions that cover a finding, unless it has no stack. They name the blamed function and
/// what it calls, and no caller, since a finding has every caller's blocks.
pub fn for_finding(recording: &Recording, finding: &Finding) -> Option<String> {
    let (namer, blame) = (Namer::new(recording), finding.trace.blame()?);
    let mut patterns: Vec<Vec<Step>> = Vec::new();
    for part in parts::of(&namer, finding) {
        let trace = part.trace(&namer, finding);
        let first = in_allocator(trace.places.iter()).min(trace.blamed);
        let from = trace.blamed.saturating_sub(1).max(first);
        let gap = (from > first).then_some(("", String::new()));
        let named = trace.places.get(from..=trace.blamed)?.iter().map(|place| step(recording, place));
        let steps = [allocator()].into_iter().chain(gap).chain(named).collect();
        if !patterns.contains(&steps) {
            patterns.push(steps);
        }
    }
    let classes: &[Class] = match finding.kind {
        Kind::Lost => &[Class::Definite, Class::Indirect],
        Kind::Growing if finding.scanned => &[Class::Possible, Class::Reachable],
        Kind::Growing => &Class::ALL,
    };
    let name = format!("leak in {}", blame.label());
    patterns.iter().map(|steps| text(&name, classes, steps)).reduce(|all, next| all + &next)
}
