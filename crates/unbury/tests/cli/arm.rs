//! aarch64 programs that run in an emulator. On an aarch64 machine, all other tests run them natively.

#![cfg(target_arch = "x86_64")]

use crate::support::*;
use serde_json::json;

/// With 64 KiB pages, QEMU 7.2 takes the rest of the loader's last page for unmapped. Cargo's long library
/// path would push the names of preloaded libraries there.
const EMULATOR: &str =
    "qemu-aarch64 -cpu max,pauth-impdef=on -U LD_LIBRARY_PATH -L /usr/aarch64-linux-gnu";
const PROTECTED: &str = "-mbranch-protection=standard";
const TEN_INTS: &str = "../examples/ten_ints.cpp";

/// A folder to work in.
fn sandbox() -> Sandbox {
    require("aarch64-linux-gnu-g++");
    require("qemu-aarch64");
    let sandbox = Sandbox::new();
    let has_agent = text(&sandbox.unbury(&["doctor"]).stdout).contains("ok  agent      aarch64");
    assert_installed(has_agent, "the aarch64 agent");
    sandbox
}

impl Sandbox {
    fn cross_build(&self, name: &str, flags: &str) -> &Self {
        let compiler = if name.ends_with(".cpp") {
            "g++ -std=c++17"
        } else {
            "gcc"
        };
        let source = source(name);
        self.shell(&format!(
            "aarch64-linux-gnu-{compiler} -w -O2 -g -pthread '{}' -o program {flags}",
            source.display()
        ));
        self
    }

    /// Runs `unbury run` with these options, and the emulator with those words.
    fn emulate(&self, options: &str, words: &str) -> Ran {
        self.run(
            &format!("{options} -- {EMULATOR} {words}")
                .split_whitespace()
                .collect::<Vec<_>>(),
        )
    }
}

#[test]
fn ten_lost_ints_come_first_with_their_line_however_they_are_built_and_run() {
    let sandbox = sandbox();
    for (flags, options) in [
        ("", ""),
        (PROTECTED, ""),
        ("-no-pie -fomit-frame-pointer", "-E A=1"),
        ("", "-p 65536"),
    ] {
        let ran = sandbox
            .cross_build(TEN_INTS, flags)
            .emulate("", &format!("{options} ./program"));
        // On a busy machine, filling the example's cache takes the seconds that make it count as growth.
        let is_slow = ran.json["processes"][0]["seconds"].as_f64() >= Some(2.0);
        let first = usize::from(is_slow && ran.json["findings"][0]["kind"] == "growing");
        assert_eq!(
            ran.findings()[first..],
            [("AllocSmallAmount(int)", 40, 10)],
            "{flags} {options}: {}",
            ran.stderr()
        );
        assert_eq!(
            ran.json["findings"][first]["blame"]["line"],
            line_of(TEN_INTS, "new int")
        );
        assert_eq!(
            (text(&ran.output.stdout).as_str(), &ran.json["blind_spots"]),
            ("sum 45\n", &json!([]))
        );
        assert!(ran.stderr().contains(" in program\n"), "{}", ran.stderr());
    }
}

#[test]
fn pointers_with_tags_hold_their_blocks() {
    let sandbox = sandbox();
    sandbox.cross_build("reach/tagged.c", "");
    for tagging in [0, 3] {
        let ran = sandbox.emulate(
            "",
            &format!("-E GLIBC_TUNABLES=glibc.mem.tagging={tagging} ./program"),
        );
        assert_eq!(
            (ran.findings(), &ran.json["blind_spots"]),
            (vec![PLANTED], &json!([])),
            "{}",
            ran.stderr()
        );
    }
}

#[test]
fn a_growing_list_comes_first_among_caches_and_a_healthy_server_is_clean() {
    let sandbox = sandbox();
    sandbox.cross_build("servers/shop.cpp", PROTECTED);
    let serve = |argument: &str, is_enough: &dyn Fn(&serde_json::Value) -> bool| {
        let unbury = Background::server(
            sandbox
                .runner()
                .args(EMULATOR.split(' '))
                .args(["./program", argument]),
        );
        let is_old =
            |report: &serde_json::Value| report["processes"][0]["seconds"].as_f64() > Some(5.0);
        let report = eventually("enough", || {
            sandbox
                .json(&["report", "recording"])
                .filter(is_old)
                .filter(is_enough)
        });
        let now = sandbox
            .json(&["report", &report["processes"][0]["pid"].to_string()])
            .unwrap();
        assert_eq!(now["totals"]["definitely_lost"]["blocks"], 0, "{now:#}");
        sandbox.finish(unbury.finish())
    };
    let ran = serve("leaky", &|report| {
        report["findings"][0]["held_by"][0].is_object()
    });
    assert!(
        matches!(ran.findings()[..], [("take_order(Session*)", ..)]),
        "{}",
        ran.stderr()
    );
    assert!(
        ran.stderr().contains("sessions →") && ran.stderr().contains("Order"),
        "{}",
        ran.stderr()
    );
    let ran = serve("healthy", &|_| true);
    assert_eq!(
        (&ran.json["verdict"], text(&ran.output.stdout).as_str()),
        (&json!("clean"), "closed\n")
    );
}

#[test]
fn stacks_equal_the_system_unwinders() {
    let sandbox = sandbox();
    for flags in [
        PROTECTED,
        "-O0",
        "-fomit-frame-pointer -mbranch-protection=pac-ret+leaf",
    ] {
        let ran = sandbox
            .cross_build("traps/odd_stacks.c", flags)
            .emulate("--check-stacks", "./program");
        let message = ran.blind_spot("stack_check");
        let equal: u64 = message.split(' ').next().unwrap().parse().unwrap();
        assert!(
            message.ends_with(" 0 differ.") && equal > 300,
            "{flags}: {message}"
        );
        assert_eq!(ran.findings(), [PLANTED], "{}", ran.stderr());
    }
}

