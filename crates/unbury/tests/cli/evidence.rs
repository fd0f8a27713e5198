//! No file is replaced unless the user named it as an output, and never by a failed or half-written one.

use crate::support::*;

const ENDS: &str = "traps/ends.c";
const PILES: &str = "servers/piles.c";
const AS_NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

/// A folder with `./program`, which leaks, its `recording` and its `report.json`.
fn recorded() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .build(ENDS, "")
        .script("unbury run -o recording --json report.json ./program");
    sandbox
}

/// The name and the checksum of every file.
fn contents(sandbox: &Sandbox) -> String {
    sandbox.shell("find . -type f | sort | xargs cksum")
}

/// Each line must fail with one message that has its cause, and change no file.
fn assert_refused(sandbox: &Sandbox, lines: &[(&str, &str)]) {
    let before = contents(sandbox);
    for (line, cause) in lines {
        let said = sandbox.script(&format!("if {line} 2>&1; then echo succeeded; fi"));
        assert!(
            said.lines().count() == 1 && said.contains(cause),
            "{line}: {said}"
        );
        assert_eq!(contents(sandbox), before, "{line}");
    }
}

#[test]
fn a_default_name_never_takes_an_earlier_files_place() {
    let sandbox = Sandbox::new();
    let server = Background::server(sandbox.build(PILES, "").command("./program").arg("nothing"));
    let pid = server.pid();
    sandbox.shell(&format!(
        "echo first > program.{pid}.unbury; mkdir json; echo first > json/program.{pid}.json"
    ));
    // A link that leads nowhere is a name in use too.
    sandbox.shell(&format!("ln -s elsewhere program.{pid}-2.unbury"));
    for (command, number) in [("attach", 3), ("watch", 4), ("attach", 5)] {
        let output = sandbox.unbury(&[command, &pid, "--for=100ms", "--json=json"]);
        let name = format!("program.{pid}-{number}.unbury");
        assert!(
            text(&output.stderr).contains(&format!("the recording is in {name}")),
            "{}",
            text(&output.stderr)
        );
        assert!(sandbox.json(&["report", &name]).is_some());
    }
    assert_eq!(
        sandbox.shell(&format!("cat program.{pid}.unbury json/program.{pid}.json")),
        "first\nfirst\n"
    );
    assert_eq!(sandbox.shell("ls -A json | wc -l; ls -A | wc -l"), "4\n7\n");
    server.close();
}

#[test]
#[ignore = "needs user namespaces"]
fn a_quiet_run_deletes_only_its_own_recording_where_every_start_has_one_id() {
    let sandbox = Sandbox::new();
    let container = "unshare -rpf --mount-proc";
    sandbox
        .build(ENDS, "")
        .script(&format!("{container} unbury run ./program"));
    let leaking = sandbox.shell("cksum *.unbury");
    sandbox.script(&format!(
        "{container} unbury run -q --min-size 1M ./program"
    ));
    assert_eq!(sandbox.shell("cksum *.unbury"), leaking);
    sandbox.script(&format!("{container} unbury run ./program"));
    assert_eq!(sandbox.shell("ls *.unbury | wc -l"), "2\n");
}

#[test]
fn no_output_is_an_input_by_any_name() {
    let sandbox = recorded();
    sandbox.script(
        "echo leak:nothing > my.supp; echo 'min-size = 1' > unbury.toml; echo data > data.db; echo -q > .valgrindrc
         ln recording hard; ln -s recording soft; ln data.db hard.db; mkdir known bin; cp report.json known
         echo 'exit 0' > bin/tool; cp /bin/sh shell; printf '#!./shell\\n' > script; chmod +x bin/tool script",
    );
    assert_refused(
        &sandbox,
        &[
            (
                "unbury report recording --format json -o hard",
                "the file to report on",
            ),
            (
                "unbury report soft -o known/../recording",
                "the file to report on",
            ),
            (
                "unbury diff recording hard -o soft",
                "the file to report on",
            ),
            ("unbury report - -o hard < recording", "standard input"),
            (
                "unbury report recording --suppressions my.supp --gen-suppressions -o my.supp",
                "suppressions",
            ),
            (
                "unbury report recording --baseline known -o known/report.json",
                "--no-baseline",
            ),
            ("unbury report recording -o unbury.toml", "settings"),
            ("unbury report recording -o program", "a program"),
            (
                "unbury run --baseline report.json --json report.json ./program",
                "baseline",
            ),
            (
                "unbury run --json ./program ./program",
                "the program itself",
            ),
            ("unbury run --json ./program test", "a program"),
            (
                "PATH=$PWD/bin:$PATH unbury run -o bin/tool tool",
                "the program itself",
            ),
            ("unbury run -o shell ./script", "a program"),
            (
                "unbury run -o hard.db ./program --database=data.db",
                "arguments",
            ),
            (
                "unbury run -o data.db sh -c './program <data.db'",
                "arguments",
            ),
            (
                "unbury run -o data.db ./program < data.db",
                "the program's input",
            ),
            (
                "unbury run -o new.json --json known/../new.json ./program",
                "same file",
            ),
            ("unbury run -o recording --json hard ./program", "same file"),
            (
                "unbury valgrind --log-file=program ./program",
                "the program itself",
            ),
            (
                "unbury valgrind --log-file=.valgrindrc ./program",
                "options",
            ),
            (
                "unbury valgrind --suppressions=my.supp --log-file=my.supp ./program",
                "suppressions",
            ),
            (
                "unbury valgrind --xml=yes --xml-file=log --log-file=log ./program",
                "same file",
            ),
            ("unbury umdh data.db -f:hard.db", "one of the logs"),
        ],
    );
}

