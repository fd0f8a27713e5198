//! Whose code a source file is, by the folders in its path.

/// Where standard libraries keep the source that is compiled into programs.
const RUNTIME_SOURCES: [&str; 10] = [
    "/include/c++/",
    "/lib/gcc/",
    "/rustc/",
    "/rust/deps/",
    "/rustlib/src/",
    "/vc/tools/msvc/",
    "/vctools/crt/",
    "minkernel/crts/",
    "/mingw-w64-crt/",
    "/mingw-w64-libraries/",
];

const REGISTRY: &str = "cargo/registry/src/";

/// Where package managers keep the source that is compiled into programs.
const PACKAGE_SOURCES: [&str; 8] = [
    "/usr/include/",
    "/usr/local/include/",
    REGISTRY,
    "cargo/git/checkouts/",
    "/vcpkg_installed/",
    "/.conan2/",
    "/site-packages/",
    "/node_modules/",
];

/// Where projects keep their copies of other people's source.
const VENDORED_SOURCES: [&str; 12] = [
    "/vendor/",
    "/third_party/",
    "/third-party/",
    "/thirdparty/",
    "/3rdparty/",
    "/vendored/",
    "/extern/",
    "/external/",
    "/contrib/",
    "/deps/",
    "/_deps/",
    "/subprojects/",
];

/// The folder of one of cargo's registries ends in a hash of this many digits.
const REGISTRY_HASH_DIGITS: usize = 16;

/// A source file's path in the form in which its folders are compared.
pub struct SourcePath(String);

impl SourcePath {
    pub fn new(path: &str) -> Self {
        let path = format!("/{}", path.to_ascii_lowercase().replace('\\', "/"));
        // cargo's home may have any name, so a registry is known by its hash.
        let registry = path
            .split_once("/registry/src/")
            .and_then(|(_, rest)| rest.split('/').next());
        let hash = registry
            .and_then(|folder| folder.rsplit_once('-'))
            .map(|(_, hash)| hash);
        let is_registry = hash.is_some_and(|hash| {
            hash.len() == REGISTRY_HASH_DIGITS && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
        });
        if is_registry {
            return SourcePath(path.replace("/registry/src/", REGISTRY));
        }
        SourcePath(path)
    }

    /// Whether it is a standard library's.
    pub fn is_runtime(&self) -> bool {
        RUNTIME_SOURCES.iter().any(|folder| self.0.contains(folder))
    }

    /// Whether a package manager put it there.
    pub fn is_from_a_package(&self) -> bool {
        PACKAGE_SOURCES.iter().any(|folder| self.0.contains(folder))
    }

    /// How many of its folders have a name that projects use for other people's source.
    pub fn vendored_folders(&self) -> usize {
        let count = |folder: &&str| self.0.matches(folder).count();
        VENDORED_SOURCES.iter().map(count).sum()
    }
}

/// The folder in a source file's path that shows it to be other people's, if there is one.
pub fn source_mark(path: &str) -> Option<&'static str> {
    let SourcePath(path) = SourcePath::new(path);
    RUNTIME_SOURCES
        .into_iter()
        .chain(PACKAGE_SOURCES)
        .chain(VENDORED_SOURCES)
        .find(|folder| path.contains(folder))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_registry_is_told_from_a_project_with_such_a_folder() {
        let paths = [
            r"D:\tools\registry\src\mirror-0123456789abcdef\a-1.0.0\lib.rs",
            "/app/registry/src/lib.rs",
            "vendor/a.h",
        ];
        assert_eq!(
            paths.map(super::source_mark),
            [Some(super::REGISTRY), None, Some("/vendor/")]
        );
    }
}
