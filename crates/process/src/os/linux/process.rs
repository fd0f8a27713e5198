//! Facts about a process, from `/proc`.

use super::container::{Root, identity};
use super::libraries::Libraries;
use super::maps;
use super::trace::live_thread;
use crate::facts::Identified;
use recording::Origin;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

/// A folder that cannot exist, for a module whose path is not to be believed.
const UNVERIFIED: &str = "/proc/unverified";

/// The libraries of the C and C++ runtimes, up to the first dot or hyphen of their names.
const RUNTIMES: [&str; 12] = [
    "ld",
    "libc",
    "libm",
    "libdl",
    "libpthread",
    "librt",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libc++abi",
    "libunwind",
    "libstd",
];
/// Where a distribution's packages put code.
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

/// A file about a process's memory. Once its first thread has ended, only the others have those.
pub fn read_of(pid: u32, name: &str) -> io::Result<Vec<u8>> {
    let read = |id: u32| std::fs::read(format!("/proc/{id}/{name}"));
    match read(pid) {
        Ok(bytes) if !bytes.is_empty() => Ok(bytes),
        first => Some(live_thread(pid))
            .filter(|thread| *thread != pid)
            .map_or(first, read),
    }
}

/// The link to the file that a process runs.
pub fn executable(pid: u32) -> PathBuf {
    format!("/proc/{}/exe", live_thread(pid)).into()
}

/// A field of `/proc/PID/stat`, numbered from one as its manual does. Only those after the name.
pub fn stat_field(pid: u32, number: usize) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name =
        String::from_utf8_lossy(stat.rsplit(|byte| *byte == b')').next()?).into_owned();
    after_name
        .split_whitespace()
        .nth(number - 3)
        .map(str::to_owned)
}

/// The text of `/proc/PID/status`.
pub struct Status(String);

impl Status {
    pub fn of(pid: u32) -> Self {
        Status(
            String::from_utf8_lossy(
                &std::fs::read(format!("/proc/{pid}/status")).unwrap_or_default(),
            )
            .into(),
        )
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
            .map(str::trim)
    }

    /// The real and the effective id of its `Uid` or its `Gid`.
    pub fn ids(&self, name: &str) -> Option<[u32; 2]> {
        let mut ids = self
            .get(name)?
            .split_whitespace()
            .filter_map(|id| id.parse().ok());
        Some([ids.next()?, ids.next()?])
    }
}

pub fn status_field(pid: u32, name: &str) -> Option<String> {
    Status::of(pid).get(name).map(str::to_owned)
}

/// What is at `path` now, without opening it, and a path by which that very thing can be opened.
pub fn locate(path: &Path) -> io::Result<(File, String)> {
    let handle = File::options()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(path)?;
    let own = format!("/proc/self/fd/{}", handle.as_raw_fd());
    Ok((handle, own))
}

/// Opens only a regular file: a pipe would wait, and a device may act.
pub fn open_regular(path: &Path) -> Option<File> {
    let (handle, own) = locate(path).ok()?;
    handle
        .metadata()
        .ok()?
        .is_file()
        .then(|| File::open(own).ok())?
}

pub fn is_in_system_folder(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// Whether a module came with the system.
pub fn is_systems(module: &ledger::Module) -> bool {
    is_in_system_folder(Path::new(OsStr::from_bytes(
        &module.path.iter().collect::<Vec<_>>(),
    )))
}

/// The setting that would make a runtime in the process use `malloc` in place of its pools.
pub fn pool_switch(pid: u32) -> Option<&'static str> {
    let areas = maps::read(pid).ok()?;
    let own = || areas.iter().filter(|area| area.executable).collect();
    let modules = super::emulator::guests_modules(pid, &areas).unwrap_or_else(own);
    let names: Vec<String> = modules.iter().map(|area| area.file_name()).collect();
    let is_python = |name: &String| name.trim_start_matches("lib").starts_with("python3");
    // GLib gave up its slices in 2.76.
    let is_old_glib = |name: &String| {
        name.strip_prefix("libglib-2.0.so.0.")
            .and_then(|rest| rest.split('.').next()?.parse::<u32>().ok())
            .is_some_and(|version| version < 7600)
    };
    let switches = [
        (names.iter().any(is_python), "PYTHONMALLOC=malloc"),
        (names.iter().any(is_old_glib), "G_SLICE=always-malloc"),
    ];
    let is_unset = |switch: &&str| {
        let variables = read_of(pid, "environ").unwrap_or_default();
        !variables
            .split(|byte| *byte == 0)
            .any(|variable| variable.starts_with(switch.as_bytes()))
    };
    switches
        .into_iter()
        .filter(|(is_there, _)| *is_there)
        .map(|(_, switch)| switch)
        .find(is_unset)
}