#[test]
fn no_output_is_a_source_file_of_the_program() {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!(
        "cp '{}' .; g++ -g ten_ints.cpp -o program",
        source("../examples/ten_ints.cpp").display()
    ));
    sandbox.run(&["./program"]);
    assert_refused(
        &sandbox,
        &[("unbury report recording -o ten_ints.cpp", "a source file")],
    );
}

#[test]
fn no_output_is_a_file_of_a_running_program_or_a_recording_that_is_being_made() {
    let sandbox = recorded();
    sandbox
        .build(PILES, "-o server")
        .shell("echo data > open.db; echo data > named.db");
    let server = Background::server(
        sandbox
            .command("sh")
            .args(["-c", "exec ./server nothing named.db 7<open.db"]),
    );
    let pid = server.pid();
    // After its first sample, it writes nothing for an hour.
    let watch = |file| {
        Background::start(sandbox.command(UNBURY).args([
            "watch",
            &pid,
            "--interval=1h",
            "-o",
            file,
        ]))
    };
    let _watchers = ["live", "live.csv"].map(watch);
    eventually("the samples", || {
        sandbox
            .json(&["report", "live"])
            .and(sandbox.json(&["report", "live.csv"]))
    });
    assert_refused(
        &sandbox,
        &[
            (
                &format!("unbury attach {pid} -o open.db"),
                "open in the program",
            ),
            (&format!("unbury snapshot {pid} -o named.db"), "arguments"),
            (
                &format!("unbury watch {pid} --json open.db"),
                "open in the program",
            ),
            (
                &format!("unbury umdh -p:{pid} -f:open.db"),
                "open in the program",
            ),
            (&format!("unbury umdh -p:{pid} -f:log -v:log"), "same file"),
            (&format!("unbury snapshot {pid} -o live"), "another unbury"),
            (&format!("unbury watch {pid} -o live.csv"), "another unbury"),
            (
                "unbury report recording --format json -o live",
                "another unbury",
            ),
            ("unbury report recording -o live.csv", "another unbury"),
            ("unbury run --json live ./program", "another unbury"),
            (
                "unbury valgrind --log-file=live ./program",
                "another unbury",
            ),
        ],
    );
    server.close();
}

#[test]
fn a_write_that_fails_leaves_the_older_file_and_nothing_else() {
    let sandbox = recorded();
    sandbox.shell("for name in old.html old.unbury old.log; do echo old > $name; done");
    // A limit on the size of files stands for a full disk.
    let limited = |line: &str| format!("(trap '' XFSZ; ulimit -f 0; unbury {line})");
    assert_refused(
        &sandbox,
        &[
            (&limited("report recording -o report.json"), "too large"),
            (&limited("report recording -o old.html"), "too large"),
            (&limited("report recording -o old.unbury"), "too large"),
            (&limited("report recording -o new.json"), "too large"),
            (
                "unbury valgrind --log-file=old.log ./missing",
                "no such file",
            ),
            (
                "unbury run -o old.html --json report.json ./missing",
                "no such file",
            ),
            ("unbury watch 0 -o old.html", "no running program"),
        ],
    );
    // Without the trap, the limit kills.
    let before = contents(&sandbox);
    sandbox.script("! (ulimit -c 0; ulimit -f 1; unbury report recording -o old.html)");
    assert_eq!(contents(&sandbox), before);
}

