//! Baselines, thresholds, `unbury.toml`, and unbury as a test runner.

use crate::support::*;
use crate::suppressing::KNOWN;
use serde_json::{Value, json};
use std::fs::{create_dir, write};

fn excused(report: &Value, reason: &str) -> u64 {
    let all = report["excused"].as_array().unwrap().iter();
    all.filter(|one| one["reason"] == reason)
        .map(|one| one["bytes"].as_u64().unwrap())
        .sum()
}

/// Builds a copy of the program, after this `sed` script has edited it.
fn build_edited(sandbox: &Sandbox, script: &str, flags: &str) {
    let (from, folder) = (source(KNOWN), source("gate"));
    let (from, folder) = (from.display(), folder.display());
    sandbox.shell(&format!(
        "sed '{script}' '{from}' >known.cpp; g++ -g -I'{folder}' known.cpp -o program {flags}"
    ));
}

#[test]
fn a_baseline_holds_across_optimisation_and_moved_lines() {
    for (old, new) in [("-O0", "-O2"), ("-O2", "-O0"), ("-O2", "-O2 -g0")] {
        let sandbox = Sandbox::new();
        build_edited(&sandbox, "", old);
        write(
            sandbox.path("old.json"),
            sandbox.run(&["./program"]).json.to_string(),
        )
        .unwrap();
        let gate = || sandbox.run(&["--fail-on-leak", "--baseline=old.json", "./program"]);

        build_edited(&sandbox, "G", new);
        let same = gate();
        assert_eq!(
            (same.output.status.code(), excused(&same.json, "known")),
            (Some(0), 913),
            "{}",
            same.stderr()
        );
        assert!(
            same.stderr()
                .starts_with("No new leaks in program\n\nKnown from the baseline")
        );
        if new.ends_with("-g0") {
            continue;
        }
        // A report that had a baseline is the next one, and the new leak is above a known one.
        write(sandbox.path("old.json"), same.json.to_string()).unwrap();
        build_edited(&sandbox, "", &format!("{old} -DNEW_LEAK"));
        let worse = gate();
        assert_eq!(
            (worse.output.status.code(), worse.findings()),
            (Some(23), vec![("shop::greet(char const*)", 77, 1)])
        );
    }
}

#[test]
fn a_fixed_leak_does_not_excuse_a_new_one_in_its_function() {
    let sandbox = Sandbox::new();
    build_edited(&sandbox, "", "");
    write(
        sandbox.path("old.json"),
        sandbox.run(&["./program"]).json.to_string(),
    )
    .unwrap();
    build_edited(&sandbox, "/the copy/d", "-DNEW_LEAK");
    assert_eq!(
        sandbox
            .run(&["--baseline=old.json", "./program"])
            .findings(),
        [("shop::greet(char const*)", 77, 1)]
    );
    write(sandbox.path("other.json"), "{\"name\": 1}").unwrap();
    assert!(
        sandbox
            .error(&["report", "recording", "--baseline=other.json"])
            .contains("not one of unbury's JSON reports")
    );
}

#[test]
fn growth_is_known_or_suppressed_like_a_loss_on_the_same_line() {
    let sandbox = Sandbox::new();
    let old = sandbox
        .build("gate/sessions.cpp", "")
        .run(&["./program"])
        .json;
    let found = old["findings"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(found.iter().map(|one| &one["kind"])),
        ["lost", "growing"]
    );
    write(sandbox.path("old.json"), old.to_string()).unwrap();
    write(
        sandbox.path("my.supp"),
        found[1]["suppression"].as_str().unwrap(),
    )
    .unwrap();

    let new = sandbox
        .build("gate/sessions.cpp", "-O0")
        .run(&["--baseline=old.json", "./program"]);
    assert_eq!(
        (
            new.findings(),
            new.json["excused"].as_array().unwrap().len()
        ),
        (vec![], 2)
    );
    let report = sandbox
        .json(&["report", "recording", "--suppressions=my.supp"])
        .unwrap();
    assert_eq!(
        (findings(&report).len(), &report["excused"][0]["kind"]),
        (1, &json!("growing"))
    );
}

