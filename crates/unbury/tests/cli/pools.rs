//! Allocators inside the executable, and the program's own pools.

use crate::support::*;

#[test]
fn a_statically_linked_allocator_is_hooked() {
    let archives = [
        ("libjemalloc.so", "-l:libjemalloc_pic.a -lstdc++ -lm"),
        (
            "libtcmalloc_minimal.so",
            "-l:libtcmalloc_minimal.a -lstdc++ -lm",
        ),
    ];
    for (_, archive) in archives
        .into_iter()
        .inspect(|(library, _)| require(library))
    {
        let sandbox = Sandbox::new();
        for (name, flags) in [
            ("traps/daemon.c", ""),
            ("traps/daemon.c", "-s"),
            ("traps/failures.cpp", "-w"),
            ("traps/busy_threads.cpp", ""),
        ] {
            let alone = sandbox
                .build(name, &format!("{flags} {archive}"))
                .command("./program")
                .output()
                .unwrap();
            let ran = sandbox.run(&["./program"]);
            assert_eq!(
                (&ran.output.stdout, ran.output.status),
                (&alone.stdout, alone.status),
                "{name} {archive}"
            );
            // An allocator's caches may still point to a block or two, and tcmalloc loses 8 bytes itself.
            assert!(
                matches!(ran.findings()[..], [(_, bytes, blocks)] | [(_, bytes, blocks), (_, 8, 1)] if bytes == 111 * blocks),
                "{name} {archive}: {}",
                ran.stderr()
            );
        }
    }
}

#[test]
fn strings_that_a_linked_allocator_makes_by_itself_are_seen() {
    let ran = Sandbox::new()
        .build("pools/strings.c", "-fno-builtin")
        .run(&["./program"]);
    let expected = [
        ("by_strdup", 150, 10),
        ("by_strndup", 100, 10),
        ("by_realpath", 50, 10),
    ];
    assert_eq!(ran.findings(), expected, "{}", ran.stderr());
}

#[test]
fn a_rust_service_with_mimalloc_under_run_and_attach() {
    let (sandbox, built) = (
        Sandbox::new(),
        concat!(env!("CARGO_TARGET_TMPDIR"), "/service"),
    );
    let manifest = source("pools/service/Cargo.toml");
    sandbox.shell(&format!("cargo build -q --locked --release --manifest-path '{}' --target-dir '{built}'; cp '{built}/release/service' .", manifest.display()));
    let ran = sandbox.run(&["./service"]);
    assert!(
        matches!(
            ran.findings()[..],
            [("service::render_reply", _, 490..=500)]
        ),
        "{}",
        ran.stderr()
    );

    let server = Background::server(sandbox.command("./service").arg("serve"));
    for _ in 0..2 {
        sandbox.ok(&["attach", &server.pid(), "--for", "4s", "-o", "recording"]);
        let report = sandbox.json(&["report", "recording"]).unwrap();
        assert!(
            matches!(findings(&report)[..], [("service::render_reply", ..)]),
            "{report}"
        );
    }
    server.close();
}

#[test]
fn a_named_pool_is_tracked_and_its_callers_keep_their_registers() {
    let sandbox = Sandbox::new();
    let landing_pads = if cfg!(target_arch = "x86_64") {
        "-fcf-protection"
    } else {
        "-mbranch-protection=bti"
    };
    for flags in ["", "-O0", &format!("-no-pie {landing_pads}")] {
        let alone = sandbox.build("pools/pool.c", flags).shell("./program");
        for functions in [
            "pool_get,pool_put",
            "pool_get:2,pool_put:2",
            "pool_get=48,pool_put",
        ] {
            let ran = sandbox.run(&["--allocator", functions, "./program"]);
            assert_eq!(
                (text(&ran.output.stdout), ran.findings()),
                (alone.clone(), vec![("lose_node", 480, 10)]),
                "{}",
                ran.stderr()
            );
        }
    }
    assert_eq!(sandbox.run(&["./program"]).findings(), []);
}

#[test]
fn a_pool_that_frees_in_bulk_leaks_only_when_that_is_forgotten() {
    let ran = Sandbox::new().build("pools/pool.c", "").run(&[
        "--allocator",
        "pool_get,pool_put,pool_clear",
        "./program",
        "requests",
    ]);
    let first = &ran.json["findings"][0];
    assert!(
        first["stack"].to_string().contains("\"request\"")
            && first["bytes"].as_u64() >= Some(3 << 16),
        "{}",
        ran.stderr()
    );
    assert!(
        ran.json["processes"][0]["frees"].as_u64() > Some(5900)
            && ran.findings().contains(&("lose_node", 480, 10))
    );
}

#[test]
fn a_pool_in_a_library_is_found_by_its_exports() {
    let sandbox = Sandbox::new();
    sandbox.build("pools/pool.c", "-shared -fPIC -Dmain=work -o libpool.so");
    sandbox.shell("echo 'int work(int, char **); int main() { work(1, 0); }' | gcc -w -xc - -o program -L. -lpool -Wl,-rpath,.");
    assert_eq!(
        sandbox
            .run(&["--allocator", "pool_get,pool_put", "./program"])
            .findings(),
        [("lose_node", 480, 10)]
    );
}

#[test]
fn a_pool_that_cannot_be_found_makes_the_run_inconclusive() {
    let sandbox = Sandbox::new();
    let ran = sandbox.build("pools/pool.c", "").run(&[
        "--allocator",
        "pool_get,pool_release",
        "./program",
    ]);
    assert!(
        ran.json["verdict"] == "inconclusive"
            && ran.blind_spot("pool_not_hooked").contains("pool_release")
    );
    assert!(
        text(
            &sandbox
                .unbury(&["run", "--allocator", "pool_get", "./program"])
                .stderr
        )
        .contains("ALLOC,FREE")
    );
}

#[test]
fn pythons_switch_is_suggested_until_it_is_set() {
    require("/usr/bin/python3");
    let sandbox = Sandbox::new();
    let run = |value| {
        sandbox.finish(
            sandbox
                .runner()
                .args(["/usr/bin/python3", "-c", "pass"])
                .env("PYTHONMALLOC", value)
                .output()
                .unwrap(),
        )
    };
    assert!(
        run("")
            .blind_spot("runtime_pools")
            .contains("PYTHONMALLOC=malloc")
    );
    assert!(!run("malloc").stderr().contains("PYTHONMALLOC"));
}
