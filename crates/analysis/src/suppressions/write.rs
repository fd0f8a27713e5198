//! Writes suppressions that valgrind reads too.

use super::Class;
use super::frames::{bare, in_allocator, mangled, public};
use crate::gate::parts;
use crate::place::{Namer, Place};
use crate::{Analysis, Finding, Trace};
use recording::{Origin, Recording};

/// Valgrind takes no more frames than this.
const MOST_FRAMES: usize = 24;
/// The length of the hash at the end of a Rust symbol, which changes from build to build.
const RUST_HASH: usize = "0123456789abcdefE".len();

/// One frame of a suppression: `fun`, `obj` or `src`, and the pattern.
pub type Step = (&'static str, String);

/// A recording does not say which of the allocator's functions was called.
fn allocator() -> Step {
    ("fun", "*".into())
}

/// Whether a place is named without its scope. A Rust closure never is: all have the same bare name.
fn goes_by_its_bare_name(place: &Place) -> bool {
    place.inlined
        && !place
            .short
            .as_deref()
            .is_some_and(|short| bare(short).starts_with('{'))
}

/// The pattern for a function that has a mangled name.
fn linked(place: &Place, name: &str, short: &str) -> String {
    if place.inlined || name.starts_with("_R") {
        // Valgrind knows an inlined function by its bare name, and Rust's newer symbols vary by build.
        let is_open = place.origin == Origin::Runtime
            || place
                .function
                .as_deref()
                .is_some_and(|full| full.contains(&format!("{}<", bare(short))));
        return match goes_by_its_bare_name(place) {
            true => format!("*{}{}", bare(short), if is_open { "*" } else { "" }),
            false => short.into(),
        };
    }
    let name = name.split(".llvm.").next().unwrap_or(name);
    match name
        .get(..name.len().saturating_sub(RUST_HASH))
        .filter(|path| path.ends_with("17h"))
    {
        Some(path) => format!("{path}*"),
        None if name.starts_with("_Z") => name.into(),
        // Microsoft's mangled names are full of wildcards.
        None => short.into(),
    }
}

fn step(recording: &Recording, place: &Place) -> Step {
    let is_library = recording
        .module_of(place.frame)
        .is_some_and(|module| module.origin == Origin::Runtime);
    let (kind, pattern) = match (mangled(recording, place), &place.short) {
        (_, None) => (
            "obj",
            place
                .module
                .as_ref()
                .map_or("*".into(), |module| format!("*{module}*")),
        ),
        (Some(name), Some(short)) => ("fun", linked(place, name, short)),
        (None, Some(short)) if is_library => ("fun", format!("*{}*", public(short))),
        (None, Some(short)) => ("fun", short.clone()),
    };
    (
        kind,
        pattern.replace(|character: char| character.is_control(), "?"),
    )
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
pub fn text(name: &str, class: Option<Class>, steps: &[Step]) -> String {
    let kinds = class
        .map(|class| format!("   match-leak-kinds: {}\n", class.name()))
        .unwrap_or_default();
    let frames = steps.iter().map(|(kind, pattern)| match *kind {
        "" => "   ...\n".into(),
        _ => format!("   {kind}:{pattern}\n"),
    });
    let name = name.replace(|character: char| character.is_control(), " ");
    format!(
        "{{\n   {name}\n   Memcheck:Leak\n{kinds}{}}}\n",
        String::from_iter(frames)
    )
}

/// The blamed line, if its function alone would cover another finding too.
fn exact_line(analysis: &Analysis, blame: &Place) -> Option<Step> {
    let excused = analysis.gate.excused.iter().map(|excused| &excused.finding);
    let mut blames = analysis
        .findings
        .iter()
        .chain(excused)
        .filter_map(|other| other.trace.blame());
    let is_shared =
        blames.any(|other| other.line != blame.line && other.function == blame.function);
    let (file, line) = blame.file_name().zip(blame.line).filter(|_| is_shared)?;
    Some((
        "src",
        format!(
            "{}:{line}",
            file.replace(|character: char| character.is_control(), "?")
        ),
    ))
}

/// Suppressions that cover a finding, unless it has no stack. They name the blamed function and
/// what it calls. A finding has every caller's blocks, so a caller is named only to tell an inlined
/// function from others with its bare name.
pub fn for_finding(
    recording: &Recording,
    analysis: &Analysis,
    finding: &Finding,
) -> Option<String> {
    let (namer, blame) = (Namer::new(recording), finding.trace.blame()?);
    let (mut patterns, line) = (Vec::<Vec<Step>>::new(), exact_line(analysis, blame));
    for part in parts::of(&namer, finding) {
        let Trace { places, blamed, .. } = part.trace(&namer, finding);
        let (inner, own) = (
            &places[in_allocator(places.iter()).min(blamed)..blamed],
            places.get(blamed)?,
        );
        let mut steps = vec![allocator()];
        steps.extend((inner.len() > 1).then_some(("", String::new())));
        steps.extend(inner.last().map(|callee| step(recording, callee)));
        steps.push(line.clone().unwrap_or_else(|| step(recording, own)));
        if line.is_none() && goes_by_its_bare_name(own) && mangled(recording, own).is_some() {
            steps.extend(places.get(blamed + 1).map(|caller| step(recording, caller)));
        }
        if !patterns.contains(&steps) {
            patterns.push(steps);
        }
    }
    // It names no class, because a leak that is lost at exit may be growth in a running process.
    let name = format!("leak in {}", blame.label());
    patterns
        .iter()
        .map(|steps| text(&name, None, steps))
        .reduce(|all, next| all + &next)
}
