//! Names and lines from every kind of debug information.

use crate::support::*;
use recording::{Frame, Module, ModuleId, Origin, PeImage};
use serde_json::{Value, json};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

const SOURCE: &str = "symbols/inlined.cpp";

fn assert_full_detail(report: &Value, how: &str) {
    let finding = &report["findings"][0];
    let (blame, caller) = (&finding["stack"][0], &finding["stack"][1]);
    assert_eq!(
        findings(report),
        [("shop::Basket<long>::forget(int)", 4 * (24 + 80), 8)],
        "{how}"
    );
    assert_eq!(
        [&blame["line"], &blame["inlined"]],
        [&json!(line_of(SOURCE, "// blamed")), &json!(true)],
        "{how}"
    );
    assert_eq!(
        [&caller["function"], &caller["line"]],
        [
            &json!("shop::checkout(int)"),
            &json!(line_of(SOURCE, "// caller"))
        ],
        "{how}"
    );
}

#[test]
fn inlined_frames_come_from_every_form_of_dwarf() {
    const SPLIT: &str = "objcopy --only-keep-debug program program.debug; strip program";
    let forms = [
        ("-gdwarf-4", "true".into()),
        ("-gdwarf-5 -no-pie", "true".into()),
        ("-gz=zlib", "true".into()),
        ("", "objcopy --compress-debug-sections=zstd program".into()),
        ("-gdwarf-4 -gsplit-dwarf", "test -e program*.dwo".into()),
        ("-gdwarf-5 -gsplit-dwarf", "test -e program*.dwo".into()),
        ("-gdwarf-4 -gsplit-dwarf", "dwp -e program; rm *.dwo".into()),
        (
            "",
            format!("{SPLIT}; objcopy --add-gnu-debuglink=program.debug program"),
        ),
        (
            "-Wl,--build-id=none",
            format!(
                "{SPLIT}; objcopy --add-gnu-debuglink=program.debug program; mkdir .debug; mv program.debug .debug"
            ),
        ),
        (
            "-Wl,--build-id=0xabcdef12",
            format!(
                "{SPLIT}; mkdir -p debug/.build-id/ab; mv program.debug debug/.build-id/ab/cdef12.debug"
            ),
        ),
    ];
    for (flags, then) in forms {
        let sandbox = Sandbox::new();
        sandbox
            .build(SOURCE, flags)
            .shell(&format!("mkdir debug; {then}"));
        assert_full_detail(
            &sandbox.run(&["--symbols", "debug", "./program"]).json,
            &format!("{flags} {then}"),
        );
    }
}

#[test]
fn dwarf_that_dwz_moved_out_is_found() {
    require("dwz");
    let sandbox = Sandbox::new();
    sandbox
        .build(SOURCE, "-gdwarf-4")
        .shell("cp program twin; dwz -m common.debug program twin; test -e common.debug");
    assert_full_detail(&sandbox.run(&["./program"]).json, "dwz");
}

#[test]
fn names_come_from_each_kind_of_symbol_table() {
    let mini = "objcopy --only-keep-debug program mini; strip -g mini; xz mini; strip program; objcopy --add-section .gnu_debugdata=mini.xz program";
    for (flags, then) in [
        ("", "strip -g program"),
        ("-rdynamic -Dstatic= -w", "strip program"),
        ("", mini),
    ] {
        let sandbox = Sandbox::new();
        sandbox.build("symbols/wrappers.c", flags).shell(then);
        let ran = sandbox.run(&["./program"]);
        assert_eq!(
            (
                ran.findings()[0].0,
                &ran.json["findings"][0]["blame"]["line"]
            ),
            ("reply", &Value::Null),
            "{then}"
        );
    }
}

#[test]
fn a_stripped_frame_gets_an_offset_and_no_neighbours_name() {
    let sandbox = Sandbox::new();
    sandbox
        .build("symbols/wrappers.c", "-rdynamic")
        .shell("cp program whole; strip program");
    let ran = sandbox.run(&["./program"]);
    let blame = &ran.json["findings"][0]["blame"];
    let offset = blame["offset"].as_u64().unwrap();
    assert!(
        blame["function"].is_null() && ran.stderr().contains(&format!("    program+{offset:#x}\n")),
        "{}",
        ran.stderr()
    );
    assert!(
        sandbox
            .shell(&format!("addr2line -fie whole {offset:#x}"))
            .starts_with("reply\n")
    );
}

#[test]
fn symbols_can_be_added_later_but_never_another_builds() {
    let sandbox = Sandbox::new();
    sandbox
        .build(SOURCE, "")
        .shell("mkdir right wrong; cp program right; strip program");
    sandbox.run(&["./program"]);
    sandbox.build(SOURCE, "-O1").shell("cp program wrong");
    let report = |folder| {
        parse(
            &sandbox
                .unbury(&[
                    "report",
                    "recording",
                    "--format",
                    "json",
                    "--symbols",
                    folder,
                ])
                .stdout,
        )
    };
    assert_eq!(findings(&report("wrong"))[0].0, "?");
    assert_full_detail(&report("right"), "later");
}

