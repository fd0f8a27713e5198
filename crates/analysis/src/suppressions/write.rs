//! Writes suppressions that valgrind reads too.

use super::Class;
use super::frames::{in_allocator, mangled, public};
use crate::finding::{Finding, parts};
use crate::stacks::names::bare;
use crate::stacks::{Namer, Place, Trace, is_in_runtime};
use crate::verdict::Analysis;
use recording::Recording;

/// Valgrind takes no more frames than this.
const MOST_FRAMES: usize = 24;
/// The length of the hash at the end of a Rust symbol, which changes from build to build.
const RUST_HASH: usize = "0123456789abcdefE".len();
/// What comes before that hash.
const RUST_HASH_MARK: &str = "17h";
/// The kind of the step that stands for any number of frames.
const GAP: &str = "";

/// One frame of a suppression: `fun`, `obj` or `src`, and the pattern.
pub type Step = (&'static str, String);

/// A recording does not say which of the allocator's functions was called.
fn allocator() -> Step {
    ("fun", "*".into())
}

/// A pattern for a name, which must stay on one line.
fn on_one_line(name: &str) -> String {
    name.replace(char::is_control, "?")
}

/// Whether a place is named without its scope. A Rust closure never is: all have one bare name.
fn goes_by_its_bare_name(place: &Place) -> bool {
    let is_closure = place
        .short
        .as_deref()
        .is_some_and(|short| bare(short).starts_with('{'));
    place.inlined && !is_closure
}

/// The pattern for a function that has a mangled name.
fn linked(place: &Place, mangled: &str, short: &str) -> String {
    // Valgrind knows an inlined function by its bare name, with any template parameters.
    if goes_by_its_bare_name(place) {
        let name = bare(short);
        let full = place.function.as_deref().unwrap_or_default();
        let may_have_parameters = place.is_runtime() || full.contains(&format!("{name}<"));
        let ending = if may_have_parameters { "*" } else { "" };
        return format!("*{name}{ending}");
    }
    // Rust's newer symbols vary by build.
    if place.inlined || mangled.starts_with("_R") {
        return short.into();
    }
    let mangled = mangled.split(".llvm.").next().unwrap_or(mangled);
    let before_hash = mangled.get(..mangled.len().saturating_sub(RUST_HASH));
    if let Some(path) = before_hash.filter(|path| path.ends_with(RUST_HASH_MARK)) {
        return format!("{path}*");
    }
    if mangled.starts_with("_Z") {
        return mangled.into();
    }
    // Microsoft's mangled names are full of wildcards.
    short.into()
}

fn step(recording: &Recording, place: &Place) -> Step {
    let Some(short) = &place.short else {
        let pattern = match &place.module {
            Some(module) => format!("*{module}*"),
            None => "*".into(),
        };
        return ("obj", on_one_line(&pattern));
    };
    let pattern = match mangled(recording, place) {
        Some(mangled) => linked(place, mangled, short),
        None if is_in_runtime(recording, place.frame) => format!("*{}*", public(short)),
        None => short.clone(),
    };
    ("fun", on_one_line(&pattern))
}

/// The frames of a suppression for these places below the allocator.
pub fn for_stack(recording: &Recording, places: &[Place]) -> Vec<Step> {
    let steps = places.iter().map(|place| step(recording, place));
    [allocator()]
        .into_iter()
        .chain(steps)
        .take(MOST_FRAMES)
        .collect()
}

/// A suppression as it stands in a file. An empty step is any number of frames.
pub fn text(name: &str, class: Option<Class>, steps: &[Step]) -> String {
    let name = name.replace(char::is_control, " ");
    let mut text = format!("{{\n   {name}\n   Memcheck:Leak\n");
    if let Some(class) = class {
        text += &format!("   match-leak-kinds: {}\n", class.name());
    }
    for (kind, pattern) in steps {
        if *kind == GAP {
            text += "   ...\n";
        } else {
            text += &format!("   {kind}:{pattern}\n");
        }
    }
    text + "}\n"
}

/// The blamed line, if its function alone would cover another finding too.
fn exact_line(analysis: &Analysis, blame: &Place) -> Option<Step> {
    let excused = analysis.gate.excused.iter().map(|excused| &excused.finding);
    let all = analysis.findings.iter().chain(excused);
    let mut blames = all.filter_map(|other| other.trace.blame());
    if !blames.any(|other| other.line != blame.line && other.function == blame.function) {
        return None;
    }
    let file = on_one_line(blame.file_name()?);
    Some(("src", format!("{file}:{}", blame.line?)))
}

/// The steps for one stack of a finding. The `line` stands in for the blamed function.
fn steps_for(recording: &Recording, trace: &Trace, line: Option<&Step>) -> Option<Vec<Step>> {
    let blame = trace.blame()?;
    let below_the_allocator = in_allocator(trace.places.iter()).min(trace.blamed);
    let callees = &trace.places[below_the_allocator..trace.blamed];
    let mut steps = vec![allocator()];
    if callees.len() > 1 {
        steps.push((GAP, String::new()));
    }
    steps.extend(callees.last().map(|callee| step(recording, callee)));
    if let Some(line) = line {
        steps.push(line.clone());
        return Some(steps);
    }
    steps.push(step(recording, blame));
    if goes_by_its_bare_name(blame) && mangled(recording, blame).is_some() {
        let caller = trace.places.get(trace.blamed + 1);
        steps.extend(caller.map(|caller| step(recording, caller)));
    }
    Some(steps)
}

/// Suppressions that cover a finding, unless it has no stack. They name the blamed function and
/// what it calls. A finding has every caller's blocks, so a caller is named only to tell an inlined
/// function from others with its bare name.
pub fn for_finding(
    recording: &Recording,
    analysis: &Analysis,
    finding: &Finding,
) -> Option<String> {
    let blame = finding.trace.blame()?;
    let line = exact_line(analysis, blame);
    let namer = Namer::new(recording);
    let mut patterns = Vec::new();
    for part in parts::of(&namer, finding) {
        let steps = steps_for(recording, &part.trace(&namer, finding), line.as_ref())?;
        if !patterns.contains(&steps) {
            patterns.push(steps);
        }
    }
    // It names no class, because a leak that is lost at exit may be growth in a running process.
    let name = format!("leak in {}", blame.label());
    let texts = patterns.iter().map(|steps| text(&name, None, steps));
    texts.reduce(|all, next| all + &next)
}
