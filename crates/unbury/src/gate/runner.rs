//! What `run` needs when a test runner starts it once for each test.

use crate::status::Failure;
use crate::{output, watching};
use report::Report;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// Whether nextest is only asking for the names of tests. A failure then would stop all of them.
pub fn is_listing_tests(command: &[OsString]) -> bool {
    let asks = |words: &[OsString]| words == ["--list", "--format", "terse"];
    std::env::var_os("NEXTEST").is_some() && command.windows(3).any(asks)
}

/// Where `--json` writes: in a folder, each run has a file of its own.
pub fn json_path(json: &Path, program: &OsStr, pid: &str) -> PathBuf {
    match json.is_dir() {
        true => json.join(watching::default_path(program, pid).with_extension("json")),
        false => json.into(),
    }
}

pub fn write_json(json: &Path, report: Report) -> Result<(), Failure> {
    let (name, pid) =
        report.recording.main_process().map_or(("", 0), |main| (main.name(), main.identity.pid));
    let path = json_path(json, name.as_ref(), &pid.to_string());
    output::to_file(&path, "--json", |out| report::json::write(report, out))
}
