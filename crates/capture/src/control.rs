//! How one unbury asks another, which is recording a process, for a snapshot or to let go.
//!
//! A request is one byte, and for a rate eight more. The answer is a zero and what was asked for, or a
//! one and an error's text.

use process::Rate;
use recording::Recording;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

/// The longest error or path in an answer.
const MAX_TEXT: u64 = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    Snapshot,
    /// A snapshot after a scan.
    Scan,
    Detach,
    /// The path of the recording's file.
    File,
    Rate(Rate),
}

impl Command {
    fn bytes(self) -> Vec<u8> {
        match self {
            Command::Snapshot => vec![b's'],
            Command::Scan => vec![b'r'],
            Command::Detach => vec![b'd'],
            Command::File => vec![b'f'],
            Command::Rate(rate) => [b"i".as_slice(), &rate.code().to_le_bytes()].concat(),
        }
    }
}

pub struct Server(process::Listener);

pub struct Client(process::Connection);

impl Server {
    /// Fails if another unbury is recording the process.
    pub fn claim(pid: u32) -> io::Result<Self> {
        process::Listener::claim(pid).map(Server)
    }

    /// A request, if one is waiting.
    pub fn accept(&mut self) -> Option<(Command, Client)> {
        let (mut connection, mut byte) = (self.0.accept()?, [0]);
        connection.read_exact(&mut byte).ok()?;
        let mut code = [0; 8];
        if byte == *b"i" {
            connection.read_exact(&mut code).ok()?;
        }
        let known = [
            Command::Snapshot,
            Command::Scan,
            Command::Detach,
            Command::File,
            Command::Rate(Rate::from_code(u64::from_le_bytes(code))),
        ];
        let command = known
            .into_iter()
            .find(|command| command.bytes()[0] == byte[0])?;
        Some((command, Client(connection)))
    }
}

impl Client {
    /// Answers [`Command::File`].
    pub fn name_file(mut self, path: Option<PathBuf>) {
        let _ = write!(self.0, "\0{}", path.unwrap_or_default().display());
    }

    /// A client that has gone away needs no answer, so errors are dropped.
    pub fn reply(self, answer: Result<Option<Recording>, String>) {
        let mut out = BufWriter::new(self.0);
        let _ = out
            .write_all(&[answer.is_err().into()])
            .and_then(|()| match answer {
                Ok(recording) => recording.map_or(Ok(()), |recording| {
                    recording::file::write(&recording, &mut out)
                }),
                Err(why) => out.write_all(why.as_bytes()),
            });
    }
}

/// The rest of the answer, or `None` if nothing is recording the process.
fn ask(pid: u32, command: Command) -> Result<Option<impl Read>, String> {
    let Some(mut connection) = process::connect(pid)? else {
        return Ok(None);
    };
    let mut status = [0];
    let is_sent = connection.write_all(&command.bytes()).is_ok();
    if is_sent {
        process::await_answer(&connection, pid)?;
    }
    if !is_sent || connection.read_exact(&mut status).is_err() {
        // The recording may have ended while this waited its turn.
        return match process::recorder_of(pid) {
            None => Ok(None),
            Some(_) => Err(format!(
                "the unbury that records process {pid} did not answer; if it is another user's, ask as that user or as root"
            )),
        };
    }
    match status {
        [0] => Ok(Some(BufReader::new(connection))),
        _ => Err(io::read_to_string(connection.take(MAX_TEXT)).unwrap_or_default()),
    }
}

/// The recording of a tracked process so far, after a scan if `scan` is set. `None` if nothing is
/// recording it.
pub fn snapshot(pid: u32, scan: bool) -> Result<Option<Recording>, String> {
    let read = |answer| {
        recording::file::read(answer)
            .map_err(|error| format!("the recorder of process {pid} sent a bad answer: {error}"))
    };
    ask(
        pid,
        if scan {
            Command::Scan
        } else {
            Command::Snapshot
        },
    )?
    .map(read)
    .transpose()
}

/// Waits for as long as the recorder of a process is stopped. Says whether it was.
pub fn await_recorder(pid: u32) -> bool {
    const STEP: Duration = Duration::from_millis(100);
    let Some(recorder) =
        process::recorder_of(pid).filter(|recorder| process::is_stopped(*recorder))
    else {
        return false;
    };
    while process::is_stopped(recorder) {
        std::thread::sleep(STEP);
    }
    true
}

/// The absolute path of the file that a process is being recorded to, for a message.
pub fn file_of(pid: u32) -> Option<PathBuf> {
    let path = io::read_to_string(ask(pid, Command::File).ok()??.take(MAX_TEXT)).ok()?;
    (!path.is_empty()).then(|| path.into())
}

/// Changes how many of a sampled process's allocations are tracked. False if nothing is recording it.
pub fn set_rate(pid: u32, rate: Rate) -> Result<bool, String> {
    Ok(ask(pid, Command::Rate(rate))?.is_some())
}

/// Stops tracking a process, even if its recorder has died. False if it was not tracked.
pub fn detach(pid: u32) -> Result<bool, String> {
    match ask(pid, Command::Detach)? {
        Some(_) => Ok(true),
        None if process::is_tracked(pid) => process::check_attachable(pid)
            .and_then(|_| process::eject(pid))
            .map(|()| true),
        None => Ok(false),
    }
}
