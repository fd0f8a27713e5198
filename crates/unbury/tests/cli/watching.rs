//! The system's counters: `watch`, and what `run` makes of them.

use crate::support::*;
use serde_json::{Value, json};

const PILES: &str = "servers/piles.c";

/// Starts a copy of the program under a name that no other test has.
fn start(sandbox: &Sandbox, name: &str, job: &str) -> Background {
    if !sandbox.path(name).exists() {
        sandbox.build(PILES, &format!("-o {name}"));
    }
    Background::server(sandbox.command(format!("./{name}")).arg(job))
}

fn unique(stem: &str) -> String {
    format!("{stem}{}", std::process::id())
}

fn samples(sandbox: &Sandbox, file: &str) -> u64 {
    sandbox
        .json(&["report", file])
        .and_then(|report| report["counters"][0]["samples"].as_u64())
        .unwrap_or(0)
}

fn interrupt(sandbox: &Sandbox, watcher: Background) -> Ran {
    sandbox.shell(&format!("kill -INT {}", watcher.pid()));
    sandbox.finish(watcher.finish())
}

fn watcher(sandbox: &Sandbox, targets: &[&str], file: &str) -> Background {
    let flags = ["--interval=100ms", "--json=report.json", "-o", file];
    Background::start(
        sandbox
            .command(UNBURY)
            .arg("watch")
            .args(flags)
            .args(targets),
    )
}

fn leaks(report: &Value) -> Vec<(String, &str)> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .map(|one| (one["pid"].to_string(), one["resource"].as_str().unwrap()))
        .collect()
}

#[test]
fn the_process_that_grows_is_named_from_a_recording_and_from_a_perfmon_log() {
    let sandbox = Sandbox::new();
    let [idle, memory, descriptors] =
        ["nothing", "memory", "descriptors"].map(|job| start(&sandbox, "program", job));
    let pids = [idle.pid(), memory.pid(), descriptors.pid()];
    let maps = || std::fs::read_to_string(format!("/proc/{}/maps", pids[0])).unwrap();
    let (untouched, expected) = (
        maps(),
        [(memory.pid(), "process"), (descriptors.pid(), "handle")],
    );
    for file in ["recording", "log.csv", "log.tsv"] {
        let watcher = watcher(&sandbox, &pids.each_ref().map(String::as_str), file);
        eventually("samples", || (samples(&sandbox, file) >= 35).then_some(()));
        let ran = interrupt(&sandbox, watcher);
        let words = text(&ran.output.stdout);
        assert_eq!(
            (leaks(&ran.json), ran.output.status.code()),
            (expected.to_vec(), Some(0)),
            "{words}"
        );
        assert!(
            words.contains(&format!("unbury attach {}", pids[1])) && words.contains(", full in "),
            "{words}"
        );
        let again = sandbox.json(&["report", file]).unwrap();
        let figures = |report: &Value| -> Vec<_> {
            report["counters"]
                .as_array()
                .unwrap()
                .iter()
                .map(|one| ["name", "first", "last", "samples"].map(|field| one[field].clone()))
                .collect()
        };
        assert_eq!(
            (leaks(&again), figures(&again).len(), figures(&again)),
            (expected.to_vec(), 15, figures(&ran.json))
        );
    }
    assert_eq!(maps(), untouched);
    [idle, memory, descriptors]
        .into_iter()
        .for_each(Background::close);
}

#[test]
fn a_name_is_followed_across_a_restart() {
    let (sandbox, name) = (Sandbox::new(), unique("again"));
    let first = start(&sandbox, &name, "nothing");
    let watcher = watcher(&sandbox, &[&name], "recording");
    eventually("samples", || {
        (samples(&sandbox, "recording") >= 3).then_some(())
    });
    first.close();
    let (second, before) = (
        start(&sandbox, &name, "memory"),
        samples(&sandbox, "recording"),
    );
    eventually("more samples", || {
        (samples(&sandbox, "recording") >= before * 2 + 35).then_some(())
    });
    let ran = interrupt(&sandbox, watcher);
    assert_eq!(ran.json["processes"].as_array().unwrap().len(), 1);
    assert_eq!(
        leaks(&ran.json),
        [(second.pid(), "process")],
        "{}",
        text(&ran.output.stdout)
    );
    second.close();
}

#[test]
fn a_kill_leaves_the_samples_so_far_and_all_means_every_process() {
    let sandbox = Sandbox::new();
    let server = start(&sandbox, "program", "nothing");
    for file in ["recording", "log.csv"] {
        let watcher = watcher(&sandbox, &["--all"], file);
        let seen = eventually("samples", || {
            Some(samples(&sandbox, file)).filter(|count| *count >= 3)
        });
        drop(watcher);
        let report = sandbox.json(&["report", file]).unwrap();
        let pids: Vec<_> = report["processes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|process| process["pid"].to_string())
            .collect();
        assert!(
            samples(&sandbox, file) >= seen
                && pids.contains(&server.pid())
                && pids.contains(&std::process::id().to_string())
        );
    }
    server.close();
}

#[test]
fn watching_an_id_ends_with_its_process_and_too_few_samples_are_no_verdict() {
    let sandbox = Sandbox::new();
    let server = start(&sandbox, "program", "memory");
    let brief = sandbox.unbury(&[
        "watch",
        &server.pid(),
        "--interval=10m",
        "--for=200ms",
        "--fail-on-leak",
    ]);
    assert_eq!(brief.status.code(), Some(125), "{}", text(&brief.stdout));
    assert_eq!(
        samples(&sandbox, &format!("program.{}.unbury", server.pid())),
        1
    );
    let watcher = watcher(&sandbox, &[&server.pid()], "recording");
    eventually("a sample", || {
        (samples(&sandbox, "recording") > 0).then_some(())
    });
    server.close();
    assert_eq!(
        sandbox.finish(watcher.finish()).output.status.code(),
        Some(0)
    );
    assert!(
        sandbox
            .error(&["watch", "no-such-program"])
            .contains("no running program")
    );
    assert!(
        text(&sandbox.unbury(&["watch", "1", "--interval=10ms"]).stderr)
            .contains("the shortest is 100ms")
    );
}

#[test]
fn a_terminal_gets_a_graph() {
    let sandbox = Sandbox::new();
    let server = start(&sandbox, "program", "memory");
    let line = format!("{UNBURY} watch {} --interval=100ms --for=1s", server.pid());
    let screen = sandbox.shell(&format!(
        "TERM=xterm script -qec '{line}' /dev/null </dev/null"
    ));
    assert!(
        screen.contains("Private bytes of program")
            && screen.contains('█')
            && screen.contains("\x1b[J"),
        "{screen}"
    );
    server.close();
}

#[test]
fn run_says_when_the_heap_does_not_explain_the_growth() {
    let sandbox = Sandbox::new();
    sandbox.build(PILES, "");
    for (job, is_noted) in [("mappings", true), ("memory", false)] {
        let _ = std::fs::remove_file(sandbox.path("recording"));
        let unbury = Background::server(sandbox.runner().args(["./program", job]));
        eventually("samples", || {
            (samples(&sandbox, "recording") >= 30).then_some(())
        });
        let ran = sandbox.finish(unbury.finish());
        assert_eq!(
            ran.json["blind_spots"]
                .to_string()
                .contains("unexplained_growth"),
            is_noted,
            "{}",
            ran.stderr()
        );
        assert_eq!(
            [
                &ran.json["counters"][0]["name"],
                &ran.json["counters"][0]["trend"]
            ],
            [&json!("private_bytes"), &json!("growing")]
        );
    }
}
