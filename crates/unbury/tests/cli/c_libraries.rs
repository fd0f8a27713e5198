//! Programs for musl and for the oldest glibc.

use crate::containers::BUBBLEWRAP;
use crate::support::*;
use serde_json::Value;
use std::path::PathBuf;

pub const ORDERS: &str = "libraries/orders.c";
pub const TEN_INTS: &str = "libraries/ten_ints.c";

/// A C library other than this machine's.
pub struct Library {
    /// Builds a program that runs here.
    pub compiler: String,
    /// Makes the folder `root` into a system that has nothing else.
    pub install: String,
}

pub fn musl() -> Library {
    require("musl-gcc");
    let doctor = Sandbox::new().ok(&["doctor"]);
    assert_installed(
        doctor.contains("x86-64 musl programs\n"),
        "the agent for musl",
    );
    let install = "mkdir -p root/lib; cp /lib/ld-musl-x86_64.so.1 root/lib".into();
    Library {
        compiler: "musl-gcc".into(),
        install,
    }
}

/// Where the scripts in `.ci` put this.
pub fn toolchain(name: &str) -> PathBuf {
    let home = || PathBuf::from(std::env::var_os("HOME").unwrap()).join(".cache");
    std::env::var_os("XDG_CACHE_HOME")
        .map_or_else(home, PathBuf::from)
        .join("unbury-toolchains")
        .join(name)
}

pub fn old_glibc() -> Library {
    let folder = toolchain("glibc");
    let (sysroot, runtime) = (
        folder.join("x86_64-conda-linux-gnu/sysroot"),
        folder.join("lib"),
    );
    assert_installed(sysroot.is_dir(), "glibc 2.17");
    let (sysroot, runtime) = (sysroot.display(), runtime.display());
    Library {
        compiler: format!(
            "gcc --sysroot={sysroot} -B{sysroot}/usr/lib64 -L{sysroot}/usr/lib64 -L{runtime} \
             -Wl,--dynamic-linker={sysroot}/lib64/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath={sysroot}/lib64:{runtime}"
        ),
        install: format!(
            "mkdir -p root/lib64 root{sysroot}; ln -s /lib64 root{sysroot}
             cp -a {sysroot}/lib64/ld-* {sysroot}/lib64/lib[cm][.-]* {sysroot}/lib64/libdl* {sysroot}/lib64/librt* \
                 {sysroot}/lib64/libpthread* {sysroot}/lib64/libutil* {runtime}/libgcc_s.so.1 {runtime}/libstdc++.so.6* root/lib64"
        ),
    }
}

pub fn libraries() -> [Library; 2] {
    [musl(), old_glibc()]
}

impl Library {
    /// As `Sandbox::build`.
    pub fn build<'a>(&self, sandbox: &'a Sandbox, name: &str, flags: &str) -> &'a Sandbox {
        let (compiler, output) = (
            &self.compiler,
            if flags.contains("-o ") {
                ""
            } else {
                "-o program"
            },
        );
        sandbox.shell(&format!(
            "{compiler} -w -O2 -g -pthread '{}' {output} {flags} -ldl",
            source(name).display()
        ));
        sandbox
    }
}

/// The ten ints come first, with their line and its text.
pub fn assert_ten_ints(report: &Value, function: &str, name: &str, marker: &str) {
    let (first, (blamed, bytes, blocks)) = (&report["findings"][0], findings(report)[0]);
    assert!(
        blamed.starts_with(function) && (bytes, blocks) == (40, 10),
        "{report:#}"
    );
    assert_eq!(first["blame"]["line"], line_of(name, marker));
    assert!(
        first["source_line"]
            .as_str()
            .is_some_and(|line| line.contains(marker)),
        "{report:#}"
    );
}

/// Waits until the list in `orders.c` is the only finding in process `pid`, and a scan names its holder.
pub fn await_orders(sandbox: &Sandbox, pid: &str) -> Value {
    let is_named = |report: &Value| report["findings"][0]["held_by"][0].is_object();
    let report = eventually("the orders", || {
        sandbox.json(&["report", pid]).filter(is_named)
    });
    assert!(sandbox.json(&["report", pid]).is_some(), "a second scan");
    let first = &report["findings"][0];
    assert!(
        matches!(findings(&report)[..], [("take_order", ..)]) && first["kind"] == "growing",
        "{report:#}"
    );
    assert!(
        first["threads"][0] == "clerk" && first["held_by"][0]["description"] == "orders",
        "{report:#}"
    );
    assert!(
        first["source_line"]
            .as_str()
            .is_some_and(|line| line.contains("piles up")),
        "{report:#}"
    );
    assert!(
        !report["blind_spots"].to_string().contains("scanned"),
        "{report:#}"
    );
    report
}

