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

/// Why there is no agent for a program. Each text has the fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MissingAgent {
    /// It could have been built in, and was not.
    #[error(
        "this build of unbury lacks the agent for {} programs; \
         install a package, or run .ci/toolchains and build again",
        .0.name()
    )]
    NotBuilt(Platform),
    /// No build for this machine has it.
    #[error(
        "this unbury cannot watch {} programs; use the one that is made for them",
        .0.name()
    )]
    OtherMachine(Platform),
}

impl Agents {
    /// The library for a program of this platform, or with `None`, of unbury's own kind.
    pub fn library(self, platform: Option<Platform>) -> Result<&'static [u8], MissingAgent> {
        let (own_platform, _) = self.0[0];
        let platform = platform.unwrap_or(own_platform);
        match self.0.iter().find(|(listed, _)| *listed == platform) {
            Some((_, Some(library))) => Ok(library),
            Some((_, None)) => Err(MissingAgent::NotBuilt(platform)),
            None => Err(MissingAgent::OtherMachine(platform)),
        }
    }

    /// Which kinds of program can be watched, and which agents are lacking.
    pub fn checks(self) -> impl Iterator<Item = Check> {
        self.0
            .iter()
            .map(move |&(platform, _)| match self.library(Some(platform)) {
                Ok(_) => Check::passed("agent", format!("{} programs", platform.name())),
                Err(why) => Check::failed("agent", why),
            })
    }
}
