//! unbury in valgrind's place.

use crate::support::*;
use crate::suppressing::KNOWN;
use std::fs::{read_to_string, write};

/// A folder with the program, and with unbury as `bin/valgrind`.
fn prepared() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .build(KNOWN, "-O0")
        .shell(&format!("mkdir bin; ln -s '{UNBURY}' bin/valgrind"));
    write(
        sandbox.path("my.supp"),
        "{\n<goods & co>\nMemcheck:Leak\nfun:_Znwm\nfun:*list_goods*\n}\n",
    )
    .unwrap();
    sandbox
}

/// The status and the stderr of a command line.
fn run(sandbox: &Sandbox, line: &str) -> (i32, String) {
    let mut command = sandbox.command("sh");
    let output = complete(
        command
            .env("HOME", sandbox.path("bin"))
            .env_remove("VALGRIND_OPTS")
            .args(["-c", line]),
    );
    (output.status.code().unwrap(), text(&output.stderr))
}

/// The lines with figures, and the frames in the program's source.
fn essence(log: &str) -> Vec<&str> {
    let lines = log
        .lines()
        .filter_map(|line| Some(line.split_once("== ")?.1));
    let frames = lines.filter(|line| {
        line.contains(" bytes ") || line.contains("SUMMARY") || line.contains("known.cpp")
    });
    frames
        .map(|line| {
            line.strip_prefix("   by ")
                .and_then(|frame| frame.split_once(": "))
                .map_or(line, |parts| parts.1)
        })
        .collect()
}

#[test]
fn the_log_and_the_status_are_valgrinds() {
    require("valgrind");
    let sandbox = prepared();
    for flags in [
        "",
        "--leak-check=no",
        "--leak-check=full",
        "--leak-check=yes --show-reachable=yes --track-origins=yes",
        "-q --tool=memcheck --leak-check=full --show-leak-kinds=indirect,reachable",
        "--leak-check=full --errors-for-leak-kinds=none",
        "--leak-check=full --show-possibly-lost=no --num-callers=2",
        "--leak-check=full --suppressions=my.supp",
    ] {
        let [real, ours] = ["valgrind", "bin/valgrind"].map(|tool| {
            run(
                &sandbox,
                &format!("{tool} --error-exitcode=9 {flags} ./program"),
            )
        });
        assert_eq!(
            (ours.0, essence(&ours.1)),
            (real.0, essence(&real.1)),
            "{flags}"
        );
        assert_eq!(ours.1.matches("leaks only").count(), 1, "{}", ours.1);
    }
}

#[test]
fn the_xml_has_valgrinds_errors() {
    require("valgrind");
    require("python3");
    let sandbox = prepared();
    let script = "import sys, xml.etree.ElementTree as tree
root = tree.parse(sys.argv[1]).getroot()
print([child.tag for child in root], root.findtext('protocolversion'), root.findtext('args/argv/arg')[:4])
for error in root.iter('error'):
    frames = [(f.findtext('fn'), f.findtext('line')) for f in error.iter('frame') if f.findtext('file') == 'known.cpp']
    print(error.findtext('kind'), [part.text for part in error.find('xwhat')], frames)
print([[part.text for part in pair] for pair in root.iter('pair')])";
    write(sandbox.path("read.py"), script).unwrap();
    let [real, ours] = [("valgrind", ""), ("bin/valgrind", "\x01")].map(|(tool, control)| {
        let flags = "--xml=yes --xml-file=out.xml --show-leak-kinds=all --suppressions=my.supp";
        assert_eq!(
            run(
                &sandbox,
                &format!("{tool} {flags} ./program '<a>&{control}'")
            ),
            (1, String::new())
        );
        sandbox.shell("python3 read.py out.xml")
    });
    assert!(
        ours == real && ours.contains("Leak_PossiblyLost"),
        "{ours}\n{real}"
    );
}

#[test]
fn generated_suppressions_silence_every_record() {
    let sandbox = prepared();
    let flags =
        "-q --leak-check=full --show-leak-kinds=all --errors-for-leak-kinds=all --error-exitcode=9";
    let (status, log) = run(
        &sandbox,
        &format!("bin/valgrind {flags} --gen-suppressions=all ./program"),
    );
    let blocks = log.lines().filter(|line| !line.starts_with("=="));
    write(sandbox.path("made.supp"), Vec::from_iter(blocks).join("\n")).unwrap();
    assert_eq!(status, 9);
    for tool in ["bin/valgrind", "valgrind"].into_iter() {
        assert_eq!(
            run(
                &sandbox,
                &format!("{tool} {flags} --suppressions=made.supp ./program")
            ),
            (0, String::new())
        );
    }
}

