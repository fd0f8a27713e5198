//! Large real programs give the same results under `unbury run` as alone.

use crate::support::*;

fn healthy(tool: &str, command: &str) -> Ran {
    require(tool);
    let ran = Sandbox::new().alone_and_watched(&format!(
        "suites='{}'; $watch {command}",
        source("suites").display()
    ));
    assert!(
        ran.json["processes"].as_array().unwrap().len() > 1,
        "{}",
        ran.stderr()
    );
    ran.assert_healthy();
    ran
}

#[test]
#[ignore = "slow"]
fn cpythons_own_tests() {
    let modules = "threading thread threadsignals fork1 wait4 os posix mmap ctypes subprocess signal fcntl pty \
        resource faulthandler popen select epoll tempfile";
    let modules: Vec<_> = modules
        .split_whitespace()
        .map(|name| format!("test_{name}"))
        .collect();
    let ran = healthy(
        "/usr/bin/python3",
        &format!("\"$suites/cpython.sh\" {}", modules.join(" ")),
    );
    assert!(
        text(&ran.output.stdout).lines().count() > 1000,
        "is libpython3-testsuite installed?"
    );
}

#[test]
#[ignore = "slow"]
fn git() {
    healthy("git", "\"$suites/git.sh\"");
}

#[test]
#[ignore = "slow"]
fn make_and_gcc() {
    healthy("make", "\"$suites/build.sh\"");
}

#[test]
#[ignore = "slow"]
fn node() {
    healthy("node", "node \"$suites/busy.js\"");
}

#[test]
#[ignore = "slow"]
fn java() {
    healthy("java", "java \"$suites/Busy.java\"");
}

#[test]
#[ignore = "slow"]
fn chromium() {
    let ran = healthy("chromium", "\"$suites/chromium.sh\" --no-sandbox");
    let findings = ran.json["findings"].as_array().unwrap();
    assert!(
        findings.iter().all(|finding| finding["minor"] == true),
        "{}",
        ran.stderr()
    );
}
