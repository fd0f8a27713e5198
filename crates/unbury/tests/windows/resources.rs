//! Leaks that bypass the heap.

use crate::support::*;

#[test]
fn pages_addresses_views_and_handles_are_each_named() {
    let sandbox = sandbox();
    sandbox.build("windows/resources.c");
    for (leak, resource) in [
        ("pages", "mapping"),
        ("addresses", "mapping"),
        ("view", "mapping"),
        ("event", "handle"),
    ] {
        let ran = sandbox.run(&["program.exe", leak]);
        let [first] = &ran.json["findings"].as_array().unwrap()[..] else {
            panic!("{}", ran.stderr())
        };
        assert_eq!(
            (&first["blame"]["function"], &first["resource"]),
            (&format!("leak_{leak}").into(), &resource.into())
        );
        assert!(first["blocks"].as_u64() > Some(250), "{}", ran.stderr());
        assert_eq!(
            first["reserved_bytes"].as_u64() > Some(0),
            leak == "addresses"
        );
    }
    assert_eq!(
        sandbox.run(&["program.exe", "none"]).json["verdict"],
        "clean"
    );
}
