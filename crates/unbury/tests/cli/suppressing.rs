//! Suppressions in both syntaxes, from users, from valgrind and from unbury itself.

use crate::support::*;
use serde_json::{Value, json};
use std::fs::write;

pub const KNOWN: &str = "gate/known.cpp";
/// All that it loses.
const LOST: u64 = 11 + 96 + 6 + 800;

/// Records the program, built with these flags.
fn recorded(flags: &str) -> (Sandbox, Ran) {
    let sandbox = Sandbox::new();
    let ran = sandbox.build(KNOWN, flags).run(&["./program"]);
    (sandbox, ran)
}

fn with(sandbox: &Sandbox, suppressions: impl AsRef<[u8]>) -> Value {
    write(sandbox.path("my.supp"), suppressions).unwrap();
    sandbox
        .json(&["report", "recording", "--suppressions", "my.supp"])
        .unwrap()
}

fn block(frames: &str) -> String {
    format!(
        "{{\n  a name\n  Memcheck:Leak\n  {}\n}}\n",
        frames.replace(' ', "\n  ")
    )
}

#[test]
fn each_kind_of_frame_covers_its_leak_and_no_other() {
    let (sandbox, _) = recorded("");
    for (text, bytes) in [
        (block("fun:_Znwm fun:_ZN4shop10list_goodsEv fun:main"), 96),
        (block("fun:malloc fun:strdup fun:_ZN4shop5greet*"), 6),
        (block("fun:malloc obj:*/libc.so.? obj:*/program"), 6),
        (
            block(&format!("... src:known.cpp:{}", line_of(KNOWN, "the copy"))),
            6,
        ),
        (block("fun:malloc fun:label fun:_ZN4shop9open_tillEv"), 11),
        (block("match-leak-kinds:reachable ... fun:main"), 0),
        ("leak:shop::".into(), 113),
        ("leak:^order".into(), 300),
        ("leak:gate/known.cpp$".into(), LOST),
        ("leak:/program".into(), LOST),
    ] {
        let report = with(&sandbox, &text);
        let left: u64 = findings(&report).iter().map(|finding| finding.1).sum();
        assert_eq!(
            (&report["suppressed"]["bytes"], left),
            (&json!(bytes), LOST - bytes),
            "{text}"
        );
    }
}

#[test]
fn suppressed_bytes_and_unused_suppressions_are_shown() {
    let (sandbox, _) = recorded("");
    write(sandbox.path("a.supp"), "leak:nowhere\x1b[2J\n").unwrap();
    write(sandbox.path("b.supp"), block("... fun:main")).unwrap();
    let ran = sandbox.run(&[
        "--fail-on-leak",
        "--suppressions=a.supp",
        "--suppressions=b.supp",
        "./program",
    ]);
    assert_eq!(
        (ran.output.status.code(), &ran.json["verdict"]),
        (Some(0), &json!("clean"))
    );
    for words in [
        "Suppressed: 913 B in 7 blocks",
        "a name  b.supp:2",
        "Unused: 1",
        "nowhere\\u{1b}[2J  a.supp:1",
    ] {
        assert!(ran.stderr().contains(words), "{}", ran.stderr());
    }
    let used = json!({"name": "a name", "file": "b.supp", "line": 2, "used": true, "bytes": LOST, "blocks": 7});
    assert_eq!(
        (
            &ran.json["suppressions"][0]["used"],
            &ran.json["suppressions"][1]
        ),
        (&json!(false), &used)
    );
    assert_eq!(ran.json["excused"][0]["suppressed_by"], 1);
}

#[test]
fn a_findings_own_suppression_covers_it_alone() {
    for flags in ["-O0 -DNEW_LEAK", "-DNEW_LEAK", "-s"] {
        let (sandbox, ran) = recorded(flags);
        let printed = sandbox.ok(&["report", "recording", "--gen-suppressions"]);
        let mut all = String::new();
        for finding in ran.json["findings"].as_array().unwrap() {
            let text = finding["suppression"].as_str().unwrap();
            assert!(printed.contains(text), "{printed}");
            // Without symbols, a suppression can only name the module.
            assert!(
                flags == "-s" || with(&sandbox, text)["suppressed"]["bytes"] == finding["bytes"],
                "{text}"
            );
            all += text;
        }
        assert_eq!(with(&sandbox, all)["verdict"], "clean");
        require("valgrind");
        sandbox.shell("valgrind -q --leak-check=full --errors-for-leak-kinds=definite --error-exitcode=9 --suppressions=my.supp ./program");
    }
}

#[test]
fn what_valgrind_generates_is_understood() {
    for flags in ["-O0", "-O2"].into_iter().inspect(|_| require("valgrind")) {
        let (sandbox, _) = recorded(flags);
        let text = sandbox.shell(
            "valgrind -q --leak-check=full --gen-suppressions=all --log-fd=1 ./program | grep '^[{} ]'",
        );
        assert_eq!(with(&sandbox, &text)["suppressed"]["bytes"], LOST, "{text}");
    }
}

