//! The real readers of unbury's exports, which `.ci/consumers` installs.

use crate::support::*;
use serde_json::Value;
use std::path::{Path, PathBuf};

pub const PYTHON: &str = "python/bin/python";
/// A program's name that means something to a spreadsheet, XML, SARIF, a flame graph and a terminal.
pub const ODD_NAME: &str = "=1+1;\"<a>&{0}[b](c)\u{1b}\n\u{fffe}";

pub fn repository(path: &str) -> PathBuf {
    source("").parent().unwrap().join(path)
}

/// The path of a tool that `.ci/consumers` has fetched.
pub fn consumer(name: &str) -> PathBuf {
    let path = repository("target/consumers").join(name);
    assert_installed(path.exists(), name);
    path
}

impl Sandbox {
    /// Runs a tool, which must succeed, and returns its stdout.
    pub fn consume(&self, tool: &Path, arguments: &[&str]) -> String {
        let output = self
            .command(tool)
            .args(arguments)
            .env("PPROF_TMPDIR", self.path(""))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{arguments:?}\n{}{}",
            text(&output.stdout),
            text(&output.stderr)
        );
        text(&output.stdout)
    }

    /// The value of a Python expression, in which `argument` is known.
    pub fn python(&self, python: &Path, expression: &str, argument: &str) -> Value {
        let script = format!(
            "import csv, duckdb, json, jsonschema, junitparser, sys\nargument = sys.argv[1]\nprint(json.dumps({expression}, default=str))"
        );
        serde_json::from_str(&self.consume(python, &["-c", &script, argument])).unwrap()
    }

    /// The rows that DuckDB gives.
    pub fn query(&self, python: &Path, sql: &str) -> Value {
        self.python(python, "duckdb.sql(argument).fetchall()", sql)
    }

    /// The total that Go's pprof gives for a file or an address, and its list of functions.
    pub fn pprof(&self, flags: &[&str], profile: &str) -> (u64, String) {
        let top = self.consume(
            "go".as_ref(),
            &[&["tool", "pprof", "-top", "-unit=B"], flags, &[profile]].concat(),
        );
        let total = top
            .split_once(" total")
            .unwrap()
            .0
            .rsplit(' ')
            .next()
            .unwrap();
        (total.trim_end_matches('B').parse().unwrap(), top)
    }
}
