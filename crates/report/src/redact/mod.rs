//! Takes out what says who ran a program, where, and how: arguments, folders, hosts, data files and
//! source text.

mod names;

use analysis::{Analysis, Finding, Identity, Note, Place, Root, Step};
use names::{file_name, function, instance, program, sentence, source_file};
use recording::{
    BlindSpot, Entry, Holder, Module, PeImage, Recording, ResourceUpdate, Scan, Source, Symbol,
    Update,
};

/// The code of the note that says so.
pub const CODE: &str = "redacted";
/// What every mapped file is called.
const MAPPED_FILE: &str = "a file";

/// Redacts a recording and its analysis. The findings and their ids stay the same.
pub fn redact(recording: &mut Recording, analysis: &mut Analysis) {
    tables(recording);
    commands(recording, analysis);
    results(analysis);
    for message in recorded_messages(&mut recording.blind_spots, &mut analysis.blind_spots) {
        sentence(message);
    }
    if recording.blind_spots.iter().all(|spot| spot.code != CODE) {
        recording.blind_spots.push(notice());
    }
    if analysis.blind_spots.iter().all(|note| note.code() != CODE) {
        analysis.blind_spots.push(Note::Recorded(notice()));
    }
}

/// What a redacted file gets in place of one entry of a live process's `recording`. Such a file is
/// fit to share at every moment, also if its recorder is killed.
pub fn redact_entry(recording: &Recording, mut entry: Entry) -> Vec<Entry> {
    match &mut entry {
        Entry::Host(_) => return Vec::new(),
        Entry::SourceLine(file, line, text) => {
            source_file(file);
            let mark = Recording::mark_of(text);
            return vec![Entry::LineMark(file.clone(), *line, mark)];
        }
        Entry::Module(own) => module(own),
        Entry::PeImage(_, own) => image(own),
        Entry::Symbols(_, own) => symbols(own),
        Entry::Update(_, Update::Scan(own) | Update::Resource(_, ResourceUpdate::Scan(own))) => {
            scan(own)
        }
        Entry::BlindSpot(spot) => {
            // A message calls a process by its title, which may be a whole sentence.
            for process in &recording.processes {
                if let Some(title) = process.identity.command.first()
                    && !file_name(title).is_empty()
                {
                    spot.message = spot.message.replace(file_name(title), program(title));
                }
            }
            sentence(&mut spot.message);
        }
        Entry::Process(identity) => {
            let name = identity.command.first().map(|title| program(title).into());
            identity.command = Vec::from_iter(name);
            return vec![entry, Entry::BlindSpot(notice())];
        }
        // No wildcard here, so that a new kind of entry must be thought about.
        Entry::Frames(_)
        | Entry::Nodes(_)
        | Entry::Update(..)
        | Entry::Unlisted(_)
        | Entry::LineMark(..)
        | Entry::Packages(..) => {}
    }
    vec![entry]
}

fn notice() -> BlindSpot {
    let message = "Arguments, user and host names, folders and source text were removed.";
    BlindSpot::minor(CODE, message)
}

/// The notes that a recorder or an importer wrote, which are stored as sentences.
fn recorded_messages<'a>(
    stored: &'a mut [BlindSpot],
    notes: &'a mut [Note],
) -> impl Iterator<Item = &'a mut String> {
    let copied = notes.iter_mut().filter_map(|note| match note {
        Note::Recorded(spot) => Some(spot),
        _ => None,
    });
    stored
        .iter_mut()
        .chain(copied)
        .map(|spot| &mut spot.message)
}

/// All of a recording but its commands and messages.
fn tables(recording: &mut Recording) {
    recording.host = None;
    // The mark of a line's text is part of a finding's id.
    for ((mut file, line), text) in std::mem::take(&mut recording.source_lines) {
        source_file(&mut file);
        recording
            .line_marks
            .insert((file, line), Recording::mark_of(&text));
    }
    for own in &mut recording.modules {
        module(own);
    }
    for own in recording.pe_images.values_mut() {
        image(own);
    }
    for own in recording.symbols.values_mut() {
        symbols(own);
    }
    for profile in recording
        .processes
        .iter_mut()
        .flat_map(|process| process.profiles_mut())
    {
        for own in profile.scan.iter_mut().chain(&mut profile.earlier_scan) {
            scan(own);
        }
    }
}

/// Leaves each process its program's name, also where a message names it.
fn commands(recording: &mut Recording, analysis: &mut Analysis) {
    let mut hosts = Vec::new();
    for process in &mut recording.processes {
        let is_from_a_log = process.source == Source::Counters && process.end.is_none();
        let command = &mut process.identity.command;
        let Some(title) = command.first().cloned() else {
            continue;
        };
        let name = if is_from_a_log {
            instance(&title, &mut hosts)
        } else {
            program(&title).into()
        };
        if file_name(&title) != name {
            for text in recorded_messages(&mut recording.blind_spots, &mut analysis.blind_spots) {
                *text = text.replace(file_name(&title), &name);
            }
        }
        *command = vec![name];
    }
}

/// All of an analysis but its notes.
fn results(analysis: &mut Analysis) {
    for rule in &mut analysis.gate.suppressions {
        rule.file = file_name(&rule.file).into();
        sentence(&mut rule.name);
    }
    let excused = analysis
        .gate
        .excused
        .iter_mut()
        .map(|excused| &mut excused.finding);
    for own in analysis
        .findings
        .iter_mut()
        .chain(&mut analysis.suspects)
        .chain(excused)
    {
        finding(own);
    }
    for summary in &mut analysis.summaries {
        for (_, trace) in &mut summary.outstanding {
            places(&mut trace.places);
        }
    }
}

fn module(module: &mut Module) {
    module.path = module.name().as_bytes().to_vec();
}

fn image(image: &mut PeImage) {
    if let Some(pdb) = &mut image.pdb {
        *pdb = file_name(pdb).into();
    }
}

fn symbols(symbols: &mut [Symbol]) {
    for symbol in symbols {
        if let Some(file) = &mut symbol.file {
            source_file(file);
        }
        for name in symbol.name.iter_mut().chain(&mut symbol.mangled) {
            function(name);
        }
    }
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

fn finding(redacted: &mut Finding) {
    places(&mut redacted.trace.places);
    if let Some(heap) = &mut redacted.heap {
        places(heap.creator.as_mut_slice());
    }
    for own in &mut redacted.held_by {
        step(own);
    }
    for member in &mut redacted.members {
        finding(member);
    }
}

fn places(places: &mut [Place]) {
    for place in places {
        if let Some(file) = &mut place.file {
            source_file(file);
        }
        for name in place.function.iter_mut().chain(&mut place.short) {
            function(name);
        }
    }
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
