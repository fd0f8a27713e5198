//! Takes out what says who ran a program, where, and how: arguments, folders, hosts, data files and
//! source text.

use analysis::{Analysis, Finding, Identity, Note, Place, Root, Step};
use recording::{
    BlindSpot, Entry, Holder, Module, PeImage, Recording, ResourceUpdate, Scan, Source, Symbol,
    Update,
};

const SEPARATORS: [char; 2] = ['/', '\\'];
const CODE: &str = "redacted";
/// What every mapped file is called.
const MAPPED_FILE: &str = "a file";

fn file_name(path: &str) -> &str {
    path.rsplit(SEPARATORS).next().unwrap_or_default()
}

/// A library's file keeps the mark of that, or its frames would be blamed.
fn source_file(path: &mut String) {
    *path = format!(
        "{}{}",
        analysis::source_mark(path).unwrap_or_default(),
        file_name(path)
    );
}

/// A server may have replaced its first argument with a whole sentence.
fn program(first: &str) -> &str {
    let end = [": ", " -", " /"]
        .iter()
        .filter_map(|argument| first.find(argument))
        .min();
    let end = first
        .to_ascii_lowercase()
        .find(".exe")
        .filter(|_| first.contains('\\'))
        .map(|at| at + 4)
        .or(end);
    let name = file_name(&first[..end.unwrap_or(first.len())]);
    if name.to_ascii_lowercase().ends_with(".exe") {
        name
    } else {
        name.split(' ').next().unwrap_or_default()
    }
}

/// A counter log's instance may have spaces, and behind a colon, an id or another host's name.
fn instance(name: &str, hosts: &mut Vec<String>) -> String {
    match file_name(name)
        .rsplit_once(':')
        .filter(|(_, host)| host.parse::<u32>().is_err())
    {
        Some((name, host)) => {
            if hosts.iter().all(|known| known != host) {
                hosts.push(host.into());
            }
            format!(
                "{name}:host{}",
                hosts.iter().take_while(|known| *known != host).count() + 2
            )
        }
        None => file_name(name).into(),
    }
}

/// Clang names a lambda or an unnamed type after the path of its file.
fn function(name: &mut String) {
    if let Some((at, last)) = name
        .find(" at ")
        .zip(name.rfind(SEPARATORS))
        .filter(|(at, last)| at < last)
    {
        name.replace_range(at + " at ".len()..=last, "");
    }
}

/// A path may have spaces, so everything goes from the first word with a separator to the last.
fn sentence(text: &mut String) {
    if let Some((first, last)) = text.find(SEPARATORS).zip(text.rfind(SEPARATORS)) {
        let start = text[..first].rfind(' ').map_or(0, |space| space + 1);
        let end = text[last..]
            .find(' ')
            .map_or(text.len(), |space| last + space);
        text.replace_range(start..end, "[redacted]");
    }
}

fn place(place: &mut Place) {
    place.file.iter_mut().for_each(source_file);
    place
        .function
        .iter_mut()
        .chain(&mut place.short)
        .for_each(function);
}

fn step(step: &mut Step) {
    match step {
        Step::Root(Root::MappedFile(name)) => *name = MAPPED_FILE.into(),
        // A thread may be named after its script.
        Step::Root(Root::Stack(thread) | Root::ThreadLocal(thread)) => {
            *thread = file_name(thread).into()
        }
        Step::Root(Root::Global(name) | Root::OlderBlock(Some(name))) => function(name),
        Step::Blocks { identity, .. } | Step::Link(identity) => {
            if let Some(Identity::Class(name) | Identity::Maker(name)) = identity {
                function(name);
            }
        }
        Step::Root(Root::OlderBlock(None) | Root::Mapping(_) | Root::Kernel | Root::Runtime)
        | Step::Skipped(_) => {}
    }
}

fn finding(redacted: &mut Finding) {
    let creator = redacted
        .heap
        .as_mut()
        .and_then(|heap| heap.creator.as_mut());
    redacted
        .trace
        .places
        .iter_mut()
        .chain(creator)
        .for_each(place);
    redacted.held_by.iter_mut().for_each(step);
    redacted.members.iter_mut().for_each(finding);
}

fn module(module: &mut Module) {
    module.path = module.name().as_bytes().to_vec();
}

fn image(image: &mut PeImage) {
    if let Some(pdb) = &mut image.pdb {
        *pdb = file_name(pdb).into();
    }
}

fn symbol(symbol: &mut Symbol) {
    symbol.file.iter_mut().for_each(source_file);
    symbol
        .name
        .iter_mut()
        .chain(&mut symbol.mangled)
        .for_each(function);
}

fn scan(scan: &mut Scan) {
    for holding in &mut scan.holdings {
        if let Holder::Mapping(name, _) = &mut holding.holder
            && !name.is_empty()
        {
            *name = MAPPED_FILE.into();
        }
    }
}

fn notice() -> BlindSpot {
    BlindSpot::minor(
        CODE,
        "Arguments, user and host names, folders and source text were removed.",
    )
}

/// The notes that a recorder or an importer wrote, which are stored as sentences.
fn recorded<'a>(
    stored: &'a mut [BlindSpot],
    notes: &'a mut [Note],
) -> impl Iterator<Item = &'a mut String> {
    let copied = notes.iter_mut().filter_map(|note| {
        if let Note::Recorded(spot) = note {
            Some(spot)
        } else {
            None
        }
    });
    stored
        .iter_mut()
        .chain(copied)
        .map(|spot| &mut spot.message)
}

