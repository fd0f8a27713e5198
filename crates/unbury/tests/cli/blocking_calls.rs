//! Stopping a thread changes nothing that its system call can see.
//!
//! `test-programs/calls` keeps calls blocked until its input ends, and then prints a line for each.
//! Those lines must be the same alone, under `run` with repeated scans, and under repeated attaches.

use crate::support::*;
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::time::{Duration, Instant};

const STACKS: [&str; 5] = [
    "ordinary",
    "small",
    "heap-fiber",
    "main-fiber",
    "sigaltstack",
];

/// In place of a call's name: every call, each in a thread of its own.
const ALL: &str = "all";

/// The second round meets a call that the first has already resumed.
const FEW_ROUNDS: u32 = 2;
const MANY_ROUNDS: u32 = 8;

/// The stops go on for this many timeouts at most. The program reports a call that outlasts two.
const MOST_TIMEOUTS: u32 = 5;

#[derive(Clone, Copy, Debug)]
enum Mode {
    Alone,
    Run,
    Attach,
}

/// One command line of the program, and how often to stop it at least.
#[derive(Clone, Copy)]
struct Case<'a> {
    stack: &'a str,
    call: &'a str,
    rounds: u32,
}

impl Case<'_> {
    /// The timeout of the calls that expire. Several rounds should fit into it, and a round takes
    /// longer with many threads. On a machine too slow for that, a test misses a fault but does not fail.
    fn timeout(self) -> Duration {
        Duration::from_millis(if self.call == ALL { 1000 } else { 400 })
    }
}

/// The program while its calls are blocked.
struct Blocked<'a> {
    sandbox: &'a Sandbox,
    mode: Mode,
    process: Background,
    /// Says which case and mode a failure is about.
    label: String,
}

impl<'a> Blocked<'a> {
    /// Also returns the id of the process that makes the calls.
    fn start(sandbox: &'a Sandbox, case: Case, mode: Mode) -> (Self, String) {
        let mut command = match mode {
            Mode::Alone | Mode::Attach => sandbox.command("env"),
            Mode::Run => sandbox.runner(),
        };
        command.args([
            "./program",
            case.stack,
            case.call,
            &case.timeout().as_millis().to_string(),
        ]);
        let label = format!("{} on the {} stack, {mode:?}", case.call, case.stack);
        let mut blocked = Blocked {
            sandbox,
            mode,
            process: Background::start(&mut command),
            label,
        };
        let pid = blocked.read_after("ready ");
        (blocked, pid)
    }

