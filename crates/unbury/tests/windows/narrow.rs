//! 32-bit programs. Where Wine lacks its 32-bit part they exit 0 without running, so every test looks at findings.

use crate::findings::{TEN_INTS, assert_ten_ints};
use crate::support::*;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::time::Duration;

const FRAMES: &str = "windows/frames32.c";
const SERVICE: &str = "windows/service.c";
/// Where unbury keeps its files when the tool starts it `abroad`.
const ABROAD: &str = "漢 ü/unbury";
const WITH_FRAME_POINTERS: &str = if HAS_MSVC {
    "/Oy-"
} else {
    "-fno-omit-frame-pointer"
};
/// As Microsoft's compiler has it, where only the PDB describes frames.
const WITHOUT_TABLES: &str = if HAS_MSVC {
    ""
} else {
    "-fno-asynchronous-unwind-tables -fno-unwind-tables"
};

/// The program's own functions in a finding's stack, up to `main`.
fn own_functions(finding: &Value) -> Vec<&str> {
    let frames = finding["stack"].as_array().unwrap().iter();
    let is_own = |frame: &&Value| {
        ["frames32.c", "ten_ints.cpp"]
            .iter()
            .any(|file| frame["file"] == *file)
    };
    frames
        .filter(is_own)
        .filter_map(|frame| frame["function"].as_str())
        .collect()
}

fn assert_sure(finding: &Value, functions: &[&str]) {
    let ends = [&finding["stack_complete"], &finding["stack_unsure"]];
    assert_eq!(
        (own_functions(finding).as_slice(), ends),
        (functions, [&json!(true), &json!(false)]),
        "{finding:#}"
    );
}

fn assert_whole_ten_ints(ran: &Ran, how: &str) {
    assert_ten_ints(ran, how);
    assert_sure(
        &ran.json["findings"][0],
        &["AllocSmallAmount(int)", "RunForLoop()", "main"],
    );
}

fn assert_all_frames(ran: &Ran) {
    let stacks = ran.json["stacks"].as_array().unwrap();
    let chain = [
        "lose", "fast", "indirect", "cases", "huge", "dynamic", "aligned", "compare", "sorts",
        "main",
    ];
    for (bytes, functions) in [
        (300, &chain[..]),
        (200, &["lose", "serve_forever", "server"]),
    ] {
        let stack = stacks
            .iter()
            .find(|stack| stack["live_bytes"] == bytes && !own_functions(stack).is_empty())
            .unwrap();
        assert_eq!(
            (own_functions(stack).as_slice(), &stack["stack_unsure"]),
            (functions, &json!(false)),
            "{stack:#}"
        );
    }
}

#[test]
fn ten_lost_ints_are_found_with_and_without_frame_pointers() {
    let sandbox = sandbox();
    for flags in ["", WITH_FRAME_POINTERS] {
        assert_whole_ten_ints(
            &sandbox
                .build_32(TEN_INTS, "program.exe", flags)
                .run(&["program"]),
            flags,
        );
    }
    assert!(sandbox.ok(&["doctor"]).contains("32-bit Windows programs"));
    assert!(!sandbox.ok(&["doctor", r".\program.exe"]).contains("NO "));
}

#[test]
fn a_recording_gets_its_names_later_on_this_system() {
    let sandbox = sandbox();
    sandbox
        .build_32(TEN_INTS, "program.exe", "")
        .hide_pdb()
        .run(&["program"]);
    std::fs::remove_file(sandbox.path("program.exe")).unwrap();
    let report = sandbox.report_here(&["--format=json"]);
    assert_eq!(
        findings(&parse(report.as_bytes())),
        [("AllocSmallAmount(int)", 40, 10)]
    );
}

#[test]
#[cfg(not(windows))]
fn mingws_own_compiler_gives_lines_and_frames_through_dwarf() {
    let sandbox = sandbox();
    let build = |compiler: &str, name| {
        let line = format!(
            "i686-w64-mingw32-{compiler} -O2 -g -static -o program.exe {}",
            source(name).display()
        );
        sandbox.tool(&Vec::from_iter(line.split(' ').map(String::from)));
    };
    build("g++", TEN_INTS);
    assert_whole_ten_ints(&sandbox.run(&["program"]), "DWARF");
    assert!(
        sandbox
            .ok(&["doctor", r".\program.exe"])
            .contains("ok  symbols")
    );
    build("gcc", FRAMES);
    assert_all_frames(&sandbox.run(&["--all", "program"]));
}

#[test]
fn frames_of_every_shape_are_followed() {
    let sandbox = sandbox();
    for flags in ["", WITH_FRAME_POINTERS] {
        let flags = format!("{WITHOUT_TABLES} {flags}");
        assert_all_frames(
            &sandbox
                .build_32(FRAMES, "program.exe", &flags)
                .run(&["--all", "program"]),
        );
    }
}