#[test]
fn a_recording_keeps_the_programs_own_suppressions() {
    let (sandbox, _) = recorded("");
    let mut recording =
        recording::file::read(std::fs::File::open(sandbox.path("recording")).unwrap()).unwrap();
    recording.processes[0].suppressions = "leak:refund\n".into();
    recording::file::write(
        &recording,
        std::fs::File::create(sandbox.path("recording")).unwrap(),
    )
    .unwrap();
    let used = json!([{"name": "leak:refund", "file": "program", "line": 1, "used": true, "bytes": 500, "blocks": 1}]);
    assert_eq!(
        sandbox.json(&["report", "recording"]).unwrap()["suppressions"],
        used
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let (sandbox, _) = recorded("");
    let text = format!("\u{feff}{}leak:order\n", block("... fun:*greet*")).replace('\n', "\r\n");
    let wide = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [text.as_bytes(), &wide, b"# caf\xe9\rleak:greet\rleak:order"] {
        assert_eq!(with(&sandbox, bytes)["suppressed"]["bytes"], 306);
    }
}

#[test]
fn a_bad_file_stops_the_run_before_the_program_starts() {
    let sandbox = Sandbox::new();
    write(sandbox.path("bad.supp"), block("fun:malloc func:main")).unwrap();
    std::fs::File::create(sandbox.path("huge.supp"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    for (file, words) in [
        ("bad.supp", "bad.supp:5: `func:main` is not a frame"),
        ("huge.supp", "larger than 16 MiB"),
        ("none", "cannot read none"),
    ] {
        let output = sandbox.unbury(&["run", "--suppressions", file, "touch", "started"]);
        assert!(
            text(&output.stderr).contains(words),
            "{}",
            text(&output.stderr)
        );
        assert_eq!(
            (output.status.code(), sandbox.path("started").exists()),
            (Some(125), false)
        );
    }
}

#[test]
#[ignore = "needs ../shared/files"]
fn real_projects_files_load_as_they_are() {
    let folder = source("../../shared/files/supp");
    let (sandbox, _) = recorded("");
    for name in [
        "glib",
        "python",
        "mysql-5.1-valgrind",
        "mysql-8.0-valgrind",
        "mysql-8.0-lsan",
        "mariadb-lsan",
    ] {
        let path = folder.join(format!("{name}.supp"));
        let output = sandbox.unbury(&[
            "report",
            "recording",
            "--format=json",
            "--suppressions",
            path.to_str().unwrap(),
        ]);
        assert_eq!(text(&output.stderr), "");
        let (report, file) = (parse(&output.stdout), text(&std::fs::read(path).unwrap()));
        let for_leaks = file
            .lines()
            .filter(|line| line.trim() == "Memcheck:Leak" || line.starts_with("leak:"));
        assert_eq!(
            report["suppressions"].as_array().unwrap().len(),
            for_leaks.count(),
            "{name}"
        );
        assert_eq!(report["suppressed"]["bytes"], 0, "{name}");
    }
}

#[test]
fn growth_between_umdh_logs_is_suppressed_too() {
    let sandbox = Sandbox::new();
    let comparison = "+  900000 ( 1000000 - 100000)   1000 allocs\tBackTrace1\n+     900 (   1000 -    100)\tBackTrace1\tallocations\n\n\
        \tntdll!RtlAllocateHeap+274\n\tucrtbase!malloc+36\n\tapp!Cache::Add+20 (c:\\app\\cache.cpp, 12)\n\tapp!main+9\n\n";
    write(sandbox.path("grew.txt"), comparison).unwrap();
    let diff = |flags: &[&str]| {
        sandbox
            .json(&[&["diff", "grew.txt", "--base=10"], flags].concat())
            .unwrap()
    };
    let own = diff(&[])["findings"][0]["suppression"]
        .as_str()
        .unwrap()
        .to_owned();
    for text in [
        own,
        block("fun:malloc fun:Cache::Add"),
        "leak:cache.cpp".into(),
    ] {
        write(sandbox.path("my.supp"), &text).unwrap();
        assert_eq!(
            diff(&["--suppressions=my.supp"])["suppressed"]["bytes"],
            900_000,
            "{text}"
        );
    }
}

#[test]
fn a_program_excuses_leaks_through_the_sanitizers_interface() {
    let ran = Sandbox::new()
        .build("gate/sanitizer.c", "")
        .run(&["./program"]);
    assert_eq!(ran.findings(), [PLANTED], "{}", ran.stderr());
    assert_eq!(
        (
            &ran.json["suppressed"]["bytes"],
            ran.class("still_reachable")
        ),
        (&1400.into(), (2 * 1780, 6))
    );
}

#[test]
fn a_suppression_covers_every_process_and_every_resource() {
    let sandbox = Sandbox::new();
    sandbox.shell("printf 'leak:planted_leak\\nleak:leak_socket\\n' > known");
    let ran =
        sandbox
            .build("family/workers.c", "")
            .run(&["--suppressions", "known", "./program", "5"]);
    assert_eq!(
        (ran.findings().len(), &ran.json["suppressed"]["bytes"]),
        (1, &(5 * 333).into())
    );
    let ran = sandbox.build("resources/piles.c", "").run(&[
        "--suppressions",
        "known",
        "./program",
        "socket",
    ]);
    assert!(
        ran.json["verdict"] == "clean" && ran.json["excused"][0]["resource"] == "handle",
        "{}",
        ran.stderr()
    );
}
