//! The recorder's contract with an operating system.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as platform;

use crate::recorder::Mappings;
use crate::scan::Blocks;
use crate::{Agents, Platform};
use recording::{BlindSpot, Limit, Origin, PeImage, Process, Recording, Update};
use std::path::{Path, PathBuf};
use std::task::Poll;

// Starting a program: the agent made loadable, and a child that gets the terminal and the signals.
// `end_like` ends unbury as the child ended.
pub use platform::child::{Agent, Child, end_like};

// Following: a `Follower` prepares for the program that an `exec` will run, and for a child. Each
// reads the agent's request from the mailbox. `is_daemon` says whether a child is meant to go on.
// `SETTLING_MILLISECONDS` is how long a new process usually takes to become the program that it stays.
// `uncaught_signals` are those that a program's agent must leave alone.
pub use platform::follow::{
    Follower, SETTLING_MILLISECONDS, asking_child, first_command_line, is_daemon, uncaught_signals,
};

// Shared memory with a ledger in it, and the agent's clock. `wake` ends an agent's wait for a word.
pub use platform::shared::{SharedLedger, now, wake};

// Waiting for agents: while a ledger has a `Doorbell`, its `rings` end a `sleep`.
pub use platform::doorbell::{Doorbell, rings, sleep};

// Attaching: `inject` starts the agent in a running process and `eject` stops it. `adopt` takes over
// a ledger that an agent made for itself. A `Foreign`
// process says when it has ended. Ctrl-C then only sets a flag, and `leave_terminal` turns unbury
// into a background process, which `in_background` starts. `prepare_terminal` lets it show colours.
pub use platform::foreign::Foreign;
pub use platform::inject::{adopt, check_attachable, eject, inject, is_ready};
pub use platform::terminal::{
    catch_interrupts, in_background, interrupted, leave_terminal, prepare_terminal,
};

// An `Orphan` is the ledger of a process whose recorder was killed, which another can `adopt`.
pub use platform::orphan::Orphan;

/// Tracking every later start of a program, which Windows calls an image and Linux a service.
pub mod enabling {
    pub use super::platform::enabling::{
        disable, enable, enabled, image_name, is_enabled, recordings_folder,
    };
}

// The system's counters: a `Census` lists the processes, and gives the five of each.
pub use platform::census::Census;

// Facts about running processes.
pub use platform::limits::{out_of_memory_kills, private_bytes};
pub use platform::process::{
    command_line, host_name, identify_module, is_named, is_stopped, is_systems, is_tracked,
    pool_switch, process_ids, process_of,
};

// What a process reads and writes, which tells a job from a server.
pub use platform::traffic::{busy_time, bytes_written, has_a_socket, read_positions};

// Limits: `memory_limit` is the one that a process meets first, and `group_limit` that of the control group
// which `group_of` names. `size_limits` are those on its address space and its data.
pub use platform::limits::{group_limit, group_of, limit as memory_limit, size_limits};

// `Libraries` has the files that a process has mapped as code, and `kept_files` opens those that are gone from their paths.
pub use platform::libraries::{Libraries, kept_files};

// Relatives: each process with its parent, whether two run the same file, and whether one is a new child
// that its agent will tell of.
pub use platform::relatives::{is_being_followed, parents, run_one_program};

// `Overhead` measures what the agent adds to a process's counters.
pub use platform::overhead::Overhead;

// Containers: the name of a thread that an agent knows by an id of its own, and a path that opens a file
// which a recording names in a process's own root.
pub use platform::container::{agents_thread_name, reach};

// A private channel to the recorder of a process. `await_answer` fails if that is stopped and cannot be woken.
pub use platform::socket::{Connection, Listener, await_answer, connect, recorder_of};

// Scanning: `Stopped` holds every thread still, and `Frozen` turns that into a `scan::Memory`, with
// a `Copier` as a copy so that the threads can go on. They may exist only inside `as_tracer`, which
// lets the threads go whatever happens. `roots` finds what to start from.
pub use platform::freeze::{Copier, Frozen};
pub use platform::memory::{ProcessMemory, large_table};
pub use platform::roots::roots;
pub use platform::stop::Stopped;
pub use platform::trace::as_tracer;

// An executable's own functions.
pub use platform::symbols::each_function;
// Whether a file's owner is this user or the system's administrator.
pub use platform::owner::is_own_file;

// The parts of messages that differ between systems.
pub use platform::words;

// What `unbury doctor` says.
pub use platform::doctor::{check_process, check_program, check_system};

/// Something that unbury needs, and whether it has it.
pub struct Check {
    /// What it is about, in a word.
    pub subject: &'static str,
    /// What works, or else the cause and the fix.
    pub result: Result<String, String>,
}

impl Check {
    /// A check with this result.
    pub fn new(subject: &'static str, result: Result<impl Into<String>, String>) -> Self {
        Check {
            subject,
            result: result.map(Into::into),
        }
    }
}

/// A program file, and what it means for watching it. A platform provides `find`, which searches
/// for it as a shell would, and `with_arguments`, which sees through an emulator.
#[derive(Clone, Default)]
pub struct Program {
    pub path: PathBuf,
    /// The file that really runs, which for a script is its interpreter.
    pub binary: PathBuf,
    /// Which agent it needs. `None` is the one for unbury's own kind.
    pub platform: Option<Platform>,
    /// Set if an emulator runs it: the word of the command line that names it. `path` may be the emulator's.
    pub guest: Option<String>,
    /// Why it must run without the agent.
    pub obstacle: Option<BlindSpot>,
    /// Whether it is a command interpreter, or a script for one.
    pub is_shell: bool,
    /// Whether it came with the system.
    pub is_systems: bool,
}