/// The field of `/proc/PID/stat` that has a letter for the thread's state.
pub const STATE: usize = 3;

/// Whether a thread is gone or a zombie.
pub fn has_ended(thread: u32) -> bool {
    stat_field(thread, STATE).is_none_or(|state| state == "Z" || state == "X")
}

pub fn thread_name(pid: u32, thread: u32) -> Option<String> {
    Some(
        String::from_utf8_lossy(
            std::fs::read(format!("/proc/{pid}/task/{thread}/comm"))
                .ok()?
                .trim_ascii_end(),
        )
        .into(),
    )
}

/// The process that has a thread.
pub fn process_of(thread: u32) -> Option<u32> {
    status_field(thread, "Tgid")?.parse().ok()
}

/// Every process but this one and the copies that a scan is reading.
pub fn process_ids() -> impl Iterator<Item = u32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten();
    let is_copy = |pid: u32| {
        std::fs::read(format!("/proc/{pid}/oom_score_adj")).is_ok_and(|score| score == b"1000\n")
            && status_field(pid, "TracerPid").is_some_and(|tracer| tracer != "0")
    };
    entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(move |pid| *pid != std::process::id() && !is_copy(*pid))
}

/// Whether a process goes by this name: its own, its first argument's or its file's.
pub fn is_named(pid: u32, name: &str) -> bool {
    let matches = |path: &Path| path == Path::new(name) || path.file_name() == Some(name.as_ref());
    thread_name(pid, pid).as_deref() == Some(name)
        || command_line(pid).is_some_and(|command| matches(command[0].as_ref()))
        || executable(pid).read_link().is_ok_and(|path| matches(&path))
}

/// Whether a signal has stopped the process.
pub fn is_stopped(pid: u32) -> bool {
    stat_field(pid, STATE).is_some_and(|state| state == "T")
}

/// Whether the agent is tracking in a process.
pub fn is_tracked(pid: u32) -> bool {
    super::socket::recorder_of(pid).is_some() || owns_ledger(pid)
}

/// A child of a tracked process has the mappings too, but the ledger names its owner.
pub fn owns_ledger(pid: u32) -> bool {
    let owner = || {
        let areas = maps::read(pid)
            .ok()
            .filter(|areas| areas.iter().any(|area| area.is_agent()))?;
        let ledger = areas
            .iter()
            .find(|area| area.is_ledger() && area.offset == 0)?;
        let memory = File::open(format!("/proc/{}/mem", live_thread(pid))).ok()?;
        let bytes = super::exports::read(
            &memory,
            ledger.range.start + std::mem::offset_of!(ledger::Header, pid) as u64,
            4,
        )?;
        Some(u32::from_ne_bytes(bytes.try_into().ok()?))
    };
    owner().is_some_and(|owner| super::namespace::inner_id(&Status::of(pid)) == Some(owner))
}

/// The program and the arguments of a process.
pub fn command_line(pid: u32) -> Option<Vec<String>> {
    let bytes = read_of(pid, "cmdline").ok()?;
    // A server that rewrites its title pads it with NULs, or drops the last one.
    let end = bytes.iter().rposition(|byte| *byte != 0)? + 1;
    Some(
        bytes[..end]
            .split(|byte| *byte == 0)
            .map(|word| String::from_utf8_lossy(word).into_owned())
            .collect(),
    )
}

