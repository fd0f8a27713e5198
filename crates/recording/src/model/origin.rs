//! Whose code a module is.

use std::path::Path;

/// Whose code a module is, which decides whether it can be blamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A language's runtime, the loader or the allocator.
    Runtime,
    /// Other code that the user did not build: the system's, and what a package manager installed.
    System,
    /// Anything else.
    Program,
}

/// Where a Linux distribution's packages put code.
const SYSTEM_FOLDERS: [&str; 9] = [
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
];

/// The folders in which package and version managers keep what they install.
const PACKAGE_FOLDERS: [&str; 17] = [
    "/site-packages/",
    "/dist-packages/",
    "/node_modules/",
    "/gems/",
    "/site_perl/",
    "/vcpkg_installed/",
    "/.conan2/",
    "/.rustup/",
    "/.pyenv/",
    "/.rbenv/",
    "/.nvm/",
    "/.sdkman/",
    "/uv/python/",
    "/hostedtoolcache/",
    "/linuxbrew/",
    "/nix/store/",
    "/snap/",
];

/// How the names of the runtimes, the loader and the allocator begin on Windows.
const WINDOWS_RUNTIMES: [&str; 14] = [
    "ntdll.",
    "kernel32.",
    "kernelbase.",
    "ucrtbase",
    "msvcr",
    "msvcp",
    "vcruntime",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "libwinpthread",
    "verifier.",
    "wow64",
    "unbury-agent",
];

impl Origin {
    /// Whether the file at `path` is where a Linux distribution puts its own.
    pub fn is_in_a_system_folder(path: &Path) -> bool {
        SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
    }

    /// Whether a package or version manager put the file at `path` there.
    pub fn is_in_a_package(path: &str) -> bool {
        let path = path.replace('\\', "/");
        PACKAGE_FOLDERS.iter().any(|folder| path.contains(folder))
    }

    /// Whose code the Windows library at `path` is. `windows` is that system's own folder.
    pub fn of_windows_library(path: &str, windows: &str) -> Self {
        let path = path.to_lowercase();
        let windows = windows.to_lowercase();
        let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
        let is_executable = name.ends_with(".exe");
        let has_a_runtimes_name = WINDOWS_RUNTIMES
            .iter()
            .any(|runtime| name.starts_with(runtime));
        if has_a_runtimes_name && !is_executable {
            return Origin::Runtime;
        }
        // Any program may unpack its own libraries into the system's folder for temporary files.
        let is_in_windows = path
            .strip_prefix(windows.trim_end_matches('\\'))
            .is_some_and(|rest| rest.starts_with('\\') && !rest.starts_with("\\temp\\"));
        if Origin::is_in_a_package(&path) || is_in_windows && !is_executable {
            return Origin::System;
        }
        Origin::Program
    }
}
