//! Programs that break allocator hooks. Each must behave as it does alone, and its leak be found.

use crate::support::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

fn unharmed(name: &str) -> Ran {
    let sandbox = Sandbox::new();
    let alone = sandbox.build(name, "-w").command("./program").output().unwrap();
    let ran = sandbox.run(&["./program"]);
    assert_eq!(
        (text(&ran.output.stdout), ran.output.status),
        (text(&alone.stdout), alone.status),
        "{}",
        ran.stderr()
    );
    assert!(alone.status.code().is_some());
    let found: Vec<_> = ran
        .findings()
        .into_iter()
        .map(|(name, bytes, blocks)| (name.trim_end_matches("()"), bytes, blocks))
        .collect();
    assert_eq!(found, [PLANTED], "{}", ran.stderr());
    ran
}

#[test]
fn busy_threads() {
    unharmed("traps/busy_threads.cpp");
}

#[test]
fn a_blocked_call_and_an_ended_main_thread() {
    assert_eq!(unharmed("traps/blocked_call.c").output.status.code(), Some(7));
}

#[test]
fn forks() {
    // The child of a raw `clone` is the one that is not followed.
    unharmed("traps/forks.c").blind_spot("children_not_followed");
}

#[test]
fn execs() {
    assert_eq!(unharmed("traps/execs.c").json["processes"].as_array().unwrap().len(), 1);
}

#[test]
fn failed_allocations() {
    unharmed("traps/failures.cpp");
}

#[test]
fn odd_stacks() {
    unharmed("traps/odd_stacks.c");
}

#[test]
fn a_daemon() {
    unharmed("traps/daemon.c");
}

#[test]
fn ignored_signals_and_closed_streams_are_inherited() {
    let sandbox = Sandbox::new();
    let with = |prefix: &str| sandbox.shell(&format!("trap '' PIPE INT; {prefix} ./program <&- 2>/dev/null"));
    sandbox.build("traps/daemon.c", "");
    assert_eq!(with(&format!("'{UNBURY}' run")), with(""));
}

#[test]
fn libraries_that_take_turns_at_one_address() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/plugin.c", "-shared -fPIC -DNAME=first -DFRAME=200 -o first.so");
    sandbox.build("traps/plugin.c", "-shared -fPIC -DNAME=other -DFRAME=600 -o other.so");
    let ran = sandbox.build("traps/plugins.c", "").run(&[
        "--check-stacks",
        "./program",
        "./first.so",
        "./other.so",
    ]);
    assert_eq!(ran.findings(), [("other", 2400, 4), ("first", 800, 4)]);
    assert!(ran.blind_spot("stack_check").ends_with(" 0 differ."));
}

#[test]
fn stacks_equal_the_system_unwinders() {
    let sandbox = Sandbox::new();
    let check = |command: &[&str], at_least: u64| {
        let ran = sandbox.finish(
            sandbox
                .runner()
                .arg("--check-stacks")
                .args(command)
                .env("PYTHONMALLOC", "malloc")
                .output()
                .unwrap(),
        );
        let message = ran.blind_spot("stack_check");
        assert!(
            message.ends_with(" 0 differ.")
                && message.split(' ').next().unwrap().parse::<u64>().unwrap() >= at_least,
            "{command:?}: {message}"
        );
    };
    for flags in ["", "-O0", "-fno-omit-frame-pointer"] {
        sandbox.build("traps/odd_stacks.c", flags);
        check(&["./program"], 300);
    }
    sandbox.build("symbols/forgets.rs", "");
    check(&["./program"], 200);
    if have("/usr/bin/python3") {
        check(&["/usr/bin/python3", "-c", "import json, decimal, unittest"], 50_000);
    }
}

#[test]
fn a_limit_on_address_space() {
    let sandbox = Sandbox::new();
    sandbox
        .build("traps/ends.c", "")
        .shell(&format!("ulimit -v 200000; '{UNBURY}' run --json report.json ./program"));
    assert_eq!(findings(&parse(&std::fs::read(sandbox.path("report.json")).unwrap())), [PLANTED]);
}

#[test]
fn unbury_dies_as_the_program_did_and_still_reports() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/ends.c", "");
    for (how, signal) in [("abort", 6), ("kill", 9)] {
        let ran = sandbox.run(&["./program", how]);
        assert_eq!(
            (ran.output.status.signal(), ran.json["processes"][0]["signal"].as_i64()),
            (Some(signal), Some(signal.into()))
        );
        assert!(
            ran.blind_spot("not_scanned").contains("killed") && ran.stderr().contains("333 B in 3 blocks"),
            "{}",
            ran.stderr()
        );
        assert!(ran.json["totals"].is_null());
    }
}

/// Starts `ends.c` under unbury, and waits until it is ready.
fn start(sandbox: &Sandbox, how: &str) -> (Child, impl Read + use<>) {
    let mut runner = sandbox.build("traps/ends.c", "").runner();
    let mut child = runner
        .args(["./program", how])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    stdout.read_line(&mut String::new()).unwrap();
    (child, stdout)
}

#[test]
fn a_signal_to_unbury_reaches_the_program() {
    let sandbox = Sandbox::new();
    let (child, _stdout) = start(&sandbox, "handle");
    sandbox.shell(&format!("kill -TERM {}", child.id()));
    let ran = sandbox.finish(child.wait_with_output().unwrap());
    assert_eq!((ran.output.status.code(), ran.findings()), (Some(15), vec![PLANTED]));
}

#[test]
fn the_program_outlives_a_killed_unbury_and_the_recording_opens() {
    let sandbox = Sandbox::new();
    let (mut child, mut stdout) = start(&sandbox, "read");
    let report = || sandbox.unbury(&["report", "recording"]);
    while !text(&report().stdout).contains("333 B") {
        assert!(child.try_wait().unwrap().is_none());
    }
    assert!(text(&sandbox.unbury(&["run", "-o", "recording", "true"]).stderr).contains("another unbury"));
    let mut stdin = child.stdin.take().unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    stdin.write_all(b"x").unwrap();
    assert_eq!(std::io::read_to_string(&mut stdout).unwrap(), "alive\n");
    assert!(text(&report().stdout).contains("The recording stops before program ends"));
}
