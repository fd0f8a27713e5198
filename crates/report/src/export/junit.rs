//! JUnit's XML, for a build's test report. A leak is a failure, and a severe blind spot an error.

use super::{Context, culprit, doubt, excuse, kind, summary, time};
use crate::Report;
use crate::safe::in_xml;
use crate::text::parts;
use analysis::Finding;
use jiff::Timestamp;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use recording::Process;
use std::io::{self, Write};

struct Case<'a> {
    process: Option<&'a Process>,
    name: String,
    /// `None` if it passed.
    outcome: Option<Outcome>,
}

struct Outcome {
    element: &'static str,
    kind: &'static str,
    message: String,
    details: String,
}

fn legal_lines(text: &str) -> String {
    Vec::from_iter(text.split('\n').map(in_xml)).join("\n")
}

/// The name holds no figure and no line, so that a build's history follows one leak.
fn judged<'a>(
    report: Report<'a>,
    finding: &Finding,
    element: &'static str,
    lead: &str,
) -> io::Result<Case<'a>> {
    let (message, details) = (
        format!("{lead}{}", summary(report, finding)),
        parts::finding(report, finding)?,
    );
    Ok(Case {
        process: Some(&report.recording.processes[finding.process]),
        name: format!("{} [{}]", culprit(finding), finding.id),
        outcome: Some(Outcome {
            element,
            kind: kind(finding.kind),
            message,
            details,
        }),
    })
}

fn cases(report: Report) -> io::Result<Vec<Case>> {
    let (findings, suspects) = (&report.analysis.findings, &report.analysis.suspects);
    let mut cases: Vec<_> = (findings
        .iter()
        .map(|finding| judged(report, finding, "failure", "")))
    .chain(
        suspects
            .iter()
            .map(|suspect| judged(report, suspect, "skipped", "Suspect: ")),
    )
    .chain(report.analysis.gate.excused.iter().map(|one| {
        judged(
            report,
            &one.finding,
            "skipped",
            &format!("{}: ", excuse(one.reason)),
        )
    }))
    .collect::<io::Result<_>>()?;
    let no_leaks = |process, outcome| Case {
        process,
        name: "no leaks".into(),
        outcome,
    };
    match doubt(report) {
        Some(details) => {
            let message = format!("Inconclusive: {details}");
            let outcome = Outcome {
                element: "error",
                kind: "inconclusive",
                message,
                details,
            };
            cases.push(no_leaks(report.recording.main_process(), Some(outcome)));
        }
        None => cases.extend(
            (report.processes())
                .filter(|(_, summary)| {
                    findings
                        .iter()
                        .flat_map(Finding::by_process)
                        .all(|finding| finding.process != summary.process)
                })
                .map(|(process, _)| no_leaks(Some(process), None)),
        ),
    }
    Ok(cases)
}

fn write_case(xml: &mut Writer<impl Write>, case: &Case) -> io::Result<()> {
    let (class, name) = (
        in_xml(case.process.map_or("unbury", Process::name)),
        in_xml(&case.name),
    );
    let element = xml
        .create_element("testcase")
        .with_attributes([("classname", &*class), ("name", &name)]);
    let Some(outcome) = &case.outcome else {
        return element.write_empty().map(drop);
    };
    let content = |xml: &mut Writer<_>| {
        xml.create_element(outcome.element)
            .with_attribute(("message", &*in_xml(&outcome.message)))
            .with_attributes((outcome.element != "skipped").then_some(("type", outcome.kind)))
            .write_text_content(BytesText::new(&legal_lines(&outcome.details)))
            .map(drop)
    };
    element.write_inner_content(content).map(drop)
}

/// Writes one suite.
pub fn write(report: Report, context: Context, mut out: impl Write) -> io::Result<()> {
    let (cases, process) = (cases(report)?, report.recording.main_process());
    let outcomes = || cases.iter().filter_map(|case| case.outcome.as_ref());
    let count = |element| {
        outcomes()
            .filter(|outcome| outcome.element == element)
            .count()
            .to_string()
    };
    let totals = [
        ("name", "unbury".into()),
        ("tests", cases.len().to_string()),
        ("failures", count("failure")),
        ("errors", count("error")),
        (
            "time",
            format!("{:.3}", process.map_or(0, Process::duration) as f64 / 1e9),
        ),
    ];
    let time = process
        .and_then(time)
        .and_then(|time| Timestamp::from_nanosecond(time.into()).ok());
    let more = [
        ("skipped", Some(count("skipped"))),
        ("hostname", context.host.map(in_xml)),
        (
            "timestamp",
            time.map(|time| time.strftime("%Y-%m-%dT%H:%M:%S").to_string()),
        ),
    ];
    let totals = || totals.iter().map(|(name, value)| (*name, value.as_str()));
    let more = more
        .iter()
        .filter_map(|(name, value)| Some((*name, value.as_deref()?)));
    let notes: String = report
        .analysis
        .blind_spots
        .iter()
        .map(|spot| in_xml(&report.note(spot)) + "\n")
        .collect();

    let mut xml = Writer::new_with_indent(&mut out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites")
        .with_attributes(totals())
        .write_inner_content(|xml| {
            let suite = xml
                .create_element("testsuite")
                .with_attributes(totals().chain(more));
            let content = |xml: &mut Writer<_>| {
                cases.iter().try_for_each(|case| write_case(xml, case))?;
                xml.create_element("system-err")
                    .write_text_content(BytesText::new(&notes))
                    .map(drop)
            };
            suite.write_inner_content(content).map(drop)
        })?;
    writeln!(out)
}
