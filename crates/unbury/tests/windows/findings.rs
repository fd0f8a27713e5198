//! What is found in Windows programs, and what is not.

use crate::support::*;
use serde_json::json;

pub const TEN_INTS: &str = "../examples/ten_ints.cpp";

pub fn assert_ten_ints(ran: &Ran, how: &str) {
    assert_eq!(
        ran.findings(),
        [("AllocSmallAmount(int)", 40, 10)],
        "{how}\n{}",
        ran.stderr()
    );
    let (blame, line) = (
        &ran.json["findings"][0]["blame"],
        line_of(TEN_INTS, "new int"),
    );
    assert_eq!(
        [&blame["file"], &blame["line"]],
        [&json!("ten_ints.cpp"), &json!(line)],
        "{how}"
    );
    assert_eq!(
        (
            text(&ran.output.stdout).trim_end(),
            ran.output.status.code()
        ),
        ("sum 45", Some(0))
    );
}

fn modules(ran: &Ran) -> Vec<&str> {
    ran.json["findings"][0]["stack"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|frame| frame["module"].as_str())
        .collect()
}

#[test]
fn ten_lost_ints_are_found_with_every_c_runtime() {
    let sandbox = sandbox();
    let runtimes: &[_] = match HAS_MSVC {
        true => &[
            ("/MT", "program.exe"),
            ("/MD", "ucrtbase.dll"),
            ("/MTd", "program.exe"),
            ("/MDd", "ucrtbased.dll"),
        ],
        false => &[("", "msvcrt.dll"), ("-D_UCRT -lucrtbase", "ucrtbase.dll")],
    };
    for (flags, library) in runtimes {
        let ran = sandbox
            .build_as(TEN_INTS, "program.exe", flags)
            .run(&["program"]);
        assert_ten_ints(&ran, flags);
        assert_eq!(modules(&ran)[0], *library);
    }
}

#[test]
#[cfg(not(windows))]
fn mingws_own_compiler_gives_lines_through_dwarf() {
    let sandbox = sandbox();
    let line = [
        "x86_64-w64-mingw32-g++",
        "-O2",
        "-g",
        "-static",
        "-o",
        "program.exe",
        source(TEN_INTS).to_str().unwrap(),
    ]
    .map(String::from);
    sandbox.tool(&line);
    assert_ten_ints(&sandbox.run(&["program"]), "DWARF");
}

#[test]
fn a_recording_gets_its_names_later_on_this_system() {
    let sandbox = sandbox();
    let ran = sandbox.build(TEN_INTS).hide_pdb().run(&["program"]);
    assert!(
        ran.json["findings"][0]["blame"]["line"].is_null() && ran.stderr().contains("--symbols"),
        "{}",
        ran.stderr()
    );
    std::fs::remove_file(sandbox.path("program.exe")).unwrap();
    let report = sandbox.report_here(&["--format=json"]);
    assert_eq!(
        findings(&parse(report.as_bytes())),
        [("AllocSmallAmount(int)", 40, 10)]
    );
}

#[test]
fn a_rust_programs_leak_is_found() {
    let ran = sandbox().build("symbols/forgets.rs").run(&["program"]);
    assert_eq!(
        ran.findings().iter().map(|one| one.0).collect::<Vec<_>>(),
        ["forgets::load_names"],
        "{}",
        ran.stderr()
    );
    assert_eq!(
        ran.json["findings"][0]["blame"]["line"],
        line_of("symbols/forgets.rs", "// blamed")
    );
}