#[test]
fn without_its_pdb_a_frame_that_never_returns_makes_the_stack_unsure() {
    let sandbox = sandbox();
    sandbox
        .build_32(FRAMES, "program.exe", WITHOUT_TABLES)
        .hide_pdb()
        .run(&["program"]);
    let report = parse(sandbox.report_here(&["--format=json", "--all"]).as_bytes());
    let is_unsure = |function: &str| {
        let mut stacks = report["stacks"].as_array().unwrap().iter();
        stacks
            .find(|stack| own_functions(stack).contains(&function))
            .unwrap()["stack_unsure"]
            .clone()
    };
    assert_eq!(
        [is_unsure("serve_forever"), is_unsure("sorts")],
        [true, false]
    );
    assert!(
        sandbox
            .report_here(&["--all"])
            .contains("the stack is unsure")
    );
}

#[test]
fn a_program_that_holds_all_its_blocks_is_clean() {
    let ran = sandbox()
        .build_32("windows/held.c", "program.exe", "")
        .run(&["--fail-on-leak", "program"]);
    assert_eq!(
        (&ran.json["verdict"], ran.output.status.code()),
        (&json!("clean"), Some(0)),
        "{}",
        ran.stderr()
    );
    assert!(ran.class("still_reachable").0 > 27_000, "{}", ran.stderr());
}

#[test]
fn every_allocator_is_seen_and_the_debug_runtimes_list_keeps_nothing_alive() {
    let sandbox = sandbox();
    let sizes = |name| {
        let ran = sandbox
            .build_32(name, "program.exe", "")
            .run(&["--all", "program"]);
        Vec::from_iter(ran.findings().iter().map(|one| one.1))
    };
    assert_eq!(sizes("windows/allocators.c"), [700, 600, 500, 400, 200]);
    assert_eq!(sizes("windows/debug_heap.c"), [40]);
}

#[test]
fn a_growing_list_is_first_among_caches_in_a_run() {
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
    let (unbury, pid) = sandbox.build_32(SERVICE, "program.exe", "").serve(&line);
    let is_held = |report: &Value| report["findings"][0]["held_by"][0]["description"] == "orders";
    eventually("a finding", || {
        sandbox.json(&["report", &pid]).filter(is_held)
    });
    assert!(
        sandbox
            .ok(&["doctor", &pid])
            .contains("of its 2048 MiB of addresses")
    );
    let ran = sandbox.finish(unbury.finish());
    assert_eq!(
        Vec::from_iter(ran.findings().iter().map(|one| one.0)),
        ["take_order"],
        "{}",
        ran.stderr()
    );
    assert_eq!(
        ran.json["findings"][0]["heap"]["created_by"]["function"],
        "make_order_heap"
    );
}

#[test]
fn snapshots_after_an_attach_name_the_list_with_its_heap_and_its_holder() {
    let sandbox = sandbox();
    let (service, pid) = sandbox
        .build_32(SERVICE, "program.exe", "")
        .serve(&["program.exe"]);
    sandbox.ok(&["snapshot", &pid, "-o", "first"]);
    std::thread::sleep(Duration::from_secs(1));
    sandbox.ok(&["snapshot", &pid, "-o", "before"]);
    std::thread::sleep(Duration::from_secs(3));
    sandbox.ok(&["snapshot", &pid, "--scan", "-o", "after"]);
    let report = sandbox.json(&["diff", "before", "after"]).unwrap();
    assert_eq!(
        Vec::from_iter(findings(&report).iter().map(|one| one.0)),
        ["take_order"],
        "{report:#}"
    );
    let finding = &report["findings"][0];
    assert_eq!(
        [
            &finding["heap"]["variable"],
            &finding["held_by"][0]["description"]
        ],
        ["order_heap", "orders"]
    );
    assert!(sandbox.ok(&["list"]).contains(&pid));
    sandbox.ok(&["detach", &pid]);
    assert!(
        sandbox
            .ok(&["doctor", &pid])
            .contains("it can be attached to")
    );
    service.close();
}

#[test]
fn hooks_go_in_and_out_while_threads_allocate() {
    crate::attaching::cycle_under_load(4, NARROW);
}

#[test]
#[ignore = "a soak"]
fn hooks_go_in_and_out_many_times() {
    crate::attaching::cycle_under_load(40, NARROW);
}

#[test]
fn children_are_followed_from_either_width_to_the_other() {
    let sandbox = sandbox();
    sandbox
        .build_as("windows/tool.c", "wide.exe", "")
        .build_32("windows/tool.c", "narrow.exe", "");
    let ran = sandbox.run(&[
        "--all",
        "narrow",
        "parent",
        "wide.exe",
        "parent",
        "narrow.exe",
        "echo",
    ]);
    let processes = ran.json["processes"].as_array().unwrap();
    assert_eq!(
        (processes.len(), ran.class("definitely_lost")),
        (3, (999, 9)),
        "{}",
        ran.stderr()
    );
    assert_eq!(
        (&processes[2]["command"], ran.output.status.code()),
        (&json!(["narrow.exe", "echo"]), Some(7))
    );
    // The system's libraries may have one path for both widths, and are different files all the same.
    let stacks = ran.json["stacks"].as_array().unwrap();
    let planted = |process: &Value| {
        let is_it = |stack: &&Value| stack["pid"] == process["pid"] && stack["live_bytes"] == 333;
        let frames = stacks.iter().find(is_it).unwrap()["stack"]
            .as_array()
            .unwrap();
        Vec::from_iter(frames.iter().rev().take(2).map(|frame| &frame["function"]))
    };
    assert_eq!(planted(&processes[0]), planted(&processes[2]));
}

