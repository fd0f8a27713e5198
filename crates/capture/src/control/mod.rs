//! How one unbury asks another, which is recording a process, for a snapshot or to let go.
//!
//! A request is one byte, and for a rate eight more. The answer is [`DONE`] and what was asked for,
//! or [`DECLINED`] and an error's text. `server` is the recorder's side, and `asking` the other.

mod asking;
mod server;

pub use asking::{ControlError, await_recorder, detach, file_of, set_rate, snapshot};
pub use server::{Client, Server};

use process::Rate;
use std::io::Read;

/// The first byte of an answer.
const DONE: u8 = 0;
const DECLINED: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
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

    /// `None` for a request that is cut short or unknown.
    fn read(from: &mut impl Read) -> Option<Self> {
        let mut letter = [0];
        from.read_exact(&mut letter).ok()?;
        match letter[0] {
            b's' => Some(Command::Snapshot),
            b'r' => Some(Command::Scan),
            b'd' => Some(Command::Detach),
            b'f' => Some(Command::File),
            b'i' => {
                let mut code = [0; size_of::<u64>()];
                from.read_exact(&mut code).ok()?;
                Some(Command::Rate(Rate::from_code(u64::from_le_bytes(code))))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_read_as_it_was_written() {
        for command in [
            Command::Snapshot,
            Command::Scan,
            Command::Detach,
            Command::File,
            Command::Rate(Rate::Exact),
            Command::Rate(Rate::Adaptive),
            Command::Rate(Rate::Every(4096)),
        ] {
            assert_eq!(Command::read(&mut &command.bytes()[..]), Some(command));
        }
    }

    #[test]
    fn a_short_or_unknown_request_is_no_command() {
        for mut bytes in [&b""[..], b"x", b"i1234567"] {
            assert_eq!(Command::read(&mut bytes), None);
        }
    }
}
