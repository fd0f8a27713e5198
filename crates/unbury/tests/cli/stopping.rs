//! Every way to stop keeps the recording and names the file.

use crate::support::*;
use std::io::{BufRead, BufReader};

const PILES: &str = "servers/piles.c";

fn start_server(sandbox: &Sandbox) -> Background {
    Background::server(
        sandbox
            .command("./program")
            .args(["memory", "--user=ann-lee"]),
    )
}

/// Starts `unbury view`, and waits until it serves.
fn view(command: &mut std::process::Command) -> Background {
    let mut view = Background::start(command);
    let mut address = String::new();
    BufReader::new(view.0.stdout.as_mut().unwrap())
        .read_line(&mut address)
        .unwrap();
    assert!(
        address.starts_with("http://"),
        "{}",
        text(&view.finish().stderr)
    );
    view
}

fn has_the_pile(sandbox: &Sandbox, source: &str) -> Option<()> {
    let report = sandbox.json(&["report", "--all", "--no-scan", source])?;
    (live_blocks(&report, "remember") > 0.0).then_some(())
}

fn is_tracked(sandbox: &Sandbox, pid: &str) -> bool {
    sandbox
        .ok(&["list"])
        .lines()
        .any(|line| line.split_whitespace().next() == Some(pid))
}

#[test]
fn view_keeps_its_recording_whichever_signal_stops_it() {
    let sandbox = Sandbox::new();
    let server = start_server(sandbox.build(PILES, ""));
    let pid = server.pid();
    for (signal, suffix) in [("INT", ""), ("TERM", "-2"), ("HUP", "-3"), ("KILL", "-4")] {
        let name = format!("program.{pid}{suffix}.unbury");
        let view = view(sandbox.command(UNBURY).args(["view", &pid]));
        eventually("blocks in the file", || has_the_pile(&sandbox, &name));
        sandbox.shell(&format!("kill -{signal} {}", view.pid()));
        let output = view.finish();
        assert!(
            text(&output.stderr).contains(&name),
            "{signal}: {}",
            text(&output.stderr)
        );
        assert!(has_the_pile(&sandbox, &name).is_some(), "{signal}");
        assert!(
            signal == "KILL" || output.status.success() && !is_tracked(&sandbox, &pid),
            "{signal}"
        );
    }
    server.close();
}

#[test]
fn view_names_the_redacted_file_as_soon_as_the_process_ends() {
    let sandbox = Sandbox::new();
    let server = start_server(sandbox.build(PILES, ""));
    let name = format!("program.{}.unbury", server.pid());
    let mut view = view(
        sandbox
            .command(UNBURY)
            .args(["view", "--redact", &server.pid()]),
    );
    eventually("blocks", || has_the_pile(&sandbox, &server.pid()));
    server.close();
    let mut lines = BufReader::new(view.0.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == format!("unbury: the recording is in {name}")));
    assert!(has_the_pile(&sandbox, &name).is_some());
    let saved = format!(
        "{:?}",
        recording::file::read(std::fs::File::open(sandbox.path(&name)).unwrap()).unwrap()
    );
    assert!(!saved.contains("ann-lee") && !saved.contains("test-programs"));
}

#[test]
fn view_saves_elsewhere_if_its_folder_takes_no_file() {
    let sandbox = Sandbox::new();
    let server = start_server(sandbox.build(PILES, ""));
    let mut command = sandbox.command(UNBURY);
    let view = view(
        command
            .current_dir("/proc")
            .env("TMPDIR", sandbox.path(""))
            .args(["view", &server.pid()]),
    );
    sandbox.shell(&format!("kill -INT {}", view.pid()));
    let path = sandbox.path(&format!("program.{}.unbury", server.pid()));
    let said = text(&view.finish().stderr);
    assert!(
        said.contains(&format!("the recording is in {}", path.display())) && path.is_file(),
        "{said}"
    );
    server.close();
}

