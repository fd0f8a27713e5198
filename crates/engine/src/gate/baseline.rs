//! Reads earlier JSON reports as a baseline.

use super::files;
use crate::error::{Error, Result};
use analysis::gate::{CallPath, Known};
use recording::Amount;
use serde::Deserialize;
use std::path::{Path, PathBuf};

/// Anything larger is some other file.
const LARGEST: u64 = 256 << 20;
const FIX: &str = "make a baseline with `unbury run --no-baseline --json FILE -- PROGRAM`";
/// The version of the JSON report that these types read.
const SCHEMA: u32 = 1;

#[derive(Deserialize)]
#[serde(expecting = "an object with a schema and findings")]
struct Report {
    schema: u32,
    findings: Vec<Finding>,
    #[serde(default)]
    excused: Vec<Finding>,
}

#[derive(Deserialize)]
struct Finding {
    id: String,
    kind: String,
    resource: String,
    reason: Option<String>,
    bytes: Option<u64>,
    blocks: Option<u64>,
    blame: Option<Frame>,
    source_line: Option<String>,
    #[serde(default)]
    call_paths: Vec<Calls>,
}

#[derive(Default, Deserialize)]
struct Frame {
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
}

#[derive(Deserialize)]
struct Calls {
    functions: Vec<String>,
    bytes: u64,
    blocks: u64,
}

impl From<Calls> for CallPath {
    fn from(calls: Calls) -> Self {
        CallPath {
            functions: calls.functions,
            amount: Amount {
                bytes: calls.bytes,
                blocks: calls.blocks,
            },
        }
    }
}

impl From<Finding> for Known {
    fn from(finding: Finding) -> Self {
        let blame = finding.blame.unwrap_or_default();
        Known {
            id: finding.id,
            sort: finding.kind + &finding.resource,
            function: blame.function,
            file: blame.file,
            line: blame.line,
            source_line: finding.source_line,
            amount: Amount {
                bytes: finding.bytes.unwrap_or(0),
                blocks: finding.blocks.unwrap_or(0),
            },
            paths: finding.call_paths.into_iter().map(Into::into).collect(),
        }
    }
}

fn read_report(path: &Path) -> Result<Report> {
    let text = files::read_text(path, LARGEST, FIX)?;
    let report: Report = serde_json::from_str(&text).map_err(|source| Error::BadBaseline {
        path: path.into(),
        source,
        fix: FIX,
    })?;
    if report.schema != SCHEMA {
        return Err(Error::LaterBaseline { path: path.into() });
    }
    Ok(report)
}

fn is_json(file: &Path) -> bool {
    file.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

/// These reports, and the reports in these folders.
pub fn reports(paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in paths {
        let Ok(entries) = path.read_dir() else {
            files.push(path.clone());
            continue;
        };
        let in_folder = entries.flatten().map(|entry| entry.path());
        files.extend(in_folder.filter(|file| is_json(file)));
    }
    files.sort();
    files
}

/// The findings of all those.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Known>> {
    let mut known = Vec::new();
    for file in reports(paths) {
        let mut report = read_report(&file)?;
        // A report that had a baseline itself can be the next one.
        report
            .excused
            .retain(|finding| finding.reason.as_deref() == Some("known"));
        let findings = report.findings.into_iter().chain(report.excused);
        known.extend(findings.map(Known::from));
    }
    Ok(known)
}
