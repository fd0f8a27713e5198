//! Reads earlier JSON reports as a baseline.

use super::files;
use crate::status::Failure;
use analysis::gate::{CallPath, Known};
use recording::Amount;
use serde::Deserialize;
use std::path::{Path, PathBuf};

const LARGEST: u64 = 256 << 20;
const FIX: &str = "make a baseline with `unbury run --no-baseline --json FILE -- PROGRAM`";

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

fn known(
    Finding {
        id,
        kind,
        resource,
        bytes,
        blocks,
        blame,
        source_line,
        call_paths,
        ..
    }: Finding,
) -> Known {
    let Frame {
        function,
        file,
        line,
    } = blame.unwrap_or_default();
    let path = |Calls {
                    functions,
                    bytes,
                    blocks,
                }| CallPath {
        functions,
        amount: Amount { bytes, blocks },
    };
    let amount = Amount {
        bytes: bytes.unwrap_or(0),
        blocks: blocks.unwrap_or(0),
    };
    Known {
        id,
        sort: kind + &resource,
        function,
        file,
        line,
        source_line,
        amount,
        paths: call_paths.into_iter().map(path).collect(),
    }
}

fn read_one(path: &Path) -> Result<Vec<Known>, Failure> {
    let report: Report =
        serde_json::from_str(&files::read(path, LARGEST, FIX)?).map_err(|error| {
            Failure::new(format!(
                "{} is not one of unbury's JSON reports ({error}); {FIX}",
                path.display()
            ))
        })?;
    if report.schema != 1 {
        return Err(Failure::new(format!(
            "{} is from a later unbury; upgrade this one",
            path.display()
        )));
    }
    // A report that had a baseline itself can be the next one.
    let kept = report
        .excused
        .into_iter()
        .filter(|finding| finding.reason.as_deref() == Some("known"));
    Ok(report.findings.into_iter().chain(kept).map(known).collect())
}

/// These reports, and the reports in these folders.
pub fn reports(paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in paths {
        match path.read_dir() {
            Ok(entries) => files.extend((entries.flatten().map(|entry| entry.path())).filter(
                |file| {
                    file.extension()
                        .is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
                },
            )),
            Err(_) => files.push(path.clone()),
        }
    }
    files.sort();
    files
}

/// The findings of all those.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Known>, Failure> {
    Ok(reports(paths)
        .iter()
        .map(|file| read_one(file))
        .collect::<Result<Vec<_>, _>>()?
        .concat())
}