#[test]
fn a_recording_that_fails_or_is_killed_halfway_keeps_the_one_that_it_replaced() {
    let sandbox = recorded();
    let older = std::fs::read(sandbox.path("recording")).unwrap();
    let server = Background::server(
        sandbox
            .build(PILES, "-o server")
            .command("./server")
            .arg("nothing"),
    );
    // One block takes the start of the file and a few samples.
    let watch = format!(
        "unbury watch {} --interval 100ms --for 2s -o recording",
        server.pid()
    );
    let said = sandbox.script(&format!("ulimit -f 1; ! {watch} 2>&1"));
    server.close();
    assert!(
        said.contains("too large") && said.contains("what was written is in recording-2"),
        "{said}"
    );
    assert_eq!(std::fs::read(sandbox.path("recording")).unwrap(), older);
    assert_eq!(
        sandbox.shell("ls -A"),
        "program\nrecording\nrecording-2\nreport.json\nserver\n"
    );

    let unbury = Background::start(sandbox.command(UNBURY).args([
        "run",
        "-o",
        "recording",
        "./program",
        "read",
    ]));
    let is_new = || {
        sandbox
            .ok(&["report", "recording"])
            .contains("The recording stops")
    };
    eventually("the new recording", || {
        (sandbox.path("recording.older").exists()
            && sandbox.json(&["report", "recording"]).is_some()
            && is_new())
        .then_some(())
    });
    drop(unbury);
    assert_eq!(
        std::fs::read(sandbox.path("recording.older")).unwrap(),
        older
    );
}

#[test]
fn a_recording_that_the_program_deletes_is_written_again() {
    let sandbox = Sandbox::new();
    let script = "until rm recording; do sleep 0.1; done; echo theirs > recording; ./program; true";
    let ran = sandbox.build(ENDS, "").run(&["sh", "-c", script]);
    assert!(
        ran.stderr().contains("the recording is in recording-2"),
        "{}",
        ran.stderr()
    );
    assert_eq!(
        findings(&sandbox.json(&["report", "recording-2"]).unwrap()),
        [PLANTED]
    );
    assert_eq!(sandbox.shell("cat recording"), "theirs\n");
}

#[test]
fn links_modes_pipes_and_descriptors_survive() {
    let sandbox = recorded();
    let said = sandbox.script(
        "umask 022; json='unbury report recording --format json'
         $json -o new; stat -c %a new
         echo old > kept; chmod 640 kept; ln kept other; ln -s kept link; $json -o link
         stat -c %a kept; test -L link; cmp kept new; cat other
         ln -s later dangling; $json -o dangling; test -L dangling; cmp later new
         mkfifo pipe; $json -o pipe & cmp pipe new; wait; test -p pipe
         $json -o /dev/null; test -c /dev/null
         { echo before; $json -o /dev/stdout; echo after; } > log
         { echo before; cat new; echo after; } | cmp - log
         unbury report recording -o copy.unbury; stat -c %a copy.unbury
         ls -A | grep -c '^\\.' || true",
    );
    assert_eq!(said, "644\n640\nold\n600\n0\n");
}

#[test]
fn a_writable_file_in_a_closed_folder_is_written_whole_or_not_at_all() {
    let sandbox = recorded();
    let user = if sandbox.is_root() { AS_NOBODY } else { "" };
    sandbox.shell(&format!(
        "cp '{UNBURY}' .; chmod 755 .; chmod 644 recording; mkdir closed; seq 9999 > closed/out; chmod 666 closed/out
         cp closed/out old; chmod 555 closed; json='{user} ./unbury report recording --format json'
         if (trap '' XFSZ; ulimit -f 1; $json -o closed/out); then exit 1; fi; cmp closed/out old
         $json -o closed/out; $json | cmp - closed/out; chmod 755 closed"
    ));
}

#[test]
fn a_damaged_tail_of_any_size_costs_only_itself() {
    let sandbox = recorded();
    let whole = sandbox.json(&["report", "recording"]).unwrap();
    sandbox.script("unbury watch $$ --interval 100ms --for 300ms -o log.csv");
    let samples = sandbox.json(&["report", "log.csv"]).unwrap()["counters"][0]["samples"].clone();
    // These tails have no end, so only a reader that stops in them comes back.
    let with_tail = |file, tail| {
        let report = parse(
            sandbox
                .script(&format!(
                    "{{ cat {file}; {tail}; }} | unbury report - --format json"
                ))
                .as_bytes(),
        );
        assert!(
            report["blind_spots"]
                .to_string()
                .contains("damaged_recording"),
            "{file}, {tail}"
        );
        report
    };
    let tails = [
        "cat /dev/zero",
        r"tr '\0' '\377' < /dev/zero",
        r"tr '\0' A < /dev/zero",
        "cat /dev/urandom",
        "yes",
    ];
    for tail in tails {
        assert_eq!(
            with_tail("recording", tail)["findings"],
            whole["findings"],
            "{tail}"
        );
    }
    for tail in &tails[..4] {
        assert_eq!(
            with_tail("log.csv", tail)["counters"][0]["samples"],
            samples,
            "{tail}"
        );
    }
}
