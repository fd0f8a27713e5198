//! Runs unbury and reads its reports, on any system. Each suite's `support` says how a program starts.

use crate::support::{UNBURY, complete, launch};
use serde_json::Value;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

static SCHEMA: LazyLock<jsonschema::Validator> = LazyLock::new(|| {
    jsonschema::validator_for(
        &serde_json::from_str(include_str!("../../../../docs/report.schema.json")).unwrap(),
    )
    .unwrap()
});

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap()
        .join("test-programs")
        .join(name)
}

/// The number of the line that holds `marker`.
pub fn line_of(name: &str, marker: &str) -> usize {
    std::fs::read_to_string(source(name))
        .unwrap()
        .lines()
        .position(|line| line.contains(marker))
        .unwrap()
        + 1
}

/// Fails a test that lacks a tool, with the way to get that.
pub fn assert_installed(is_installed: bool, tool: &str) {
    assert!(
        is_installed,
        "{tool} is not installed. `.ci/test` installs what the tests need, and runs them."
    );
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Parses a JSON report, and checks it against the published schema.
pub fn parse(bytes: &[u8]) -> Value {
    let report = serde_json::from_slice(bytes).unwrap();
    SCHEMA.validate(&report).unwrap();
    report
}

/// A folder in which commands run.
pub struct Sandbox(tempfile::TempDir);

pub struct Ran {
    pub output: Output,
    pub json: Value,
}

impl Sandbox {
    pub fn new() -> Self {
        Sandbox(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = launch(self.0.path(), program.as_ref());
        // A test must not reach the symbol servers or the cache of whoever runs it.
        for servers in ["DEBUGINFOD_URLS", "_NT_SYMBOL_PATH", "_NT_ALT_SYMBOL_PATH"] {
            command.env_remove(servers);
        }
        command
            .env("UNBURY_SYMBOL_CACHE", "off")
            .current_dir(self.0.path());
        command
    }

    pub fn unbury(&self, arguments: &[&str]) -> Output {
        complete(self.command(UNBURY).args(arguments))
    }

    /// `unbury run` with a recording and a JSON report, ready for its last arguments.
    pub fn runner(&self) -> Command {
        let mut command = self.command(UNBURY);
        command.args(["run", "-o", "recording", "--json", "report.json"]);
        command
    }

    pub fn finish(&self, output: Output) -> Ran {
        let json = std::fs::read(self.path("report.json"))
            .unwrap_or_else(|_| panic!("no report: {}", text(&output.stderr)));
        std::fs::remove_file(self.path("report.json")).unwrap();
        Ran {
            output,
            json: parse(&json),
        }
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.finish(complete(self.runner().args(arguments)))
    }
}

impl Ran {
    pub fn stderr(&self) -> String {
        text(&self.output.stderr)
    }

    pub fn findings(&self) -> Vec<(&str, u64, u64)> {
        findings(&self.json)
    }

    /// The message of the blind spot with this code.
    pub fn blind_spot(&self, code: &str) -> &str {
        let spot = self.json["blind_spots"]
            .as_array()
            .unwrap()
            .iter()
            .find(|spot| spot["code"] == code);
        spot.unwrap_or_else(|| panic!("no {code} in:\n{}", self.stderr()))["message"]
            .as_str()
            .unwrap()
    }

    /// The bytes and blocks of one of valgrind's classes.
    pub fn class(&self, name: &str) -> (u64, u64) {
        let figure = |unit: &str| {
            self.json["totals"][name][unit]
                .as_u64()
                .unwrap_or_else(|| panic!("{}", self.stderr()))
        };
        (figure("bytes"), figure("blocks"))
    }
}

/// The blamed function, bytes and blocks of each finding.
pub fn findings(report: &Value) -> Vec<(&str, u64, u64)> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .map(|one| {
            (
                one["blame"]["function"].as_str().unwrap_or("?"),
                one["bytes"].as_u64().unwrap(),
                one["blocks"].as_u64().unwrap(),
            )
        })
        .collect()
}

/// What `planted_leak` in `keep.h` loses.
pub const PLANTED: (&str, u64, u64) = ("planted_leak", 333, 3);

/// Waits until `check` gives something. The limit is only against a hang.
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = std::time::Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(start.elapsed().as_secs() < 60, "gave up waiting for {what}");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

/// A process that is killed if the test ends first.
pub struct Background(pub std::process::Child);

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Background(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    /// Closes its input, and waits for its end.
    pub fn finish(mut self) -> Output {
        drop(self.0.stdin.take());
        let stdout = std::io::read_to_string(self.0.stdout.take().unwrap())
            .unwrap()
            .into();
        let stderr = std::io::read_to_string(self.0.stderr.take().unwrap())
            .unwrap()
            .into();
        Output {
            status: self.0.wait().unwrap(),
            stdout,
            stderr,
        }
    }

    /// Ends a server, and checks that it came to no harm.
    pub fn close(self) {
        let output = self.finish();
        assert_eq!(
            (text(&output.stdout).trim_end(), output.status.code()),
            ("closed", Some(0)),
            "{}",
            text(&output.stderr)
        );
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Sandbox {
    /// Runs unbury, which must succeed, and returns its stdout.
    pub fn ok(&self, arguments: &[&str]) -> String {
        let output = self.unbury(arguments);
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            text(&output.stderr)
        );
        text(&output.stdout)
    }

    /// Runs unbury, which must fail with one line, and returns that.
    pub fn error(&self, arguments: &[&str]) -> String {
        let output = self.unbury(arguments);
        assert_eq!(
            (output.status.code(), text(&output.stderr).lines().count()),
            (Some(2), 1),
            "{}",
            text(&output.stderr)
        );
        text(&output.stderr)
    }

    /// The JSON report of `report` or `diff`, if that works.
    pub fn json(&self, arguments: &[&str]) -> Option<Value> {
        let output = self.unbury(&[arguments, &["--format=json"]].concat());
        output.status.success().then(|| parse(&output.stdout))
    }
}

/// The live blocks that a report with `--all` has for the stacks through a function.
pub fn live_blocks(report: &Value, function: &str) -> f64 {
    let is_through = |one: &&Value| {
        one["stack"]
            .as_array()
            .unwrap()
            .iter()
            .any(|frame| frame["function"] == function)
    };
    report["stacks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_through)
        .map(|one| one["live_blocks"].as_f64().unwrap())
        .sum()
}

/// Checks a run of `sampling/sizes.c` at 2 KiB. The agent's chance is not seeded, so each bound is
/// at least five standard deviations wide.
pub fn check_sampled_sizes(ran: &Ran) {
    for (function, blocks, share) in [
        ("keep_tiny", 65536.0, 0.11),
        ("keep_medium", 16384.0, 0.05),
        ("keep_large", 256.0, 0.0),
    ] {
        let estimate = live_blocks(&ran.json, function);
        assert!(
            (estimate / blocks - 1.0).abs() <= share,
            "{function}: {estimate}"
        );
    }
    // Some allocators leave a link to its neighbour in each block, which hides most of the lost ones.
    assert!(
        matches!(ran.findings()[..], [("lose_some", _, 50..=4800)]) && ran.json["totals"].is_null(),
        "{}",
        ran.stderr()
    );
    assert_eq!(
        ran.json["processes"][0]["sampling"],
        serde_json::json!({"interval": 2048, "smallest_leak": 20480})
    );
}
