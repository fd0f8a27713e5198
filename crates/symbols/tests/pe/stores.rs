//! Symbol stores and caches in folders.

use crate::compiled::*;
use crate::support::*;

/// A build whose PDB is only in the folder `store`, and its path in there.
pub fn stored() -> (Built, String) {
    let built = Built::new(MSVC);
    let home = format!("tagged.pdb/{}", built.pdb_key());
    built.shell(&format!(
        "mkdir -p store/{home}; mv tagged.pdb store/{home}"
    ));
    (built, home + "/tagged.pdb")
}

#[test]
fn each_spelling_reaches_a_store() {
    let (built, _) = stored();
    for path in [
        "srv*@/store",
        " \"SRV*@/store\";",
        "@/absent;SymSrv*SYMSRV.DLL*@/store",
        "@/store",
    ] {
        assert_eq!(built.outcome(path), FOUND, "{path}");
        let mut alternative = built.resolver_with(&[], &[("_NT_ALT_SYMBOL_PATH", path)]);
        assert_eq!(
            outcome(&mut alternative, built.recording(&["inlined"])),
            FOUND,
            "{path}"
        );
    }
    assert_eq!(
        outcome(
            &mut built.resolver_with(&["srv*@/store;"], &[]),
            built.recording(&["inlined"])
        ),
        FOUND
    );
    assert_eq!(built.files("home"), [""; 0]);
}

#[test]
fn caches_keep_what_is_found_to_their_right() {
    let (built, file) = stored();
    built.shell("mkdir tiered; touch tiered/index2.txt");
    assert_eq!(
        built.outcome("srv*@/aside;cache*@/all;srv*@/tiered**@/store;cache*@/late"),
        FOUND
    );
    assert_eq!(
        [built.files("all"), built.files("home/unbury/symbols")],
        [[&*file]; 2]
    );
    assert_eq!(
        built.files("tiered"),
        ["index2.txt".into(), format!("ta/{file}")]
    );
    assert_eq!([built.files("aside"), built.files("late")], [[""; 0]; 2]);

    built.shell(&format!("mkdir loose; mv store/{file} loose"));
    assert_eq!(built.outcome("cache*@/second;@/loose"), FOUND);
    for path in [
        "srv*@/tiered",
        "cache*@/all",
        "srv*",
        "cache*",
        "srv*@/second",
        r"srv*C:\symbols",
    ] {
        assert_eq!(built.outcome(path), FOUND, "{path}");
    }
}

#[test]
fn a_store_may_point_to_a_file_or_have_it_packed() {
    let (built, file) = stored();
    let home = file.strip_suffix("/tagged.pdb").unwrap();
    built.shell(&format!(
        "mv store/{file} kept; printf PATH:$PWD/kept > store/{home}/file.ptr"
    ));
    assert_eq!(built.outcome("srv*@/store"), FOUND);

    built.shell(&format!("gcab -cz store/{home}/tagged.pd_ kept; rm kept"));
    assert_eq!(built.outcome("srv*@/store"), FOUND);
    assert_eq!(built.files("home/unbury/symbols"), [&*file]);

    built.shell(&format!(
        "rm -r home; truncate -s 500 store/{home}/tagged.pd_"
    ));
    assert_has(
        &built.outcome("srv*@/store"),
        "tagged.pd_ cannot be unpacked",
    );
    assert_eq!(built.files("home"), [""; 0]);
}
