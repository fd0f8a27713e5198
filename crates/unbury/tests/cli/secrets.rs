//! What is made to be shared holds no secret. The `recording` crate tests which spellings are known.

use crate::support::*;
use serde_json::json;

const FORMATS: [&str; 9] = [
    "text", "json", "html", "csv", "sarif", "junit", "pprof", "folded", "parquet",
];

/// A recording in every format, unpacked, and as its file has it.
fn every_form(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    let export = |format| {
        sandbox.script(&format!(
            "unbury report {arguments} --all --format {format} | gzip -dcf"
        ))
    };
    FORMATS.map(export).into()
}

/// The bytes of a recording's chunks. Reading it as a recording would mask what they hold.
fn unpacked(sandbox: &Sandbox, name: &str) -> String {
    let file = std::fs::read(sandbox.path(name)).unwrap();
    let mut rest = &file[16..];
    let mut bytes = Vec::new();
    while let Some((header, after)) = rest.split_first_chunk::<12>() {
        let length = u32::from_le_bytes(header[..4].try_into().unwrap()) as usize;
        let Some((packed, next)) = after.split_at_checked(length) else {
            break;
        };
        bytes.extend(zstd::decode_all(packed).unwrap());
        rest = next;
    }
    text(&bytes)
}

#[test]
fn no_report_and_no_recording_has_a_password_of_the_program_or_of_a_child() {
    let sandbox = Sandbox::new();
    let script = "./program login --port 8080 --token hunter2 postgres://ann:hunter2@db/shop; true";
    let ran =
        sandbox
            .build("traps/ends.c", "")
            .run(&["sh", "-c", script, "sh", "--password=hunter2"]);
    let commands = Vec::from_iter(
        ran.json["processes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|process| &process["command"]),
    );
    let child = json!([
        "./program",
        "login",
        "--port",
        "8080",
        "--token",
        "***",
        "postgres://ann:***@db/shop"
    ]);
    assert_eq!(
        commands,
        [
            &json!([
                "sh",
                "-c",
                script.replace("hunter2", "***"),
                "sh",
                "--password=***"
            ]),
            &child
        ]
    );
    let stored = unpacked(&sandbox, "recording");
    assert!(stored.contains("--password=***"));
    for form in every_form(&sandbox, "recording")
        .into_iter()
        .chain([stored, ran.stderr()])
    {
        assert!(!form.contains("hunter2"), "{form}");
    }
}

#[test]
fn a_title_and_the_messages_about_it_have_no_password() {
    let sandbox = Sandbox::new();
    let title = "exec -a 'server: worker --password=hunter2' ./program memory";
    let server = Background::server(
        sandbox
            .build("servers/piles.c", "")
            .command("bash")
            .args(["-c", title]),
    );
    let pid = server.pid();
    let said = sandbox.script(&format!(
        "exec 2>&1; unbury watch {pid} --for 100ms -o log.csv --json -; unbury attach {pid} --for 100ms -o recording
         unbury umdh -p:{pid}; unbury list; unbury doctor {pid} || true; unbury detach {pid}; cat log.csv; ls"
    ));
    assert!(said.contains("worker --password=***"), "{said}");
    for form in every_form(&sandbox, "recording").into_iter().chain([said]) {
        assert!(!form.contains("hunter2"), "{form}");
    }
    server.close();
}

#[test]
fn valgrinds_log_and_xml_have_no_password() {
    let sandbox = Sandbox::new();
    for flags in ["--log-file=out", "--xml=yes --xml-file=out"] {
        let line = format!("unbury valgrind {flags} ./program --password=hunter2; cat out");
        let log = sandbox.build("traps/ends.c", "").script(&line);
        assert!(
            log.contains("--password=***") && !log.contains("hunter2"),
            "{log}"
        );
    }
}

#[test]
fn a_recording_that_has_a_password_loses_it_when_it_is_read_and_its_baseline_matches() {
    let sandbox = Sandbox::new();
    let mut baseline = sandbox
        .build("traps/ends.c", "")
        .run(&["./program", "--password=hunter2"])
        .json;
    // As the release before wrote them.
    baseline["processes"][0]["command"][1] = "--password=hunter2".into();
    std::fs::write(sandbox.path("baseline.json"), baseline.to_string()).unwrap();
    let mut old =
        recording::file::read(std::fs::File::open(sandbox.path("recording")).unwrap()).unwrap();
    old.processes[0].identity.command[1] = "--password=hunter2".into();
    recording::file::write(&old, std::fs::File::create(sandbox.path("old")).unwrap()).unwrap();
    assert!(unpacked(&sandbox, "old").contains("hunter2"));

    assert!(
        every_form(&sandbox, "old")
            .iter()
            .all(|form| !form.contains("hunter2"))
    );
    let report = sandbox
        .json(&["report", "old", "--baseline", "baseline.json"])
        .unwrap();
    assert_eq!(
        (&report["verdict"], &report["excused"][0]["reason"]),
        (&json!("clean"), &json!("known"))
    );
}

#[test]
fn redaction_covers_a_mapped_file_and_a_run_that_is_killed() {
    let sandbox = Sandbox::new();
    let folder = sandbox
        .path("")
        .file_name()
        .unwrap()
        .to_string_lossy()
        .into_owned();
    let private = ["ann-lee", &folder, "test-programs", "malloc(3000)"];
    let assert_redacted = |form: String| {
        assert_eq!(
            private.iter().find(|word| form.contains(*word)),
            None,
            "{form}"
        )
    };
    let program = sandbox.build("servers/maps_data.c", "").path("program");
    let arguments = ["run", "--redact", "-o", "killed"];
    let unbury = Background::server(
        sandbox
            .command(UNBURY)
            .args(arguments)
            .arg(program)
            .arg("patient-ann-lee.db"),
    );
    let pid = sandbox.shell(&format!("pgrep -P {} -n -x program", unbury.pid()));
    eventually("the holder", || {
        sandbox.ok(&["report", pid.trim(), "-o", "whole.unbury"]);
        sandbox
            .ok(&["report", "whole.unbury"])
            .contains("the mapping of patient-ann-lee.db")
            .then_some(())
    });
    drop(unbury);

    let killed = unpacked(&sandbox, "killed");
    assert!(killed.contains("a file"), "the scan is in it");
    assert_redacted(killed);
    assert!(
        sandbox
            .ok(&["report", "killed", "--all", "--symbols", "."])
            .contains("remember")
    );
    assert!(
        sandbox
            .ok(&["report", "whole.unbury", "--redact"])
            .contains("the mapping of a file")
    );
    every_form(&sandbox, "whole.unbury --redact")
        .into_iter()
        .for_each(assert_redacted);
    sandbox.ok(&["report", "whole.unbury", "--redact", "-o", "shared.unbury"]);
    assert_redacted(unpacked(&sandbox, "shared.unbury"));
}