#[test]
fn thresholds_leave_out_the_small_and_the_slow() {
    let sandbox = Sandbox::new();
    let ran = sandbox
        .build(KNOWN, "")
        .run(&["--min-size=300", "./program"]);
    assert_eq!(
        (ran.findings().len(), excused(&ran.json, "below_threshold")),
        (2, 113)
    );
    assert!(ran.stderr().contains("Below the thresholds: 3 findings"));

    // A megabyte a minute.
    let rows = (0..60).map(|minute| {
        format!(
            "\"01/15/2024 10:{minute:02}:00.000\",\"{}\"\n",
            (50 + minute) << 20
        )
    });
    let header = "\"(PDH-CSV 4.0) (UTC)(0)\",\"\\\\HOST\\Process(app)\\Private Bytes\"\n";
    write(
        sandbox.path("log.csv"),
        header.to_owned() + &String::from_iter(rows),
    )
    .unwrap();
    let status = |flag| {
        sandbox
            .unbury(&["report", "log.csv", "--fail-on-leak", flag])
            .status
            .code()
    };
    sandbox.ok(&["report", "log.csv", "-o", "old.json"]);
    assert_eq!(
        [
            "--min-rate=50M/h",
            "--min-rate=70M/h",
            "--baseline=old.json"
        ]
        .map(status),
        [23, 0, 0].map(Some)
    );
}

/// A sandbox with settings in it, and a folder below them.
fn with_settings() -> Sandbox {
    let sandbox = Sandbox::new();
    create_dir(sandbox.build(KNOWN, "").path("below")).unwrap();
    write(sandbox.path("my.supp"), "leak:refund").unwrap();
    let settings =
        "\u{feff}fail-on-leak = true\r\nsuppressions = [\"my.supp\"]\r\nmin-size = \"0.1KiB\"\r\n";
    write(sandbox.path("unbury.toml"), settings).unwrap();
    write(sandbox.path("lax.toml"), "min-size = 400").unwrap();
    sandbox
}

/// The status, the number of findings, and whether the settings were refused.
fn run_below(sandbox: &Sandbox, flags: &[&str]) -> (i32, usize, bool) {
    let mut command = sandbox.command(UNBURY);
    command
        .current_dir(sandbox.path("below"))
        .args(["run", "--json=../report.json"]);
    let ran = sandbox.finish(complete(command.args(flags).arg("../program")));
    (
        ran.output.status.code().unwrap(),
        ran.findings().len(),
        ran.stderr().contains("belongs to another user"),
    )
}

#[test]
fn settings_are_found_above_and_their_paths_follow_the_file() {
    let sandbox = with_settings();
    let run = |flags: &[&str]| run_below(&sandbox, flags);
    assert_eq!(run(&[]), (23, 1, false));
    assert_eq!(run(&["--min-size=0"]), (23, 4, false));
    assert_eq!(run(&["--config=../lax.toml"]), (0, 1, false));
    assert_eq!(run(&["--no-config"]), (0, 5, false));
}

#[test]
#[ignore = "needs root"]
fn another_users_settings_are_read_only_when_they_are_named() {
    let sandbox = with_settings();
    let run = |flags: &[&str]| run_below(&sandbox, flags);
    std::os::unix::fs::chown(sandbox.path("unbury.toml"), Some(4321), None).unwrap();
    assert_eq!(run(&[]), (0, 5, true));
    assert_eq!(run(&["--config=../unbury.toml"]), (23, 1, false));
}

#[test]
fn a_mistake_in_the_settings_is_named_with_its_line() {
    let sandbox = Sandbox::new();
    for (settings, words) in [
        (
            "quiet = true\nfail_on_leak = true",
            "unbury.toml:2: unknown key `fail_on_leak`, expected one of",
        ),
        ("min-rate = \"fast\"", "unbury.toml:1: write a rate such as"),
        ("baseline = 3", "unbury.toml:1: write a path in quotes"),
        ("baseline = \"C:\\ci\\old.json\"", "'single quotes'"),
        ("baseline = \"old.json\"", "--no-baseline"),
    ] {
        write(sandbox.path("unbury.toml"), settings).unwrap();
        let error = sandbox.error(&["report", "recording"]);
        assert!(error.contains(words), "{error}");
    }
}

