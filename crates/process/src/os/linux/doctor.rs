//! What unbury can and cannot do on this system.

use super::container::Root;
use super::exports::Exports;
use super::process::{is_tracked, status_field};
use super::shared::SharedLedger;
use super::symbols::each_function;
use super::{inject, limits, maps, procfs, trace};
use crate::check::Check;
use crate::error::Refusal;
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
    let release = procfs::text("/proc/sys/kernel/osrelease").unwrap_or_default();
    vec![
        check_sharing(),
        check_tracing("scan", true),
        check_tracing("attach", false),
        check_limit(std::process::id()),
        check_kernel(&release),
    ]
}

fn check_sharing() -> Check {
    match SharedLedger::create().and_then(|shared| File::open(shared.path())) {
        Ok(_) => Check::passed("run", "the agent and its ledger can be shared"),
        Err(error) => Check::failed(
            "run",
            format!("cannot share memory with a program: {error}"),
        ),
    }
}

/// Whether unbury may trace its own child, or else any other process.
fn check_tracing(subject: &'static str, is_child: bool) -> Check {
    if !ptrace_is_allowed() {
        return Check::failed(subject, Refusal::PtraceFiltered);
    }
    let scope = trace::yama_scope();
    let privileged = trace::can_trace_anyone();
    if let Some(why) = trace::yama_refusal(scope, privileged, is_child) {
        return Check::failed(subject, why);
    }
    let whom = if privileged {
        "any process"
    } else if scope == trace::YAMA_OWN_USER {
        "this user's processes; another's takes sudo"
    } else {
        "programs that unbury starts"
    };
    Check::passed(subject, whom)
}

/// What an older kernel lacks, by the release that brought it. A distribution's may have it
/// earlier.
#[rustfmt::skip]
const KERNEL_NEEDS: [([u32; 2], &str); 4] = [
    ([3, 17], "memfd_create, without which nothing can be tracked (3.17)"),
    ([4, 1], "the ids of a container's threads, for its scans and children (4.1)"),
    ([4, 5], "the count of private bytes, for `watch` and the time to the limit (4.5)"),
    ([4, 14], "pages that a fork wipes, so a raw clone's blocks count as its parent's (4.14)"),
];

fn check_kernel(release: &str) -> Check {
    let release = release.trim();
    let numbers = release.split(['.', '-']).take(2);
    let version: Vec<u32> = numbers.flat_map(str::parse).collect();
    let lacking: Vec<_> = KERNEL_NEEDS
        .iter()
        .filter(|(since, _)| version[..] < since[..])
        .map(|(_, what)| *what)
        .collect();
    if lacking.is_empty() || version.is_empty() {
        return Check::passed("kernel", format!("Linux {release}"));
    }
    let lacking = lacking.join("; ");
    let why = format!("Linux {release} may lack {lacking}; use a newer kernel");
    Check::failed("kernel", why)
}

fn check_limit(pid: u32) -> Check {
    let Some(limit) = limits::limit(pid) else {
        let why = "/proc/meminfo cannot be read, so there is no time to the limit";
        return Check::failed("limit", why);
    };
    let available = limit.available >> 20;
    let total = limit.total >> 20;
    let owner = if limit.is_cgroup { "cgroup" } else { "machine" };
    let room = format!("{available} MiB left of the {owner}'s {total} MiB");
    Check::passed("limit", room)
}

/// Names the allocator that is inside a program's file, if one is.
fn check_built_in_allocator(program: &Program) -> Option<Check> {
    let mut candidates = Candidates::default();
    each_function(&program.binary, Vec::new, |defined| {
        candidates.add(&defined)
    })?;
    let functions = candidates.choose(|_| true);
    let function = functions.into_iter().find(Function::allocates)?.name;
    let what = format!("it has one built in ({function}), which is hooked in place");
    Some(Check::passed("allocator", what))
}

/// Names the library that gives a process its `malloc`.
fn check_loaded_allocator(memory: &File, areas: &[maps::Area]) -> Option<Check> {
    let mut allocators = Vec::new();
    for (index, area) in areas.iter().enumerate() {
        if area.executable
            && !area.is_agent()
            && let Some(exports) = Exports::of(memory, areas, index)
            && exports.get("malloc").is_some()
        {
            allocators.push(area);
        }
    }
    // Any other takes the place of the C library's and the loader's.
    let replacement = allocators
        .iter()
        .find(|area| !area.is_libc() && !area.file_name().starts_with("ld-"));
    let allocator = replacement.or(allocators.first())?;
    Some(Check::passed("allocator", allocator.file_name()))
}

/// The checks of a program's file, and the path of the binary that would run.
pub fn check_program(name: &OsStr) -> Result<(Vec<Check>, PathBuf), LaunchError> {
    let program = Program::find(name)?;
    if !program.path.is_file() {
        return Err(program.explain(&std::io::ErrorKind::NotFound.into()));
    }
    let mut checks = vec![match &program.obstacle {
        Some(spot) => Check::failed("agent", &spot.message),
        None => Check::passed("agent", "it can be watched"),
    }];
    checks.extend(check_built_in_allocator(&program));
    Ok((checks, program.binary))
}

/// The checks of a running process, and the path of its binary.
pub fn check_process(pid: u32) -> (Vec<Check>, PathBuf) {
    let checks = match inject::check_attachable(pid) {
        Ok(program) => check_attachable_process(pid, &program),
        Err(why) => vec![Check::failed("attach", why)],
    };
    let link = PathBuf::from(format!("/proc/{pid}/exe"));
    // Its debug file is sought in its own root.
    let theirs = Root::kept(pid)
        .zip(link.read_link().ok())
        .map(|(root, shown)| root.name(&root.inner(&shown)));
    (checks, theirs.filter(|path| path.is_file()).unwrap_or(link))
}

fn check_attachable_process(pid: u32, program: &Program) -> Vec<Check> {
    let state = if is_tracked(pid) {
        "it is tracked now"
    } else {
        "it can be attached to"
    };
    let mut checks = vec![Check::passed("attach", state)];
    let Ok(memory) = File::open(format!("/proc/{pid}/mem")) else {
        return checks;
    };
    let Ok(areas) = maps::read(pid) else {
        return checks;
    };
    let built_in = check_built_in_allocator(program);
    checks.extend(built_in.or_else(|| check_loaded_allocator(&memory, &areas)));
    checks.push(check_limit(pid));
    let has_filter = status_field(pid, "Seccomp").as_deref() == Some("2");
    if has_filter {
        let why = "it has a seccomp filter; \
                   attach only if that allows memfd_create, mprotect and tgkill";
        checks.push(Check::failed("sandbox", why));
    }
    checks
}

#[cfg(test)]
mod tests {
    fn check_kernel(release: &str) -> Result<String, String> {
        super::check_kernel(release).result
    }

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
