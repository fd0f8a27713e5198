//! Tells the user which modules lack symbols, why, and how to get them.

use crate::detail;
use crate::opened::Opened;
use recording::{BlindSpot, FrameId, ModuleId, Origin, Recording};
use std::collections::{BTreeMap, HashMap};

const CODE: &str = "missing_symbols";
/// A note names this many modules, and this many troubles.
const LISTED: usize = 3;

/// The first few items, and how many more there are.
fn list(items: &[String], separator: &str) -> String {
    let shown = items[..items.len().min(LISTED)].join(separator);
    match items.len().saturating_sub(LISTED) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

fn fix(recording: &Recording, id: ModuleId, opened: Option<&Opened>) -> &'static str {
    let files = opened.map(|opened| &opened.reader.files);
    let has_no_pdb = files.is_some_and(|files| files.binary.is_some() && files.pdb_name.is_none());
    let module = &recording.modules[id.index()];
    let is_windows = recording.pe_images.contains_key(&id);
    let path = String::from_utf8_lossy(&module.path).to_lowercase();
    let is_distributions = ["/usr/", "/lib", "/bin/", "/sbin/"]
        .iter()
        .any(|folder| path.starts_with(folder));
    // Another package manager's files are neither the user's to build, nor the system's to describe.
    let is_packaged = if is_windows {
        Origin::is_in_a_package(&path)
    } else {
        path.starts_with('/') && !is_distributions
    };
    match (is_windows, module.origin) {
        (_, Origin::System) if is_packaged => {
            "If its makers publish debug files, give --symbols their folder."
        }
        (true, Origin::System) => {
            "For Windows' own files, set _NT_SYMBOL_PATH to srv*https://msdl.microsoft.com/download/symbols."
        }
        (true, _) if has_no_pdb => {
            "Build with /Zi and link with /DEBUG, or with MinGW build with -g."
        }
        (true, _) => {
            "Give --symbols the folder that has this build's binary and PDB, or srv*CACHE*URL."
        }
        (false, Origin::System) => "Install the debug package, or set DEBUGINFOD_URLS.",
        (false, _) => {
            "Build with -g, give --symbols the folder that has the debug file, or set DEBUGINFOD_URLS."
        }
    }
}

fn why(opened: Option<&Opened>) -> Vec<String> {
    let Some(Opened {
        reader, troubles, ..
    }) = opened
    else {
        return vec!["none were recorded".into()];
    };
    vec![match (&reader.files.pdb_name, &reader.files.binary) {
        (Some(name), _) if reader.has_bad_pdb() => format!("{name} is damaged"),
        _ if !troubles.is_empty() => return troubles.clone(),
        (Some(name), _) => format!("{name} was not found"),
        (None, Some(_)) => "no debug information was found".into(),
        (None, None) => "the binary was not found".into(),
    }]
}

/// One note for each fix.
pub fn blind_spots(
    recording: &Recording,
    modules: &HashMap<ModuleId, Opened>,
    frames: impl IntoIterator<Item = FrameId>,
) -> Vec<BlindSpot> {
    // Of each module: the detail of its first frame, and the least of any.
    let mut details: BTreeMap<ModuleId, (u8, u8)> = BTreeMap::new();
    for frame in frames {
        let found = recording
            .symbols
            .get(&frame)
            .map_or(0, |symbols| detail(symbols));
        if let Some(module) = recording.frames[frame.index()].module {
            let (_, least) = details.entry(module).or_insert((found, found));
            *least = found.min(*least);
        }
    }
    let mut notes: BTreeMap<(bool, &str), [Vec<String>; 2]> = BTreeMap::new();
    for (id, (first, least)) in details {
        let (module, opened) = (&recording.modules[id.index()], modules.get(&id));
        let has_all_there_is = opened.is_some_and(|Opened { reader, .. }| {
            match recording.pe_images.contains_key(&id) {
                true => reader.files.pdb.is_some() && !reader.has_bad_pdb(),
                false => reader.files.has_debug_file(),
            }
        });
        let lacks = match module.origin {
            Origin::Runtime => false,
            // Start-up code has lines or lacks them whatever the program's own code does.
            Origin::Program => first == 0 || first == 1 && opened.is_some(),
            Origin::System => least == 0,
        };
        if lacks && !has_all_there_is {
            let [names, reasons] = notes
                .entry((least > 0, fix(recording, id, opened)))
                .or_default();
            for (list, items) in [(names, vec![module.name().into()]), (reasons, why(opened))] {
                let new = Vec::from_iter(items.into_iter().filter(|item| !list.contains(item)));
                list.extend(new);
            }
        }
    }
    let note = |((has_names, fix), [names, reasons]): ((bool, &str), [Vec<String>; 2])| {
        let lack = if has_names { "Source lines" } else { "Symbols" };
        let message = format!(
            "{lack} are missing for {}: {}. {fix}",
            list(&names, ", "),
            list(&reasons, "; ")
        );
        BlindSpot::minor(CODE, message)
    };
    notes.into_iter().map(note).collect()
}
