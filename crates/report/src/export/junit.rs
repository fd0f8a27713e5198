//! JUnit's XML, for a build's test report. A leak is a failure, and a severe blind spot an error.

use super::{Context, culprit, doubt, end_time, excuse, summary};
use crate::report::Report;
use crate::safe::in_xml;
use crate::text::parts;
use crate::units::seconds;
use crate::wording;
use analysis::Finding;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use recording::Process;
use rustc_hash::FxHashSet;
use std::io::{self, Write};

const NO_LEAKS: &str = "no leaks";

struct Case<'a> {
    process: Option<&'a Process>,
    name: String,
    /// `None` if it passed.
    outcome: Option<Outcome>,
}

struct Outcome {
    status: Status,
    kind: &'static str,
    message: String,
    details: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Failure,
    Error,
    Skipped,
}

type Attributes = Vec<(&'static str, String)>;

/// Writes one suite.
pub fn write(report: Report, context: Context, mut out: impl Write) -> io::Result<()> {
    let cases = cases(report)?;
    let duration = report.recording.main_process().map_or(0, Process::duration);
    let totals: Attributes = vec![
        ("name", "unbury".into()),
        ("tests", cases.len().to_string()),
        ("failures", count(&cases, Status::Failure)),
        ("errors", count(&cases, Status::Error)),
        ("time", format!("{:.3}", seconds(duration))),
    ];
    let mut suite = totals.clone();
    suite.push(("skipped", count(&cases, Status::Skipped)));
    if let Some(host) = context.host {
        suite.push(("hostname", in_xml(host)));
    }
    if let Some(time) = end_time(report) {
        suite.push(("timestamp", time.strftime("%Y-%m-%dT%H:%M:%S").to_string()));
    }

    let mut xml = Writer::new_with_indent(&mut out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let all_suites = xml
        .create_element("testsuites")
        .with_attributes(borrowed(&totals));
    all_suites.write_inner_content(|xml| {
        let suite = xml
            .create_element("testsuite")
            .with_attributes(borrowed(&suite));
        suite.write_inner_content(|xml| write_suite(xml, report, &cases))?;
        Ok(())
    })?;
    writeln!(out)
}

fn borrowed(attributes: &Attributes) -> impl Iterator<Item = (&str, &str)> {
    attributes
        .iter()
        .map(|(name, value)| (*name, value.as_str()))
}

fn count(cases: &[Case], status: Status) -> String {
    let outcomes = cases.iter().filter_map(|case| case.outcome.as_ref());
    outcomes
        .filter(|outcome| outcome.status == status)
        .count()
        .to_string()
}

fn cases(report: Report) -> io::Result<Vec<Case>> {
    let analysis = report.analysis;
    let mut cases = Vec::new();
    for finding in &analysis.findings {
        cases.push(judged(report, finding, Status::Failure, "")?);
    }
    for suspect in &analysis.suspects {
        cases.push(judged(report, suspect, Status::Skipped, "Suspect: ")?);
    }
    for excused in &analysis.gate.excused {
        let lead = format!("{}: ", excuse(excused.reason));
        cases.push(judged(report, &excused.finding, Status::Skipped, &lead)?);
    }

    if let Some(details) = doubt(report) {
        let outcome = Outcome {
            status: Status::Error,
            kind: "inconclusive",
            message: format!("Inconclusive: {details}"),
            details,
        };
        let process = report.recording.main_process();
        cases.push(Case {
            process,
            name: NO_LEAKS.into(),
            outcome: Some(outcome),
        });
        return Ok(cases);
    }
    let parts = analysis.findings.iter().flat_map(Finding::by_process);
    let leaking: FxHashSet<_> = parts.map(|part| part.process).collect();
    for (process, summary) in report.processes() {
        if !leaking.contains(&summary.process) {
            cases.push(Case {
                process: Some(process),
                name: NO_LEAKS.into(),
                outcome: None,
            });
        }
    }
    Ok(cases)
}

fn judged<'a>(
    report: Report<'a>,
    finding: &Finding,
    status: Status,
    lead: &str,
) -> io::Result<Case<'a>> {
    Ok(Case {
        process: Some(report.process_of(finding)),
        // The name holds no figure and no line, so that a build's history follows one leak.
        name: format!("{} [{}]", culprit(finding), finding.id),
        outcome: Some(Outcome {
            status,
            kind: wording::kind(finding.kind),
            message: format!("{lead}{}", summary(report, finding)),
            details: parts::finding(report, finding)?,
        }),
    })
}

fn write_suite(xml: &mut Writer<impl Write>, report: Report, cases: &[Case]) -> io::Result<()> {
    for case in cases {
        write_case(xml, case)?;
    }
    let mut notes = String::new();
    for note in &report.analysis.blind_spots {
        notes += &in_xml(&wording::note(report.recording, note));
        notes.push('\n');
    }
    xml.create_element("system-err")
        .write_text_content(BytesText::new(&notes))?;
    Ok(())
}

fn write_case(xml: &mut Writer<impl Write>, case: &Case) -> io::Result<()> {
    let class = in_xml(case.process.map_or("unbury", Process::name));
    let name = in_xml(&case.name);
    let element = xml
        .create_element("testcase")
        .with_attributes([("classname", &*class), ("name", &name)]);
    match &case.outcome {
        None => element.write_empty()?,
        Some(outcome) => element.write_inner_content(|xml| write_outcome(xml, outcome))?,
    };
    Ok(())
}

fn write_outcome(xml: &mut Writer<impl Write>, outcome: &Outcome) -> io::Result<()> {
    let (tag, kind) = match outcome.status {
        Status::Failure => ("failure", Some(outcome.kind)),
        Status::Error => ("error", Some(outcome.kind)),
        Status::Skipped => ("skipped", None),
    };
    let lines: Vec<_> = outcome.details.split('\n').map(in_xml).collect();
    xml.create_element(tag)
        .with_attribute(("message", &*in_xml(&outcome.message)))
        .with_attributes(kind.map(|kind| ("type", kind)))
        .write_text_content(BytesText::new(&lines.join("\n")))?;
    Ok(())
}
