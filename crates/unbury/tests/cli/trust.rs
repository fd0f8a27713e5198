//! Root watches another user's program, and gives that user nothing.

use crate::support::*;

const NOBODY: [&str; 4] = [
    "setpriv",
    "--reuid=65534",
    "--regid=65534",
    "--clear-groups",
];

/// A sandbox that other users may enter.
fn open_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell("chmod 755 .");
    sandbox
}

fn report(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let ran = sandbox.run(&[&NOBODY, arguments].concat());
    assert!(
        matches!(ran.findings()[..], [(_, 500, 1)]),
        "{}",
        ran.stderr()
    );
    ran.stderr() + &ran.json.to_string()
}

#[test]
#[ignore = "needs root"]
fn a_source_line_comes_only_from_a_file_that_the_programs_owner_can_read() {
    let sandbox = open_sandbox();
    sandbox.shell("mkdir folder; echo classified > folder/file; ln -s folder/file link");
    sandbox
        .build("faults/forged.c", "-DSOURCE=\\\"$PWD/link\\\"")
        .shell("chown 65534 program");
    for (folder, file, is_shown) in [(755, 644, true), (755, 640, false), (700, 644, false)] {
        sandbox.shell(&format!("chmod {folder} folder; chmod {file} folder/file"));
        assert_eq!(
            report(&sandbox, &["./program"]).contains("classified"),
            is_shown,
            "{folder} {file}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn a_module_is_not_read_from_where_the_program_says() {
    let sandbox = open_sandbox();
    let flags = "-DSOURCE='\"none\"' -Wl,--build-id=none";
    sandbox.build("faults/forged.c", flags).build(
        "faults/forged.c",
        &format!("{flags} -Dleak=classified -o private"),
    );
    let private = sandbox.path("private");
    // The recorder reads the path once, and may do so before the program has changed it. So try several times.
    for mode in [755, 755, 755, 700, 700, 700] {
        sandbox.shell(&format!("chmod {mode} private"));
        let said = report(
            &sandbox,
            &[
                "sh",
                "-c",
                "\"$@\"; true",
                "sh",
                "./program",
                private.to_str().unwrap(),
            ],
        );
        assert!(
            said.contains(r#""function":"leak""#) && !said.contains("classified"),
            "{said}"
        );
    }
}

#[test]
#[ignore = "needs root"]
fn another_user_reaches_neither_the_agent_nor_a_ledger_nor_a_recording() {
    let sandbox = open_sandbox();
    sandbox
        .build("servers/waits.c", "")
        .shell(&format!("cp '{UNBURY}' ."));
    let unbury = Background::server(sandbox.runner().args(["./program", "read"]));
    let program = sandbox.program_of(&unbury);
    let files = sandbox.shell(&format!(
        "find /proc/{}/fd /proc/{program}/map_files -lname '*unbury-*'",
        unbury.pid()
    ));
    assert!(files.lines().count() >= 4, "{files}");
    let can = |script: &str| {
        complete(
            sandbox
                .command(NOBODY[0])
                .args(&NOBODY[1..])
                .args(["sh", "-c", script]),
        )
        .status
        .success()
    };
    assert!(can(": < program") && can("./unbury --version"));
    for file in files.lines().chain(["recording"]) {
        assert!(
            !can(&format!(": < {file}")) && !can(&format!(": >> {file}")),
            "{file}"
        );
    }
    assert!(
        !can(&format!("./unbury report {program}")) && !can(&format!("./unbury detach {program}"))
    );
    assert_eq!(sandbox.finish(unbury.finish()).findings(), [PLANTED]);
}
