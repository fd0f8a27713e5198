//! The places that a user names.

use unbury_symbols::{NoSuchFolder, Sources};

#[test]
fn only_a_plain_folder_must_exist() {
    let error = |given: &str| Sources::new(&[given.into()], |_| None).err();
    assert_eq!(
        error("no-such-folder"),
        Some(NoSuchFolder("no-such-folder".into()))
    );
    assert_eq!(
        error("srv*a*b; no-such-folder;"),
        Some(NoSuchFolder("no-such-folder".into()))
    );
    assert_eq!(error("cache*no-such-folder;srv*nor-this;."), None);
}
