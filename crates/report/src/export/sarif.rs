//! SARIF 2.1.0, for code scanning. A leak is an error at its blamed line, a minor one a warning,
//! and a suspect a note.

use super::{Context, doubt, end_time, excuse, summary, uri};
use crate::report::Report;
use crate::safe::printable;
use crate::wording::{self, places};
use analysis::{Finding, Note, Place};
use recording::Process;
use serde_json::{Value, json};
use std::io::{self, Write};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// Writes one run.
pub fn write(report: Report, context: Context, mut out: impl Write) -> io::Result<()> {
    let driver = json!({"name": "unbury", "version": env!("CARGO_PKG_VERSION"), "rules": rules()});
    let run = json!({
        "tool": {"driver": driver},
        "invocations": [invocation(report, context)],
        "results": results(report, context),
        "properties": {"verdict": wording::verdict(report.analysis.verdict)},
    });
    let document = json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]});
    serde_json::to_writer_pretty(&mut out, &document)?;
    writeln!(out)
}

fn rules() -> [Value; 3] {
    [
        rule(
            "lost",
            "Lost memory",
            "Nothing refers to these any more, so they can never be released. Release them, or \
             give them an owner.",
        ),
        rule(
            "growing",
            "Steady growth",
            "These pile up while the program works. Release old ones, or put a bound on what \
             holds them.",
        ),
        rule(
            "inconclusive",
            "Leaks could not be ruled out",
            "unbury could not see enough of the program. The message has the cause and the fix.",
        ),
    ]
}

fn rule(id: &str, title: &str, help: &str) -> Value {
    json!({
        "id": id,
        "shortDescription": {"text": title},
        "fullDescription": {"text": help},
        "help": {"text": help},
    })
}

fn results(report: Report, context: Context) -> Vec<Value> {
    let analysis = report.analysis;
    let (serious, minor) = analysis.serious_and_minor();
    let mut results = Vec::new();
    for finding in serious {
        results.push(result(report, context, finding, "error", ""));
    }
    for finding in minor {
        results.push(result(report, context, finding, "warning", "Minor: "));
    }
    // Many readers look at the results alone, and would take an empty list for a pass.
    if let Some(why) = doubt(report) {
        results.push(json!({
            "ruleId": "inconclusive",
            "level": "error",
            "message": message(&format!("Inconclusive: {why}")),
            "locations": [location(None, report.recording.main_process(), context)],
        }));
    }
    for excused in &analysis.gate.excused {
        let mut result = result(report, context, &excused.finding, "note", "");
        let justification = excuse(excused.reason);
        result["suppressions"] = json!([{"kind": "external", "justification": justification}]);
        results.push(result);
    }
    for suspect in &analysis.suspects {
        results.push(result(report, context, suspect, "note", "Suspect: "));
    }
    results
}

fn result(report: Report, context: Context, finding: &Finding, level: &str, lead: &str) -> Value {
    let process = report.process_of(finding);
    let mut text = format!(
        "{lead}{}. {}",
        summary(report, finding),
        wording::why(report, finding)
    );
    if let Some(path) = wording::path(finding, " → ") {
        text += &format!(" Held by: {path}.");
    }
    let mut result = json!({
        "ruleId": wording::kind(finding.kind),
        "level": level,
        "message": message(&text),
        "locations": [location(finding.trace.blame(), Some(process), context)],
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
    let frame = |place| json!({"location": location(Some(place), Some(process), context)});
    let frames: Vec<_> = finding.trace.places.iter().map(frame).collect();
    if !frames.is_empty() {
        result["stacks"] = json!([{"message": message("Allocated here"), "frames": frames}]);
    }
    result
}

/// In a message, `{0}` would be a placeholder and `[a](b)` a link.
fn message(text: &str) -> Value {
    json!({"text": printable(text).replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}

/// GitHub refuses a result without a file, so code without source is placed in its binary.
fn location(place: Option<&Place>, process: Option<&Process>, context: Context) -> Value {
    let file = place.and_then(|place| place.file.as_deref().or(place.module.as_deref()));
    let file = file.or(process.map(Process::name)).unwrap_or("unknown");
    let artifact = uri::artifact(file, context.root);
    let mut location = json!({"physicalLocation": {"artifactLocation": artifact}});
    let Some(place) = place else {
        return location;
    };
    if let (Some(_), Some(line @ 1..)) = (&place.file, place.line) {
        location["physicalLocation"]["region"] = json!({"startLine": line});
    }
    location["logicalLocations"] = json!([{
        "name": place.label(),
        "fullyQualifiedName": places::full_name(place),
        "kind": "function",
    }]);
    location
}

fn invocation(report: Report, context: Context) -> Value {
    let notes = report.analysis.blind_spots.iter();
    let notifications: Vec<_> = notes.map(|note| notification(report, note)).collect();
    let mut invocation = json!({
        "executionSuccessful": doubt(report).is_none(),
        "toolExecutionNotifications": notifications,
    });
    if let Some(host) = context.host {
        invocation["machine"] = host.into();
    }
    if let Some(time) = end_time(report) {
        invocation["endTimeUtc"] = format!("{time:.3}").into();
    }
    invocation
}

fn notification(report: Report, note: &Note) -> Value {
    json!({
        "descriptor": {"id": note.code()},
        "level": if note.is_severe() { "error" } else { "note" },
        "message": message(&wording::note(report.recording, note)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_neither_a_placeholder_nor_a_link() {
        assert_eq!(message("{0} [a](http://b)")["text"], "{{0}} [a] (http://b)");
    }
}
