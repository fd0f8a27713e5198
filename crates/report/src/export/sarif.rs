//! SARIF 2.1.0, for code scanning. A leak is an error at its blamed line, a minor one a warning, and a
//! suspect a note.

use super::{Context, doubt, excuse, kind, summary, time, verdict};
use crate::{Report, printable};
use analysis::gate::Excused;
use analysis::{Finding, Place};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use recording::Process;
use serde_json::{Value, json};
use std::io::{self, Write};
use std::path::Path;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'~');
/// Each rule's id, its title and its help.
const RULES: [(&str, &str, &str); 3] = [
    (
        "lost",
        "Lost memory",
        "Nothing refers to these any more, so they can never be released. Release them, or give them an owner.",
    ),
    (
        "growing",
        "Steady growth",
        "These pile up while the program works. Release old ones, or put a bound on what holds them.",
    ),
    (
        "inconclusive",
        "Leaks could not be ruled out",
        "unbury could not see enough of the program. The message has the cause and the fix.",
    ),
];

/// In a message, `{0}` would be a placeholder and `[a](b)` a link.
fn message(text: &str) -> Value {
    json!({"text": printable(text).replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}

/// A path of either system, with forward slashes and without the `..` that a build folder leaves.
fn normal(path: &str) -> String {
    let is_windows = path.starts_with("\\\\") || has_drive(path) || !path.starts_with('/');
    let mut parts: Vec<&str> = Vec::new();
    for part in path
        .split(|c| c == '/' || c == '\\' && is_windows)
        .filter(|part| *part != ".")
    {
        match parts.last() {
            Some(last) if part == ".." && !["", ".."].contains(last) && !has_drive(last) => {
                drop(parts.pop())
            }
            Some(last) if part.is_empty() && !last.is_empty() => {}
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':'] | [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic())
}

/// Code scanning finds a file by its path in the repository, so one under `root` is named from there.
fn artifact(path: &str, root: Option<&Path>) -> Value {
    let (path, root) = (
        normal(path),
        root.map(|root| normal(&root.to_string_lossy())),
    );
    let encoded = |path| utf8_percent_encode(path, ESCAPED).to_string();
    let inside = root.as_deref().and_then(|root| {
        let (start, rest) = path.split_at_checked(root.len())?;
        // Microsoft's tools may write a path in lower case.
        rest.strip_prefix('/')
            .filter(|_| start == root || has_drive(root) && start.eq_ignore_ascii_case(root))
    });
    match inside {
        Some(relative) => json!({"uri": encoded(relative), "uriBaseId": "%SRCROOT%"}),
        None if has_drive(&path) => {
            json!({"uri": format!("file:///{}{}", &path[..2], encoded(&path[2..]))})
        }
        None if path.starts_with('/') => json!({"uri": format!("file://{}", encoded(&path))}),
        None => json!({"uri": encoded(&path)}),
    }
}

/// GitHub refuses a result without a file, so code without source is placed in its binary.
fn location(place: Option<&Place>, process: Option<&Process>, context: Context) -> Value {
    let file = place.and_then(|place| place.file.as_deref().or(place.module.as_deref()));
    let file = file.unwrap_or(process.map_or("unknown", Process::name));
    let mut location =
        json!({"physicalLocation": {"artifactLocation": artifact(file, context.root)}});
    let Some(place) = place else { return location };
    if let Some(line) = place.line.filter(|line| *line > 0 && place.file.is_some()) {
        location["physicalLocation"]["region"] = json!({"startLine": line});
    }
    let name = place.function.clone().unwrap_or_else(|| place.label());
    location["logicalLocations"] =
        json!([{"name": place.label(), "fullyQualifiedName": name, "kind": "function"}]);
    location
}

fn result(report: Report, context: Context, finding: &Finding, level: &str, lead: &str) -> Value {
    let process = &report.recording.processes[finding.process];
    let at = |place| location(place, Some(process), context);
    let mut text = format!(
        "{lead}{}. {}",
        summary(report, finding),
        report.why(finding)
    );
    if !finding.held_by.is_empty() {
        text += &format!(
            " Held by: {}.",
            crate::wording::held_by(finding).join(" → ")
        );
    }
    let mut result = json!({
        "ruleId": kind(finding.kind),
        "level": level,
        "message": message(&text),
        "locations": [at(finding.trace.blame())],
        "partialFingerprints": {"unbury/v1": finding.id},
        "properties": {
            "id": finding.id,
            "program": process.name(),
            "pid": process.pid(),
            "resource": finding.resource_name(),
            "bytes": finding.bytes(),
            "blocks": report.blocks(finding),
            "bytes_per_second": finding.bytes_per_second,
            "seconds_to_limit": finding.seconds_to_limit,
        },
    });
    if !finding.trace.places.is_empty() {
        let frames = finding
            .trace
            .places
            .iter()
            .map(|place| json!({"location": at(Some(place))}));
        result["stacks"] =
            json!([{"message": message("Allocated here"), "frames": Vec::from_iter(frames)}]);
    }
    result
}

fn invocation(report: Report, context: Context) -> Value {
    let notifications = report.analysis.blind_spots.iter().map(|spot| {
        let level = if spot.is_severe() { "error" } else { "note" };
        json!({"descriptor": {"id": spot.code()}, "level": level, "message": message(&report.note(spot))})
    });
    let mut invocation = json!({
        "executionSuccessful": doubt(report).is_none(),
        "toolExecutionNotifications": Vec::from_iter(notifications),
    });
    if let Some(host) = context.host {
        invocation["machine"] = host.into();
    }
    let time = report.recording.main_process().and_then(time);
    if let Some(time) = time.and_then(|time| Timestamp::from_nanosecond(time.into()).ok()) {
        invocation["endTimeUtc"] = format!("{time:.3}").into();
    }
    invocation
}

/// Writes one run.
pub fn write(report: Report, context: Context, mut out: impl Write) -> io::Result<()> {
    let analysis = report.analysis;
    let rules = RULES.map(|(id, title, help)| {
        json!({"id": id, "shortDescription": {"text": title}, "fullDescription": {"text": help}, "help": {"text": help}})
    });
    // Many readers look at the results alone, and would take an empty list for a pass.
    let inconclusive = doubt(report).map(|why| {
        json!({
            "ruleId": "inconclusive",
            "level": "error",
            "message": message(&format!("Inconclusive: {why}")),
            "locations": [location(None, report.recording.main_process(), context)],
        })
    });
    let (serious, minor) = analysis.serious_and_minor();
    let results = (serious
        .iter()
        .map(|finding| result(report, context, finding, "error", "")))
    .chain(
        minor
            .iter()
            .map(|finding| result(report, context, finding, "warning", "Minor: ")),
    )
    .chain(inconclusive)
    .chain(
        analysis
            .gate
            .excused
            .iter()
            .map(|Excused { finding, reason }| {
                let mut result = result(report, context, finding, "note", "");
                result["suppressions"] =
                    json!([{"kind": "external", "justification": excuse(*reason)}]);
                result
            }),
    )
    .chain(
        analysis
            .suspects
            .iter()
            .map(|suspect| result(report, context, suspect, "note", "Suspect: ")),
    );
    let run = json!({
        "tool": {"driver": {"name": "unbury", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "invocations": [invocation(report, context)],
        "results": Vec::from_iter(results),
        "properties": {"verdict": verdict(analysis.verdict)},
    });
    serde_json::to_writer_pretty(
        &mut out,
        &json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}),
    )?;
    writeln!(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_of_both_systems_become_uris() {
        let uri = |path, root: &str| {
            artifact(path, Some(root.as_ref()))["uri"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        assert_eq!(
            uri("/src/app/build/../lib//a b#.c", "/src/app"),
            "lib/a%20b%23.c"
        );
        assert_eq!(uri("/src/apple/a.c", "/src/app"), "file:///src/apple/a.c");
        assert_eq!(uri(r"c:\src\app\é.cpp", r"C:\Src\App"), "%C3%A9.cpp");
        assert_eq!(uri(r"D:\a\b.cpp", "/src"), "file:///D:/a/b.cpp");
        assert_eq!(
            uri(r"\\build\share\b.cpp", "/src"),
            "file:////build/share/b.cpp"
        );
        assert_eq!(uri("./../javascript:x.c", "/src"), "../javascript%3Ax.c");
    }

    #[test]
    fn a_name_is_neither_a_placeholder_nor_a_link() {
        assert_eq!(message("{0} [a](http://b)")["text"], "{{0}} [a] (http://b)");
    }
}