#[test]
fn a_launcher_starts_it_and_a_program_whose_imports_cannot_be_changed_gets_the_agent_later() {
    let sandbox = sandbox();
    sandbox.build_32("windows/tool.c", "tool.exe", "");
    let output = complete(sandbox.command("tool.exe").args([
        "abroad", UNBURY, "launch", "tool.exe", "--", "tool.exe", "echo",
    ]));
    assert_eq!(output.status.code(), Some(7));
    let mut files = sandbox
        .path(ABROAD)
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let kept = files
        .find(|path| path.extension().is_some_and(|ending| ending == "unbury"))
        .unwrap();
    std::fs::rename(kept, sandbox.path("launched")).unwrap();
    assert_eq!(
        findings(&sandbox.json(&["report", "launched"]).unwrap()),
        [PLANTED]
    );

    let mut image = std::fs::read(sandbox.path("tool.exe")).unwrap();
    let address_table = crate::launching::header(&image) + 120 + 12 * 8;
    image[address_table..address_table + 8].fill(0);
    std::fs::write(sandbox.path("tool.exe"), image).unwrap();
    let ran = sandbox.run(&["tool", "nothing"]);
    assert!(
        ran.blind_spot("attached_late")
            .contains("only after the libraries")
    );
    assert_eq!(ran.findings(), [PLANTED], "{}", ran.stderr());
}

#[test]
fn sampling_estimates_blocks_of_every_size() {
    let sandbox = sandbox();
    let ran = sandbox
        .build_32("sampling/sizes.c", "program.exe", "")
        .run(&["--sample=2KiB", "--all", "program"]);
    check_sampled_sizes(&ran);
}

#[test]
fn reserved_addresses_count_towards_the_limit_and_handles_are_named() {
    let sandbox = sandbox();
    sandbox.build_32("windows/resources.c", "program.exe", "");
    for leak in ["event", "addresses"] {
        let ran = sandbox.run(&["program.exe", leak]);
        let [first] = &ran.json["findings"].as_array().unwrap()[..] else {
            panic!("{}", ran.stderr())
        };
        assert_eq!(first["blame"]["function"], format!("leak_{leak}"));
        assert_eq!(
            ran.stderr().contains("of addresses in"),
            leak == "addresses",
            "{}",
            ran.stderr()
        );
    }
}

#[test]
fn the_agent_takes_few_addresses_and_works_above_two_gibibytes() {
    let sandbox = sandbox();
    let flags = if HAS_MSVC {
        "/link /LARGEADDRESSAWARE"
    } else {
        "-Wl,--large-address-aware"
    };
    sandbox.build_32("windows/crowded.c", "program.exe", flags);
    let left = |output: &std::process::Output| text(&output.stdout).trim().parse::<u32>().unwrap();
    let line = ["program.exe", "40", "1000"];
    let (alone, ran) = (
        complete(sandbox.command(line[0]).args(&line[1..])),
        sandbox.run(&line),
    );
    assert!(
        (32..64).contains(&(left(&alone) - left(&ran.output))),
        "{alone:?} {:?}",
        ran.output
    );
    for ran in [ran, sandbox.run(&[&line[..], &["high"]].concat())] {
        assert_eq!(ran.class("definitely_lost"), (333, 3), "{}", ran.stderr());
        assert!(ran.class("still_reachable").1 > 41_000, "{}", ran.stderr());
    }
}

#[test]
fn neither_agent_brings_a_library_into_the_program() {
    let sandbox = sandbox();
    sandbox
        .build_32("windows/tool.c", "narrow.exe", "")
        .build_as("windows/tool.c", "wide.exe", "");
    complete(sandbox.command("wide.exe").args([
        "abroad", UNBURY, "run", "narrow", "parent", "wide.exe", "nothing",
    ]));
    let agents = sandbox
        .path(ABROAD)
        .read_dir()
        .unwrap()
        .map(|file| std::fs::read(file.unwrap().path()).unwrap());
    let imports = |agent: Vec<u8>| {
        let names = agent
            .split(|byte| *byte == 0)
            .map(|name| text(name).to_lowercase());
        BTreeSet::from_iter(names.filter(|name| {
            name.ends_with(".dll")
                && name
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || letter == '.')
        }))
    };
    let expected = BTreeSet::from(["kernel32.dll", "ntdll.dll"].map(String::from));
    assert_eq!(
        Vec::from_iter(agents.map(imports)),
        [expected.clone(), expected]
    );
}