#[test]
fn every_allocator_of_the_system_is_seen_with_its_heap() {
    const SOURCE: &str = "windows/allocators.c";
    let ran = sandbox().build(SOURCE).run(&["--all", "program"]);
    let expected = [
        ("large", 2 << 20),
        ("on_private_heap", 700),
        ("local", 600),
        ("global", 500),
        ("task", 400),
        ("resized", 200),
    ];
    let expected = expected.map(|(function, bytes)| (function, bytes, 1));
    assert_eq!(ran.findings(), expected, "{}", ran.stderr());
    let [private, usual] = [1, 2].map(|place| &ran.json["findings"][place]["heap"]);
    assert_eq!(private["created_by"]["line"], line_of(SOURCE, "// creates"));
    assert_eq!(
        [&usual["name"], &usual["created_by"]],
        [&json!("process heap"), &json!(null)]
    );
    assert!(
        ran.stderr().contains("created by make_heap"),
        "{}",
        ran.stderr()
    );
    let is_arena = |stack: &&serde_json::Value| stack["stack"][0]["function"] == "arena";
    let arenas: Vec<_> = ran.json["stacks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_arena)
        .collect();
    let sum = |field: &str| {
        arenas
            .iter()
            .map(|stack| stack[field].as_u64().unwrap())
            .sum::<u64>()
    };
    assert_eq!((sum("allocations"), sum("live_blocks")), (1100 * 20, 0));
    assert!(
        arenas
            .iter()
            .all(|stack| stack["heap"] == arenas[0]["heap"])
    );
}

#[test]
fn a_program_that_holds_all_its_blocks_is_clean() {
    let ran = sandbox()
        .build("windows/held.c")
        .run(&["--fail-on-leak", "program"]);
    assert_eq!(
        (&ran.json["verdict"], ran.output.status.code()),
        (&json!("clean"), Some(0)),
        "{}",
        ran.stderr()
    );
    assert!(
        ran.class("still_reachable").0 > 27_000 && ran.class("possibly_lost").0 < 400,
        "{}",
        ran.stderr()
    );
}

#[test]
fn the_debug_runtimes_list_keeps_nothing_alive() {
    let ran = sandbox().build("windows/debug_heap.c").run(&["program"]);
    assert_eq!(
        ran.findings()
            .iter()
            .map(|one| (one.1, one.2))
            .collect::<Vec<_>>(),
        [(40, 10)],
        "{}",
        ran.stderr()
    );
    assert!(ran.class("still_reachable").0 > 20_030 && ran.class("possibly_lost").0 < 30);
}

#[test]
fn stacks_equal_the_systems() {
    let sandbox = sandbox();
    for name in ["windows/stacks.c", "windows/held.c", TEN_INTS] {
        let ran = sandbox.build(name).run(&["--check-stacks", "program"]);
        let message = ran.blind_spot("stack_check");
        assert!(
            message.ends_with("and 0 differ.") && !message.starts_with("0 "),
            "{name}: {message}"
        );
    }
}

#[test]
fn libraries_are_seen_from_their_start_and_told_apart_at_one_address() {
    let sandbox = sandbox();
    let place = if HAS_MSVC {
        "/link /BASE:0x200000000 /DYNAMICBASE:NO"
    } else {
        "-Wl,--image-base=0x200000000,--disable-dynamicbase"
    };
    sandbox.build_as(
        "windows/library.c",
        "imported.dll",
        "-DNAME=in_imported -DBYTES=3000",
    );
    sandbox.build_as(
        "windows/library.c",
        "first.dll",
        &format!("-DNAME=in_first -DBYTES=200 {place}"),
    );
    sandbox.build_as(
        "windows/library.c",
        "second.dll",
        &format!("-DNAME=in_second -DBYTES=400 {place}"),
    );
    let ran = sandbox
        .build_as("windows/libraries.c", "program.exe", "imported.lib")
        .run(&["program"]);
    let mut found = ran.findings();
    found.sort();
    assert_eq!(
        found,
        [
            ("in_first", 600, 3),
            ("in_imported", 3000, 1),
            ("in_second", 1200, 3)
        ],
        "{}",
        ran.stderr()
    );
    assert_eq!(text(&ran.output.stdout).trim_end(), "one place");
}

#[test]
fn sampling_estimates_blocks_of_every_size_and_still_finds_the_lost() {
    let sandbox = sandbox();
    let ran = sandbox
        .build("sampling/sizes.c")
        .run(&["--sample=2KiB", "--all", "program.exe"]);
    check_sampled_sizes(&ran);
}
