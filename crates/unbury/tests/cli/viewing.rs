//! Ranges, redaction, and the guards of `unbury view`. `web/tests` drives the page itself.

use crate::support::*;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

#[test]
fn a_range_counts_lifetimes_and_a_bad_one_says_why() {
    let sandbox = Sandbox::new();
    sandbox.build("page/ten_steps.c", "").run(&["./program"]);
    let report = sandbox
        .json(&["report", "recording", "--from", "0", "--all"])
        .unwrap();
    assert_eq!(report["range"]["exact"], true);
    assert_eq!(
        report["range"]["lifetimes"]["AIFO"],
        serde_json::json!({"bytes": 40, "blocks": 10})
    );
    assert_eq!(
        report["stacks"][0]["lifetimes"],
        report["range"]["lifetimes"]
    );
    let plain = text(
        &sandbox
            .unbury(&["report", "recording", "--to", "1h"])
            .stdout,
    );
    assert!(plain.contains("AIFO  40 B in 10 blocks"), "{plain}");
    for (flags, why) in [
        (["--from", "1h"], "the recording ends at"),
        (["--to", "0"], "--to is not after"),
    ] {
        let output = sandbox.unbury(&["report", "recording", flags[0], flags[1]]);
        assert!(output.status.code() == Some(2) && text(&output.stderr).contains(why));
    }
}

#[test]
fn redaction_keeps_the_findings_and_nothing_private() {
    let sandbox = Sandbox::new();
    let program = sandbox
        .build("page/ten_steps.c", "")
        .path("program")
        .display()
        .to_string();
    let whole = sandbox.run(&[&program, "--user=ann-lee"]);
    let folder = sandbox
        .path("")
        .file_name()
        .unwrap()
        .to_string_lossy()
        .into_owned();
    let secrets = ["ann-lee", &folder, "test-programs", "sizeof(int)"];
    assert!(
        secrets
            .iter()
            .all(|secret| whole.json.to_string().contains(secret))
    );
    sandbox.ok(&["report", "recording", "--redact", "-o", "shared.unbury"]);
    let mut reports = Vec::from(["text", "json", "html"].map(|format| {
        text(
            &sandbox
                .unbury(&[
                    "report",
                    "recording",
                    "--all",
                    "--redact",
                    "--format",
                    format,
                ])
                .stdout,
        )
    }));
    reports.push(
        sandbox
            .run(&["--redact", &program, "--user=ann-lee"])
            .json
            .to_string(),
    );
    for name in ["shared.unbury", "recording"] {
        let copy = recording::file::read(std::fs::File::open(sandbox.path(name)).unwrap()).unwrap();
        assert!(
            copy.modules
                .iter()
                .all(|module| !module.path.contains(&b'/'))
        );
        assert_eq!(
            sandbox.json(&["report", name]).unwrap()["findings"][0]["id"],
            whole.json["findings"][0]["id"]
        );
        reports.push(format!("{copy:?}"));
    }
    for report in reports {
        assert!(report.contains("AllocSmallAmount"), "{report}");
        assert_eq!(secrets.iter().find(|secret| report.contains(*secret)), None);
    }
}

#[test]
fn the_server_wants_its_token_and_its_name_and_serves_no_file() {
    let sandbox = Sandbox::new();
    sandbox.build("page/ten_steps.c", "").run(&["./program"]);
    let (mut server, mut address) = (
        Background::start(sandbox.command(UNBURY).args(["view", "recording"])),
        String::new(),
    );
    BufReader::new(server.0.stdout.as_mut().unwrap())
        .read_line(&mut address)
        .unwrap();
    let (host, token) = address
        .trim()
        .strip_prefix("http://")
        .unwrap()
        .split_once('/')
        .unwrap();
    assert!(host.starts_with("127.0.0.1:"));
    let ask = |path: &str, name: &str| {
        let (mut stream, mut answer) = (TcpStream::connect(host).unwrap(), String::new());
        stream
            .write_all(format!("GET /{path} HTTP/1.1\r\nHost: {name}\r\n\r\n").as_bytes())
            .unwrap();
        stream.read_to_string(&mut answer).unwrap();
        (
            answer[9..12].parse::<u32>().unwrap(),
            answer.contains("AllocSmallAmount"),
        )
    };
    assert_eq!(
        [
            ask(token, host),
            ask(&format!("{token}data"), "localhost:1")
        ],
        [(200, true); 2]
    );
    let refused = [
        ask("", host),
        ask(&format!("{:032}/", 0), host),
        ask(token, "localhost.example"),
    ];
    assert_eq!(refused, [(403, false); 3]);
    assert_eq!(
        ["recording", "../recording", "scan"].map(|path| ask(&format!("{token}{path}"), host)),
        [(404, false); 3]
    );
}

#[test]
fn a_trace_keeps_every_event() {
    let sandbox = Sandbox::new();
    sandbox.build("page/busy.c", "");
    for (flags, is_exact) in [
        (&["./program"][..], false),
        (&["--trace", "./program"], true),
    ] {
        let whole = sandbox.run(flags).json;
        let range = &sandbox
            .json(&["report", "recording", "--from", "0"])
            .unwrap()["range"];
        assert_eq!(range["exact"], is_exact);
        assert_eq!(
            range["lifetimes"]["AIFI"]["blocks"],
            whole["processes"][0]["frees"]
        );
        assert_eq!(
            range["lifetimes"]["AIFO"]["bytes"],
            whole["processes"][0]["live_bytes"]
        );
    }
}

#[test]
fn a_trace_lets_the_program_go_on_without_its_recorder_and_says_so() {
    let sandbox = Sandbox::new();
    sandbox.build("page/busy.c", "");
    let mut recorder = Background::server(sandbox.runner().args(["--trace", "./program", "wait"]));
    sandbox.shell(&format!("kill -STOP {}", recorder.pid()));
    let mut done = [0; 4];
    drop(recorder.0.stdin.take());
    recorder
        .0
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut done)
        .unwrap();
    sandbox.shell(&format!("kill -CONT {}", recorder.pid()));
    let ran = sandbox.finish(recorder.finish());
    assert!(
        &done == b"done"
            && ran
                .blind_spot("trace_incomplete")
                .contains("did not read them in time")
    );
    assert!(ran.json["processes"][0]["allocations"].as_u64() >= Some(300_000));
}
