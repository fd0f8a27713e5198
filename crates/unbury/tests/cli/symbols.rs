//! Names and lines from every kind of debug information.

use crate::support::*;
use serde_json::{Value, json};

const SOURCE: &str = "symbols/inlined.cpp";

fn assert_full_detail(report: &Value, how: &str) {
    let finding = &report["findings"][0];
    let (blame, caller) = (&finding["stack"][0], &finding["stack"][1]);
    assert_eq!(findings(report), [("shop::Basket<long>::forget(int)", 4 * (24 + 80), 8)], "{how}");
    assert_eq!(
        [&blame["line"], &blame["inlined"]],
        [&json!(line_of(SOURCE, "// blamed")), &json!(true)],
        "{how}"
    );
    assert_eq!(
        [&caller["function"], &caller["line"]],
        [&json!("shop::checkout(int)"), &json!(line_of(SOURCE, "// caller"))],
        "{how}"
    );
}

#[test]
fn inlined_frames_come_from_every_form_of_dwarf() {
    const SPLIT: &str = "objcopy --only-keep-debug program program.debug; strip program";
    let forms = [
        ("-gdwarf-4", "true".into()),
        ("-gdwarf-5 -no-pie", "true".into()),
        ("-gz=zlib", "true".into()),
        ("", "objcopy --compress-debug-sections=zstd program".into()),
        ("-gdwarf-4 -gsplit-dwarf", "test -e program*.dwo".into()),
        ("-gdwarf-5 -gsplit-dwarf", "test -e program*.dwo".into()),
        ("-gdwarf-4 -gsplit-dwarf", "dwp -e program; rm *.dwo".into()),
        ("", format!("{SPLIT}; objcopy --add-gnu-debuglink=program.debug program")),
        (
            "-Wl,--build-id=none",
            format!(
                "{SPLIT}; objcopy --add-gnu-debuglink=program.debug program; mkdir .debug; mv program.debug .debug"
            ),
        ),
        (
            "-Wl,--build-id=0xabcdef12",
            format!("{SPLIT}; mkdir -p debug/.build-id/ab; mv program.debug debug/.build-id/ab/cdef12.debug"),
        ),
    ];
    for (flags, then) in forms {
        let sandbox = Sandbox::new();
        sandbox.build(SOURCE, flags).shell(&format!("mkdir debug; {then}"));
        assert_full_detail(
            &sandbox.run(&["--symbols", "debug", "./program"]).json,
            &format!("{flags} {then}"),
        );
    }
}

#[test]
fn dwarf_that_dwz_moved_out_is_found() {
    if have("dwz") {
        let sandbox = Sandbox::new();
        sandbox
            .build(SOURCE, "-gdwarf-4")
            .shell("cp program twin; dwz -m common.debug program twin; test -e common.debug");
        assert_full_detail(&sandbox.run(&["./program"]).json, "dwz");
    }
}

#[test]
fn names_come_from_each_kind_of_symbol_table() {
    let mini = "objcopy --only-keep-debug program mini; strip -g mini; xz mini; strip program; objcopy --add-section .gnu_debugdata=mini.xz program";
    for (flags, then) in [("", "strip -g program"), ("-rdynamic -Dstatic= -w", "strip program"), ("", mini)] {
        let sandbox = Sandbox::new();
        sandbox.build("symbols/wrappers.c", flags).shell(then);
        let ran = sandbox.run(&["./program"]);
        assert_eq!(
            (ran.findings()[0].0, &ran.json["findings"][0]["blame"]["line"]),
            ("reply", &Value::Null),
            "{then}"
        );
    }
}

#[test]
fn a_stripped_frame_gets_an_offset_and_no_neighbours_name() {
    let sandbox = Sandbox::new();
    sandbox.build("symbols/wrappers.c", "-rdynamic").shell("cp program whole; strip program");
    let ran = sandbox.run(&["./program"]);
    let blame = &ran.json["findings"][0]["blame"];
    let offset = blame["offset"].as_u64().unwrap();
    assert!(
        blame["function"].is_null() && ran.stderr().contains(&format!("    program+{offset:#x}\n")),
        "{}",
        ran.stderr()
    );
    assert!(sandbox.shell(&format!("addr2line -fie whole {offset:#x}")).starts_with("reply\n"));
}

#[test]
fn symbols_can_be_added_later_but_never_another_builds() {
    let sandbox = Sandbox::new();
    sandbox.build(SOURCE, "").shell("mkdir right wrong; cp program right; strip program");
    sandbox.run(&["./program"]);
    sandbox.build(SOURCE, "-O1").shell("cp program wrong");
    let report = |folder| {
        parse(&sandbox.unbury(&["report", "recording", "--format", "json", "--symbols", folder]).stdout)
    };
    assert_eq!(findings(&report("wrong"))[0].0, "?");
    assert_full_detail(&report("right"), "later");
}
