//! Where a file of code came from: a runtime, a package, or the user's own build.

use recording::Origin;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The libraries of the C and C++ runtimes, up to the first dot or hyphen of their names.
const RUNTIMES: [&str; 12] = [
    "ld",
    "libc",
    "libm",
    "libdl",
    "libpthread",
    "librt",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libc++abi",
    "libunwind",
    "libstd",
];
/// An environment of conda's or Python's may have any name, and marks its top folder with these.
const ENVIRONMENT_MARKS: [&str; 2] = ["conda-meta", "pyvenv.cfg"];
/// Where such an environment has code.
const ENVIRONMENT_FOLDERS: [&str; 5] = ["bin", "sbin", "lib", "lib64", "libexec"];

/// Whether a module came with the system.
pub fn is_systems(module: &ledger::Module) -> bool {
    let path: Vec<u8> = module.path.iter().collect();
    Origin::is_in_a_system_folder(Path::new(OsStr::from_bytes(&path)))
}

fn is_in_environment(path: &Path) -> bool {
    path.ancestors()
        .filter(|folder| {
            ENVIRONMENT_FOLDERS
                .iter()
                .any(|name| folder.ends_with(name))
        })
        .filter_map(Path::parent)
        .any(|top| ENVIRONMENT_MARKS.iter().any(|mark| top.join(mark).exists()))
}

/// Whether a file came with the system, or from a package manager.
fn is_installed(path: &Path) -> bool {
    Origin::is_in_a_system_folder(path)
        || Origin::is_in_a_package(&path.to_string_lossy())
        || is_in_environment(path)
}

fn is_runtime(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.split(['.', '-']).next().unwrap_or_default();
    name.contains(".so") && RUNTIMES.contains(&stem)
}

pub fn origin_of(path: &Path) -> Origin {
    if is_runtime(path) {
        Origin::Runtime
    } else if is_installed(path) {
        Origin::System
    } else {
        Origin::Program
    }
}