    /// The rest of the next line. The program prints one at a time, so the buffer swallows nothing.
    fn read_after(&mut self, prefix: &str) -> String {
        let mut line = String::new();
        BufReader::new(self.process.0.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        let rest = line.trim_end().strip_prefix(prefix);
        rest.unwrap_or_else(|| panic!("{}: the program died, and said {line:?}", self.label))
            .to_owned()
    }

    fn has_expiring_calls(&mut self) -> bool {
        // If the program has died, its answer says more than the broken pipe would.
        let _ = self.process.0.stdin.as_mut().unwrap().write_all(b"\n");
        self.read_after("expiring ") != "0"
    }

    fn unbury(&self, arguments: &[&str]) -> Vec<u8> {
        let output = self.sandbox.unbury(arguments);
        assert!(
            output.status.success(),
            "{}: {arguments:?}: {}",
            self.label,
            text(&output.stderr)
        );
        output.stdout
    }

    /// One round: a scan, and around it an attach and a detach unless `run` is watching already.
    fn stop(&self, pid: &str) {
        match self.mode {
            Mode::Alone => return,
            Mode::Run => self.unbury(&["snapshot", pid, "--scan", "-o", "round"]),
            Mode::Attach => self.unbury(&["attach", pid, "--for", "0", "-o", "round"]),
        };
        assert_scanned(
            &parse(&self.unbury(&["report", "round", "--format=json"])),
            &self.label,
        );
        std::fs::remove_file(self.sandbox.path("round")).unwrap();
    }

    /// Lets the calls finish, and returns their lines.
    fn release(self) -> String {
        let output = self.process.finish();
        let lines = text(&output.stdout);
        let status = output.status;
        assert!(
            status.success(),
            "{}: {status}\n{lines}{}",
            self.label,
            text(&output.stderr)
        );
        if matches!(self.mode, Mode::Run) {
            assert_scanned(&self.sandbox.finish(output).json, &self.label);
        }
        lines
    }
}

/// An unbury that gave up on stopping the program would not disturb it either.
fn assert_scanned(report: &Value, label: &str) {
    let spots = &report["blind_spots"];
    let has_gap = spots
        .as_array()
        .unwrap()
        .iter()
        .any(|spot| spot["code"] == "not_scanned");
    assert!(
        report["totals"].is_object() && !has_gap,
        "{label}: not scanned: {spots:#}"
    );
}

fn lines_alone(sandbox: &Sandbox, case: Case) -> String {
    let (blocked, _) = Blocked::start(sandbox, case, Mode::Alone);
    let lines = blocked.release();
    // The program writes in capitals what it knows to be wrong.
    assert!(
        !lines.is_empty() && !lines.contains(char::is_uppercase),
        "wrong without unbury:\n{lines}"
    );
    lines
}

fn lines_after_stops(sandbox: &Sandbox, case: Case, mode: Mode) -> String {
    let (mut blocked, pid) = Blocked::start(sandbox, case, mode);
    let give_up = Instant::now() + MOST_TIMEOUTS * case.timeout();
    for _ in 0..case.rounds {
        blocked.stop(&pid);
    }
    // A timeout that starts afresh at each stop never ends while this goes on.
    while blocked.has_expiring_calls() && Instant::now() < give_up {
        blocked.stop(&pid);
    }
    blocked.release()
}

/// Both lines of each call that unbury has changed. A line starts with the call and its stack.
fn differences(sandbox: &Sandbox, case: Case) -> Vec<String> {
    let alone = lines_alone(sandbox, case);
    let mut found = Vec::new();
    for mode in [Mode::Run, Mode::Attach] {
        let stopped = lines_after_stops(sandbox, case, mode);
        assert_eq!(
            stopped.lines().count(),
            alone.lines().count(),
            "{mode:?}:\n{stopped}"
        );
        for (expected, actual) in alone.lines().zip(stopped.lines()) {
            if expected != actual {
                let heading = format!("{mode:?}:");
                found.push(format!("Alone:  {expected}\n{heading:7} {actual}\n"));
            }
        }
    }
    found
}

fn assert_unchanged<'a>(sandbox: &Sandbox, cases: impl IntoIterator<Item = Case<'a>>) {
    let found: Vec<String> = cases
        .into_iter()
        .flat_map(|case| differences(sandbox, case))
        .collect();
    assert!(
        found.is_empty(),
        "{} results differ:\n\n{}",
        found.len(),
        found.join("\n")
    );
}

fn sandbox_with_program() -> Sandbox {
    let sandbox = Sandbox::new();
    let folder = source("calls");
    sandbox.shell(&format!(
        "gcc -O2 -g -Wall -Wextra -pthread '{}'/*.c -o program",
        folder.display()
    ));
    sandbox
}

#[test]
fn all_calls_at_once_on_each_stack() {
    let cases = STACKS.map(|stack| Case {
        stack,
        call: ALL,
        rounds: FEW_ROUNDS,
    });
    assert_unchanged(&sandbox_with_program(), cases);
}

/// With no other thread to choose, an attach must borrow the one that is in the call.
#[test]
fn the_only_thread_keeps_the_progress_of_its_call() {
    let sandbox = sandbox_with_program();
    let list = sandbox.shell("./program --list");
    let calls: Vec<&str> = list
        .lines()
        .filter_map(|line| line.strip_suffix(" keeps-progress"))
        .collect();
    assert!(calls.len() >= STACKS.len(), "{list}");
    // The stacks take turns, which tries each of them in the time of one.
    let pairs = calls.into_iter().zip(STACKS.into_iter().cycle());
    assert_unchanged(
        &sandbox,
        pairs.map(|(call, stack)| Case {
            stack,
            call,
            rounds: FEW_ROUNDS,
        }),
    );
}

fn check_every_call_on(stack: &str) {
    let sandbox = sandbox_with_program();
    let list = sandbox.shell("./program --list");
    let calls = list
        .lines()
        .filter_map(|line| line.split(' ').next())
        .chain([ALL]);
    assert_unchanged(
        &sandbox,
        calls.map(|call| Case {
            stack,
            call,
            rounds: MANY_ROUNDS,
        }),
    );
}

#[test]
#[ignore = "slow"]
fn every_call_in_the_only_thread_on_each_stack() {
    // Much of the time goes in waiting for timeouts, so the stacks run side by side.
    std::thread::scope(|scope| {
        for stack in STACKS {
            scope.spawn(move || check_every_call_on(stack));
        }
    });
}
