//! What unbury cannot see, it says.

use crate::support::*;

fn assert_inconclusive(sandbox: &Sandbox, command: &[&str], code: &str) -> Ran {
    let ran = sandbox.run(command);
    assert_eq!(
        (ran.json["verdict"].as_str(), ran.output.status.code()),
        (Some("inconclusive"), Some(0)),
        "{}",
        ran.stderr()
    );
    assert!(
        ran.stderr().starts_with("Inconclusive")
            && ran
                .stderr()
                .replace('\n', " ")
                .contains(ran.blind_spot(code))
    );
    assert_eq!(
        sandbox
            .run(&[&["--fail-on-leak"], command].concat())
            .output
            .status
            .code(),
        Some(125)
    );
    ran
}

#[test]
fn a_static_program() {
    let sandbox = Sandbox::new();
    for flags in ["-static", "-static-pie"] {
        let ran = assert_inconclusive(
            sandbox.build("traps/ends.c", flags),
            &["./program"],
            "static_program",
        );
        assert!(ran.json["processes"][0]["allocations"].is_null() && !ran.output.stdout.is_empty());
        assert_inconclusive(&sandbox, &["env", "./program"], "static_program");
    }
}

#[test]
fn a_go_program() {
    require("go");
    let sandbox = Sandbox::new();
    sandbox.shell("printf 'package main\\nfunc main() {}\\n' > main.go; GOCACHE=$PWD/cache go build -buildmode=pie -o program main.go");
    assert_inconclusive(&sandbox, &["./program"], "go_program");
}

#[test]
fn a_set_uid_program() {
    let sandbox = Sandbox::new();
    let is_root = sandbox.build("traps/ends.c", "").is_root();
    if is_root {
        sandbox.shell("chown 65534 program; chmod u+s program");
    }
    assert_inconclusive(
        &sandbox,
        if is_root {
            &["./program"]
        } else {
            &["mount", "--version"]
        },
        "set_uid_program",
    );
}

#[test]
fn a_program_with_a_sanitizer_or_a_malloc_too_small_to_hook() {
    let sandbox = Sandbox::new();
    sandbox.shell("echo 'int main() {}' | gcc -fsanitize=address -xc - -o program");
    assert_inconclusive(&sandbox, &["./program"], "sanitizer");
    sandbox.shell("echo 'char pool[1 << 20]; long used; void free(void *p) {} void *malloc(unsigned long n) { return pool + (used += n) - n; }' > own.c");
    assert_inconclusive(
        sandbox.build("traps/ends.c", "-Os own.c"),
        &["./program"],
        "own_allocator",
    );
}

#[test]
fn a_program_that_never_allocates() {
    let sandbox = Sandbox::new();
    sandbox.shell("echo 'int main() {}' | gcc -xc - -o program");
    assert_inconclusive(&sandbox, &["./program"], "no_allocations");
}

#[test]
fn without_ptrace_one_thread_is_scanned_and_several_are_explained() {
    let sandbox = Sandbox::new();
    sandbox.build("traps/forbid.c", "-o forbid");
    let run = || {
        sandbox.finish(
            sandbox
                .command("./forbid")
                .args([UNBURY, "run", "--json", "report.json", "./program"])
                .output()
                .unwrap(),
        )
    };
    sandbox.build("traps/ends.c", "");
    assert_eq!(run().findings(), [PLANTED]);
    sandbox.build("reach/threads.c", "");
    let ran = run();
    assert!(
        ran.blind_spot("not_scanned").contains("SYS_PTRACE") && ran.stderr().contains("Not freed"),
        "{}",
        ran.stderr()
    );
    assert!(
        ran.json["verdict"] == "inconclusive"
            && ran.json["processes"][0]["live_bytes"].as_u64() > Some(20_000)
    );
}

#[test]
fn a_run_that_cannot_start_says_why_in_one_line_and_destroys_nothing() {
    let sandbox = Sandbox::new();
    sandbox.shell("echo old > recording; echo old > report.json; touch plain; printf '#!/no/such/shell\\n' > script; chmod +x script");
    let before = sandbox.shell("ls -A; cat recording report.json");
    for (arguments, status, cause) in [
        (
            "-o recording --json report.json no-such-program",
            127,
            "no such program",
        ),
        ("-o recording plain", 127, "write ./plain"),
        ("--json new.json ./missing", 127, "no such file"),
        ("-o recording ./plain", 126, "chmod +x"),
        ("-o recording ./script", 126, "/no/such/shell"),
        ("-o recording /", 126, "folder"),
        (
            "-o missing/recording touch ran",
            125,
            "folder does not exist",
        ),
        ("-o . touch ran", 125, "is a directory"),
        (
            "-o recording --json missing/report.json touch ran",
            125,
            "--json",
        ),
        ("-o recording --json recording touch ran", 125, "same file"),
        ("-o script ./script", 125, "the program itself"),
    ] {
        let output = sandbox
            .command(UNBURY)
            .arg("run")
            .args(arguments.split(' '))
            .output()
            .unwrap();
        let error = text(&output.stderr);
        assert!(
            output.status.code() == Some(status)
                && error.lines().count() == 1
                && error.contains(cause),
            "{arguments}: {error}"
        );
        assert_eq!(
            sandbox.shell("ls -A; cat recording report.json"),
            before,
            "{arguments}"
        );
    }
}

#[test]
fn a_full_disk_costs_the_recording_and_not_the_report() {
    let output =
        Sandbox::new()
            .build("traps/ends.c", "")
            .unbury(&["run", "-o", "/dev/full", "./program"]);
    let error = text(&output.stderr);
    assert!(
        error.starts_with("1 leak")
            && error.contains("no space left")
            && output.status.code() == Some(125),
        "{error}"
    );
}
