//! How one unbury asks another, which is recording a process, for a snapshot or to let go.
//!
//! A request is one byte. The answer is a zero and a recording, or a one and an error's text.

use crate::os;
use recording::Recording;
use std::io::{self, BufReader, BufWriter, Read, Write};

const MAX_ERROR: u64 = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    Snapshot = b's' as isize,
    /// A snapshot after a scan.
    Scan = b'r' as isize,
    Detach = b'd' as isize,
}

pub struct Server(os::Listener);

pub struct Client(os::Connection);

impl Server {
    /// Fails if another unbury is recording the process.
    pub fn claim(pid: u32) -> io::Result<Self> {
        os::Listener::claim(pid).map(Server)
    }

    /// A request, if one is waiting.
    pub fn accept(&mut self) -> Option<(Command, Client)> {
        let (mut connection, mut byte) = (self.0.accept()?, [0]);
        connection.read_exact(&mut byte).ok()?;
        let command = [Command::Snapshot, Command::Scan, Command::Detach]
            .into_iter()
            .find(|command| *command as u8 == byte[0])?;
        Some((command, Client(connection)))
    }
}

impl Client {
    /// A client that has gone away needs no answer, so errors are dropped.
    pub fn reply(self, answer: Result<Option<Recording>, String>) {
        let mut out = BufWriter::new(self.0);
        let _ = out.write_all(&[answer.is_err().into()]).and_then(|()| match answer {
            Ok(recording) => {
                recording.map_or(Ok(()), |recording| recording::file::write(&recording, &mut out))
            }
            Err(why) => out.write_all(why.as_bytes()),
        });
    }
}

/// The rest of the answer, or `None` if nothing is recording the process.
fn ask(pid: u32, command: Command) -> Result<Option<impl Read>, String> {
    let Some(mut connection) = os::connect(pid)? else { return Ok(None) };
    let mut status = [0];
    connection.write_all(&[command as u8]).and_then(|()| connection.read_exact(&mut status)).map_err(|_| {
        format!("the unbury that records process {pid} did not answer; if it is another user's, ask as that user or as root")
    })?;
    match status {
        [0] => Ok(Some(BufReader::new(connection))),
        _ => Err(io::read_to_string(connection.take(MAX_ERROR)).unwrap_or_default()),
    }
}

/// The recording of a tracked process so far, after a scan if `scan` is set. `None` if nothing is
/// recording it.
pub fn snapshot(pid: u32, scan: bool) -> Result<Option<Recording>, String> {
    let read = |answer| {
        recording::file::read(answer)
            .map_err(|error| format!("the recorder of process {pid} sent a bad answer: {error}"))
    };
    ask(pid, if scan { Command::Scan } else { Command::Snapshot })?.map(read).transpose()
}

/// Stops tracking a process, even if its recorder has died. False if it was not tracked.
pub fn detach(pid: u32) -> Result<bool, String> {
    match ask(pid, Command::Detach)? {
        Some(_) => Ok(true),
        None if os::is_tracked(pid) => os::check_attachable(pid).and_then(|_| os::eject(pid)).map(|()| true),
        None => Ok(false),
    }
}