pub fn assert_reopens(sandbox: &Sandbox, ran: &Ran) {
    assert_eq!(
        sandbox.json(&["report", "recording"]).unwrap()["findings"],
        ran.json["findings"]
    );
}

#[test]
#[ignore = "needs glibc 2.17"]
fn the_ten_ints_come_first_and_a_tidy_program_is_clean() {
    for library in libraries() {
        let sandbox = Sandbox::new();
        let ran = library.build(&sandbox, TEN_INTS, "").run(&["./program"]);
        assert_ten_ints(&ran.json, "AllocSmallAmount", TEN_INTS, "/* lost */");
        assert_eq!(
            (ran.findings().len(), text(&ran.output.stdout).as_str()),
            (1, "sum 45\n")
        );
        assert_reopens(&sandbox, &ran);
        let tidy = sandbox.run(&["./program", "tidy"]);
        assert!(
            tidy.json["verdict"] == "clean" && tidy.json["blind_spots"][0].is_null(),
            "{}",
            tidy.stderr()
        );
    }
}

#[test]
#[ignore = "needs glibc 2.17"]
fn a_growing_list_comes_first_among_caches_under_run_and_under_attach() {
    for library in libraries() {
        let sandbox = Sandbox::new();
        let unbury = Background::server(
            library
                .build(&sandbox, ORDERS, "")
                .runner()
                .arg("./program"),
        );
        await_orders(&sandbox, &sandbox.program_of(&unbury));
        let ran = sandbox.finish(unbury.finish());
        let server = Background::server(&mut sandbox.command("./program"));
        sandbox.ok(&["attach", &server.pid(), "--for", "100ms", "-o", "earlier"]);
        let unbury = sandbox.attach(&server.pid());
        await_orders(&sandbox, &server.pid());
        server.close();
        let attached = sandbox.finish(unbury.finish());
        for watched in [&ran, &attached] {
            assert!(
                matches!(
                    watched.findings()[..],
                    [("take_order", ..), ("lose_int", 40, 10)]
                ),
                "{}",
                watched.stderr()
            );
        }
        assert_reopens(&sandbox, &attached);
    }
}

#[test]
fn stacks_lead_through_musl_and_its_own_memory_neither_hides_nor_invents_a_loss() {
    let musl = musl();
    let sandbox = Sandbox::new();
    musl.build(
        &sandbox,
        "libraries/inside.c",
        "-DPLUGIN -shared -fPIC -o plugin.so",
    );
    // As Alpine's compiler links it.
    musl.build(&sandbox, "libraries/inside.c", "-Wl,--eh-frame-hdr");
    let (alone, ran) = (
        complete(&mut sandbox.command("./program")),
        sandbox.run(&["--all", "./program"]),
    );
    assert_eq!(
        (text(&ran.output.stdout), ran.output.status),
        (text(&alone.stdout), alone.status)
    );
    let mut found = Vec::from_iter(
        ran.findings()
            .into_iter()
            .map(|(name, _, blocks)| (name, blocks)),
    );
    found.sort_unstable();
    let once = [
        "by_asprintf",
        "by_getline",
        "by_strdup",
        "compare",
        "handle",
        "in_thread",
        "last",
    ]
    .map(|name| (name, 1));
    assert_eq!(
        found,
        [&[("behind_freed_blocks", 270)], once.as_slice()].concat(),
        "{}",
        ran.stderr()
    );
    let stacks = ran.json["stacks"].as_array().unwrap();
    for function in [
        "by_strdup",
        "by_asprintf",
        "by_getline",
        "by_fopen",
        "by_qsort",
        "by_signal",
    ] {
        let is_called_by_main = |one: &Value| {
            let frames = one["stack"].as_array().unwrap();
            frames
                .windows(2)
                .any(|pair| pair[0]["function"] == function && pair[1]["function"] == "main")
        };
        assert!(
            stacks.iter().any(is_called_by_main),
            "{function}: {}",
            ran.stderr()
        );
    }
}

