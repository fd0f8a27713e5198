//! The contract with an operating system: each platform provides all that is named here.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as platform;

mod gauge;
mod launch;

use crate::program::Program;

pub use gauge::Gauge;
pub use launch::LaunchError;

// Starting a program: the agent made loadable, and a child that gets the terminal and the signals.
// `end_like` ends unbury as the child ended.
pub use platform::child::{Agent, Child, end_like};

// Following: a `Follower` prepares for the program that an `exec` will run, and for a child. Each
// reads the agent's request from the mailbox. `is_daemon` says whether a child is meant to go on.
// `SETTLING_MILLISECONDS` is how long a new process usually takes to become the program that it
// stays. `uncaught_signals` are those that a program's agent must leave alone.
pub use platform::follow::{
    Follower, SETTLING_MILLISECONDS, asking_child, first_command_line, is_daemon, uncaught_signals,
};

// Shared memory with a ledger in it, and the agent's clock. `wake` ends an agent's wait for a word.
pub use platform::shared::{SharedLedger, now, wake};

// Waiting for agents: while a ledger has a `Doorbell`, its `rings` end a `sleep`.
pub use platform::doorbell::{Doorbell, rings, sleep};

// Attaching: `inject` starts the agent in a running process and `eject` stops it. `adopt` takes
// over a ledger that an agent made for itself. A `Foreign` process says when it has ended. Ctrl-C
// then only sets a flag, and `leave_terminal` turns unbury into a background process, which
// `in_background` starts. `prepare_terminal` lets it show colours.
pub use platform::foreign::Foreign;
pub use platform::inject::{adopt, check_attachable, eject, inject, is_ready};
pub use platform::terminal::{
    catch_interrupts, in_background, interrupted, leave_terminal, prepare_terminal,
};

// An `Orphan` is the ledger of a process whose recorder was killed, which another can `adopt`.
pub use platform::orphan::Orphan;

/// Tracking every later start of a program, which Windows calls an image and Linux a service.
pub mod enabling {
    pub use crate::os::platform::enabling::{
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

// Limits: `memory_limit` is the one that a process meets first, and `group_limit` that of the
// control group which `group_of` names. `size_limits` are those on its address space and its data.
pub use platform::limits::{group_limit, group_of, limit as memory_limit, size_limits};

// `Libraries` has the files that a process has mapped as code, and `kept_files` opens those that
// are gone from their paths.
pub use platform::libraries::{Libraries, kept_files};

// Relatives: each process with its parent, whether two run the same file, and whether one is a new
// child that its agent will tell of.
pub use platform::relatives::{is_being_followed, parents, run_one_program};

// `Overhead` measures what the agent adds to a process's counters.
pub use platform::overhead::Overhead;

// Containers: the name of a thread that an agent knows by an id of its own, and a path that opens a
// file which a recording names in a process's own root.
pub use platform::container::{agents_thread_name, reach};

// A private channel to the recorder of a process. `await_answer` fails if that is stopped and
// cannot be woken.
pub use platform::socket::{Connection, Listener, await_answer, connect, recorder_of};

// Scanning: `Stopped` holds every thread still, and `Frozen` turns that into a `scan::Target`, with
// a `Copier` as a copy so that the threads can go on. They may exist only inside `as_tracer`, which
// lets the threads go whatever happens. `roots` finds what to start from.
pub use platform::freeze::{Copier, Frozen};
pub use platform::memory::ProcessMemory;
pub(crate) use platform::memory::large_table;
pub use platform::roots::roots;
pub use platform::stop::Stopped;
pub use platform::trace::{TracerError, as_tracer};

// An executable's own functions.
pub use platform::symbols::each_function;
// Whether a file's owner is this user or the system's administrator.
pub use platform::owner::is_own_file;

// The parts of messages that differ between systems.
pub use platform::words;

// What `unbury doctor` says.
pub use platform::doctor::{check_process, check_program, check_system};

/// A child of a watched process.
pub struct Spawned {
    /// Its id.
    pub pid: u32,
    /// What it runs.
    pub program: Program,
    /// Its own ledger.
    pub shared: SharedLedger,
    /// It says when the child has ended.
    pub process: Foreign,
}
