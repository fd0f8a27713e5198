//! Programs that break allocator hooks. Each must behave as it does alone, and its leak be found.

use crate::support::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

/// Builds a trap's program, which begins by saying that it is ready and waiting for its input to close.
fn gated(sandbox: &Sandbox, name: &str, flags: &str) {
    sandbox
        .build("traps/gate.c", "-c -o gate.o")
        .build(name, &format!("-w gate.o {flags}"));
}

/// Runs `./program` alone, under `run` and under `attach`, where it must behave the same.
pub fn three_ways(sandbox: &Sandbox, arguments: &[&str]) -> [Ran; 2] {
    let start = || Background::server(sandbox.command("./program").args(arguments));
    let alone = start().finish();
    assert!(alone.status.code().is_some(), "{}", text(&alone.stderr));
    let ran = sandbox.run(&[&["./program"], arguments].concat());
    let expected = format!("ready\n{}", text(&alone.stdout));
    assert_eq!(
        (text(&ran.output.stdout), ran.output.status),
        (expected, alone.status),
        "{}",
        ran.stderr()
    );
    let program = start();
    let unbury = sandbox.attach(&program.pid());
    assert_eq!(program.finish(), alone);
    [ran, sandbox.finish(unbury.finish())]
}

pub fn assert_planted(ran: &Ran) {
    let found: Vec<_> = ran
        .findings()
        .into_iter()
        .map(|(name, bytes, blocks)| (name.trim_end_matches("()"), bytes, blocks))
        .collect();
    assert_eq!(
        found,
        [PLANTED],
        "{}{}",
        text(&ran.output.stdout),
        ran.stderr()
    );
}

fn unharmed_in(sandbox: &Sandbox, name: &str, flags: &str) -> Ran {
    gated(sandbox, name, flags);
    let [ran, attached] = three_ways(sandbox, &[]);
    [&ran, &attached].into_iter().for_each(assert_planted);
    ran
}

fn unharmed(name: &str) -> Ran {
    unharmed_in(&Sandbox::new(), name, "")
}

#[test]
fn five_thousand_short_threads() {
    unharmed("traps/short_threads.c");
}

#[test]
fn a_hundred_thousand_stacks_and_a_very_deep_one() {
    unharmed("traps/many_stacks.c");
}

#[test]
fn cancellation_inside_hooks() {
    unharmed("traps/cancellation.cpp");
}

#[test]
fn hooks_in_a_handler_on_a_small_stack() {
    unharmed_in(&Sandbox::new(), "traps/small_signal_stack.c", "-Wl,-z,now");
}

#[test]
fn generated_code_that_allocates_and_holds_a_block() {
    unharmed("traps/generated.c");
}

#[test]
fn odd_allocations_and_mappings() {
    unharmed("traps/variants.c");
}

#[test]
fn an_address_space_that_runs_out() {
    unharmed("traps/address_limit.c");
}

#[test]
fn the_loader_is_used_before_main_and_with_its_locks_held() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/neighbour.c", "-shared -fPIC -o libneighbour.so");
    unharmed_in(
        &sandbox,
        "traps/early.c",
        "-L. -lneighbour -Wl,-rpath,'$ORIGIN'",
    );
    unharmed_in(&sandbox, "traps/loader_locks.c", "-Wl,-rpath,'$ORIGIN'");
}

#[test]
fn an_allocator_that_maps_while_it_holds_its_lock() {
    require("libjemalloc.so");
    let sandbox = Sandbox::new();
    gated(&sandbox, "traps/short_threads.c", "-ljemalloc");
    let [ran, attached] = three_ways(&sandbox, &[]);
    assert_planted(&ran);
    // After an attach the allocator's older memory is a root, and its caches may hide a block.
    assert!(
        matches!(attached.findings()[..], [("planted_leak", ..)]),
        "{}",
        attached.stderr()
    );
}

#[test]
fn busy_threads() {
    unharmed("traps/busy_threads.cpp");
}

#[test]
fn a_blocked_call_and_an_ended_main_thread() {
    assert_eq!(
        unharmed("traps/blocked_call.c").output.status.code(),
        Some(7)
    );
}

#[test]
fn forks() {
    let sandbox = Sandbox::new();
    gated(&sandbox, "traps/forks.c", "");
    for ran in three_ways(&sandbox, &[]) {
        assert_eq!(
            ran.findings(),
            [("planted_leak", 666, 6)],
            "{}",
            ran.stderr()
        );
    }
}

