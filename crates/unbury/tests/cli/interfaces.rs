//! Every allocator is seen, or the verdict says that it is not.

use crate::support::*;

const CALLS: &str = "interfaces/calls.c";
const LOADS: &str = "interfaces/loads.c";
/// How `calls.c` is built for each allocator, and that one's library.
const SHARED: [(&str, &str); 4] = [
    ("-DMIMALLOC -lmimalloc", "libmimalloc.so"),
    ("-DJEMALLOC -ljemalloc", "libjemalloc.so"),
    ("-DTCMALLOC -ltcmalloc_minimal", "libtcmalloc_minimal.so"),
    ("-DTBB -l:libtbbmalloc.so.2", "libtbbmalloc.so.2"),
];
const AS_LIBRARY: &str = "-shared -fPIC -DENTRY=entry -o library.so";
/// A jemalloc that only its library can call. Its thread-local storage needs room from the start.
const OWN_COPY: &str = "-DJEMALLOC -l:libjemalloc_pic.a -lm -lstdc++ -Wl,--exclude-libs,ALL";
const STORAGE: &str = "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=16384";

/// `calls.c` must have lost what it says, and nothing else.
fn assert_all_lost(ran: &Ran, what: &str) {
    let count: u64 = text(&ran.output.stdout).trim().parse().unwrap();
    let (own, others): (Vec<_>, Vec<_>) = ran
        .findings()
        .into_iter()
        .partition(|(name, ..)| ["lose", "aligned_into"].contains(name));
    let lost = own.iter().fold((0, 0), |sum, (_, bytes, blocks)| {
        (sum.0 + bytes, sum.1 + blocks)
    });
    assert_eq!(lost, (1000 * count, count), "{what}: {}", ran.stderr());
    // tcmalloc's constructor does lose one word, when it replaces its first `MallocExtension`.
    let is_tcmallocs = what.contains("tcmalloc") && others == [("main", 8, 1)];
    assert!(
        is_tcmallocs || others.is_empty() && blind_codes(&ran.json).is_empty(),
        "{what}: {}",
        ran.stderr()
    );
}

#[test]
fn an_allocators_own_functions_are_seen() {
    let sandbox = Sandbox::new();
    for (flags, _) in SHARED.into_iter().inspect(|(_, library)| require(library)) {
        assert_all_lost(
            &sandbox
                .build(CALLS, flags)
                .alone_and_watched("$watch ./program"),
            flags,
        );
    }
}

#[test]
fn so_they_are_when_a_library_brings_the_allocator_later() {
    let sandbox = Sandbox::new();
    sandbox.build(LOADS, "");
    for (flags, _) in SHARED.into_iter().inspect(|(_, library)| require(library)) {
        sandbox.build(CALLS, &format!("{AS_LIBRARY} {flags}"));
        assert_all_lost(
            &sandbox.alone_and_watched(&format!("{STORAGE} $watch ./program plain ./library.so")),
            flags,
        );
    }
}

#[test]
fn a_copy_inside_a_library_is_seen_and_without_its_symbols_is_named() {
    let sandbox = Sandbox::new();
    require("libjemalloc.so");
    assert_all_lost(
        &sandbox
            .build(CALLS, OWN_COPY)
            .alone_and_watched("$watch ./program"),
        "in the executable",
    );
    sandbox
        .build(LOADS, "")
        .build(CALLS, &format!("{AS_LIBRARY} {OWN_COPY}"));
    let script = format!("{STORAGE} $watch ./program plain ./library.so");
    assert_all_lost(&sandbox.alone_and_watched(&script), "a copy");
    sandbox.shell("strip library.so");
    let ran = sandbox.alone_and_watched(&script);
    assert!(
        ran.blind_spot("own_allocator")
            .contains("library.so uses a copy of jemalloc")
    );
    assert_ne!(ran.json["verdict"], "clean");
}

#[test]
fn a_library_in_another_namespace_is_seen() {
    let sandbox = Sandbox::new();
    sandbox.build(LOADS, "").build(CALLS, AS_LIBRARY);
    assert_all_lost(
        &sandbox.alone_and_watched("$watch ./program namespace ./library.so"),
        "dlmopen",
    );
}
