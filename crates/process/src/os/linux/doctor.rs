//! What unbury can and cannot do on this system.

use super::container::Root;
use super::exports::Exports;
use super::process::{is_tracked, status_field};
use super::shared::SharedLedger;
use super::symbols::each_function;
use super::{inject, limits, maps, trace};
use crate::check::Check;
use crate::hooks::{Candidates, Function};
use crate::os::LaunchError;
use crate::program::Program;
use std::ffi::OsStr;
use std::fs::File;
use std::path::PathBuf;

/// Whether `ptrace` gets as far as looking for the process, which a seccomp filter prevents.
fn ptrace_is_allowed() -> bool {
    nix::sys::ptrace::interrupt(nix::unistd::getpid()) == Err(nix::errno::Errno::ESRCH)
}

/// The checks of the system itself.
pub fn check_system() -> Vec<Check> {
    let ledger = SharedLedger::create().and_then(|shared| File::open(shared.path()));
    let (scope, privileged) = (trace::yama_scope(), trace::can_trace_anyone());
    let tracing = |is_child: bool| match trace::yama_refusal(scope, privileged, is_child) {
        _ if !ptrace_is_allowed() => Err(trace::SECCOMP_REFUSAL.into()),
        Some(why) => Err(why),
        None if privileged => Ok("any process"),
        None if scope == 0 => Ok("this user's processes; another's takes sudo"),
        None => Ok("programs that unbury starts"),
    };
    vec![
        Check::new(
            "run",
            ledger
                .map(|_| "the agent and its ledger can be shared")
                .map_err(|error| format!("cannot share memory with a program: {error}")),
        ),
        Check::new("scan", tracing(true)),
        Check::new("attach", tracing(false)),
        Check::new("limit", limit(std::process::id())),
        Check::new(
            "kernel",
            check_kernel(&limits::read("/proc/sys/kernel/osrelease").unwrap_or_default()),
        ),
    ]
}

/// What an older kernel lacks, by the release that brought it. A distribution's may have it earlier.
fn check_kernel(release: &str) -> Result<String, String> {
    const NEEDS: [([u32; 2], &str); 4] = [
        (
            [3, 17],
            "memfd_create, without which nothing can be tracked (3.17)",
        ),
        (
            [4, 1],
            "the ids of a container's threads, for its scans and children (4.1)",
        ),
        (
            [4, 5],
            "the count of private bytes, for `watch` and the time to the limit (4.5)",
        ),
        (
            [4, 14],
            "pages that a fork wipes, so a raw clone's blocks count as its parent's (4.14)",
        ),
    ];
    let release = release.trim();
    let version = Vec::from_iter(
        release
            .split(['.', '-'])
            .take(2)
            .flat_map(str::parse::<u32>),
    );
    let lacking = Vec::from_iter(
        NEEDS
            .iter()
            .filter(|(since, _)| version[..] < since[..])
            .map(|(_, what)| *what),
    );
    match lacking.is_empty() || version.is_empty() {
        true => Ok(format!("Linux {release}")),
        false => Err(format!(
            "Linux {release} may lack {}; use a newer kernel",
            lacking.join("; ")
        )),
    }
}

fn limit(pid: u32) -> Result<String, String> {
    let limit = limits::limit(pid)
        .ok_or("/proc/meminfo cannot be read, so there is no time to the limit")?;
    Ok(format!(
        "{} MiB left of the {}'s {} MiB",
        limit.available >> 20,
        if limit.is_cgroup { "cgroup" } else { "machine" },
        limit.total >> 20
    ))
}

fn check_allocator(program: &Program) -> Option<Check> {
    let mut candidates = Candidates::default();
    each_function(&program.binary, Vec::new, |defined| {
        candidates.add(&defined)
    })?;
    let functions = candidates.choose(|_| true);
    let function = functions.into_iter().find(Function::allocates)?.name;
    Some(Check::new(
        "allocator",
        Ok(format!(
            "it has one built in ({function}), which is hooked in place"
        )),
    ))
}

/// The checks of a program's file, and the path of the binary that would run.
pub fn check_program(name: &OsStr) -> Result<(Vec<Check>, PathBuf), LaunchError> {
    let program = Program::find(name)?;
    if !program.path.is_file() {
        return Err(program.explain(&std::io::ErrorKind::NotFound.into()));
    }
    let agent = Check::new(
        "agent",
        program
            .obstacle
            .as_ref()
            .map_or(Ok("it can be watched"), |spot| Err(spot.message.clone())),
    );
    Ok((
        [agent]
            .into_iter()
            .chain(check_allocator(&program))
            .collect(),
        program.binary,
    ))
}

/// The checks of a running process, and the path of its binary.
pub fn check_process(pid: u32) -> (Vec<Check>, PathBuf) {
    let attachable = inject::check_attachable(pid);
    let state = if is_tracked(pid) {
        "it is tracked now"
    } else {
        "it can be attached to"
    };
    let mut checks = vec![Check::new(
        "attach",
        attachable.as_ref().map(|_| state).map_err(String::clone),
    )];
    if let (Ok(program), Ok(memory), Ok(areas)) = (
        &attachable,
        File::open(format!("/proc/{pid}/mem")),
        maps::read(pid),
    ) {
        let defines_malloc = |index: &usize| {
            areas[*index].executable
                && !areas[*index].is_agent()
                && Exports::of(&memory, &areas, *index)
                    .is_some_and(|exports| exports.get("malloc").is_some())
        };
        let allocators: Vec<_> = (0..areas.len())
            .filter(defines_malloc)
            .map(|index| &areas[index])
            .collect();
        let allocator = allocators
            .iter()
            .find(|area| !area.is_libc() && !area.file_name().starts_with("ld-"))
            .or(allocators.first());
        checks.extend(
            check_allocator(program)
                .or(allocator.map(|area| Check::new("allocator", Ok(area.file_name())))),
        );
        checks.push(Check::new("limit", limit(pid)));
        if status_field(pid, "Seccomp").as_deref() == Some("2") {
            checks.push(Check::new(
                "sandbox",
                Err::<&str, _>(
                    "it has a seccomp filter; attach only if that allows memfd_create, mprotect and tgkill"
                        .into(),
                ),
            ));
        }
    }
    let link = PathBuf::from(format!("/proc/{pid}/exe"));
    // Its debug file is sought in its own root.
    let theirs = Root::kept(pid)
        .zip(link.read_link().ok())
        .map(|(root, shown)| root.name(&root.inner(&shown)));
    (checks, theirs.filter(|path| path.is_file()).unwrap_or(link))
}

#[cfg(test)]
mod tests {
    use super::check_kernel;

    #[test]
    fn an_old_kernel_is_told_what_it_lacks() {
        assert!(
            check_kernel("3.10.0-1160.el7.x86_64")
                .unwrap_err()
                .contains("memfd_create")
        );
        assert!(
            check_kernel("4.9.0")
                .is_err_and(|why| why.contains("fork wipes") && !why.contains("memfd"))
        );
        assert!(check_kernel("4.14-rc1").is_ok() && check_kernel("10.2.0\n").is_ok());
    }
}
