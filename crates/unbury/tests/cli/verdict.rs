//! What is minor, what is a job's, what is undecided, and what an id names.

use crate::support::*;
use serde_json::{Value, json};

const TOOL: &str = "verdict/tool.c";
const INSTALLED: &str = "./env/bin/tool";

/// The tool as a package manager would install it: in an environment, and with no source at hand.
fn installed() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir -p env/bin env/conda-meta");
    sandbox.build(TOOL, "-g0 -o env/bin/tool");
    sandbox
}

fn marks(report: &Value) -> Vec<(&str, bool)> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .map(|one| {
            (
                one["blame"]["function"].as_str().unwrap(),
                one["minor"].as_bool().unwrap(),
            )
        })
        .collect()
}

#[test]
fn a_one_off_in_installed_code_is_minor_and_counts_unless_it_is_ignored() {
    let sandbox = installed();
    let ran = sandbox.run(&[INSTALLED]);
    assert_eq!(
        (marks(&ran.json), &ran.json["verdict"]),
        (vec![("set_up", true)], &json!("leaks"))
    );
    assert!(
        ran.stderr()
            .starts_with("1 minor leak in tool\n\nMinor: 1 leak of 32 B"),
        "{}",
        ran.stderr()
    );
    assert!(
        !ran.stderr().contains("set_up")
            && sandbox
                .ok(&["report", "recording", "--all"])
                .contains("set_up")
    );

    let status = |flags: &[&str]| {
        sandbox
            .unbury(&[&["report", "recording", "--fail-on-leak"], flags].concat())
            .status
            .code()
    };
    assert_eq!(
        [status(&[]), status(&["--ignore-minor"])],
        [Some(23), Some(0)]
    );
    assert_eq!(
        sandbox
            .unbury(&[
                "valgrind",
                "--leak-check=full",
                "--error-exitcode=9",
                INSTALLED
            ])
            .status
            .code(),
        Some(9)
    );
    sandbox.shell("echo 'ignore-minor = true' > unbury.toml");
    let report = sandbox.json(&["report", "recording"]).unwrap();
    assert_eq!(
        (&report["verdict"], &report["excused"][0]["reason"]),
        (&json!("clean"), &json!("minor"))
    );
}

#[test]
fn the_users_own_code_is_never_minor_wherever_it_is_installed() {
    let sandbox = installed();
    sandbox.build(TOOL, "-g0").build(TOOL, "-o env/bin/own");
    for program in ["./program", "./env/bin/own"] {
        assert_eq!(
            marks(&sandbox.run(&[program]).json),
            [("set_up", false)],
            "{program}"
        );
    }
}

#[test]
fn in_installed_code_a_steady_loss_comes_first_and_a_trifle_of_growth_is_minor() {
    let sandbox = installed();
    assert_eq!(
        marks(&sandbox.run(&[INSTALLED, "forget"]).json),
        [("forget", false), ("set_up", true)]
    );
    assert_eq!(
        marks(&sandbox.run(&[INSTALLED, "trickle"]).json),
        [("remember", true), ("set_up", true)]
    );
}

#[test]
fn undecided_growth_comes_before_a_trifling_certainty() {
    let ran = Sandbox::new().build(TOOL, "").run(&["./program", "brief"]);
    let words = ran.stderr();
    assert!(
        words.starts_with("Cannot tell yet: 14 MiB was still growing, beside 1 leak in program\n"),
        "{words}"
    );
    assert!(
        words.find("?1").unwrap() < words.find("#1").unwrap() && !words.contains("Watch for"),
        "{words}"
    );
    assert_eq!(
        (marks(&ran.json), &ran.json["verdict"]),
        (vec![("set_up", false)], &json!("leaks"))
    );
}

