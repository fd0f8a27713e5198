//! Builds test programs for Linux.

#[path = "../common/mod.rs"]
mod common;

pub use common::*;
use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Output};

pub const UNBURY: &str = env!("CARGO_BIN_EXE_unbury");

pub fn launch(_folder: &Path, program: &OsStr) -> Command {
    Command::new(program)
}

pub fn complete(command: &mut Command) -> Output {
    command.output().unwrap()
}

/// Whether a tool or a library is installed. Without it a test is skipped aloud, except in CI.
pub fn have(tool: &str) -> bool {
    let search = if tool.starts_with("lib") { "/sbin/ldconfig -p | grep -F" } else { "command -v" };
    let found = Command::new("sh").args(["-c", &format!("{search} {tool}")]).output().unwrap();
    if !found.status.success() {
        assert!(std::env::var_os("CI").is_none(), "{tool} is not installed");
        skip(tool);
    }
    found.status.success()
}

impl Sandbox {
    /// Runs a shell script that must succeed, and returns what it printed.
    pub fn shell(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", text(&output.stderr));
        text(&output.stdout)
    }

    /// The same for a script that calls `unbury` by that name.
    pub fn script(&self, script: &str) -> String {
        let folder = Path::new(UNBURY).parent().unwrap().display();
        self.shell(&format!("PATH='{folder}':$PATH\n{script}"))
    }

    /// Builds `./program` from a file of `test-programs`, optimised and without frame pointers.
    pub fn build(&self, name: &str, flags: &str) -> &Self {
        let compiler = match name.rsplit('.').next() {
            Some("rs") => "rustc -O -g --edition 2021",
            Some("cpp") => "g++ -O2 -g -fomit-frame-pointer -std=c++17 -pthread",
            _ => "gcc -O2 -g -fomit-frame-pointer -pthread",
        };
        let output = if flags.contains("-o ") { "" } else { "-o program" };
        self.shell(&format!("{compiler} '{}' {output} {flags}", source(name).display()));
        self
    }

    /// Starts `unbury attach`, and waits until it is recording.
    pub fn attach(&self, pid: &str) -> Background {
        let arguments = ["attach", pid, "-o", "recording", "--json", "report.json"];
        let unbury = Background::start(self.command(UNBURY).args(arguments));
        eventually("the attach", || self.json(&["report", "--no-scan", pid]));
        unbury
    }

    /// Runs a shell script alone and then with `$watch` set to `unbury run`. It must print the same.
    pub fn alone_and_watched(&self, script: &str) -> Ran {
        let alone = self.shell(&format!("watch=env; {script}"));
        let watched = format!("watch='{UNBURY} run -o recording --json report.json --'; {script}");
        let ran = self.finish(complete(self.command("sh").args(["-ec", &watched])));
        assert!(!alone.is_empty() && ran.output.status.success(), "{}", ran.stderr());
        assert_eq!(text(&ran.output.stdout), alone, "{}", ran.stderr());
        ran
    }

    pub fn is_root(&self) -> bool {
        std::os::unix::fs::MetadataExt::uid(&self.path("").metadata().unwrap()) == 0
    }
}

impl Ran {
    /// Real programs do lose a few blocks. But in a healthy one nothing grows, and no mapping, thread
    /// or descriptor is a finding.
    pub fn assert_healthy(&self) {
        let is_lost_block = |one: &serde_json::Value| {
            one["kind"] != "growing"
                && !["mapping", "thread", "handle"].iter().any(|kind| one["resource"] == *kind)
        };
        assert!(self.json["findings"].as_array().unwrap().iter().all(is_lost_block), "{}", self.stderr());
    }
}

impl Background {
    /// Starts a program of `test-programs/servers`, and waits until it is ready.
    pub fn server(command: &mut Command) -> Self {
        let (mut server, mut ready) = (Self::start(command), [0; 6]);
        std::io::Read::read_exact(server.0.stdout.as_mut().unwrap(), &mut ready).unwrap();
        server
    }

    pub fn pid(&self) -> String {
        self.0.id().to_string()
    }
}