#[test]
fn a_hangup_that_takes_the_terminal_still_completes_the_files() {
    let sandbox = Sandbox::new();
    let server = start_server(sandbox.build(PILES, ""));
    for command in ["attach", "watch"] {
        // Writing to /dev/full fails as writing to a terminal that is gone does.
        let line = format!(
            "exec '{UNBURY}' {command} {} -o {command} --json {command}.json >/dev/full 2>&1",
            server.pid()
        );
        let unbury = Background::start(sandbox.command("sh").args(["-c", &line]));
        eventually("the recording", || sandbox.json(&["report", command]));
        sandbox.shell(&format!("kill -HUP {}", unbury.pid()));
        unbury.finish();
        parse(&std::fs::read(sandbox.path(&format!("{command}.json"))).unwrap());
        assert!(
            !sandbox
                .ok(&["report", command])
                .contains("The recording stops"),
            "{command}"
        );
    }
    assert!(!is_tracked(&sandbox, &server.pid()));
    server.close();
}

#[test]
fn a_background_recorder_that_is_detached_or_terminated_leaves_its_recording() {
    let sandbox = Sandbox::new();
    let server = start_server(sandbox.build(PILES, ""));
    let pid = server.pid();
    sandbox.ok(&["snapshot", &pid, "-o", "first"]);
    eventually("blocks", || has_the_pile(&sandbox, &pid));
    let said = text(&sandbox.unbury(&["detach", &pid]).stderr);
    assert!(
        said.contains(&format!("the recording is in program.{pid}.unbury")),
        "{said}"
    );
    assert!(has_the_pile(&sandbox, &format!("program.{pid}.unbury")).is_some());

    sandbox.ok(&["snapshot", &pid, "-o", "first"]);
    eventually("blocks", || has_the_pile(&sandbox, &pid));
    let recorder = sandbox.recorder_of(&pid);
    kill("TERM", &recorder);
    await_end(&recorder);
    let name = format!("program.{pid}-2.unbury");
    assert!(has_the_pile(&sandbox, &name).is_some());
    assert!(
        !sandbox
            .ok(&["report", &name])
            .contains("The recording stops")
    );
    server.close();
}

#[test]
fn run_names_a_recording_that_its_report_does_not() {
    let sandbox = Sandbox::new();
    let output = sandbox
        .build("traps/ends.c", "")
        .unbury(&["run", "--all", "./program"]);
    let name = format!("program.{}.unbury", text(&output.stdout).trim());
    assert!(text(&output.stderr).ends_with(&format!("unbury: the recording is in {name}\n")));
}

#[test]
fn a_perfmon_log_gains_columns_for_a_process_that_appears_later() {
    let sandbox = Sandbox::new();
    let name = format!("later{}", std::process::id());
    sandbox.build(PILES, &format!("-o {name}"));
    let start = || Background::server(sandbox.command(format!("./{name}")).arg("nothing"));
    let pids = || -> Vec<String> {
        let report = sandbox.json(&["report", "log.csv"]).unwrap_or_default();
        report["processes"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|process| process["pid"].to_string())
            .collect()
    };
    let first = start();
    let watcher = Background::start(sandbox.command(UNBURY).args([
        "watch",
        &name,
        "--interval=100ms",
        "-o",
        "log.csv",
    ]));
    eventually("the first", || (pids() == [first.pid()]).then_some(()));
    let second = start();
    eventually("both", || {
        (pids() == [first.pid(), second.pid()]).then_some(())
    });
    sandbox.shell(&format!("kill -INT {}", watcher.pid()));
    assert!(watcher.finish().status.success());

    let log = std::fs::read_to_string(sandbox.path("log.csv")).unwrap();
    let rows = Vec::from_iter(log.lines().map(|row| Vec::from_iter(row.split(','))));
    assert!(
        rows.iter().all(|row| row.len() == 13) && log.matches("PDH-CSV").count() == 1,
        "{log}"
    );
    assert_eq!(
        [rows[1][12], rows[rows.len() - 1][12]],
        ["\" \"", &format!("\"{}\"", second.pid())]
    );
    [first, second].into_iter().for_each(Background::close);
}