#[test]
fn the_same_growth_is_a_leak_with_an_interval_and_a_job_when_it_is_read_in_or_written_out() {
    let sandbox = Sandbox::new();
    sandbox
        .build(TOOL, "")
        .shell("head -c 19200 /dev/zero > input");
    // This one waits between its rounds, so what it writes at last is no job's result.
    let leak = sandbox.run(&["./program", "save", "database"]).json;
    let figure = |pointer: &str| {
        leak["findings"][0]
            .pointer(pointer)
            .unwrap()
            .as_f64()
            .unwrap()
    };
    assert_eq!(marks(&leak)[0], ("remember", false));
    assert!(
        (figure("/rate_interval/0")..=figure("/rate_interval/1"))
            .contains(&figure("/bytes_per_second"))
    );

    for [habit, file] in [["read", "input"], ["write", "output"]] {
        let job = sandbox.run(&["./program", habit, file]);
        assert_eq!(marks(&job.json), [("set_up", false)], "{}", job.stderr());
        let suspect = &job.json["suspects"][0];
        assert!(
            suspect["why"].as_str().unwrap().contains("job")
                && suspect["seconds_to_limit"].is_null()
        );
    }
}

#[test]
fn a_pool_of_descriptors_that_is_renewed_after_an_attach_is_level() {
    let sandbox = Sandbox::new();
    let server = Background::server(sandbox.build(TOOL, "").command("./program").arg("pool"));
    sandbox.ok(&[
        "attach",
        &server.pid(),
        "--for",
        "3s",
        "--json",
        "report.json",
    ]);
    let report = parse(&std::fs::read(sandbox.path("report.json")).unwrap());
    assert_eq!(
        (&report["verdict"], &report["suspects"]),
        (&json!("clean"), &json!([])),
        "{report:#}"
    );
    assert!(report["processes"][0]["unexamined_bytes"].as_u64() > Some(0));
}

#[test]
fn mending_one_leak_does_not_rename_the_other_in_its_function() {
    let sandbox = Sandbox::new();
    let ids = |flags| {
        let report = sandbox
            .build("verdict/two_leaks.c", flags)
            .run(&["./program"])
            .json;
        let mut findings = report["findings"].as_array().unwrap().clone();
        findings.sort_by_key(|one| one["blame"]["line"].as_u64());
        Vec::from_iter(findings.iter().map(|one| one["id"].clone()))
    };
    let before = ids("");
    assert!(before.len() == 2 && before[0] != before[1]);
    assert_eq!(ids("-DMENDED"), before[1..]);
}

#[test]
fn a_stack_is_printed_in_call_order_from_the_users_innermost_frame() {
    let words = Sandbox::new()
        .build("symbols/wrappers.c", "")
        .run(&["./program"])
        .stderr();
    let made = words.find("made in ").expect(&words);
    let called = words[made..]
        .lines()
        .find(|line| line.contains("called from"))
        .expect(&words);
    assert!(
        called.contains(" reply ") && !words.contains("through"),
        "{words}"
    );
}

#[test]
fn a_registrys_crate_is_not_blamed_with_or_without_debug_information() {
    let sandbox = Sandbox::new();
    let [shelf, shop] =
        ["verdict/shelf.rs", "verdict/shop.rs"].map(|name| source(name).display().to_string());
    for flag in ["-g", ""] {
        sandbox.shell(&format!(
            "crate=$PWD/registry/src/index-0123456789abcdef/shelf-1.0.0; mkdir -p $crate; cp '{shelf}' $crate
             rustc -O {flag} --crate-type rlib $crate/shelf.rs
             rustc -O {flag} --edition 2021 --extern shelf=libshelf.rlib '{shop}'"
        ));
        let ran = sandbox.run(&["./shop"]);
        assert_eq!(
            marks(&ran.json),
            [("shop::order", false)],
            "{}",
            ran.stderr()
        );
        assert!(ran.stderr().contains("shelf::stock"), "{}", ran.stderr());
    }
}

#[test]
fn an_installed_helpers_minor_loss_fails_no_gate_beside_the_users_own_program() {
    let sandbox = installed();
    sandbox
        .shell("echo 'void *malloc(long), *volatile p; int main() { p = malloc(1); }' | gcc -w -xc - -o own");
    let verdict = |script| sandbox.run(&["sh", "-c", script]).json["verdict"].clone();
    assert_eq!(
        [
            verdict("env/bin/tool; ./own; true"),
            verdict("env/bin/tool; true")
        ],
        ["clean", "leaks"]
    );
}
