//! What is found, whom it blames, and how it reads.

use crate::support::*;
use serde_json::json;

const TEN_INTS: &str = "../examples/ten_ints.cpp";

#[test]
fn ten_lost_ints_come_first_and_alone_with_their_line() {
    let ran = Sandbox::new().build(TEN_INTS, "").run(&["./program"]);
    assert_eq!(
        (ran.findings(), &ran.json["verdict"]),
        (vec![("AllocSmallAmount(int)", 40, 10)], &json!("leaks"))
    );
    let (blame, line) = (
        &ran.json["findings"][0]["blame"],
        line_of(TEN_INTS, "new int"),
    );
    assert_eq!(
        [&blame["file"], &blame["line"], &blame["module"]],
        [&json!("ten_ints.cpp"), &json!(line), &json!("program")]
    );
    assert!(ran.class("still_reachable").0 > 4 << 20);
    assert_eq!(
        (text(&ran.output.stdout).as_str(), ran.output.status.code()),
        ("sum 45\n", Some(0))
    );
}

#[test]
fn the_readme_shows_the_real_report() {
    let sandbox = Sandbox::new();
    let report = sandbox
        .build(TEN_INTS, "-o ten_ints")
        .run(&["./ten_ints"])
        .stderr();
    let readme = include_str!("../../../../README.md");
    // The totals depend on the C++ library.
    assert!(
        readme.contains(report.split("Still in use").next().unwrap()),
        "{report}"
    );
    assert!(report.ends_with("See more: unbury view recording\n"));
}

#[test]
fn a_leaked_structure_is_one_finding() {
    let ran = Sandbox::new()
        .build("reach/lists.c", "")
        .run(&["./program"]);
    assert_eq!(
        ran.findings(),
        [("tree", 1023 * 40 + 1013, 1023), ("list", 40_000, 1000)]
    );
}

#[test]
fn wrappers_are_skipped_and_a_helpers_stacks_are_merged() {
    let ran = Sandbox::new()
        .build("symbols/wrappers.c", "")
        .run(&["./program"]);
    assert_eq!(ran.findings(), [("reply", 8000, 20), ("label", 320, 40)]);
}

#[test]
fn rusts_runtime_is_skipped() {
    let ran = Sandbox::new()
        .build("symbols/forgets.rs", "")
        .run(&["./program"]);
    let blame = &ran.json["findings"][0]["blame"];
    assert_eq!(
        (ran.findings().len(), ran.findings()[0].0),
        (1, "forgets::load_names"),
        "{}",
        ran.stderr()
    );
    assert_eq!(blame["line"], line_of("symbols/forgets.rs", "// blamed"));
}

#[test]
fn ids_survive_moved_lines_and_other_optimisation() {
    let sandbox = Sandbox::new();
    let ids = || {
        sandbox.run(&["./program"]).json["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["id"].clone())
            .collect::<Vec<_>>()
    };
    sandbox.build("symbols/wrappers.c", "");
    let (before, original) = (ids(), source("symbols/wrappers.c"));
    let folder = original.parent().unwrap().display();
    sandbox.shell(&format!(
        "(echo; echo; cat '{}') > wrappers.c; gcc -O0 -g -no-pie -I'{folder}' wrappers.c -o program",
        original.display()
    ));
    assert_eq!(ids(), before);
    assert_ne!(before[0], before[1]);
}

#[test]
fn all_lists_every_stack_with_totals_that_add_up() {
    let ran = Sandbox::new()
        .build("symbols/wrappers.c", "")
        .run(&["--all", "./program"]);
    let stacks = ran.json["stacks"].as_array().unwrap();
    let sum = |pointer| {
        stacks
            .iter()
            .map(|stack| stack.pointer(pointer).unwrap().as_u64().unwrap())
            .sum::<u64>()
    };
    assert_eq!(
        [
            stacks.len() as u64,
            sum("/allocations"),
            sum("/live_bytes"),
            sum("/lifetimes/AIFI/bytes")
        ],
        [6, 120, 8320, 1200]
    );
    let process = &ran.json["processes"][0];
    assert_eq!(
        [
            &process["allocations"],
            &process["frees"],
            &process["live_blocks"]
        ],
        [120, 60, 60]
    );
    assert!(ran.stderr().contains("All 6 stacks") && ran.stderr().contains("parse"));
}

#[test]
fn the_gate_fails_only_on_request_and_on_evidence() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/ends.c", "");
    let status = |arguments: &[&str]| sandbox.unbury(arguments).status.code().unwrap();
    assert_eq!(
        status(&["run", "-o", "leaky", "--fail-on-leak", "./program"]),
        23
    );
    assert_eq!(
        [
            status(&["report", "leaky"]),
            status(&["report", "--fail-on-leak", "leaky"])
        ],
        [0, 23]
    );
    sandbox.shell("echo 'void *malloc(long), *volatile p; int main(int n) { p = malloc(1); return n - 1; }' | gcc -w -xc - -o clean");
    assert_eq!(status(&["run", "--fail-on-leak", "./clean"]), 0);
    assert_eq!(status(&["run", "--fail-on-leak", "./clean", "a", "--b"]), 2);
    assert!(
        sandbox
            .run(&["./clean"])
            .stderr()
            .starts_with("No leaks in clean\n")
    );
}

#[test]
fn a_programs_name_cannot_control_the_terminal() {
    let sandbox = Sandbox::new();
    std::fs::rename(
        sandbox.build("traps/ends.c", "").path("program"),
        sandbox.path("a\x1b[2J\nb"),
    )
    .unwrap();
    let report = sandbox.run(&["./a\x1b[2J\nb"]).stderr();
    assert!(
        report.starts_with("1 leak in a\\u{1b}[2J\\nb\n") && !report.contains('\x1b'),
        "{report}"
    );
}