#[test]
#[ignore = "needs glibc 2.17"]
fn the_traps_do_no_harm() {
    for library in libraries() {
        for name in [
            "short_threads",
            "blocked_call",
            "many_stacks",
            "small_signal_stack",
            "generated",
        ] {
            let sandbox = Sandbox::new();
            library.build(
                &sandbox,
                &format!("traps/{name}.c"),
                &format!("-Wl,-z,now '{}'", source("traps/gate.c").display()),
            );
            crate::traps::three_ways(&sandbox, &[])
                .iter()
                .for_each(crate::traps::assert_planted);
        }
    }
}

#[test]
#[ignore = "needs glibc 2.17"]
fn the_agent_may_be_loaded_into_the_gap_in_an_old_loader() {
    let glibc = old_glibc();
    let sandbox = Sandbox::new();
    glibc.build(&sandbox, ORDERS, "");
    // Where it goes depends on the random layout.
    for _ in 0..12 {
        let server = Background::server(sandbox.command("./program").arg("healthy"));
        sandbox.ok(&[
            "attach",
            &server.pid(),
            "--for",
            "0",
            "--no-scan",
            "-o",
            "recording",
        ]);
        server.close();
    }
}

#[test]
fn children_and_execs_may_change_between_the_libraries() {
    let musl = musl();
    let sandbox = Sandbox::new();
    musl.build(&sandbox, "family/spawns.c", "")
        .shell("chmod 755 .");
    musl.build(&sandbox, "traps/ends.c", "-o with_musl")
        .build("traps/ends.c", "-o with_glibc");
    musl.build(&sandbox, "family/workers.c", "-o workers");
    // `system` in `spawns.c` runs this machine's shell. A search of this `PATH` fills a spawn's small stack.
    let script = "PATH=$PATH:$(printf '/nowhere:%.0s' $(seq 430))
        $watch sh -c '(./with_glibc; env ./with_musl) >/dev/null; ./workers 2; exec ./program'";
    let ran = sandbox.alone_and_watched(script);
    assert!(
        !ran.stderr().contains("without unwind data"),
        "{}",
        ran.stderr()
    );
    let planted = ran
        .findings()
        .into_iter()
        .filter(|(name, ..)| *name == "planted_leak")
        .map(|(.., blocks)| blocks);
    assert_eq!(
        (planted.sum::<u64>(), &ran.json["blind_spots"][0]),
        (3 * 9, &Value::Null),
        "{}",
        ran.stderr()
    );
}

#[test]
fn a_static_musl_program_is_inconclusive_and_has_counters() {
    let musl = musl();
    let sandbox = Sandbox::new();
    let ran = musl
        .build(&sandbox, TEN_INTS, "-static")
        .run(&["./program"]);
    assert!(
        ran.json["verdict"] == "inconclusive"
            && ran.blind_spot("static_program").contains("-static")
    );
    assert_eq!(text(&ran.output.stdout), "sum 45\n");
}

#[test]
#[ignore = "needs glibc 2.17 and user namespaces"]
fn unbury_itself_runs_on_the_oldest_glibc() {
    let glibc = old_glibc();
    let sandbox = Sandbox::new();
    let example = "../examples/ten_ints.cpp";
    sandbox.build(example, "-c -o example.o");
    sandbox.shell(&format!(
        "{}\n{} example.o -lstdc++ -o program",
        glibc.install, glibc.compiler
    ));
    let repository = source("..").canonicalize().unwrap();
    let ran = sandbox.finish(complete(sandbox.command("sh").arg("-c").arg(format!(
        "{BUBBLEWRAP} --ro-bind '{0}' '{0}' --ro-bind '{UNBURY}' /unbury --bind . /here --chdir /here \
         /unbury run -o recording --json report.json ./program",
        repository.display()
    ))));
    assert_ten_ints(&ran.json, "AllocSmallAmount", example, "new int(val)");
    assert_reopens(&sandbox, &ran);
}

#[test]
#[ignore = "needs glibc 2.17"]
fn the_check_of_a_package_refuses_a_newer_symbol() {
    let glibc = old_glibc();
    let sandbox = Sandbox::new();
    glibc
        .build(&sandbox, TEN_INTS, "-o old")
        .build(TEN_INTS, "-o new");
    let check = |file: &str| {
        complete(
            sandbox
                .command("python3")
                .arg(source("../packaging/portable.py"))
                .arg(file),
        )
    };
    for file in ["old", UNBURY] {
        assert!(
            check(file).status.success(),
            "{}",
            text(&check(file).stderr)
        );
    }
    // The agents are inside the program.
    sandbox.shell("cat old new > both");
    for output in ["new", "both"].map(check) {
        assert!(!output.status.success() && text(&output.stderr).contains("GLIBC_2.34"));
    }
}