/// A Rust package whose tests run under unbury.
fn package_with_a_runner() -> Sandbox {
    let sandbox = Sandbox::new();
    let tests = source("gate/tests.rs");
    let package = format!(
        "[package]\nname = 'shop'\nedition = '2021'\n[lib]\npath = {tests:?}\ndoctest = false\n"
    );
    let package = package + "[profile.release]\ndebug = true\n";
    write(sandbox.path("Cargo.toml"), package).unwrap();
    sandbox.shell("mkdir .cargo known");
    write(
        sandbox.path(".cargo/config.toml"),
        format!("[target.'cfg(all())']\nrunner = [{UNBURY:?}, 'run']\n"),
    )
    .unwrap();
    let settings = "fail-on-leak = true\nquiet = true\nbaseline = 'known'\n";
    write(sandbox.path("unbury.toml"), settings).unwrap();
    sandbox
}

/// Whether cargo succeeded, and what it said.
fn cargo(sandbox: &Sandbox, words: &str) -> (bool, String) {
    let mut command = sandbox.command(env!("CARGO"));
    // The runner that started this test has settings of its own.
    std::env::vars()
        .filter(|(name, _)| name.starts_with("NEXTEST"))
        .for_each(|(name, _)| _ = command.env_remove(name));
    let output = complete(
        command
            .env("CARGO_TARGET_DIR", "target")
            .args(words.split(' ')),
    );
    (
        output.status.success(),
        text(&output.stdout) + &text(&output.stderr),
    )
}

/// Makes a baseline of the leaks that have been recorded.
fn accept_the_leaks(sandbox: &Sandbox) {
    sandbox
        .script("for file in *.unbury; do unbury report --no-config $file -o known/old.json; done");
}

#[test]
fn it_is_a_runner_for_cargo() {
    let sandbox = package_with_a_runner();
    let recordings = || {
        sandbox
            .shell("ls -A | grep -c 'unbury$' || true")
            .trim()
            .to_owned()
    };

    let (passed, said) = cargo(&sandbox, "test tidy");
    assert!(
        passed && !said.contains("leak") && recordings() == "0",
        "{said}"
    );
    let (passed, said) = cargo(&sandbox, "test");
    assert!(
        !passed
            && said.contains("1 new leak")
            && said.contains("shop::forgetful")
            && recordings() == "1",
        "{said}"
    );

    accept_the_leaks(&sandbox);
    assert!(cargo(&sandbox, "test --release").0);
}

#[test]
#[ignore = "needs cargo-nextest"]
fn it_is_a_runner_for_nextest() {
    let sandbox = package_with_a_runner();
    let (passed, said) = cargo(&sandbox, "nextest run --no-fail-fast --color=never");
    assert!(
        !passed && said.contains("1 passed, 1 failed") && said.contains("shop::forgetful"),
        "{said}"
    );
    accept_the_leaks(&sandbox);
    assert!(cargo(&sandbox, "nextest run --release").0);
}

#[test]
fn a_listing_for_nextest_is_not_watched_and_each_run_has_its_own_report() {
    let sandbox = Sandbox::new();
    create_dir(sandbox.build(KNOWN, "").path("reports")).unwrap();
    let list = |variable: &str| {
        let mut command = sandbox.command(UNBURY);
        command.env_remove("NEXTEST").env(variable, "1").args([
            "run",
            "--fail-on-leak",
            "--json=reports",
            "./program",
        ]);
        complete(command.args(["--list", "--format", "terse"]))
            .status
            .code()
    };
    assert_eq!(
        ["NEXTEST", "OTHER", "OTHER"].map(list),
        [3, 23, 23].map(Some)
    );
    assert_eq!(
        sandbox.shell("ls reports/program.*.json | wc -l").trim(),
        "2"
    );
    assert_eq!(
        sandbox.run(&["--baseline=reports", "./program"]).json["verdict"],
        json!("clean")
    );
}