#[test]
fn traps_do_no_harm() {
    let sandbox = sandbox();
    for name in [
        "variants.c",
        "generated.c",
        "failures.cpp",
        "busy_threads.cpp",
        "blocked_call.c",
    ] {
        let script = format!("$watch {EMULATOR} ./program || echo $?; echo done");
        let ran = sandbox
            .cross_build(&format!("traps/{name}"), PROTECTED)
            .alone_and_watched(&script);
        assert!(
            matches!(ran.findings()[..], [(_, 333, 3)]),
            "{name}: {}",
            ran.stderr()
        );
    }
}

#[test]
fn other_threads_hold_what_is_on_their_stacks_and_in_their_storage() {
    let sandbox = sandbox();
    let ran = sandbox
        .cross_build("reach/threads.c", "")
        .emulate("", "./program");
    assert_eq!(
        ran.findings(),
        [("planted_leak", 999, 9), ("ended", 77, 1)],
        "{}",
        ran.stderr()
    );
}

#[test]
fn mappings_threads_and_pools_are_tracked() {
    let sandbox = sandbox();
    for options in ["", "-p 65536"] {
        let ran = sandbox
            .cross_build("resources/mappings.c", "")
            .emulate("", &format!("{options} ./program"));
        let names: Vec<_> = ran.findings().into_iter().map(|(name, ..)| name).collect();
        assert_eq!(
            names,
            ["lose_reserved", "lose_tail", "lose_moved"],
            "{}",
            ran.stderr()
        );
    }
    let ran = sandbox
        .cross_build("resources/piles.c", "")
        .emulate("", "./program thread");
    assert!(
        matches!(ran.findings()[..], [("leak_thread", _, 399..=400)]),
        "{}",
        ran.stderr()
    );
    for flags in ["", "-O0", PROTECTED] {
        let alone = sandbox
            .cross_build("pools/pool.c", flags)
            .shell(&format!("{EMULATOR} ./program"));
        let ran = sandbox.emulate("--allocator pool_get,pool_put", "./program");
        assert_eq!(
            (text(&ran.output.stdout), ran.findings()),
            (alone, vec![("lose_node", 480, 10)]),
            "{}",
            ran.stderr()
        );
    }
}

#[test]
fn a_script_that_starts_the_emulator_is_followed_and_leaves_no_trace() {
    let sandbox = sandbox();
    sandbox.shell(
        "echo 'extern char **environ; int puts(const char *); int main() { while (*environ) puts(*environ++); }' | aarch64-linux-gnu-gcc -w -xc - -o env",
    );
    for start in ["", "env"] {
        sandbox.alone_and_watched(&format!(
            "env -i PATH=\"$PATH\" A=1 QEMU_SET_ENV=B=2 $watch {start} {EMULATOR} ./env"
        ));
    }
    let ran = sandbox.cross_build("family/workers.c", "").run(&[
        "sh",
        "-c",
        &format!("{EMULATOR} ./program 3; true"),
    ]);
    assert_eq!(
        ran.findings(),
        [("planted_leak", 999, 9), ("parents_leak", 5000, 1)],
        "{}",
        ran.stderr()
    );
}

#[test]
#[ignore = "needs binfmt_misc in a user namespace"]
fn a_program_that_the_kernel_hands_to_an_emulator() {
    let sandbox = sandbox();
    // Since Linux 6.7 each user namespace can have its own handlers. Before, this mount is refused.
    let inside = |script: &str| {
        let script = format!("mkdir -p handlers; mount -t binfmt_misc none handlers; {script}");
        complete(
            sandbox
                .command("unshare")
                .args(["-Urm", "sh", "-ec", &script]),
        )
    };
    sandbox.cross_build("traps/ends.c", "");
    let alone = inside(&format!("'{UNBURY}' run ./program"));
    assert!(
        alone.status.code() == Some(126) && text(&alone.stderr).contains("qemu-aarch64 -L"),
        "{alone:?}"
    );
    for start in ["", "env"] {
        let ran = sandbox.finish(inside(&format!(
            r#"printf %s ":arm:M:18:\xb7\x00::$(command -v qemu-aarch64):" > handlers/register
            QEMU_LD_PREFIX=/usr/aarch64-linux-gnu '{UNBURY}' run --json report.json {start} ./program"#
        )));
        assert_eq!(ran.findings(), [PLANTED], "{}", ran.stderr());
    }
}

#[test]
fn what_cannot_be_seen_in_an_emulator_is_said() {
    let sandbox = sandbox();
    sandbox
        .cross_build("traps/ends.c", "-static")
        .emulate("", "./program")
        .blind_spot("static_program");
    sandbox.cross_build("traps/ends.c", "");
    assert!(
        sandbox
            .emulate("", "-U LD_PRELOAD ./program")
            .blind_spot("agent_not_loaded")
            .contains("-U")
    );
    assert!(
        sandbox
            .emulate("", "-B 0x100000000 ./program")
            .blind_spot("not_scanned")
            .contains("-B")
    );
    // A program that only reads the file is watched itself.
    assert_eq!(
        sandbox.run(&["cksum", "./program"]).json["processes"][0]["command"][0],
        "cksum"
    );
    sandbox.cross_build("servers/shop.cpp", "");
    let server = Background::server(
        sandbox
            .command("env")
            .args(EMULATOR.split(' '))
            .arg("./program"),
    );
    assert!(
        sandbox
            .error(&["attach", &server.pid()])
            .contains("is an emulator")
    );
    server.close();
}