/// What a redacted file gets in place of one entry of a live process's `recording`. Such a file is fit to
/// share at every moment, also if its recorder is killed.
pub fn redact_entry(recording: &Recording, mut entry: Entry) -> Vec<Entry> {
    match &mut entry {
        Entry::Host(_) => return Vec::new(),
        Entry::SourceLine(file, line, text) => {
            source_file(file);
            return vec![Entry::LineMark(
                file.clone(),
                *line,
                Recording::mark_of(text),
            )];
        }
        Entry::Module(own) => module(own),
        Entry::PeImage(_, own) => image(own),
        Entry::Symbols(_, symbols) => symbols.iter_mut().for_each(symbol),
        Entry::Update(_, Update::Scan(own) | Update::Resource(_, ResourceUpdate::Scan(own))) => {
            scan(own)
        }
        Entry::BlindSpot(spot) => {
            // A message calls a process by its title, which may be a whole sentence.
            for title in recording
                .processes
                .iter()
                .filter_map(|process| process.identity.command.first())
            {
                if !file_name(title).is_empty() {
                    spot.message = spot.message.replace(file_name(title), program(title));
                }
            }
            sentence(&mut spot.message);
        }
        Entry::Process(identity) => {
            identity.command =
                Vec::from_iter(identity.command.first().map(|first| program(first).into()));
            return vec![entry, Entry::BlindSpot(notice())];
        }
        Entry::Frames(_)
        | Entry::Nodes(_)
        | Entry::Update(..)
        | Entry::Unlisted(_)
        | Entry::LineMark(..)
        | Entry::Packages(..) => {}
    }
    vec![entry]
}

/// Redacts a recording and its analysis. The findings and their ids stay the same.
pub fn redact(recording: &mut Recording, analysis: &mut Analysis) {
    for ((mut file, line), text) in std::mem::take(&mut recording.source_lines) {
        source_file(&mut file);
        recording
            .line_marks
            .insert((file, line), Recording::mark_of(&text));
    }
    recording.host = None;
    recording.modules.iter_mut().for_each(module);
    recording.pe_images.values_mut().for_each(image);
    recording.symbols.values_mut().flatten().for_each(symbol);
    let mut hosts = Vec::new();
    for process in &mut recording.processes {
        let command = &mut process.identity.command;
        command.truncate(1);
        for first in command {
            let (old, is_logged) = (
                first.clone(),
                process.source == Source::Counters && process.end.is_none(),
            );
            *first = if is_logged {
                instance(first, &mut hosts)
            } else {
                program(first).into()
            };
            let messages = recorded(&mut recording.blind_spots, &mut analysis.blind_spots);
            for text in messages.filter(|_| file_name(&old) != first) {
                *text = text.replace(file_name(&old), first);
            }
        }
        for profile in process.profiles_mut() {
            profile
                .scan
                .iter_mut()
                .chain(&mut profile.earlier_scan)
                .for_each(scan);
        }
    }
    for rule in &mut analysis.gate.suppressions {
        rule.file = file_name(&rule.file).into();
        sentence(&mut rule.name);
    }
    let excused = analysis
        .gate
        .excused
        .iter_mut()
        .map(|excused| &mut excused.finding);
    analysis
        .findings
        .iter_mut()
        .chain(&mut analysis.suspects)
        .chain(excused)
        .for_each(finding);
    let outstanding = analysis
        .summaries
        .iter_mut()
        .flat_map(|summary| &mut summary.outstanding);
    outstanding
        .flat_map(|(_, trace)| &mut trace.places)
        .for_each(place);
    recorded(&mut recording.blind_spots, &mut analysis.blind_spots).for_each(sentence);
    if recording.blind_spots.iter().all(|spot| spot.code != CODE) {
        recording.blind_spots.push(notice());
    }
    if analysis.blind_spots.iter().all(|note| note.code() != CODE) {
        analysis.blind_spots.push(Note::Recorded(notice()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(change: fn(&mut String), text: &str) -> String {
        let mut text = text.into();
        change(&mut text);
        text
    }

    #[test]
    fn folders_go_even_with_spaces() {
        let titles = [
            r"C:\Users\Ann Lee\my app.exe",
            "postgres: ann db 10.0.0.7",
            "/opt/ann/tool --key /a/b",
        ];
        assert_eq!(titles.map(program), ["my app.exe", "postgres", "tool"]);
        let hosts = &mut Vec::new();
        let instances = ["my app:41", "a:db7", "b:web", "c:db7"].map(|name| instance(name, hosts));
        assert_eq!(instances, ["my app:41", "a:host2", "b:host3", "c:host2"]);
        assert_eq!(
            after(sentence, r"No C:\Users\Ann Lee\a.pdb here."),
            "No [redacted] here."
        );
        assert_eq!(
            after(function, "f<(lambda at /home/ann/a.cpp:3:4)>"),
            "f<(lambda at a.cpp:3:4)>"
        );
        assert_eq!(after(function, "operator/(A, B)"), "operator/(A, B)");
        assert_eq!(
            after(source_file, "/home/ann/gcc/include/c++/12/vector"),
            "/include/c++/vector"
        );
    }
}
