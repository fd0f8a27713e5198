//! Running services: `attach`, `snapshot`, `diff`, `report`, `list` and `detach`.

use crate::support::*;
use serde_json::Value;
use std::time::Duration;

const SERVICE: &str = "windows/service.c";

/// The process's line of `unbury list`.
fn listed(sandbox: &Sandbox, pid: &str) -> Option<Vec<String>> {
    let list = sandbox.ok(&["list"]);
    let mut rows = list.lines().map(|line| {
        line.split_whitespace()
            .map(String::from)
            .collect::<Vec<_>>()
    });
    rows.find(|row| row.first().is_some_and(|first| first == pid))
}

fn blamed(report: &Value) -> Vec<&str> {
    findings(report)
        .into_iter()
        .map(|finding| finding.0)
        .collect()
}

fn await_finding(sandbox: &Sandbox, pid: &str) -> Value {
    eventually("a finding", || {
        sandbox
            .json(&["report", "--no-scan", pid])
            .filter(|report| !blamed(report).is_empty())
    })
}

#[test]
fn two_snapshots_name_the_list_with_its_heap_and_its_holder() {
    let sandbox = sandbox();
    std::fs::rename(
        sandbox.build(SERVICE).path("program.exe"),
        sandbox.path("Five Heaps.exe"),
    )
    .unwrap();
    let (service, pid) = sandbox.serve(&["Five Heaps.exe"]);
    sandbox.ok(&["snapshot", "five heaps", "-o", "first"]);
    std::thread::sleep(Duration::from_secs(1));
    sandbox.ok(&["snapshot", &pid, "-o", "before"]);
    std::thread::sleep(Duration::from_secs(3));
    sandbox.ok(&["snapshot", &pid, "--scan", "-o", "after"]);
    for older in ["first", "before"] {
        let (report, words) = (
            sandbox.json(&["diff", older, "after"]).unwrap(),
            sandbox.ok(&["diff", older, "after"]),
        );
        assert_eq!(blamed(&report), ["take_order"], "{words}");
        let finding = &report["findings"][0];
        assert!(
            finding["heap"]["variable"] == "order_heap"
                && finding["held_by"][0]["description"] == "orders",
            "{words}"
        );
    }
    assert!(
        sandbox
            .error(&["attach", &pid, "--for=1s"])
            .contains("tracked already")
    );
    assert_ne!(listed(&sandbox, &pid).unwrap()[1], "gone");
    sandbox.ok(&["detach", &pid]);
    assert_eq!(listed(&sandbox, &pid), None);
    service.close();
}

#[test]
fn a_killed_background_recorder_is_replaced_and_its_snapshots_still_compare() {
    let sandbox = sandbox();
    let (service, pid) = sandbox.build(SERVICE).serve(&["program.exe"]);
    sandbox.ok(&["snapshot", &pid, "-o", "before"]);
    std::thread::sleep(Duration::from_secs(2));
    sandbox.terminate(&listed(&sandbox, &pid).unwrap()[1]);
    eventually("the recorder's end", || {
        listed(&sandbox, &pid).filter(|row| row[1] == "gone")
    });
    sandbox.ok(&["snapshot", &pid, "-o", "between"]);
    std::thread::sleep(Duration::from_secs(2));
    sandbox.ok(&["snapshot", &pid, "--scan", "-o", "after"]);
    let report = sandbox.json(&["diff", "before", "after"]).unwrap();
    assert_eq!(blamed(&report), ["take_order"], "{report:#}");
    let finding = &report["findings"][0];
    assert_eq!(finding["heap"]["variable"], "order_heap");
    assert_eq!(finding["held_by"][0]["description"], "orders");
    let said = text(&sandbox.unbury(&["detach", &pid]).stderr);
    assert!(
        said.contains(&format!("the recording is in program.exe.{pid}.unbury")),
        "{said}"
    );
    assert!(
        !sandbox
            .path(&format!("program.exe.{pid}-2.unbury"))
            .exists()
    );
    service.close();
}

#[test]
fn attach_reports_growth() {
    let sandbox = sandbox();
    let (service, pid) = sandbox.build(SERVICE).serve(&["program.exe"]);
    let mut attach = sandbox.command(UNBURY);
    attach.args(["attach", &pid, "-o", "recording", "--json", "report.json"]);
    let unbury = Background::start(&mut attach);
    // How soon the evidence is there depends on how busy the machine is.
    await_finding(&sandbox, &pid);
    sandbox.ok(&["detach", &pid]);
    let ran = sandbox.finish(unbury.finish());
    let report = text(&ran.output.stdout);
    assert_eq!(blamed(&ran.json), ["take_order"], "{report}");
    assert_eq!(ran.json["verdict"], "leaks", "{report}");
    service.close();
}

