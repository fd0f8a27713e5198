//! Whether the system lets unbury trace a process, and why not.

use crate::error::Refusal;
use crate::os::linux::process::status_field;
use crate::os::linux::procfs;
use std::fmt::Display;

/// Yama's scopes. With the one in between, only the privileged may trace.
pub const YAMA_OWN_USER: u32 = 0;
const YAMA_DESCENDANTS: u32 = 1;
const YAMA_NOBODY: u32 = 3;

/// Yama's setting. Without Yama, it is as with the loosest.
pub fn yama_scope() -> u32 {
    let text = procfs::text("/proc/sys/kernel/yama/ptrace_scope");
    let scope = text.and_then(|text| text.trim().parse().ok());
    scope.unwrap_or(YAMA_OWN_USER)
}

/// Whether unbury has the capability with this number.
pub fn has_capability(number: u32) -> bool {
    let effective = status_field(std::process::id(), "CapEff")
        .and_then(|bits| u64::from_str_radix(&bits, 16).ok());
    effective.is_some_and(|bits| bits >> number & 1 == 1)
}

pub fn can_trace_anyone() -> bool {
    const CAP_SYS_PTRACE: u32 = 19;
    has_capability(CAP_SYS_PTRACE)
}

/// The process that is tracing a thread.
pub fn tracer_of(thread: u32) -> Option<u32> {
    let tracer = status_field(thread, "TracerPid")?.parse().ok()?;
    (tracer != 0).then_some(tracer)
}

/// Why Yama's `scope` forbids tracing, if it does.
pub fn yama_refusal(scope: u32, privileged: bool, is_child: bool) -> Option<Refusal> {
    match scope {
        YAMA_NOBODY => Some(Refusal::YamaForbidsAll),
        YAMA_OWN_USER => None,
        YAMA_DESCENDANTS if is_child => None,
        _ if privileged => None,
        _ => Some(Refusal::Yama { scope }),
    }
}

/// Why the system gave this `answer` when unbury tried to look into a process. Of several causes,
/// it names one that no other fix gets round.
pub fn refusal(pid: u32, answer: &dyn Display) -> Refusal {
    let me = std::process::id();
    let privileged = can_trace_anyone();
    let is_child = status_field(pid, "PPid") == Some(me.to_string());
    let by_yama = yama_refusal(yama_scope(), privileged, is_child);
    if let Some(tracer) = tracer_of(pid) {
        return Refusal::Traced { tracer };
    }
    if let Some(Refusal::YamaForbidsAll) = by_yama {
        return Refusal::YamaForbidsAll;
    }
    if !privileged && status_field(pid, "Uid") != status_field(me, "Uid") {
        return Refusal::AnotherUsers;
    }
    if let Some(by_yama) = by_yama {
        return by_yama;
    }
    if status_field(me, "Seccomp").is_some_and(|mode| mode != "0") {
        return Refusal::PtraceFiltered;
    }
    Refusal::Undumpable {
        answer: answer.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::yama_refusal;

    #[test]
    fn each_of_yamas_scopes_allows_less() {
        let allowed = |privileged, is_child| {
            [0, 1, 2, 3].map(|scope| yama_refusal(scope, privileged, is_child).is_none())
        };
        assert_eq!(allowed(false, false), [true, false, false, false]);
        assert_eq!(allowed(false, true), [true, true, false, false]);
        assert_eq!(allowed(true, false), [true, true, true, false]);
    }
}
