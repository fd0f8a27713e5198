//! UMDH's recipe against a running server.

use crate::support::*;

/// The first entry of a comparison: its line of bytes, and its innermost frame in the program.
fn first_entry(comparison: &str) -> (&str, &str) {
    let find = |start| {
        comparison
            .lines()
            .find(|line| line.starts_with(start))
            .unwrap_or_else(|| panic!("{comparison}"))
    };
    (find("+"), find("\tprogram!"))
}

#[test]
fn a_link_called_umdh_takes_and_compares_logs_with_the_leak_first() {
    for flags in ["", "-no-pie"] {
        let sandbox = Sandbox::new();
        let server = Background::server(
            &mut sandbox
                .build("servers/shop.cpp", flags)
                .command("./program"),
        );
        let pid = server.pid();
        sandbox.shell(&format!("cp '{UNBURY}' umdh; ./umdh -p:{pid} -f:dump0"));
        // The cache is full once it has allocated more than it holds, and the leak then outgrows it.
        let has = |bytes: u64| {
            (sandbox.json(&["report", "--no-scan", &pid])?["processes"][0]["live_bytes"]
                .as_u64()?
                > bytes)
                .then_some(())
        };
        eventually("a full cache", || has(2_500_000));
        sandbox.shell(&format!("./umdh /p:{pid} /f:dump1"));
        let before = sandbox.json(&["report", "dump1"]).unwrap()["processes"][0]["live_bytes"]
            .as_u64()
            .unwrap();
        eventually("growth", || has(before + 500_000));
        sandbox.shell(&format!("./umdh -p:{pid} > dump2"));
        sandbox.ok(&["detach", &pid]);
        server.close();

        let report = sandbox.json(&["diff", "dump1", "dump2"]).unwrap();
        let (function, bytes, blocks) = findings(&report)[0];
        assert_eq!((function, bytes), ("take_order(Session*)", 416 * blocks));
        for (flag, figure) in [
            ("-v", format!(" {bytes:x} ( ")),
            ("-d", format!(" {bytes} ( ")),
        ] {
            let comparison = sandbox.shell(&format!("./umdh {flag} dump1 dump2 | tee comparison"));
            let (entry, frame) = first_entry(&comparison);
            assert!(
                entry.contains(&figure)
                    && entry.ends_with(report["findings"][0]["backtrace_id"].as_str().unwrap()),
                "{entry}"
            );
            let source = format!("shop.cpp, {})", line_of("servers/shop.cpp", "new Order"));
            assert!(
                frame.starts_with("\tprogram!take_order+") && frame.ends_with(&source),
                "{frame}"
            );
            assert_eq!(
                findings(&sandbox.json(&["report", "comparison"]).unwrap())[0],
                ("take_order", bytes, blocks)
            );
        }
    }
}

#[test]
fn the_flag_g_lists_only_what_nothing_points_to() {
    let sandbox = Sandbox::new();
    let program = format!(
        "#include \"{}\"\nint main() {{ for (int i = 0; i < 9; i++) keep(malloc(50)); static void *volatile held; held = malloc(7777);
           puts(\"ready\"); fflush(stdout); getchar(); puts(\"closed\"); }}",
        source("keep.h").display()
    );
    std::fs::write(sandbox.path("loses.c"), program).unwrap();
    sandbox.shell("gcc -O2 -g loses.c -o loses_fifty");
    let run = Background::server(sandbox.runner().args(["--", "./loses_fifty"]));
    let pid = sandbox.program_of(&run);
    let [all, lost] = ["-v", "-g"].map(|flag| sandbox.ok(&["umdh", &format!("-p:{pid}"), flag]));
    run.close();
    assert!(
        all.contains("\n1E61 bytes + ") && !lost.contains("\n1E61 bytes + "),
        "{lost}"
    );
    // A stale pointer on the stack may hide the last block.
    assert!(
        all.matches("\n32 bytes + ").count() == 9 && lost.matches("\n32 bytes + ").count() >= 8,
        "{lost}"
    );
}

#[test]
fn mistakes_name_their_fix() {
    let sandbox = Sandbox::new();
    sandbox.shell("echo hello > notes");
    assert!(
        sandbox
            .error(&["umdh", "notes", "notes"])
            .contains("not a UMDH log")
    );
    assert!(
        sandbox
            .error(&["umdh", "-p", "1"])
            .contains("after a colon")
    );
    assert!(
        sandbox
            .error(&["umdh", "notes", "-f:notes"])
            .contains("is one of the logs")
    );
    assert!(
        ["-?", "/h", "--help"]
            .iter()
            .all(|flag| sandbox.ok(&["umdh", flag]).contains("-pn:NAME"))
    );
}