/// Given the path that the agent saw for the module at `start`, returns a better one and its origin.
pub fn identify_module(
    pid: u32,
    layout: &ledger::Layout,
    record: &ledger::Module,
    libraries: &mut Libraries,
) -> Identified {
    let root = Root::kept(pid);
    let (seen, is_guest): (Vec<u8>, _) = (
        record.path.iter().collect(),
        super::emulator::is_guest(pid, layout),
    );
    let mapped = libraries.file_of(pid, record);
    let path = match mapped
        .as_ref()
        .and_then(|file| file.true_path(&seen, root.as_deref()))
    {
        Some(path) => path,
        None => locate_module(
            pid,
            root.as_deref(),
            &seen,
            record.span.get().start,
            is_guest,
        ),
    };
    // In another root, the same path may be another file or none.
    let theirs = root.and_then(|root| {
        let found = root.find(&path)?;
        (identity(found.handle.metadata()) != identity(path.metadata())).then(|| {
            root.keep(&found.path);
            root.name(&found.path)
        })
    });
    let origin = origin_of(if is_guest {
        Path::new(OsStr::from_bytes(&seen))
    } else {
        &path
    });
    let path = theirs.unwrap_or_else(|| {
        match may_name(pid, &path, record.build_id_len.load(Relaxed) != 0) {
            true => path,
            false => Path::new(UNVERIFIED).join(path.file_name().unwrap_or_default()),
        }
    });
    mapped.inspect(|file| file.keep_as(&path));
    Identified {
        path: path.into_os_string().into_vec(),
        origin,
        pe_image: None,
    }
}

/// Whether a process may have unbury read this file. It writes the path itself, and root can read more
/// than it can. So the file must be one that it has mapped or, once that is unloaded, one that is open to it.
fn may_name(pid: u32, path: &Path, has_build_id: bool) -> bool {
    let (true, Ok(file)) = (nix::unistd::geteuid().is_root(), path.metadata()) else {
        return true;
    };
    let is_mapped = || {
        let is_it = |area: &maps::Area| {
            let name = Path::new(OsStr::from_bytes(
                &[format!("/proc/{pid}/root").as_bytes(), &area.name].concat(),
            ))
            .symlink_metadata();
            area.is_file()
                && name.is_ok_and(|mapped| (mapped.dev(), mapped.ino()) == (file.dev(), file.ino()))
        };
        maps::read(pid).is_ok_and(|areas| areas.iter().any(is_it))
    };
    file.mode() & 0o044 == 0o044
        || match Status::of(pid).ids("Uid") {
            Some([_, user]) => user == 0 || user == file.uid() || is_mapped(),
            // It has ended. A file is used only if it has this id, which takes reading it to know.
            None => has_build_id,
        }
}

/// The module's path, as the process has it.
fn locate_module(
    pid: u32,
    root: Option<&Root>,
    seen: &[u8],
    start: u64,
    is_guest: bool,
) -> PathBuf {
    let seen = Path::new(OsStr::from_bytes(
        seen.strip_suffix(b" (deleted)").unwrap_or(seen),
    ));
    let exists =
        |path: &Path| root.map_or_else(|| path.is_file(), |root| root.find(path).is_some());
    // A relative name is wrong once the program has changed folder, but the kernel knows the file.
    let mapped = || {
        let area = maps::read(pid)
            .ok()?
            .into_iter()
            .find(|area| area.range.contains(&start) && area.is_file())?;
        let shown = Path::new(OsStr::from_bytes(&area.name));
        let inner = root
            .map(|root| root.inner(shown))
            .filter(|path| exists(path));
        // It may have been loaded before the process changed its root.
        inner.or_else(|| shown.is_file().then(|| shown.to_owned()))
    };
    // An emulator looks for a guest's libraries in a folder of their own first.
    if !is_guest && exists(seen) {
        seen.components().collect()
    } else {
        mapped().unwrap_or_else(|| seen.to_owned())
    }
}

/// Whether a file came with the system, or from a package manager.
fn is_installed(path: &Path) -> bool {
    // An environment of conda's or Python's may have any name, and marks its top folder.
    let is_environment = |folder: &Path| {
        ["conda-meta", "pyvenv.cfg"]
            .iter()
            .any(|mark| folder.join(mark).exists())
    };
    let is_inside = |folder: &Path| {
        ["bin", "sbin", "lib", "lib64", "libexec"]
            .iter()
            .any(|part| folder.ends_with(part))
    };
    is_in_system_folder(path)
        || Origin::is_in_a_package(&path.to_string_lossy())
        || path
            .ancestors()
            .filter(|folder| is_inside(folder))
            .filter_map(Path::parent)
            .any(is_environment)
}

fn origin_of(path: &Path) -> Origin {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_library = name.contains(".so");
    if is_library
        && name
            .split(['.', '-'])
            .next()
            .is_some_and(|stem| RUNTIMES.contains(&stem))
    {
        Origin::Runtime
    } else if is_installed(path) {
        Origin::System
    } else {
        Origin::Program
    }
}

/// This machine's name.
pub fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname")
        .map_or("localhost".into(), |name| name.trim().into())
}
