//! Reading a recording later.

use crate::support::*;
use std::os::unix::fs::PermissionsExt;

#[test]
fn the_report_is_the_same_with_binaries_and_source_gone() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!(
        "cp '{}' .; g++ -O2 -g ten_ints.cpp -o program",
        source("../examples/ten_ints.cpp").display()
    ));
    let ran = sandbox.run(&["./program"]);
    sandbox.shell("rm program ten_ints.cpp");
    assert_eq!(
        text(&sandbox.unbury(&["report", "recording"]).stdout),
        ran.stderr()
    );
    sandbox.unbury(&["report", "recording", "-o", "again.json"]);
    assert_eq!(
        parse(&std::fs::read(sandbox.path("again.json")).unwrap()),
        ran.json
    );
    assert!(
        text(&sandbox.unbury(&["report", "--all", "recording"]).stdout).contains("DoHealthyWork"),
        "the largest holders keep their names"
    );
}

#[test]
fn a_recording_is_private_and_named_after_the_process() {
    let sandbox = Sandbox::new();
    let pid = text(
        &sandbox
            .build("traps/ends.c", "")
            .unbury(&["run", "./program"])
            .stdout,
    );
    assert_eq!(
        sandbox
            .path(&format!("program.{}.unbury", pid.trim()))
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    assert_eq!(sandbox.shell("ls -A").lines().count(), 2);
}

#[test]
fn a_foreign_or_damaged_file_gets_one_line() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/ends.c", "").run(&["./program"]);
    let good = std::fs::read(sandbox.path("recording")).unwrap();
    let changed = |at: usize| [&good[..at], &[good[at] ^ 0x40], &good[at + 1..]].concat();
    let unix_line_ends: Vec<u8> = good.iter().copied().filter(|byte| *byte != b'\r').collect();
    for (bytes, cause) in [
        (b"".to_vec(), "empty"),
        (
            b"{\"schema\": 1, \"verdict\": \"clean\"}".to_vec(),
            "not an unbury recording",
        ),
        (good[..20].to_vec(), "cut short"),
        (changed(12), "upgrade unbury"),
        (changed(35), "checksum"),
        (unix_line_ends, "binary mode"),
    ] {
        std::fs::write(sandbox.path("file"), bytes).unwrap();
        let output = sandbox.unbury(&["report", "file"]);
        let error = text(&output.stderr);
        assert!(
            output.status.code() == Some(2) && error.lines().count() == 1 && error.contains(cause),
            "{cause}: {error}"
        );
    }
    assert_eq!(
        sandbox.unbury(&["report", "missing"]).status.code(),
        Some(2)
    );
    assert_eq!(
        sandbox
            .unbury(&["report", "recording", "-o", "./recording"])
            .status
            .code(),
        Some(2)
    );

    std::fs::write(sandbox.path("file"), &good[..good.len() - 3]).unwrap();
    let torn = parse(
        &sandbox
            .unbury(&["report", "file", "--format", "json"])
            .stdout,
    );
    assert_eq!(
        (
            torn["blind_spots"][0]["code"].as_str(),
            findings(&torn)[0].1
        ),
        (Some("damaged_recording"), 333)
    );
}
