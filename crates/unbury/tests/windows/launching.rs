//! `run`: what passes through, how a program may end, its children, and what is refused.

use crate::support::*;
use serde_json::json;
use std::io::Write;

fn with_tool() -> Sandbox {
    let sandbox = sandbox();
    sandbox.build_as("windows/tool.c", "tool.exe", "");
    sandbox
}

/// Where an image's PE header is.
pub fn header(image: &[u8]) -> usize {
    u16::from_le_bytes([image[0x3c], image[0x3d]]).into()
}

impl Sandbox {
    /// Has the tool start unbury in some way, and unbury watch the tool do a job.
    fn through_tool(&self, way: &str, job: &str) -> Ran {
        let line = [
            way,
            UNBURY,
            "run",
            "-o",
            "recording",
            "--json",
            "report.json",
            "tool",
            job,
        ];
        self.finish(complete(self.command("tool.exe").args(line)))
    }
}

#[test]
fn arguments_streams_and_status_pass_through() {
    let sandbox = with_tool();
    let line = [
        "tool.exe",
        "echo",
        "a b",
        "",
        r#"say "hi"\"#,
        r"c:\d e\",
        "größe 漢字",
        "--all",
    ];
    let outcome = |command: &mut std::process::Command| {
        let mut child = Background::start(command);
        child
            .0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(b" and the input")
            .unwrap();
        child.finish()
    };
    let alone = outcome(sandbox.command(line[0]).args(&line[1..]));
    let ran = sandbox.finish(outcome(sandbox.runner().args(line)));
    let arguments = |output: &std::process::Output| {
        text(&output.stdout)
            .split_once(" echo ")
            .unwrap()
            .1
            .to_owned()
    };
    assert!(
        arguments(&alone).ends_with("<6f22><5b57>\" --all and the input"),
        "{}",
        arguments(&alone)
    );
    assert_eq!(
        (arguments(&ran.output), ran.output.status.code()),
        (arguments(&alone), Some(7))
    );
    assert!(ran.stderr().starts_with("to stderr"));
    assert_eq!(
        (ran.findings(), &ran.json["processes"][0]["command"]),
        (vec![PLANTED], &json!(line))
    );
}

#[test]
fn every_way_to_end_gives_a_report_and_the_whole_status() {
    let sandbox = with_tool();
    for (job, status) in [
        ("exit", 0x8000_1234u32),
        ("end", 3),
        ("handled-crash", 0xc000_0005),
    ] {
        let ran = sandbox.through_tool("status", job);
        assert_eq!(
            text(&ran.output.stdout).lines().last(),
            Some(format!("{status:x}").as_str())
        );
        assert_eq!(ran.json["processes"][0]["exit_code"], status);
        assert_eq!(ran.findings(), [PLANTED], "{}", ran.stderr());
    }
}

/// Wine has its debugger end a process that crashes, which no hook sees.
#[test]
#[cfg(not(windows))]
fn a_crash_that_a_debugger_ends_is_inconclusive() {
    let ran = with_tool().through_tool("status", "crash");
    assert_eq!(ran.json["processes"][0]["exit_code"], 0xc000_0005u32);
    assert_eq!(ran.json["verdict"], "inconclusive", "{}", ran.stderr());
    assert!(ran.blind_spot("not_scanned").contains("crashed"));
}

#[test]
fn ctrl_c_reaches_the_program_and_unbury_still_reports() {
    let sandbox = with_tool();
    let ran = sandbox.through_tool("console", "interrupt");
    assert_eq!(
        (ran.findings(), ran.output.status.code()),
        (vec![PLANTED], Some(42))
    );
}

#[test]
fn children_are_followed_through_a_batch_file() {
    let sandbox = with_tool();
    std::fs::write(
        sandbox.path("two words.bat"),
        "@tool.exe parent %1\r\n@exit /b 5\r\n",
    )
    .unwrap();
    let ran = sandbox
        .build("../examples/ten_ints.cpp")
        .run(&["two words.bat", "program.exe"]);
    assert_eq!(
        ran.findings(),
        [PLANTED, ("AllocSmallAmount(int)", 40, 10)],
        "{}",
        ran.stderr()
    );
    let processes = ran.json["processes"].as_array().unwrap();
    assert_eq!(
        (processes.len(), &processes[2]["pid"]),
        (3, &ran.json["findings"][1]["pid"])
    );
    assert_eq!(
        (
            text(&ran.output.stdout).trim_end(),
            ran.output.status.code()
        ),
        ("sum 45", Some(5))
    );
    assert!(
        ran.stderr().contains("process     program.exe ("),
        "{}",
        ran.stderr()
    );
}

#[test]
fn a_child_that_outlives_the_program_is_scanned_and_let_go() {
    let sandbox = with_tool();
    let ran = sandbox.run(&["tool", "launcher", "tool.exe", "linger"]);
    let child = ran.json["processes"][1]["pid"].to_string();
    assert_eq!(
        ran.findings(),
        [("planted_leak", 666, 6)],
        "{}",
        ran.stderr()
    );
    assert!(
        ran.blind_spot("child_outlived")
            .contains(&format!("unbury attach {child}"))
    );
    assert!(
        sandbox
            .ok(&["doctor", &child])
            .contains("it can be attached to")
    );
    sandbox.terminate(&child);
}

#[test]
fn the_agent_loads_from_a_folder_that_has_no_ascii_name() {
    let sandbox = with_tool();
    let ran = sandbox.through_tool("abroad", "nothing");
    assert_eq!(ran.findings(), [PLANTED], "{}", ran.stderr());
    assert_eq!(sandbox.path("漢 ü/unbury").read_dir().unwrap().count(), 1);
}

#[test]
fn a_program_whose_imports_cannot_be_changed_gets_the_agent_a_little_later() {
    let sandbox = with_tool();
    let mut image = std::fs::read(sandbox.path("tool.exe")).unwrap();
    let address_table = header(&image) + 136 + 12 * 8;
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
fn what_cannot_be_watched_is_refused_with_the_cause() {
    let sandbox = with_tool();
    let mut image = std::fs::read(sandbox.path("tool.exe")).unwrap();
    let machine = header(&image) + 4;
    image[machine..machine + 2].copy_from_slice(&[0x64, 0xaa]);
    std::fs::write(sandbox.path("arm.exe"), image).unwrap();
    std::fs::write(sandbox.path("text.exe"), "no program").unwrap();
    for (name, status, cause) in [
        ("arm", 125, "not an x86"),
        ("text", 126, "cannot start"),
        ("absent", 127, "no such program"),
    ] {
        let output = sandbox.unbury(&["run", name]);
        assert!(
            output.status.code() == Some(status) && text(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
    assert!(sandbox.ok(&["doctor", "arm.exe"]).contains("NO  agent"));
    assert!(
        sandbox
            .ok(&["doctor", r".\tool.exe"])
            .contains("ok  symbols")
    );
    assert!(sandbox.error(&["attach", "4000000"]).contains("tasklist"));
}
