//! Checks, without touching a process, that the agent can go into it.

use crate::error::{AttachError, Refusal};
use crate::os::linux::container::Root;
use crate::os::linux::process::{has_ended, is_tracked, status_field};
use crate::os::linux::{emulator, maps, socket, trace};
use crate::program::Program;
use std::fs::File;

/// Why a thread of the process cannot be borrowed at all.
pub fn obstacle(pid: u32) -> Option<Refusal> {
    let features = status_field(pid, "x86_Thread_features");
    if features.is_some_and(|features| features.contains("shstk")) {
        return Some(Refusal::ShadowStack);
    }
    let is_strict = status_field(pid, "Seccomp").as_deref() == Some("1");
    is_strict.then_some(Refusal::StrictSeccomp)
}

/// The process's program, or why the agent cannot be put into it. The process is not touched.
pub fn check_attachable(pid: u32) -> Result<Program, AttachError> {
    attachable_program(pid).map_err(|why| AttachError::Cannot { pid, why })
}

fn attachable_program(pid: u32) -> Result<Program, Refusal> {
    let thread = trace::live_thread(pid);
    if has_ended(thread) {
        return Err(Refusal::Ended);
    }
    if pid == std::process::id() {
        return Err(Refusal::UnburyItself);
    }
    // The kernel lets this be opened by exactly those who may trace the process.
    File::open(format!("/proc/{thread}/mem"))
        .map_err(|error| trace::refusal(pid, &error.kind()))?;
    // A recorder traces its process for a moment at each scan.
    if trace::tracer_of(thread).is_some() && socket::recorder_of(pid).is_none() {
        return Err(trace::refusal(thread, &"traced"));
    }
    if emulator::is_at_work(thread) && !is_tracked(pid) {
        return Err(Refusal::Emulator);
    }
    let program = Program::running(thread);
    if let Some(spot) = program.obstacle {
        return Err(Refusal::Obstacle(spot));
    }
    if let Some(why) = obstacle(thread) {
        return Err(why);
    }
    if Root::kept(pid).is_some_and(|root| !root.has_proc()) {
        return Err(Refusal::NoProc);
    }
    Ok(program)
}

/// Whether a process that has just appeared has got far enough to be attached to, or to be refused.
pub fn is_ready(pid: u32) -> bool {
    let Ok(areas) = maps::read(pid) else {
        return true;
    };
    let has_libc = areas.iter().any(|area| area.executable && area.is_libc());
    has_libc || Program::running(pid).obstacle.is_some()
}

#[cfg(test)]
mod tests {
    use super::check_attachable;
    use crate::error::RefusalKind;

    #[test]
    fn a_process_that_has_ended_is_told_from_one_that_cannot_be_tracked() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        child.wait().unwrap();
        let pid = child.id();
        let ended = check_attachable(pid).err().unwrap();
        assert_eq!(ended.kind(), RefusalKind::NoSuchProcess);
        assert_eq!(
            ended.to_string(),
            format!("cannot attach to process {pid}: it has ended")
        );

        let itself = check_attachable(std::process::id()).err().unwrap();
        assert_eq!(itself.kind(), RefusalKind::Unsupported);
    }
}
