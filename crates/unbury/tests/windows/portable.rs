//! The programs of the Linux suite that Windows can run too, with the findings that they have there.

use crate::support::*;

const THREADS: &str = if HAS_MSVC { "" } else { "-pthread" };

fn finds(name: &str, expected: &[(&str, u64, u64)]) -> Ran {
    let ran = sandbox()
        .build_as(name, "program.exe", THREADS)
        .run(&["program"]);
    assert_eq!(
        (ran.findings().as_slice(), ran.output.status.code()),
        (expected, Some(0)),
        "{}",
        ran.stderr()
    );
    ran
}

#[test]
fn lists() {
    finds(
        "reach/lists.c",
        &[("tree", 1023 * 40 + 1013, 1023), ("list", 40_000, 1000)],
    );
}

#[test]
fn wrappers() {
    finds(
        "symbols/wrappers.c",
        &[("reply", 8000, 20), ("label", 320, 40)],
    );
}

#[test]
fn exits() {
    finds("reach/exits.c", &[PLANTED]);
}

#[test]
fn busy_threads() {
    let ran = sandbox()
        .build_as("traps/busy_threads.cpp", "program.exe", THREADS)
        .run(&["program"]);
    assert_eq!(
        (
            text(&ran.output.stdout).trim_end(),
            ran.output.status.code()
        ),
        ("done", Some(0))
    );
    assert_eq!(
        ran.findings(),
        [("planted_leak()", 333, 3)],
        "{}",
        ran.stderr()
    );
    assert!(
        ran.json["processes"][0]["allocations"].as_u64() > Some(805_000)
            && ran.class("still_reachable").0 > 1500
    );
}

#[test]
fn the_lost_totals_are_those_of_linux() {
    let sandbox = sandbox();
    let programs = [
        ("reach/cycles.c", (756, 5), (1074, 9)),
        ("reach/freed.c", (8 * 24 + 40 + 100_008, 10), (0, 0)),
        ("reach/interior.cpp", (16, 1), (90, 1)),
    ];
    for (name, definitely, indirectly) in programs {
        let ran = sandbox.build(name).run(&["program"]);
        assert_eq!(
            [ran.class("definitely_lost"), ran.class("indirectly_lost")],
            [definitely, indirectly],
            "{}",
            ran.stderr()
        );
    }
}

#[test]
#[cfg(not(windows))]
fn posix_threads() {
    let ran = sandbox()
        .build_as("reach/threads.c", "program.exe", THREADS)
        .run(&["program"]);
    // Wine keeps the stack of the thread that ended last, and that has the only pointer to one block.
    let expected = [("planted_leak", 999, 9), ("ended", 77, 1)];
    assert!(
        !ran.findings().is_empty() && expected.starts_with(&ran.findings()),
        "{}",
        ran.stderr()
    );
}

#[test]
fn a_loop_of_shared_pointers_names_its_classes() {
    let ran = sandbox().build("reach/shared_loop.cpp").run(&["program"]);
    let path = ran.json["findings"][0]["held_by"].to_string();
    assert!(
        ran.findings().len() == 1 && path.contains("Parent") && path.contains("Child"),
        "{}",
        ran.stderr()
    );
}

#[test]
fn an_inlined_function_is_blamed() {
    const SOURCE: &str = "symbols/inlined.cpp";
    let ran = sandbox().build(SOURCE).run(&["program"]);
    assert_eq!(ran.findings().len(), 1, "{}", ran.stderr());
    assert_eq!(
        ran.json["findings"][0]["blame"]["line"],
        line_of(SOURCE, "// blamed"),
        "{}",
        ran.stderr()
    );
}