#[test]
fn options_come_from_the_environment_and_the_log_goes_where_they_say() {
    let sandbox = prepared();
    write(
        sandbox.path(".valgrindrc"),
        "# Ours\r\n--memcheck:leak-check=full\r\n--massif:heap=no\r\n",
    )
    .unwrap();
    let line = "TAG=a VALGRIND_OPTS='--error-exitcode=7 -q' bin/valgrind --log-file=%q{TAG}.%p.log ./program";
    assert_eq!(run(&sandbox, line), (7, String::new()));
    let name = sandbox.shell("printf a.*.log");
    let (pid, log) = (
        name.split('.').nth(1).unwrap(),
        read_to_string(sandbox.path(&name)).unwrap(),
    );
    assert!(
        log.contains(&format!(
            "=={pid}== 500 bytes in 1 blocks are definitely lost"
        )),
        "{log}"
    );
    assert_eq!(
        run(
            &sandbox,
            "bin/valgrind --log-fd=7 ./program 7>seven; grep -q 'LEAK SUMMARY' seven"
        )
        .0,
        0
    );
    assert_eq!(sandbox.shell("ls -A | grep -c unbury || true").trim(), "0");

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    run(
        &sandbox,
        &format!(
            "bin/valgrind --xml=yes --xml-socket={} ./program",
            listener.local_addr().unwrap()
        ),
    );
    listener.set_nonblocking(true).unwrap();
    assert!(
        std::io::read_to_string(listener.accept().unwrap().0)
            .unwrap()
            .ends_with("</valgrindoutput>\n")
    );
}

#[test]
fn what_it_cannot_do_is_refused() {
    let sandbox = prepared();
    assert!(
        sandbox
            .ok(&["valgrind", "--version"])
            .starts_with("valgrind-3.")
    );
    for (words, status, why) in [
        ("--tool=helgrind ./program", 1, "use valgrind itself"),
        ("--leak-chek=full ./program", 1, "no such option"),
        ("--leak-check=all ./program", 1, "give no or summary"),
        ("--xml=yes ./program", 1, "--xml-file"),
        (
            "--log-file=none/%p ./program",
            1,
            "its folder does not exist",
        ),
        ("-q", 1, "no program"),
        ("./none", 127, "none"),
    ] {
        let said = run(&sandbox, &format!("bin/valgrind {words}"));
        assert!(
            said.0 == status && said.1.contains(why) && said.1.lines().count() == 1,
            "{said:?}"
        );
    }
    // A program that unbury cannot see into gets no clean bill.
    let (status, log) = run(
        sandbox.build(KNOWN, "-static"),
        "bin/valgrind --leak-check=full --error-exitcode=9 ./program",
    );
    assert!(
        status == 125 && log.contains("WARNING") && !log.contains("SUMMARY"),
        "{log}"
    );
}

#[test]
fn ctest_counts_the_leaks() {
    require("cmake");
    let sandbox = prepared();
    let project = "cmake_minimum_required(VERSION 3.16)\nproject(shop NONE)\ninclude(CTest)
add_test(NAME leaky COMMAND ${CMAKE_SOURCE_DIR}/program)\nadd_test(NAME tidy COMMAND /bin/echo hello)\n";
    write(sandbox.path("CMakeLists.txt"), project).unwrap();
    let said = sandbox.shell(
        "cmake -B build -DMEMORYCHECK_COMMAND=$PWD/bin/valgrind; cd build; ctest -T memcheck",
    );
    assert!(
        said.contains("Memory Leak - 5\n") && said.contains("Potential Memory Leak - 2\n"),
        "{said}"
    );
    assert_eq!(said.matches("Defects: ").count(), 1, "{said}");
}

#[test]
fn children_are_checked_when_asked_and_each_has_its_log() {
    let sandbox = prepared();
    sandbox.build("family/workers.c", "");
    let check = "bin/valgrind --leak-check=full --error-exitcode=7";
    let workers = |log: &str| {
        log.matches("333 bytes in 3 blocks are definitely lost")
            .count()
    };
    let (status, log) = run(
        &sandbox,
        &format!("{check} --trace-children=yes sh -c './program 3; true'"),
    );
    assert_eq!(
        (
            status,
            workers(&log),
            log.matches("5,000 bytes in 1 blocks are").count()
        ),
        (7, 3, 1),
        "{log}"
    );
    run(
        &sandbox,
        &format!("mkdir logs; {check} --trace-children=yes --log-file=logs/%p ./program 2"),
    );
    let logs = sandbox
        .path("logs")
        .read_dir()
        .unwrap()
        .map(|log| workers(&read_to_string(log.unwrap().path()).unwrap()));
    assert_eq!(
        logs.fold((0, 0), |(logs, all), own| (logs + 1, all + own)),
        (3, 2)
    );
    assert_eq!(
        workers(&run(&sandbox, &format!("{check} ./program 2")).1),
        0
    );
}