#[test]
fn execs() {
    let sandbox = Sandbox::new();
    gated(&sandbox, "traps/execs.c", "");
    let [ran, attached] = three_ways(&sandbox, &[]);
    assert_planted(&ran);
    assert_eq!(ran.json["processes"].as_array().unwrap().len(), 1);
    assert_eq!(attached.json["verdict"], "inconclusive");

    // The last program waits, so that it is still there when unbury looks.
    sandbox.shell("touch hold");
    let mut program = Background::server(&mut sandbox.command("./program"));
    let unbury = sandbox.attach(&program.pid());
    drop(program.0.stdin.take());
    let attached = sandbox.finish(unbury.finish());
    assert!(
        blind_codes(&attached.json).contains(&"exec_not_followed"),
        "{}",
        attached.stderr()
    );
    assert_eq!(attached.json["verdict"], "inconclusive");
    sandbox.shell("rm hold");
    assert_eq!(program.finish().status.code(), Some(3));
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
    let with = |prefix: &str| {
        sandbox.shell(&format!(
            "trap '' PIPE INT; {prefix} ./program <&- 2>/dev/null"
        ))
    };
    sandbox.build("traps/daemon.c", "");
    assert_eq!(with(&format!("'{UNBURY}' run")), with(""));
}

#[test]
fn libraries_that_take_turns_at_one_address() {
    let sandbox = Sandbox::new();
    sandbox.build(
        "traps/plugin.c",
        "-shared -fPIC -DNAME=first -DFRAME=200 -o first.so",
    );
    sandbox.build(
        "traps/plugin.c",
        "-shared -fPIC -DNAME=other -DFRAME=600 -o other.so",
    );
    let ran = sandbox.build("traps/plugins.c", "").run(&[
        "--check-stacks",
        "./program",
        "./first.so",
        "./other.so",
    ]);
    assert_eq!(ran.findings(), [("other", 2400, 4), ("first", 800, 4)]);
    assert!(ran.blind_spot("stack_check").ends_with(" 0 differ."));
    gated(&sandbox, "traps/plugins.c", "");
    for watched in three_ways(&sandbox, &["./first.so", "./other.so"]) {
        assert_eq!(watched.findings(), ran.findings());
    }
}

/// At least so many of a command's stacks are compared with the system's unwinder, and none differs.
fn assert_stacks_equal(sandbox: &Sandbox, command: &[&str], at_least: u64) {
    let mut runner = sandbox.runner();
    runner.arg("--check-stacks").args(command);
    let ran = sandbox.finish(complete(runner.env("PYTHONMALLOC", "malloc")));
    let message = ran.blind_spot("stack_check");
    let compared: u64 = message.split(' ').next().unwrap().parse().unwrap();
    assert!(
        message.ends_with(" 0 differ.") && compared >= at_least,
        "{command:?}: {message}"
    );
}

#[test]
fn stacks_equal_the_system_unwinders() {
    let sandbox = Sandbox::new();
    for flags in ["", "-O0", "-fno-omit-frame-pointer"] {
        sandbox.build("traps/odd_stacks.c", flags);
        assert_stacks_equal(&sandbox, &["./program"], 300);
    }
}

#[test]
fn so_do_those_of_rust_and_python() {
    let sandbox = Sandbox::new();
    sandbox.build("symbols/forgets.rs", "");
    assert_stacks_equal(&sandbox, &["./program"], 200);
    require("/usr/bin/python3");
    let python = ["/usr/bin/python3", "-c", "import json, decimal, unittest"];
    assert_stacks_equal(&sandbox, &python, 50_000);
}

#[test]
fn a_limit_on_address_space() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/ends.c", "").shell(&format!(
        "ulimit -v 200000; '{UNBURY}' run --json report.json ./program"
    ));
    assert_eq!(
        findings(&parse(&std::fs::read(sandbox.path("report.json")).unwrap())),
        [PLANTED]
    );
}

#[test]
fn unbury_dies_as_the_program_did_and_still_reports() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/ends.c", "");
    for (how, signal) in [("abort", 6), ("kill", 9)] {
        let ran = sandbox.run(&["./program", how]);
        assert_eq!(
            (
                ran.output.status.signal(),
                ran.json["processes"][0]["signal"].as_i64()
            ),
            (Some(signal), Some(signal.into()))
        );
        if how == "abort" {
            assert_planted(&ran);
            continue;
        }
        assert!(
            ran.blind_spot("not_scanned").contains("killed")
                && ran.stderr().contains("333 B in 3 blocks"),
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
    assert_eq!(
        (ran.output.status.code(), ran.findings()),
        (Some(15), vec![PLANTED])
    );
}

#[test]
fn the_program_outlives_a_killed_unbury_and_the_recording_opens() {
    let sandbox = Sandbox::new();
    let (mut child, mut stdout) = start(&sandbox, "read");
    let report = || sandbox.unbury(&["report", "recording"]);
    while !text(&report().stdout).contains("333 B") {
        assert!(child.try_wait().unwrap().is_none());
    }
    assert!(
        text(&sandbox.unbury(&["run", "-o", "recording", "true"]).stderr)
            .contains("another unbury")
    );
    let mut stdin = child.stdin.take().unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    stdin.write_all(b"x").unwrap();
    assert_eq!(std::io::read_to_string(&mut stdout).unwrap(), "alive\n");
    assert!(text(&report().stdout).contains("The recording stops before program ends"));
}
