//! The scan against real valgrind, under each allocator.

use crate::support::*;

const ALLOCATORS: [&str; 3] = [
    "libjemalloc.so.2",
    "libtcmalloc_minimal.so.4",
    "libmimalloc.so",
];

/// The bytes and blocks on a line of valgrind's leak summary.
fn valgrind_class(log: &str, name: &str) -> (u64, u64) {
    let line = log
        .lines()
        .find_map(|line| line.split_once(&format!("{}: ", name.replace('_', " "))))
        .expect(log)
        .1;
    let numbers: Vec<u64> = line
        .replace(',', "")
        .split(' ')
        .filter_map(|word| word.parse().ok())
        .collect();
    (numbers[0], numbers[1])
}

fn agrees_with_valgrind(name: &str, classes: &[&str]) {
    require("valgrind");
    let sandbox = Sandbox::new();
    let log = sandbox
        .build(name, "")
        .shell("valgrind --log-fd=1 ./program");
    assert_ne!(valgrind_class(&log, "definitely_lost"), (0, 0));
    for allocator in [""].into_iter().chain(
        ALLOCATORS
            .into_iter()
            .inspect(|allocator| require(allocator)),
    ) {
        let ran = sandbox.finish(
            sandbox
                .runner()
                .arg("./program")
                .env("LD_PRELOAD", allocator)
                .output()
                .unwrap(),
        );
        assert!(ran.output.status.success(), "{}", ran.stderr());
        for class in ["definitely_lost", "indirectly_lost"].iter().chain(classes) {
            assert_eq!(
                ran.class(class),
                valgrind_class(&log, class),
                "{class} with {allocator:?}\n{}",
                ran.stderr()
            );
        }
        let heap = &parse(
            &sandbox
                .unbury(&["report", "recording", "--all", "--format=json"])
                .stdout,
        )["stacks"][0]["heap"];
        assert_eq!(
            heap,
            if allocator.is_empty() {
                "libc.so.6"
            } else {
                allocator
            }
        );
    }
}

#[test]
fn lists_and_trees() {
    agrees_with_valgrind("reach/lists.c", &["possibly_lost"]);
}

#[test]
fn cycles() {
    agrees_with_valgrind("reach/cycles.c", &["possibly_lost"]);
}

#[test]
fn interior_pointers() {
    agrees_with_valgrind("reach/interior.cpp", &["possibly_lost"]);
}

#[test]
fn thread_local_storage_and_parked_threads() {
    agrees_with_valgrind("reach/threads.c", &[]);
}

#[test]
fn mapped_roots() {
    agrees_with_valgrind("reach/mapped.c", &["possibly_lost"]);
}

#[test]
fn large_and_aligned_blocks() {
    agrees_with_valgrind("reach/sizes.cpp", &["possibly_lost"]);
}

#[test]
fn pointers_left_in_freed_memory() {
    agrees_with_valgrind("reach/freed.c", &["possibly_lost"]);
}

#[test]
fn exit_from_deep_inside() {
    agrees_with_valgrind("reach/exits.c", &["possibly_lost"]);
}

#[test]
fn jemallocs_own_functions_are_seen() {
    require("libjemalloc.so");
    for flags in [
        "-ljemalloc",
        "-ljemalloc -fno-plt -Wl,-z,now",
        "-ljemalloc -no-pie -fno-pie",
    ] {
        let ran = Sandbox::new()
            .build("traps/extensions.c", flags)
            .run(&["./program"]);
        assert_eq!(ran.findings(), [("main", 333, 3)], "{flags}");
    }
}
