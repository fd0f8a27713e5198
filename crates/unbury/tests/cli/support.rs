//! Builds test programs for Linux.

#[path = "../common/mod.rs"]
mod common;

pub use common::*;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Output};

pub const UNBURY: &str = env!("CARGO_BIN_EXE_unbury");

pub fn launch(_folder: &Path, program: &OsStr) -> Command {
    Command::new(program)
}

pub fn complete(command: &mut Command) -> Output {
    command.output().unwrap()
}

/// Fails the test unless a tool or a library is installed.
pub fn require(tool: &str) {
    let search = if tool.starts_with("lib") {
        "/sbin/ldconfig -p | grep -F"
    } else {
        "command -v"
    };
    let found = Command::new("sh")
        .args(["-c", &format!("{search} {tool}")])
        .output()
        .unwrap();
    assert_installed(found.status.success(), tool);
}

impl Sandbox {
    /// Runs a shell script that must succeed, and returns what it printed.
    pub fn shell(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(
            output.status.success(),
            "{script}\n{}",
            text(&output.stderr)
        );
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
        let output = if flags.contains("-o ") {
            ""
        } else {
            "-o program"
        };
        self.shell(&format!(
            "{compiler} '{}' {output} {flags}",
            source(name).display()
        ));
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
        assert!(
            !alone.is_empty() && ran.output.status.success(),
            "{}",
            ran.stderr()
        );
        assert_eq!(text(&ran.output.stdout), alone, "{}", ran.stderr());
        ran
    }

    /// The id of the program that `unbury run` has started. In a container, the relay is a later child.
    pub fn program_of(&self, unbury: &Background) -> String {
        self.shell(&format!("pgrep -o -P {}", unbury.pid()))
            .trim()
            .into()
    }

    /// The id of the unbury that records a process.
    pub fn recorder_of(&self, pid: &str) -> String {
        self.script(&format!("unbury list | awk '$1 == {pid} {{ print $2 }}'"))
            .trim()
            .into()
    }

    pub fn is_root(&self) -> bool {
        std::os::unix::fs::MetadataExt::uid(&self.path("").metadata().unwrap()) == 0
    }

    /// Whether the tests run as root with `CAP_SYS_ADMIN`.
    pub fn is_admin(&self) -> bool {
        self.is_root()
            && self
                .command("unshare")
                .args(["-m", "true"])
                .status()
                .unwrap()
                .success()
    }
}

impl Ran {
    /// Real programs do lose a few blocks. But in a healthy one nothing grows, and no mapping, thread
    /// or descriptor is a finding.
    pub fn assert_healthy(&self) {
        let is_lost_block = |one: &serde_json::Value| {
            one["kind"] != "growing"
                && !["mapping", "thread", "handle"]
                    .iter()
                    .any(|kind| one["resource"] == *kind)
        };
        assert!(
            self.json["findings"]
                .as_array()
                .unwrap()
                .iter()
                .all(is_lost_block),
            "{}",
            self.stderr()
        );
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

    /// Its next line of output. Nothing is read ahead.
    pub fn line(&mut self) -> String {
        let (output, mut line) = (self.0.stdout.as_mut().unwrap(), String::new());
        BufReader::with_capacity(1, output)
            .read_line(&mut line)
            .unwrap();
        line.trim_end().into()
    }

    /// The id that a program gives in its first line.
    pub fn ready_pid(&mut self) -> String {
        let line = self.line();
        line.strip_prefix("ready ")
            .unwrap_or_else(|| panic!("not ready: {line:?}"))
            .into()
    }

    /// Has `servers/on_request.c` do these jobs.
    pub fn ask(&mut self, jobs: &[&str]) {
        for job in jobs {
            writeln!(self.0.stdin.as_mut().unwrap(), "{job}").unwrap();
            assert_eq!(self.line(), "done", "{job}");
        }
    }
}

/// The letter for a process's state, such as `T` for stopped, unless it is gone.
pub fn state_of(pid: &str) -> Option<char> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next()
}

pub fn await_state(pid: &str, state: char) {
    eventually(&format!("state {state} of {pid}"), || {
        (state_of(pid) == Some(state)).then_some(())
    });
}

pub fn await_end(pid: &str) {
    eventually(&format!("the end of {pid}"), || {
        state_of(pid).is_none_or(|state| state == 'Z').then_some(())
    });
}

/// Sends a signal to a process, or with a minus before its id, to its group.
pub fn kill(signal: &str, pid: &str) {
    assert!(
        Command::new("kill")
            .args(["-s", signal, "--", pid])
            .status()
            .unwrap()
            .success()
    );
}

pub fn blind_codes(report: &serde_json::Value) -> Vec<&str> {
    report["blind_spots"]
        .as_array()
        .unwrap()
        .iter()
        .map(|spot| spot["code"].as_str().unwrap())
        .collect()
}

/// A memory group below the test's own, which is removed again.
pub struct Group(pub std::path::PathBuf);

impl Group {
    pub fn with_limit(bytes: u64) -> Self {
        let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = |mark: &str| {
            membership
                .lines()
                .find_map(|line| Some(line.split_once(mark)?.1))
        };
        let (parent, file) = match own(":memory:") {
            Some(path) => (
                format!("/sys/fs/cgroup/memory{path}"),
                "memory.limit_in_bytes",
            ),
            None => (
                format!("/sys/fs/cgroup{}", own("0::").unwrap()),
                "memory.max",
            ),
        };
        let folder = Path::new(&parent).join(format!("unbury-test-{}-{bytes}", std::process::id()));
        std::fs::create_dir(&folder).unwrap();
        let group = Group(folder);
        std::fs::write(group.0.join(file), bytes.to_string()).unwrap();
        group
    }

    /// The words before a shell command that run it in the group.
    pub fn prefix(&self) -> String {
        format!(
            "sh -c 'echo $$ > {}/cgroup.procs; exec \"$@\"' sh",
            self.0.display()
        )
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        eventually("the group to empty", || std::fs::remove_dir(&self.0).ok());
    }
}
