//! Why the agent cannot go into a program's file.

use recording::BlindSpot;

#[derive(Clone, Copy)]
pub enum Obstacle {
    ForeignArchitecture,
    Go,
    Static,
    ForeignLibc,
    OldMusl,
    Sanitizer,
    Privileged,
}

impl Obstacle {
    /// The blind spot of the program with this `name`.
    pub fn for_program(self, name: &str) -> BlindSpot {
        BlindSpot::severe(self.code(), format!("{name} {}", self.explanation()))
    }

    fn code(self) -> &'static str {
        match self {
            Self::ForeignArchitecture => "foreign_architecture",
            Self::Go => "go_program",
            Self::Static => "static_program",
            Self::ForeignLibc | Self::OldMusl => "foreign_libc",
            Self::Sanitizer => "sanitizer",
            Self::Privileged => "set_uid_program",
        }
    }

    /// What follows the program's name.
    fn explanation(self) -> &'static str {
        match self {
            Self::ForeignArchitecture => {
                "is built for another kind of processor or for 32 bits, so unbury cannot see \
                 inside it. Use a 64-bit build for this machine."
            }
            Self::Go => {
                "is a Go program, whose heap is not malloc's. Use Go's own heap profiler, pprof."
            }
            Self::Static => {
                "is statically linked, so unbury cannot see its allocations. Link it dynamically, \
                 without -static."
            }
            Self::ForeignLibc => {
                "uses neither glibc nor musl, and unbury's agent needs one. Build it against \
                 either."
            }
            Self::OldMusl => {
                "uses a musl from before 1.2.2. Run it with a later one, as Alpine 3.13 has."
            }
            Self::Sanitizer => {
                "is built with a sanitizer, which replaces malloc. Use a build without -fsanitize."
            }
            Self::Privileged => {
                "is set-uid, set-gid or has capabilities, so the system loads nothing into it. Run \
                 unbury as its owner, or run a copy without them."
            }
        }
    }
}