#[test]
fn attach_stays_quiet_about_a_cache() {
    let sandbox = sandbox();
    let (service, pid) = sandbox.build(SERVICE).serve(&["program.exe", "healthy"]);
    let report = sandbox.ok(&["attach", &pid, "--for", "5s", "--json", "report.json"]);
    let json = parse(&std::fs::read(sandbox.path("report.json")).unwrap());
    assert_eq!(blamed(&json), [""; 0], "{report}");
    assert_eq!(json["verdict"], "clean", "{report}");
    service.close();
}

#[test]
fn a_terminated_service_still_gets_its_report() {
    let sandbox = sandbox();
    let line = [
        UNBURY,
        "run",
        "-o",
        "recording",
        "--json",
        "report.json",
        "program",
    ];
    let (unbury, pid) = sandbox.build(SERVICE).serve(&line);
    await_finding(&sandbox, &pid);
    assert_eq!(
        blamed(&sandbox.json(&["report", "recording"]).unwrap()),
        ["take_order"]
    );
    sandbox.terminate(&pid);
    let ran = sandbox.finish(unbury.finish());
    assert_eq!(
        (blamed(&ran.json), ran.output.status.code()),
        (vec!["take_order"], Some(9)),
        "{}",
        ran.stderr()
    );
    assert_eq!(
        ran.json["findings"][0]["heap"]["created_by"]["function"],
        "make_order_heap"
    );
    assert!(ran.blind_spot("not_scanned").contains("terminated"));
}

#[test]
fn a_service_outlives_its_recorder() {
    let sandbox = sandbox();
    let (service, pid) = sandbox.build(SERVICE).serve(&["program.exe"]);
    sandbox.ok(&["snapshot", &pid, "-o", "first"]);
    sandbox.terminate(&listed(&sandbox, &pid).unwrap()[1]);
    eventually("the recorder's end", || {
        listed(&sandbox, &pid).filter(|row| row[1] == "gone")
    });
    sandbox.ok(&["snapshot", &pid, "-o", "second"]);
    assert_eq!(blamed(&await_finding(&sandbox, &pid)), ["take_order"]);
    sandbox.terminate(&listed(&sandbox, &pid).unwrap()[1]);
    service.close();
}

pub fn cycle_under_load(cycles: usize, flags: &str) {
    let sandbox = sandbox();
    let (server, pid) = sandbox
        .build_as("windows/flat_out.c", "program.exe", flags)
        .serve(&["program.exe"]);
    for cycle in 0..cycles {
        let scan = if cycle % 4 == 0 {
            "--fail-on-leak"
        } else {
            "--no-scan"
        };
        let ran = sandbox.finish(sandbox.unbury(&[
            "attach",
            &pid,
            "--for",
            "50ms",
            scan,
            "-o",
            "recording",
            "--json",
            "report.json",
        ]));
        assert!(
            ran.json["processes"][0]["allocations"].as_u64() > Some(0),
            "{}",
            text(&ran.output.stdout)
        );
        assert_eq!(ran.json["verdict"], "clean", "{}", text(&ran.output.stdout));
    }
    server.close();
}

#[test]
fn hooks_go_in_and_out_while_threads_allocate() {
    cycle_under_load(6, "");
}

#[test]
#[ignore = "a soak"]
fn hooks_go_in_and_out_many_times() {
    cycle_under_load(40, "");
}

#[test]
fn watch_logs_the_counters_as_perfmon_does_and_leaves_the_process_alone() {
    let sandbox = sandbox();
    let (service, pid) = sandbox
        .build_as(SERVICE, "counted.exe", "")
        .serve(&["counted.exe"]);
    let words = sandbox.ok(&[
        "watch",
        "counted",
        "--interval=200ms",
        "--for=6s",
        "-o",
        "log.csv",
    ]);
    assert!(
        words.starts_with("1 leak") && words.contains(&format!("unbury attach {pid}")),
        "{words}"
    );
    let report = sandbox.json(&["report", "log.csv"]).unwrap();
    assert_eq!(
        (
            report["findings"][0]["pid"].to_string(),
            report["counters"].as_array().unwrap().len()
        ),
        (pid.clone(), 5)
    );
    assert_eq!(listed(&sandbox, &pid), None);
    service.close();
}

#[test]
#[ignore = "a soak"]
fn a_recorder_that_is_killed_in_a_scan_leaves_no_thread_suspended() {
    let sandbox = sandbox();
    let (server, pid) = sandbox.build("windows/flat_out.c").serve(&["program.exe"]);
    for round in 0..8 {
        sandbox.ok(&["snapshot", &pid, "-o", "first"]);
        let recorder = listed(&sandbox, &pid).unwrap().swap_remove(1);
        // The scans follow each other, so the kill is likely to meet one.
        let scans = [(); 2].map(|()| {
            Background::start(sandbox.command(UNBURY).args(["snapshot", "--scan", &pid]))
        });
        std::thread::sleep(Duration::from_millis(200 + round * 90));
        sandbox.terminate(&recorder);
        scans.into_iter().for_each(|mut scan| _ = scan.0.wait());
        sandbox.ok(&["detach", &pid]);
    }
    server.close();
}
