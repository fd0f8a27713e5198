//! The agents that a build carries: one for each kind of program that it can watch.

use crate::check::Check;

/// A kind of program that needs an agent of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`name` describes each")]
pub enum Platform {
    X64Glibc,
    X64Musl,
    Arm64Glibc,
    Arm64Musl,
    Windows64,
    Windows32,
}

impl Platform {
    /// What to call its programs: "32-bit Windows programs".
    pub fn name(self) -> &'static str {
        match self {
            Platform::X64Glibc => "x86-64 glibc",
            Platform::X64Musl => "x86-64 musl",
            Platform::Arm64Glibc => "aarch64 glibc",
            Platform::Arm64Musl => "aarch64 musl",
            Platform::Windows64 => "64-bit Windows",
            Platform::Windows32 => "32-bit Windows",
        }
    }
}

/// The library for each platform that this build could have, if it has it. The build's own platform
/// comes first, and always has one.
#[derive(Clone, Copy)]
pub struct Agents(pub &'static [(Platform, Option<&'static [u8]>)]);

impl Agents {
    /// The library for a program of this platform, or with `None`, of unbury's own kind.
    pub fn library(self, platform: Option<Platform>) -> Result<&'static [u8], String> {
        self.get(platform.unwrap_or(self.0[0].0))
    }

    /// The library for a platform. The error names the cause and the fix.
    pub fn get(self, platform: Platform) -> Result<&'static [u8], String> {
        let name = platform.name();
        match self.0.iter().find(|(listed, _)| *listed == platform) {
            Some((_, Some(library))) => Ok(library),
            Some(_) => Err(format!(
                "this build of unbury lacks the agent for {name} programs; install a package, or run .ci/toolchains and build again"
            )),
            None => Err(format!(
                "this unbury cannot watch {name} programs; use the one that is made for them"
            )),
        }
    }

    /// Which kinds of program can be watched, and which agents are lacking.
    pub fn checks(self) -> impl Iterator<Item = Check> {
        let check = move |platform: Platform| {
            self.get(platform)
                .map(|_| format!("{} programs", platform.name()))
        };
        self.0
            .iter()
            .map(move |(platform, _)| Check::new("agent", check(*platform)))
    }
}