/// unbury with no symbol servers but those in `variables`, and with caches of its own.
fn with_servers(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Command {
    let mut command = sandbox.command(UNBURY);
    command
        .env_clear()
        .env("HOME", sandbox.path("home"))
        .envs(variables.iter().copied());
    command
}

fn report_with(sandbox: &Sandbox, variables: &[(&str, &str)], options: &[&str]) -> Ran {
    let output = with_servers(sandbox, variables)
        .args(["report", "recording", "--format=json"])
        .args(options)
        .output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    Ran {
        json: parse(&output.stdout),
        output,
    }
}

/// Starts a server that takes its port as the last argument, and returns its URL.
fn serve(command: &mut Command) -> (Background, String) {
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let server = Background::start(command.arg(address.port().to_string()));
    eventually("the server", || TcpStream::connect(address).ok());
    (server, format!("http://{address}"))
}

#[test]
fn missing_symbols_are_noted_until_they_are_found() {
    let sandbox = Sandbox::new();
    sandbox
        .build(SOURCE, "")
        .shell("mkdir right; cp program right; strip program");
    let ran = sandbox.run(&["./program"]);
    let note = ran.blind_spot("missing_symbols");
    assert!(note.starts_with(
        "Symbols are missing for program: no debug information was found. Build with -g"
    ));
    sandbox.build(SOURCE, "-O1");
    assert!(
        report_with(&sandbox, &[], &[])
            .blind_spot("missing_symbols")
            .contains("program is from another build")
    );
    assert_eq!(
        report_with(&sandbox, &[], &["--symbols", "right"]).json["blind_spots"],
        json!([])
    );
    assert!(
        sandbox
            .error(&["report", "recording", "--symbols", "right;wrong"])
            .contains("wrong: no such folder")
    );
}

#[test]
fn debug_files_come_from_debuginfod() {
    require("debuginfod");
    require("dwz");
    let sandbox = Sandbox::new();
    sandbox.build(SOURCE, "-gdwarf-4").shell(
        "mkdir served; cp program twin; dwz -m served/common.debug -M /absent/common.debug program twin
        objcopy --only-keep-debug program served/program.debug; strip program; rm twin",
    );
    let mut debuginfod = sandbox
        .build("symbols/loopback.c", "-shared -fPIC -o loopback.so")
        .command("debuginfod");
    debuginfod.env("LD_PRELOAD", sandbox.path("loopback.so"));
    let (server, url) = serve(
        debuginfod
            .env_remove("DEBUGINFOD_URLS")
            .args(["-d", "index", "-F", "served", "-p"]),
    );
    eventually("its index", || {
        let find = format!(
            "export DEBUGINFOD_URLS={url} DEBUGINFOD_CACHE_PATH=probe no_proxy=127.0.0.1; rm -rf probe
            debuginfod-find debuginfo ./program && debuginfod-find debuginfo served/common.debug"
        );
        sandbox
            .command("sh")
            .args(["-c", &find])
            .output()
            .unwrap()
            .status
            .success()
            .then_some(())
    });
    let run = |urls: &str| {
        let mut unbury = with_servers(&sandbox, &[("DEBUGINFOD_URLS", urls)]);
        sandbox.finish(
            unbury
                .args(["run", "--json", "report.json", "./program"])
                .output()
                .unwrap(),
        )
    };
    let closed = format!(
        "http://{}",
        TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
    );
    assert!(
        run(&closed)
            .blind_spot("missing_symbols")
            .contains(&format!("the server {closed} failed"))
    );
    let ran = run(&format!("{closed} {url}/"));
    assert_full_detail(&ran.json, "debuginfod");
    assert!(
        ran.json["blind_spots"] == json!([]) && ran.stderr().contains("// blamed"),
        "{}",
        ran.stderr()
    );

    // The cache has nothing for the runtime, and is laid out as the real client's.
    drop(server);
    assert_full_detail(&run(&url).json, "the cache");
    let listing = |cache: &str| sandbox.shell(&format!("cd {cache}; ls */debuginfo"));
    assert_eq!(listing("home/.cache/debuginfod_client"), listing("probe"));
}

/// Moves the frame that the recording's finding blames to the entry point of `tagged.exe`.
fn move_to_windows(sandbox: &Sandbox, blamed: &Value) {
    let binary = std::fs::read(sandbox.path("tagged.exe")).unwrap();
    let word = |at: u32| u32::from_le_bytes(*binary[at as usize..].first_chunk().unwrap());
    let (header, identity) = (
        word(0x3c),
        binary
            .windows(4)
            .position(|bytes| bytes == b"RSDS")
            .unwrap()
            + 4,
    );
    let mut recording =
        recording::file::read(std::fs::File::open(sandbox.path("recording")).unwrap()).unwrap();
    let id = ModuleId(recording.modules.len() as u32);
    recording.modules.push(Module {
        path: br"C:\App\tagged.exe".into(),
        build_id: binary[identity..][..20].into(),
        bias: 0,
        first_tick: 0,
        origin: Origin::Program,
    });
    let pdb = Some(r"D:\build\tagged.pdb".into());
    recording.pe_images.insert(
        id,
        PeImage {
            size: word(header + 80),
            timestamp: Some(word(header + 8)),
            pdb,
        },
    );
    for frame in recording
        .frames
        .iter_mut()
        .filter(|frame| blamed["offset"] == frame.offset)
    {
        *frame = Frame {
            module: Some(id),
            offset: word(header + 40).into(),
        };
    }
    recording.symbols.clear();
    recording::file::write(
        &recording,
        &std::fs::File::create(sandbox.path("recording")).unwrap(),
    )
    .unwrap();
}

#[test]
fn a_pdb_comes_from_a_symbol_server() {
    for tool in ["clang++", "lld-link", "llvm-pdbutil", "python3"] {
        require(tool);
    }
    let (sandbox, tagged) = (Sandbox::new(), "symbols/tagged.cpp");
    sandbox.build(SOURCE, "").shell(&format!(
        "clang++ --target=x86_64-pc-windows-msvc -O2 -g -gcodeview -fno-rtti -c '{}' -o tagged.obj
        lld-link /debug /entry:main /subsystem:console /nodefaultlib tagged.obj
        guid=$(llvm-pdbutil dump --summary tagged.pdb | sed -n 's/.*GUID: //p' | tr -d '{{}}-')
        mkdir -p store/tagged.pdb/${{guid}}1; mv tagged.pdb store/tagged.pdb/${{guid}}1",
        source(tagged).display()
    ));
    move_to_windows(
        &sandbox,
        &sandbox.run(&["./program"]).json["findings"][0]["blame"],
    );
    assert!(
        report_with(&sandbox, &[], &[])
            .blind_spot("missing_symbols")
            .contains("tagged.pdb was not found")
    );

    let (_server, url) = serve(sandbox.command("python3").args([
        "-m",
        "http.server",
        "-b",
        "127.0.0.1",
        "-d",
        "store",
    ]));
    for ran in [
        report_with(
            &sandbox,
            &[("_NT_SYMBOL_PATH", &format!(" \"SRV*first*{url}\";"))],
            &[],
        ),
        report_with(&sandbox, &[], &["--symbols", &format!("srv*second*{url}")]),
    ] {
        let blame = &ran.json["findings"][0]["blame"];
        assert_eq!(
            [
                &blame["module"],
                &blame["function"],
                &blame["line"],
                &ran.json["blind_spots"]
            ],
            [
                &json!("tagged.exe"),
                &json!("main"),
                &json!(line_of(tagged, "int main(")),
                &json!([])
            ]
        );
    }
    sandbox.shell("diff -r store first; diff -r store second");
}

/// Makes `program` large enough for its answers to be kept.
const PAD: &str = "head -c 3000000 /dev/zero > pad; objcopy --add-section .pad=pad program";

#[test]
fn answers_are_kept_by_build_and_a_later_debug_file_still_wins() {
    let sandbox = Sandbox::new();
    sandbox.build(SOURCE, "").shell(&format!(
        "{PAD}; mkdir debug; cp -p program whole; strip -g program"
    ));
    sandbox.run(&["./program"]);
    let report = |variables: &[_]| report_with(&sandbox, variables, &["--symbols", "debug"]).json;
    let line = |variables: &[_]| report(variables)["findings"][0]["blame"]["line"].clone();
    assert!(line(&[("UNBURY_SYMBOL_CACHE", "off")]).is_null() && !sandbox.path("home").exists());
    assert!(
        line(&[]).is_null()
            && sandbox
                .path("home/.cache/unbury/names")
                .read_dir()
                .unwrap()
                .count()
                > 0
    );
    sandbox.shell("cp -p whole debug/program.debug");
    assert_full_detail(&report(&[]), "a debug file that came later");
    // The file keeps its size and its time, so only the cache can know the lines.
    sandbox.shell(
        "objcopy --dump-section .debug_info=info whole copy; head -c $(stat -c %s info) /dev/zero > zeros
         objcopy --update-section .debug_info=zeros whole debug/program.debug; touch -r whole debug/program.debug",
    );
    assert_full_detail(&report(&[]), "from the cache");
    assert!(line(&[("UNBURY_SYMBOL_CACHE", "off")]).is_null());
}

#[test]
fn the_cache_does_not_hide_split_dwarf_that_comes_later() {
    let sandbox = Sandbox::new();
    sandbox.build(SOURCE, "-gsplit-dwarf").shell(&format!(
        "{PAD}; mkdir away; mv *.dwo away; cp program whole; strip program"
    ));
    sandbox.run(&["./program"]);
    sandbox.shell("cp whole program");
    assert_eq!(
        findings(&report_with(&sandbox, &[], &[]).json)[0].0,
        "shop::checkout(int)"
    );
    sandbox.shell("mv away/*.dwo .");
    assert_full_detail(&report_with(&sandbox, &[], &[]).json, "split");
}
