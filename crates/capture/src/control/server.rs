//! The recorder's side. A client that has gone away needs no answer, so errors are dropped.

use super::{Command, DECLINED, DONE};
use recording::Recording;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

/// Where the recorder of one process takes commands.
pub struct Server(process::Listener);

/// Another unbury, which is waiting for its answer.
pub struct Client(process::Connection);

impl Server {
    /// Fails if another unbury is recording the process.
    pub fn claim(pid: u32) -> io::Result<Self> {
        process::Listener::claim(pid).map(Server)
    }

    /// A request, if one is waiting.
    pub fn accept(&mut self) -> Option<(Command, Client)> {
        let mut connection = self.0.accept()?;
        let command = Command::read(&mut connection)?;
        Some((command, Client(connection)))
    }
}

impl Client {
    /// Answers [`Command::File`].
    pub fn send_path(self, path: Option<PathBuf>) {
        self.send_text(DONE, path.unwrap_or_default().display());
    }

    /// Answers a command that asks for nothing back.
    pub fn send_outcome(self, outcome: Result<(), impl Display>) {
        match outcome {
            Ok(()) => self.send_text(DONE, ""),
            Err(why) => self.send_text(DECLINED, why),
        }
    }

    /// Answers [`Command::Snapshot`] and [`Command::Scan`].
    pub fn send_recording(self, recording: &Recording) {
        let mut out = BufWriter::new(self.0);
        if out.write_all(&[DONE]).is_ok() {
            let _ = recording::file::write(recording, &mut out);
        }
    }

    fn send_text(mut self, status: u8, text: impl Display) {
        let answer = [[status].as_slice(), text.to_string().as_bytes()].concat();
        let _ = self.0.write_all(&answer);
    }
}
