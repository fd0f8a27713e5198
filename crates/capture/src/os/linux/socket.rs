//! The socket on which a recorder listens. Its name is abstract, so it dies with the recorder.

use super::process::stat_field;
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::geteuid;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

/// The field of `/proc/PID/stat` that tells a process from an earlier one with its id.
const START_TIME: usize = 22;
/// How long a recorder lets a client hold it up.
const PATIENCE: Duration = Duration::from_secs(2);

pub type Connection = UnixStream;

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
    Some((peer.pid() as u32, peer.uid() == 0 || peer.uid() == geteuid().as_raw()))
}

impl Listener {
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

/// A connection to the recorder of a process, if there is one. Root may ask anyone's: the answer is
/// read like any foreign file.
pub fn connect(pid: u32) -> Result<Option<Connection>, String> {
    let Ok(connection) = address(pid).and_then(|address| UnixStream::connect_addr(&address)) else {
        return Ok(None);
    };
    match peer(&connection).is_some_and(|(_, trusted)| trusted) || geteuid().is_root() {
        true => Ok(Some(connection)),
        false => Err(format!("another user's unbury records process {pid}; ask as that user or as root")),
    }
}

/// The id of the process that records this one.
pub fn recorder_of(pid: u32) -> Option<u32> {
    Some(peer(&UnixStream::connect_addr(&address(pid).ok()?).ok()?)?.0)
}
