//! Where the log or the XML goes.

use crate::output::{self, Guard, Output};
use crate::status::Failure;
use recording::output::Access;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::PathBuf;

/// Valgrind's port, for an address without one.
const PORT: u16 = 1500;

pub enum Sink {
    Stdout,
    Stderr,
    Descriptor(u32),
    Socket(String),
    /// The parts of a file's name, between which the process's id goes.
    File(String, Vec<String>),
}

/// A sink that is ready for a report.
pub enum Reserved {
    Stream(Box<dyn Write>),
    File(Output),
}

impl Reserved {
    pub fn write(
        self,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Failure> {
        match self {
            Reserved::File(file) => file.write(content).map(drop),
            Reserved::Stream(stream) => {
                output::buffered(stream, |out| content(out)).map_err(|error| {
                    Failure::new(format!(
                        "cannot write the report: {}",
                        capture::cause(&error)
                    ))
                })
            }
        }
    }
}

/// Splits a name at each `%p`, and fills in `%q{VARIABLE}`, `%n` and `%%`.
fn parts(mut template: &str) -> Result<Vec<String>, String> {
    let (mut parts, mut part) = (Vec::new(), String::new());
    while let Some((before, after)) = template.split_once('%') {
        part += before;
        let (code, rest) = after.split_at_checked(1).unwrap_or_default();
        template = rest;
        match (
            code,
            rest.strip_prefix('{').and_then(|rest| rest.split_once('}')),
        ) {
            ("%", _) => part.push('%'),
            ("n", _) => part.push('1'),
            ("p", _) => parts.push(std::mem::take(&mut part)),
            ("q", Some((name, rest))) => {
                part += &std::env::var(name).map_err(|_| format!("set the variable {name}"))?;
                template = rest;
            }
            _ => return Err("after % write p, n, q{VARIABLE} or another %".into()),
        }
    }
    parts.push(part + template);
    Ok(parts)
}

impl Sink {
    /// From a flag such as `log-file` or `xml-fd`.
    pub fn new(flag: &str, value: &str) -> Result<Self, String> {
        match (flag.rsplit('-').next(), value) {
            (_, "") => Err("give a value after =".into()),
            (Some("fd"), "1") => Ok(Sink::Stdout),
            (Some("fd"), "2") => Ok(Sink::Stderr),
            (Some("fd"), _) => value
                .parse()
                .map(Sink::Descriptor)
                .map_err(|_| "give a descriptor's number".into()),
            (Some("socket"), _) if value.contains(':') => Ok(Sink::Socket(value.into())),
            (Some("socket"), _) => Ok(Sink::Socket(format!("{value}:{PORT}"))),
            _ => Ok(Sink::File(format!("--{flag}"), parts(value)?)),
        }
    }

    /// Whether each process has a file of its own.
    pub fn is_per_process(&self) -> bool {
        matches!(self, Sink::File(_, parts) if parts.len() > 1)
    }

    /// Finds out whether the report on a process can be written. A file stays as it is until then.
    pub fn reserve(&self, pid: &str, guard: &mut Guard) -> Result<Reserved, Failure> {
        let failure = |what: String, error: io::Error| {
            Failure::new(format!("cannot {what}: {}", capture::cause(&error)))
        };
        let stream: Box<dyn Write> = match self {
            Sink::Stdout => {
                // Two sinks may share it. unbury's own stdout is closed once the program has started.
                let copy =
                    Guard::default().reserve(output::STDOUT.as_ref(), "--log-fd", Access::Usual);
                return copy.map(Reserved::File);
            }
            Sink::Stderr => Box::new(io::stderr()),
            Sink::Descriptor(number) => Box::new(
                (std::fs::File::options()
                    .append(true)
                    .open(format!("/dev/fd/{number}")))
                .map_err(|error| {
                    failure(
                        format!("write to descriptor {number}, which must be an open file or pipe"),
                        error,
                    )
                })?,
            ),
            Sink::Socket(address) => Box::new(
                TcpStream::connect(address)
                    .map_err(|error| failure(format!("reach a listener at {address}"), error))?,
            ),
            Sink::File(flag, parts) => {
                return guard
                    .reserve(&PathBuf::from(parts.join(pid)), flag, Access::Usual)
                    .map(Reserved::File);
            }
        };
        Ok(Reserved::Stream(stream))
    }
}
