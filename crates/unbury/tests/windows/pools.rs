//! Allocators inside the executable, and the program's own pools.

use crate::support::*;

#[test]
fn a_named_pool_is_tracked_singly_and_in_bulk() {
    let sandbox = sandbox();
    let check = || {
        let alone = sandbox.command("program.exe").output().unwrap();
        let ran = sandbox.run(&["--allocator", "pool_get,pool_put", "program.exe"]);
        assert_eq!(text(&ran.output.stdout), text(&alone.stdout));
        assert_eq!(ran.findings(), [("lose_node", 480, 10)], "{}", ran.stderr());
        let ran = sandbox.run(&[
            "--allocator",
            "pool_get,pool_put,pool_clear",
            "program.exe",
            "requests",
        ]);
        assert!(
            ran.json["findings"][0]["stack"]
                .to_string()
                .contains("\"request\""),
            "{}",
            ran.stderr()
        );
        assert!(
            ran.json["processes"][0]["frees"].as_u64() > Some(5900),
            "{}",
            ran.stderr()
        );
    };
    sandbox.build("pools/pool.c");
    check();
    if !HAS_MSVC {
        // GCC lets callers keep values in registers that a function leaves alone.
        let file = source("pools/pool.c").to_string_lossy().into_owned();
        sandbox.tool(
            &[
                "x86_64-w64-mingw32-gcc",
                "-O2",
                "-g",
                "-o",
                "program.exe",
                &file,
            ]
            .map(String::from),
        );
        check();
    }
    let ran = sandbox.run(&["--allocator", "pool_get,pool_release", "program.exe"]);
    assert!(
        ran.json["verdict"] == "inconclusive"
            && ran.blind_spot("pool_not_hooked").contains("pool_release")
    );
}

#[test]
fn a_rust_service_with_mimalloc_under_run_and_attach() {
    let sandbox = sandbox();
    let built = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("service");
    let target = if HAS_MSVC {
        "x86_64-pc-windows-msvc"
    } else {
        "x86_64-pc-windows-gnu"
    };
    let mut cargo = std::process::Command::new("cargo");
    cargo
        .args([
            "build",
            "-q",
            "--locked",
            "--release",
            "--target",
            target,
            "--target-dir",
        ])
        .arg(&built);
    assert!(
        cargo
            .arg("--manifest-path")
            .arg(source("pools/service/Cargo.toml"))
            .status()
            .unwrap()
            .success()
    );
    for file in ["service.exe", "service.pdb"]
        .iter()
        .take(1 + usize::from(HAS_MSVC))
    {
        std::fs::copy(
            built.join(target).join("release").join(file),
            sandbox.path(file),
        )
        .unwrap();
    }
    let ran = sandbox.run(&["service.exe"]);
    assert!(
        matches!(
            ran.findings()[..],
            [("service::render_reply", _, 490..=500)]
        ),
        "{}",
        ran.stderr()
    );

    let (server, pid) = sandbox.serve(&["service.exe", "serve"]);
    for _ in 0..2 {
        sandbox.ok(&["attach", &pid, "--for", "4s", "-o", "recording"]);
        let report = sandbox.json(&["report", "recording"]).unwrap();
        assert!(
            matches!(findings(&report)[..], [("service::render_reply", ..)]),
            "{report}"
        );
    }
    server.close();
}
