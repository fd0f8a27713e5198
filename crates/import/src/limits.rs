//! How much a reader takes. Reading stops at the line or buffer that goes past a limit.

#[derive(Debug)]
pub struct Limit {
    pub most: usize,
    what: &'static str,
    fix: &'static str,
}

const fn limit(most: usize, what: &'static str, fix: &'static str) -> Limit {
    Limit { most, what, fix }
}

const DAMAGED: &str = "it is probably damaged, so copy it again";
const SHORTER: &str = "record a shorter stretch, or fewer processes";

pub const FILES: Limit = limit(500, "files", "give fewer at once");
pub const LINE: Limit = limit(16 << 20, "bytes in one line", DAMAGED);
pub const PROCESSES: Limit = limit(
    20_000,
    "processes",
    "log fewer, or pick some with `relog -c`",
);
pub const MODULES: Limit = limit(1_000_000, "modules", DAMAGED);
pub const STACKS: Limit = limit(4_000_000, "stacks", SHORTER);
pub const FRAMES: Limit = limit(64_000_000, "frames in all stacks", SHORTER);
pub const DEPTH: Limit = limit(8192, "frames in one stack", DAMAGED);
pub const EVENTS: Limit = limit(100_000_000, "heap and stack events", SHORTER);
pub const BUFFER: Limit = limit(16 << 20, "bytes in one buffer", DAMAGED);

/// A file has more of something than its limit allows.
#[derive(Debug, thiserror::Error)]
#[error("there are more than {} {}, which is unbury's limit; {}", .0.most, .0.what, .0.fix)]
pub struct Excess(&'static Limit);

impl Limit {
    #[inline]
    pub fn check(&'static self, count: usize) -> Result<(), Excess> {
        if count > self.most {
            return Err(Excess(self));
        }
        Ok(())
    }
}
