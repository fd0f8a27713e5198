//! The page: one file with the text report, the data, and the script from `web/` that shows it.
//!
//! `web/src/data.ts` describes the data. The script only adds up and draws what is computed here.

mod counters;
mod findings;
mod frames;
mod stacks;

use crate::report::Report;
use crate::safe::printable;
use crate::{text, wording};
use analysis::Note;
use analysis::lifetimes::{self, Lifetimes};
use quick_xml::escape::partial_escape;
use serde_json::{Value, json};
use std::io::{self, Write};

const SCRIPT: &str = include_str!(concat!(env!("OUT_DIR"), "/page.js"));
const STYLE: &str = include_str!(concat!(env!("OUT_DIR"), "/page.css"));
/// Nothing loads from anywhere, except news from the server that sent the page.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                      img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'";

/// Where a page's process is, if a server shows it as it runs.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Live {
    /// There is no such process.
    No,
    /// The page should ask for news.
    Running,
    /// It has ended, or is no longer tracked.
    Ended,
}

/// The page's data, as JSON that may stand inside a `script` element.
pub fn data(report: Report, live: Live) -> io::Result<String> {
    #[derive(serde::Serialize)]
    struct Data {
        #[serde(flatten)]
        summary: Value,
        #[serde(flatten)]
        stacks: stacks::Stacks,
    }
    let analysis = report.analysis;
    let shown = findings::shown(report);
    let mut described = Vec::new();
    for one in &shown {
        described.push(findings::describe(report, one)?);
    }
    let notes: Vec<_> = analysis
        .blind_spots
        .iter()
        .map(|one| note(report, one))
        .collect();
    let summary = json!({
        "headline": text::parts::headline(report)?,
        "verdict": wording::verdict(analysis.verdict),
        "findings": described,
        "unlisted": analysis.findings.len() + analysis.suspects.len() - shown.len(),
        "excused": text::parts::excused(report)?,
        "notes": notes,
        "redacted": analysis.blind_spots.iter().any(|note| note.code() == crate::redact::CODE),
        "counters": counters::describe(report),
        "duration": lifetimes::duration(report.recording),
        "range": analysis.range.as_ref().map(|slice| slice.asked),
        "kinds": Lifetimes::default().kinds().map(|(name, meaning, _)| (name, meaning)),
        "live": live,
    });
    let data = Data {
        summary,
        stacks: stacks::describe(report, &shown),
    };
    // Entities mean nothing in a script, and only JSON's own escape keeps a name from ending it.
    Ok(serde_json::to_string(&data)?.replace('<', "\\u003c"))
}

fn note(report: Report, note: &Note) -> Value {
    let message = printable(&wording::note(report.recording, note));
    json!({"message": message, "severe": note.is_severe()})
}

/// Writes the page.
pub fn write(report: Report, live: Live, out: impl Write) -> io::Result<()> {
    write_with(report, live, SCRIPT, out)
}

fn write_with(report: Report, live: Live, script: &str, mut out: impl Write) -> io::Result<()> {
    let mut plain = Vec::new();
    text::write(
        Report {
            all: false,
            ..report
        },
        None,
        false,
        &mut plain,
    )?;
    let plain = partial_escape(String::from_utf8_lossy(&plain));
    let title = partial_escape(text::parts::headline(report)?);
    write!(
        out,
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta name=\"color-scheme\" content=\"light dark\">\
         <meta name=\"referrer\" content=\"no-referrer\">\n\
         <link rel=\"icon\" href=\"data:,\"><title>{title}</title>\n\
         <style>{STYLE}</style></head>\n\
         <body><pre id=\"plain\">{plain}</pre>\n"
    )?;
    if script.is_empty() {
        let why = "This unbury was built without Node.js, so the page has no timeline, \
                   table or flame graph.";
        return writeln!(out, "<p>{why}</p></body></html>");
    }
    writeln!(
        out,
        "<script id=\"data\" type=\"application/json\">{}</script>",
        data(report, live)?
    )?;
    writeln!(out, "<script id=\"code\">{script}</script></body></html>")
}

#[cfg(test)]
mod tests {
    use super::*;
    use recording::{Entry, Identity, Recording};

    #[test]
    fn without_a_script_the_page_has_the_report_as_text() {
        let mut recording = Recording::default();
        let command = vec!["<img src=x>".into()];
        recording
            .apply(Entry::Process(Identity {
                command,
                ..Identity::default()
            }))
            .unwrap();
        let report = Report {
            recording: &recording,
            analysis: &analysis::analyse(&recording),
            all: false,
        };
        for script in ["", "run()"] {
            let mut page = Vec::new();
            write_with(report, Live::No, script, &mut page).unwrap();
            let page = String::from_utf8(page).unwrap();
            assert!(
                page.contains("\"plain\">Inconclusive: unbury could not check &lt;img src=x&gt;")
            );
            assert!(!page.contains("<img") && page.contains("<script") != script.is_empty());
        }
    }
}
