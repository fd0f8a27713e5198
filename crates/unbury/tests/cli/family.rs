//! Trees of processes.

use crate::support::*;
use serde_json::Value;

fn processes(ran: &Ran) -> usize {
    ran.json["processes"].as_array().unwrap().len()
}

#[test]
fn forty_workers_are_one_finding_and_none_is_blamed_for_what_it_inherited() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .build("family/workers.c", "")
        .run(&["./program", "40"]);
    assert_eq!(
        ran.findings(),
        [("planted_leak", 40 * 333, 120), ("parents_leak", 5000, 1)],
        "{}",
        ran.stderr()
    );
    assert_eq!(
        (text(&ran.output.stdout).as_str(), processes(&ran)),
        ("40\n", 41)
    );
    assert_eq!(
        ran.json["findings"][0]["other_pids"]
            .as_array()
            .unwrap()
            .len(),
        39
    );
    assert_eq!(
        sandbox.json(&["report", "recording"]).unwrap()["findings"],
        ran.json["findings"]
    );
}

#[test]
fn following_can_be_turned_off() {
    let ran = Sandbox::new()
        .build("family/workers.c", "")
        .run(&["--no-follow", "./program", "2"]);
    assert_eq!(
        (ran.findings(), processes(&ran)),
        (vec![("parents_leak", 5000, 1)], 1)
    );
    assert!(
        ran.blind_spot("children_not_followed")
            .contains("--no-follow")
    );
}

#[test]
fn a_daemon_is_waited_for_unless_that_is_limited() {
    let sandbox = Sandbox::new();
    let ran = sandbox.build("family/detaches.c", "").run(&["./program"]);
    assert_eq!(
        (ran.findings(), ran.output.status.code()),
        (vec![PLANTED], Some(0)),
        "{}",
        ran.stderr()
    );
    assert!(ran.stderr().contains("goes on in the background"));
    let ran = sandbox.run(&["--linger", "200ms", "./program"]);
    assert!(
        ran.json["verdict"] == "inconclusive"
            && ran.blind_spot("child_outlived").contains("--linger")
    );
}

#[test]
fn every_way_to_start_a_program_is_followed_and_leaves_no_trace_in_it() {
    let sandbox = Sandbox::new();
    sandbox.build("family/spawns.c", "").shell("chmod 755 .");
    let (alone, ran) = (
        sandbox.shell("./program"),
        sandbox.shell(&format!("'{UNBURY}' run --json report.json ./program")),
    );
    assert_eq!(ran, alone);
    let report = parse(&std::fs::read(sandbox.path("report.json")).unwrap());
    assert_eq!(
        (findings(&report), &report["blind_spots"]),
        (
            vec![("planted_leak", 5 * 333, 15)],
            &Value::Array(Vec::new())
        )
    );
}

#[test]
fn a_wrapper_script_is_seen_through() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/ends.c", "");
    for shell in ["sh", "bash"] {
        sandbox.shell(&format!(
            "printf '#!/usr/bin/env {shell}\\n$1 ./program | sort\\nexit 0\\n' > wrapper; chmod +x wrapper"
        ));
        for arguments in [&["./wrapper"][..], &["./wrapper", "exec"]] {
            let ran = sandbox.run(arguments);
            assert_eq!(ran.findings(), [PLANTED], "{}", ran.stderr());
        }
        assert_eq!(
            sandbox.run(&["--no-follow", "./wrapper"]).json["verdict"],
            "inconclusive"
        );
    }
}

#[test]
fn among_hundreds_of_short_processes_the_one_that_leaks_is_found_and_the_rest_are_counted() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/ends.c", "").shell(
        "echo 'int puts(const char *); int main() { puts(\"\"); }' | gcc -w -xc - -o healthy",
    );
    let ran = sandbox.run(&[
        "sh",
        "-c",
        "for i in $(seq 300); do ./healthy; cat /dev/null; done; ./program; true",
    ]);
    assert_eq!(ran.findings(), [PLANTED], "{}", ran.stderr());
    assert!(
        ran.stderr().contains("the 602 processes") && processes(&ran) < 70,
        "{}",
        ran.stderr()
    );
    assert_eq!(ran.json["unlisted_processes"], 603 - processes(&ran));
    assert!(
        ran.blind_spot("short_runs").contains("cat, 297 were"),
        "{}",
        ran.stderr()
    );
}

#[test]
fn workers_that_are_forked_after_an_attach_are_followed() {
    let sandbox = Sandbox::new();
    let server = Background::server(
        sandbox
            .build("family/forking_server.c", "")
            .command("./program")
            .arg("serve"),
    );
    sandbox.ok(&["attach", &server.pid(), "--for", "1s", "-o", "recording"]);
    let report = sandbox.json(&["report", "recording"]).unwrap();
    assert!(
        matches!(findings(&report)[..], [("planted_leak", ..)]),
        "{report}"
    );
    server.close();
}
