//! The socket on which a recorder listens. Its name is abstract, so it dies with the recorder.

use super::process::{STATE, is_stopped, stat_field};
use super::{relatives, relay, signals};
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
    SocketAddr::from_abstract_name(format!(
        "unbury/{pid}/{}",
        stat_field(pid, START_TIME).ok_or(io::ErrorKind::NotFound)?
    ))
}

/// Anyone can reach or take an abstract name, so each side checks who the other is.
fn peer(connection: &Connection) -> Option<(u32, bool)> {
    let peer = getsockopt(connection, PeerCredentials).ok()?;
    Some((
        peer.pid() as u32,
        peer.uid() == 0 || peer.uid() == geteuid().as_raw(),
    ))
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
        connection
            .set_read_timeout(Some(PATIENCE))
            .and_then(|()| connection.set_write_timeout(Some(PATIENCE)))
            .ok()?;
        peer(&connection)?.1.then_some(connection)
    }
}

/// A killed recorder keeps its socket until the last of its threads has ended, so that is waited for.
fn reach(pid: u32) -> Option<Connection> {
    let (address, start) = (address(pid).ok()?, Instant::now());
    loop {
        let connection = UnixStream::connect_addr(&address).ok()?;
        let state = peer(&connection).and_then(|(recorder, _)| stat_field(recorder, STATE));
        if state.is_none_or(|state| state != "Z") || start.elapsed() > PATIENCE {
            return Some(connection);
        }
        std::thread::sleep(DYING_STEP);
    }
}

/// A connection to the recorder of a process, if there is one. Root may ask anyone's: the answer is
/// read like any foreign file.
pub fn connect(pid: u32) -> Result<Option<Connection>, String> {
    let Some(connection) = reach(pid) else {
        return Ok(None);
    };
    match peer(&connection).is_some_and(|(_, trusted)| trusted) || geteuid().is_root() {
        true => Ok(Some(connection)),
        false => Err(format!(
            "another user's unbury records process {pid}; ask as that user or as root"
        )),
    }
}

/// The id of the process that records this one.
pub fn recorder_of(pid: u32) -> Option<u32> {
    Some(peer(&reach(pid)?)?.0)
}

/// Waits until the recorder of a process begins to answer. `unbury run` stops along with its program, for the
/// sake of job control, and is then woken for this answer alone.
pub fn await_answer(connection: &Connection, pid: u32) -> Result<(), String> {
    let Some((recorder @ 1.., _)) = peer(connection) else {
        return Ok(());
    };
    let mut request = libc::pollfd {
        fd: connection.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    let mut was_stopped_alone = false;
    // SAFETY: the call fills in this one request.
    while unsafe { libc::poll(&mut request, 1, LOOK_MILLISECONDS) } < 1 {
        let has_stopped_child = || {
            let mut children = relatives::parents()
                .into_iter()
                .filter(|(_, parent)| *parent == recorder);
            children.any(|(id, _)| is_stopped(id) && !relay::is_relay(id))
        };
        let is_stopped = is_stopped(recorder);
        let is_woken = is_stopped && has_stopped_child() && signals::wake_to_answer(recorder);
        let is_stopped_alone = is_stopped && !is_woken;
        // Once may be the moment between the program's going on and unbury's.
        if is_stopped_alone && was_stopped_alone {
            return Err(format!(
                "the unbury that records process {pid} is stopped; let it go on with `fg` or `kill -CONT {recorder}`"
            ));
        }
        was_stopped_alone = is_stopped_alone;
    }
    Ok(())
}
