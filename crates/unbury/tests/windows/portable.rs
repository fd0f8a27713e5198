//! The programs of the Linux suite that Windows can run too, with the findings that they have there.

use crate::support::*;

fn finds(name: &str, expected: &[(&str, u64, u64)]) -> Option<Ran> {
    let ran = sandbox()?.build(name).run(&["program"]);
    assert_eq!(
        (ran.findings().as_slice(), ran.output.status.code()),
        (expected, Some(0)),
        "{}",
        ran.stderr()
    );
    Some(ran)
}

#[test]
fn lists() {
    finds("reach/lists.c", &[("tree", 1023 * 40 + 1013, 1023), ("list", 40_000, 1000)]);
}

#[test]
fn wrappers() {
    finds("symbols/wrappers.c", &[("reply", 8000, 20), ("label", 320, 40)]);
}

#[test]
fn exits() {
    finds("reach/exits.c", &[PLANTED]);
}

#[test]
fn busy_threads() {
    finds("traps/busy_threads.cpp", &[PLANTED]);
}

#[test]
fn the_lost_totals_are_those_of_linux() {
    let sandbox = sandbox_or_skip!();
    let programs = [
        ("reach/cycles.c", (8 + 200 + 16 + 500, 4), (50 + 936 + 120, 10)),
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
    finds("reach/threads.c", &[("planted_leak", 999, 9), ("ended", 77, 1)]);
}

#[test]
fn a_loop_of_shared_pointers_names_its_classes() {
    let ran = sandbox_or_skip!().build("reach/shared_loop.cpp").run(&["program"]);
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
    let ran = sandbox_or_skip!().build(SOURCE).run(&["program"]);
    assert_eq!(ran.findings().len(), 1, "{}", ran.stderr());
    assert_eq!(ran.json["findings"][0]["blame"]["line"], line_of(SOURCE, "// blamed"), "{}", ran.stderr());
}
