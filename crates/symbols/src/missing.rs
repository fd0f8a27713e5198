//! Tells the user which modules lack symbols, why, and how to get them.

use crate::detail::Detail;
use crate::opened::{Opened, Subject};
use recording::{BlindSpot, FrameId, ModuleId, Origin, Recording};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

/// A note names this many modules, and this many troubles.
const LISTED: usize = 3;

/// What is known of one module's frames.
struct Coverage {
    first: Detail,
    least: Detail,
}

/// The modules that have one fix.
#[derive(Default)]
struct Group {
    names: Vec<String>,
    reasons: Vec<String>,
}

/// One note for each fix.
pub fn blind_spots(
    recording: &Recording,
    modules: &HashMap<ModuleId, Opened>,
    frames: impl IntoIterator<Item = FrameId>,
) -> Vec<BlindSpot> {
    let mut groups: BTreeMap<(bool, &str), Group> = BTreeMap::new();
    for (id, coverage) in coverage(recording, frames) {
        let subject = Subject::of(recording, id);
        let opened = modules.get(&id);
        let has_all_there_is = opened.is_some_and(|opened| has_its_debug_file(subject, opened));
        if has_all_there_is || !lacks_symbols(subject.module.origin, &coverage, opened.is_some()) {
            continue;
        }
        let has_names = coverage.least > Detail::Nothing;
        let group = groups.entry((has_names, fix(subject, opened))).or_default();
        add_once(&mut group.names, subject.module.name().into());
        for reason in reasons(opened) {
            add_once(&mut group.reasons, reason);
        }
    }
    let mut notes = Vec::new();
    for ((has_names, fix), group) in groups {
        let lack = if has_names { "Source lines" } else { "Symbols" };
        let names = first_few(&group.names, ", ");
        let reasons = first_few(&group.reasons, "; ");
        let message = format!("{lack} are missing for {names}: {reasons}. {fix}");
        notes.push(BlindSpot::minor("missing_symbols", message));
    }
    notes
}

fn coverage(
    recording: &Recording,
    frames: impl IntoIterator<Item = FrameId>,
) -> BTreeMap<ModuleId, Coverage> {
    let mut modules = BTreeMap::new();
    for frame in frames {
        let Some(module) = recording.frames[frame.index()].module else {
            continue;
        };
        let symbols = recording.symbols.get(&frame);
        let detail = symbols.map_or(Detail::Nothing, |symbols| Detail::of(symbols));
        let coverage = modules.entry(module).or_insert(Coverage {
            first: detail,
            least: detail,
        });
        coverage.least = coverage.least.min(detail);
    }
    modules
}

fn has_its_debug_file(subject: Subject, opened: &Opened) -> bool {
    let reader = &opened.reader;
    if subject.image.is_some() {
        reader.files.pdb.is_some() && !reader.has_bad_pdb()
    } else {
        reader.files.has_debug_file()
    }
}

/// Whether the user would miss something: lines in their own code, and names in the system's.
fn lacks_symbols(origin: Origin, coverage: &Coverage, was_searched_for: bool) -> bool {
    match origin {
        Origin::Runtime => false,
        // Start-up code has lines or lacks them whatever the program's own code does.
        Origin::Program => match coverage.first {
            Detail::Nothing => true,
            Detail::Name => was_searched_for,
            Detail::Lines => false,
        },
        Origin::System => coverage.least == Detail::Nothing,
    }
}

fn reasons(opened: Option<&Opened>) -> Vec<String> {
    let Some(Opened {
        reader, troubles, ..
    }) = opened
    else {
        return vec!["none were recorded".into()];
    };
    let reason = match (&reader.files.pdb_name, &reader.files.binary) {
        (Some(name), _) if reader.has_bad_pdb() => format!("{name} is damaged"),
        _ if !troubles.is_empty() => return troubles.iter().map(ToString::to_string).collect(),
        (Some(name), _) => format!("{name} was not found"),
        (None, Some(_)) => "no debug information was found".into(),
        (None, None) => "the binary was not found".into(),
    };
    vec![reason]
}

fn fix(subject: Subject, opened: Option<&Opened>) -> &'static str {
    let is_windows = subject.image.is_some();
    let files = opened.map(|opened| &opened.reader.files);
    let has_no_pdb = files.is_some_and(|files| files.binary.is_some() && files.pdb_name.is_none());
    match (is_windows, subject.module.origin) {
        (_, Origin::System) if is_from_another_package_manager(subject) => {
            "If its makers publish debug files, give --symbols their folder."
        }
        (true, Origin::System) => {
            "For Windows' own files, set _NT_SYMBOL_PATH to \
             srv*https://msdl.microsoft.com/download/symbols."
        }
        (true, _) if has_no_pdb => {
            "Build with /Zi and link with /DEBUG, or with MinGW build with -g."
        }
        (true, _) => {
            "Give --symbols the folder that has this build's binary and PDB, or srv*CACHE*URL."
        }
        (false, Origin::System) => "Install the debug package, or set DEBUGINFOD_URLS.",
        (false, _) => {
            "Build with -g, give --symbols the folder that has the debug file, or set \
             DEBUGINFOD_URLS."
        }
    }
}

/// Such files are neither the user's to build, nor the system's to describe.
fn is_from_another_package_manager(subject: Subject) -> bool {
    let path = String::from_utf8_lossy(&subject.module.path).to_lowercase();
    if subject.image.is_some() {
        return Origin::is_in_a_package(&path);
    }
    path.starts_with('/') && !Origin::is_in_a_system_folder(Path::new(&path))
}

fn add_once(list: &mut Vec<String>, item: String) {
    if !list.contains(&item) {
        list.push(item);
    }
}

/// The first few items, and how many more there are.
fn first_few(items: &[String], separator: &str) -> String {
    let (shown, hidden) = items.split_at(items.len().min(LISTED));
    let shown = shown.join(separator);
    match hidden.len() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
