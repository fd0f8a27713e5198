//! Runs the commands in the manual's code blocks. A unit test of the program parses every one.

#[path = "../common/manual.rs"]
mod pages;

use crate::support::*;
use pages::Example;
use std::io::{BufRead, BufReader};

/// What the manual calls a running program. Each becomes the test's own process, never a namesake.
const TARGETS: [&str; 5] = ["server", "mariadbd", "nginx", "4121", "7644"];

/// The files that the manual takes for granted. `$1` is the running program.
const FILES: &str = "
    mkdir -p build/release fleet
    unbury run -o recording -- ./tests
    for name in before after; do unbury snapshot $1 -o $name; sleep 0.5; done
    for name in dump1 dump2 dump3; do unbury umdh -p:$1 -f:$name; cp $name $name.log; sleep 0.2; done
    unbury umdh -d dump1 dump2 -f:comparison.txt
    for name in 01 02; do unbury watch $1 --interval 100ms --for 500ms -o DataCollector$name.csv; done";

/// These change the system, need Windows, or would ask another machine.
fn is_only_parsed(example: &Example) -> bool {
    ["enable", "disable", "gflags"].contains(&example.words[1].as_str())
        || example.line.contains("://")
        || example.line.contains(".exe")
}

/// The line with the test's process as its target, for a short time, and on loopback.
fn adapted(example: &Example, pid: &str) -> String {
    let (command, mut before) = (example.words[1].as_str(), "");
    let mut line = Vec::from_iter(
        example
            .line
            .split(" #")
            .next()
            .unwrap()
            .trim()
            .split(' ')
            .map(|word| match std::mem::replace(&mut before, word) {
                "--for" => "1s",
                "--listen" | "--port" if command != "run" => "0",
                _ if TARGETS.contains(&word) => pid,
                _ => word,
            }),
    );
    let has = |word| line.contains(&word);
    let needs_target = ["attach", "snapshot", "detach", "sample"].contains(&command)
        || command == "serve"
            && example
                .words
                .get(2)
                .is_some_and(|word| !word.starts_with('-'));
    assert!(
        has(pid) || !needs_target,
        "{}: add the target of `{}` to TARGETS",
        example.page,
        example.line
    );
    match command {
        "attach" | "watch" if !has("--for") => line.extend(["--for", "1s"]),
        "serve" if !has(pid) => line.push(pid),
        _ => {}
    }
    line.join(" ")
}

/// Ends the background recorder, whatever becomes of the test.
struct Tracked<'a>(&'a Sandbox, &'a str);

impl Drop for Tracked<'_> {
    fn drop(&mut self) {
        self.0.unbury(&["detach", self.1]);
    }
}

#[test]
fn the_commands_in_the_manual_run() {
    let sandbox = Sandbox::new();
    sandbox
        .build("servers/piles.c", "-o server")
        .build("../examples/ten_ints.cpp", "-o tests");
    sandbox.shell(&format!("mkdir bin; ln -s '{UNBURY}' bin/unbury"));
    let server = Background::server(sandbox.command("./server").arg("memory"));
    let (pid, path) = (
        &server.pid(),
        format!(
            "{}:{}",
            sandbox.path("bin").display(),
            std::env::var("PATH").unwrap()
        ),
    );
    let _tracked = Tracked(&sandbox, pid);
    let bash = |script: &str| {
        let mut command = sandbox.command("bash");
        command
            .env("PATH", &path)
            .args(["-eo", "pipefail", "-c", script, "bash", pid]);
        command
    };
    let prepared = complete(&mut bash(FILES));
    assert!(prepared.status.success(), "{}", text(&prepared.stderr));
    for example in pages::examples()
        .iter()
        .filter(|example| example.is_in_block && !is_only_parsed(example))
    {
        let (line, command) = (adapted(example, pid), example.words[1].as_str());
        for name in example
            .words
            .iter()
            .filter(|word| word.ends_with(".unbury") && !sandbox.path(word).exists())
        {
            std::fs::copy(sandbox.path("recording"), sandbox.path(name)).unwrap();
        }
        match command {
            "attach" => drop(sandbox.unbury(&["detach", pid])),
            "snapshot" | "doctor" | "watch" => {}
            _ if line.contains(pid) => drop(sandbox.ok(&["snapshot", pid, "-o", "tracked"])),
            _ => {}
        }
        if ["view", "serve"].contains(&command) {
            let (mut serving, mut address) = (
                Background::start(&mut bash(&format!("exec {line}"))),
                String::new(),
            );
            BufReader::new(serving.0.stdout.as_mut().unwrap())
                .read_line(&mut address)
                .unwrap();
            assert!(
                address.starts_with("http://127.0.0.1:"),
                "{}: {line}\n{}",
                example.page,
                text(&serving.finish().stderr)
            );
        } else {
            let output = complete(&mut bash(&line));
            let on_leak = [("--fail-on-leak", 23), ("--error-exitcode=1", 1)]
                .into_iter()
                .find(|(flag, _)| line.contains(flag));
            assert!(
                output.status.success()
                    || on_leak.is_some_and(|(_, status)| output.status.code() == Some(status)),
                "{}: {line}\n{}",
                example.page,
                text(&output.stderr)
            );
        }
    }
}
