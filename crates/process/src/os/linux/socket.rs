//! The socket on which a recorder listens. Its name is abstract, so it dies with the recorder.

use super::process::{STATE, is_stopped, stat_field};
use super::{relatives, relay, signals};
use crate::error::ChannelError;
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::geteuid;
use std::io;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};

/// The field of `/proc/PID/stat` that tells a process from an earlier one with its id.
const START_TIME: usize = 22;
/// How often a client that waits looks whether the recorder is stopped.
const LOOK_MILLISECONDS: libc::c_int = 100;
/// How often it looks whether a killed one is gone.
const DYING_STEP: Duration = Duration::from_millis(20);
/// How long a recorder lets a client hold it up, and a client a recorder that is dying.
const PATIENCE: Duration = Duration::from_secs(2);

/// One command's channel to a recorder.
pub type Connection = UnixStream;

/// The end of the channel at which a recorder takes requests.
pub struct Listener(UnixListener);

fn address(pid: u32) -> io::Result<SocketAddr> {
    let started = stat_field(pid, START_TIME).ok_or(io::ErrorKind::NotFound)?;
    SocketAddr::from_abstract_name(format!("unbury/{pid}/{started}"))
}

/// The other end of a connection.
struct Peer {
    /// Its id, or zero if it is in a namespace that this process cannot see into.
    pid: u32,
    /// Whether it is this user or root.
    is_trusted: bool,
}

/// Anyone can reach or take an abstract name, so each side checks who the other is.
fn peer(connection: &Connection) -> Option<Peer> {
    let credentials = getsockopt(connection, PeerCredentials).ok()?;
    Some(Peer {
        pid: credentials.pid() as u32,
        is_trusted: credentials.uid() == 0 || credentials.uid() == geteuid().as_raw(),
    })
}

impl Listener {
    /// Listens as the recorder of process `pid`. It fails if that has one.
    pub fn claim(pid: u32) -> io::Result<Self> {
        let listener = UnixListener::bind_addr(&address(pid)?)?;
        listener.set_nonblocking(true)?;
        Ok(Listener(listener))
    }

    /// A waiting client that is this user or root.
    pub fn accept(&self) -> Option<Connection> {
        let (connection, _) = self.0.accept().ok()?;
        connection.set_read_timeout(Some(PATIENCE)).ok()?;
        connection.set_write_timeout(Some(PATIENCE)).ok()?;
        peer(&connection)?.is_trusted.then_some(connection)
    }
}

/// A killed recorder keeps its socket until the last of its threads has ended, so that is waited
/// for.
fn reach(pid: u32) -> Option<Connection> {
    let address = address(pid).ok()?;
    let start = Instant::now();
    loop {
        let connection = UnixStream::connect_addr(&address).ok()?;
        let state = peer(&connection).and_then(|recorder| stat_field(recorder.pid, STATE));
        let is_dying = state.as_deref() == Some("Z");
        if !is_dying || start.elapsed() > PATIENCE {
            return Some(connection);
        }
        std::thread::sleep(DYING_STEP);
    }
}

/// A connection to the recorder of a process, if there is one. Root may ask anyone's: the answer is
/// read like any foreign file.
pub fn connect(pid: u32) -> Result<Option<Connection>, ChannelError> {
    let Some(connection) = reach(pid) else {
        return Ok(None);
    };
    let is_trusted = peer(&connection).is_some_and(|recorder| recorder.is_trusted);
    if !is_trusted && !geteuid().is_root() {
        let superuser = "root";
        return Err(ChannelError::AnotherUsers { pid, superuser });
    }
    Ok(Some(connection))
}

/// The id of the process that records this one.
pub fn recorder_of(pid: u32) -> Option<u32> {
    Some(peer(&reach(pid)?)?.pid)
}

/// Whether a recorder's own program is stopped.
fn has_stopped_child(recorder: u32) -> bool {
    relatives::parents()
        .into_iter()
        .any(|(child, parent)| parent == recorder && is_stopped(child) && !relay::is_relay(child))
}

/// Waits a little for something to read, and says whether it came.
fn becomes_readable(connection: &Connection) -> bool {
    let mut request = libc::pollfd {
        fd: connection.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: the call fills in this one request.
    unsafe { libc::poll(&mut request, 1, LOOK_MILLISECONDS) > 0 }
}

/// Waits until the recorder of a process begins to answer. `unbury run` stops along with its
/// program, for the sake of job control, and is then woken for this answer alone.
pub fn await_answer(connection: &Connection, pid: u32) -> Result<(), ChannelError> {
    let recorder = match peer(connection) {
        Some(recorder) if recorder.pid != 0 => recorder.pid,
        _ => return Ok(()),
    };
    let mut was_stopped_alone = false;
    while !becomes_readable(connection) {
        let is_stopped = is_stopped(recorder);
        let is_woken =
            is_stopped && has_stopped_child(recorder) && signals::wake_to_answer(recorder);
        let is_stopped_alone = is_stopped && !is_woken;
        // Once may be the moment between the program's going on and unbury's.
        if is_stopped_alone && was_stopped_alone {
            return Err(ChannelError::Stopped { pid, recorder });
        }
        was_stopped_alone = is_stopped_alone;
    }
    Ok(())
}