impl Program {
    /// Makes it an obstacle if its agent is not among these. Then its platform is `None`.
    pub fn served_by(mut self, agents: Agents) -> Self {
        if let Err(why) = agents.library(self.platform) {
            let message = format!("{} cannot be watched: {why}.", self.name());
            self.obstacle
                .get_or_insert(BlindSpot::severe("agent_lacking", message));
            self.platform = None;
        }
        self
    }

    pub fn name(&self) -> String {
        let path = self.guest.as_ref().map_or(self.path.as_path(), Path::new);
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// A process's command line without an emulator's part of it.
    pub fn own_words(&self, mut command: Vec<String>) -> Vec<String> {
        let start = command
            .iter()
            .position(|word| Some(word) == self.guest.as_ref());
        command.split_off(start.unwrap_or(0))
    }

    /// Its command line, for when the real one cannot be read.
    pub fn command(&self) -> Vec<String> {
        vec![
            self.guest
                .clone()
                .unwrap_or_else(|| self.path.to_string_lossy().into_owned()),
        ]
    }
}

/// A process in a [`Census`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Listed {
    pub pid: u32,
    /// Tells it from an earlier one with its id.
    pub started: u64,
    pub name: String,
}

impl Listed {
    pub fn is(&self, other: &Listed) -> bool {
        (self.pid, self.started) == (other.pid, other.started)
    }
}

/// A function in an executable's file.
pub struct Defined<'a> {
    pub name: &'a str,
    pub address: u64,
    pub len: u64,
    pub is_global: bool,
}

/// Tells a library's file from every other: its device, its number there, and when it was written.
pub type Build = (u64, u64, i64, i64);

/// A library in a process.
#[derive(Clone)]
pub struct Library {
    pub span: std::ops::Range<u64>,
    /// What was added to the addresses in its file.
    pub bias: u64,
    pub build: Build,
    /// It opens the file until the process's libraries are next listed.
    pub path: PathBuf,
    /// Whether it is a second copy of the C library, in another namespace.
    pub is_c_library: bool,
}

/// The agent's part of a process's counters, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Own {
    pub private: u64,
    pub addresses: u64,
    pub resident: u64,
}

/// A child of a watched process.
pub struct Spawned {
    pub pid: u32,
    pub program: Program,
    pub shared: SharedLedger,
    pub process: Foreign,
}

/// What a platform makes of a module's record in the ledger.
pub struct Identified {
    pub path: Vec<u8>,
    pub origin: Origin,
    pub pe_image: Option<PeImage>,
}

/// Pointers that the program has given to the kernel.
#[allow(dead_code, reason = "only some platforms note any")]
pub struct Hold {
    /// The thread with whose end the kernel forgets them, as the agent knows it.
    pub thread: Option<u32>,
    pub pointers: [u64; 3],
}

/// What the recorder knows that helps to find the roots.
#[allow(dead_code, reason = "each platform reads the parts that it needs")]
pub struct Knowledge<'a> {
    pub recording: &'a Recording,
    pub process: &'a Process,
    pub heaps: &'a [ledger::Heap],
    pub layout: &'a ledger::Layout,
    pub mappings: &'a Mappings,
    pub blocks: &'a Blocks,
    /// Whether the allocator's library is nothing else, so that its globals are not roots.
    pub dedicated_allocator: bool,
    /// If false, the allocator's memory may hold unknown blocks, so it must be a root.
    pub all_blocks_known: bool,
    /// The old address of each block that a thread is resizing, and that is therefore in no table.
    pub moving: &'a [u64],
    /// The pointers that the agent saw go to the kernel.
    pub holds: &'a [Hold],
    /// The keys of the threads that must yet be joined, unless some may have been made unseen.
    pub joinable: Option<&'a [u64]>,
}

/// Why a program did not start.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    /// There is no such program.
    #[error("{0}")]
    NotFound(String),
    /// There is, but the system will not run it.
    #[error("{0}")]
    CannotExecute(String),
    /// It is of a kind that unbury cannot watch.
    #[error("{0}")]
    Refused(String),
    /// unbury could not get ready.
    #[error("cannot prepare to watch the program: {}", cause_and_remedy(.0))]
    Setup(std::io::Error),
}

fn cause_and_remedy(error: &std::io::Error) -> String {
    match platform::limits::remedy(error) {
        Some(remedy) => format!("{}; {remedy}", cause(error)),
        None => error.to_string(),
    }
}

/// Reads the limit that a growing process will meet first: the one on memory, or the end of its addresses.
#[derive(Default)]
#[allow(dead_code, reason = "only some platforms count addresses")]
pub struct Gauge {
    /// How far a count of free addresses has come, and what it has found.
    address: u64,
    free: u64,
}

impl Gauge {
    /// Counting the addresses of a fragmented process takes several calls, and only the last has news.
    /// The agent's `own` bytes count as room, since the program would have them without it.
    pub fn read(&mut self, pid: u32, own: u64) -> Option<Update> {
        let Poll::Ready(addresses) = platform::limits::address_limit(pid, self) else {
            return None;
        };
        let with_own = |limit: Limit| Limit {
            available: limit.available.saturating_add(own),
            ..limit
        };
        let memory = platform::limits::limit(pid).map(with_own);
        let nearer = addresses
            .filter(|addresses| memory.is_none_or(|memory| addresses.available < memory.available));
        nearer
            .map(Update::AddressLimit)
            .or(memory.map(Update::Limit))
    }
}

/// An error's cause as part of a sentence, without the system's number for it.
pub fn cause(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error")
        .next()
        .unwrap_or_default()
        .trim_end()
        .trim_end_matches('.')
        .to_lowercase()
}
