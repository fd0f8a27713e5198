//! Links the program against the oldest glibc that it runs on, if `.ci/toolchains` has installed
//! that.

use std::env;
use std::path::{Path, PathBuf};

fn old_glibc() -> Option<PathBuf> {
    if !env::var("TARGET").ok()?.ends_with("linux-gnu") {
        return None;
    }
    let cache = match env::var_os("XDG_CACHE_HOME") {
        Some(cache) => PathBuf::from(cache),
        None => Path::new(&env::var_os("HOME")?).join(".cache"),
    };
    let processor = env::var("CARGO_CFG_TARGET_ARCH").ok()?;
    let sysroot = cache.join(format!(
        "unbury-toolchains/glibc/{processor}-conda-linux-gnu/sysroot"
    ));
    sysroot.is_dir().then_some(sysroot)
}

fn main() {
    // `.ci/toolchains` touches this file when it has installed something.
    println!("cargo::rerun-if-changed=build.rs");
    let Some(sysroot) = old_glibc() else {
        return;
    };
    let sysroot = sysroot.display();
    for argument in [
        format!("--sysroot={sysroot}"),
        format!("-B{sysroot}/usr/lib64"),
        format!("-L{sysroot}/usr/lib64"),
        // This machine's libgcc_s needs this machine's glibc, but another machine has its own.
        "-Wl,--allow-shlib-undefined".into(),
    ] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}
