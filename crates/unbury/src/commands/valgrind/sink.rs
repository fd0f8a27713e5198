//! Where the log or the XML goes.

use super::bad_option::BadOption;
use crate::status::Failure;
use crate::terminal;
use engine::output::{Access, Guard, Output, STDOUT};
use std::fs::File;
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
    File {
        flag: String,
        /// The parts of its name, between which the process's id goes.
        parts: Vec<String>,
    },
}

/// A sink that is ready for a report.
pub enum Reserved {
    Stream(Box<dyn Write>),
    File(Output),
}

fn cannot(what: &str, error: &io::Error) -> Failure {
    Failure::new(format!("cannot {what}: {}", engine::cause(error)))
}

impl Reserved {
    pub fn write(
        self,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Failure> {
        match self {
            Reserved::File(file) => {
                file.write(content)?;
                Ok(())
            }
            Reserved::Stream(stream) => terminal::buffered(stream, content)
                .map_err(|error| cannot("write the report", &error)),
        }
    }
}

/// Splits a name at each `%p`, and fills in `%q{VARIABLE}`, `%n` and `%%`.
fn parts(mut template: &str) -> Result<Vec<String>, BadOption> {
    let mut parts = Vec::new();
    let mut part = String::new();
    while let Some((before, after)) = template.split_once('%') {
        part += before;
        let mut characters = after.chars();
        let code = characters.next();
        template = characters.as_str();
        match code {
            Some('%') => part.push('%'),
            // The number of the file among those of its process, which has only one.
            Some('n') => part.push('1'),
            Some('p') => parts.push(std::mem::take(&mut part)),
            Some('q') => {
                let (name, rest) = template
                    .strip_prefix('{')
                    .and_then(|braced| braced.split_once('}'))
                    .ok_or(BadOption::UnknownPercent)?;
                part += &std::env::var(name).map_err(|_| BadOption::UnsetVariable(name.into()))?;
                template = rest;
            }
            _ => return Err(BadOption::UnknownPercent),
        }
    }
    parts.push(part + template);
    Ok(parts)
}

impl Sink {
    /// From a flag such as `log-file` or `xml-fd`.
    pub fn new(flag: &str, value: &str) -> Result<Self, BadOption> {
        match (flag.rsplit('-').next(), value) {
            (_, "") => Err(BadOption::Empty),
            (Some("fd"), "1") => Ok(Sink::Stdout),
            (Some("fd"), "2") => Ok(Sink::Stderr),
            (Some("fd"), _) => {
                let number = value.parse().map_err(|_| BadOption::NotADescriptor)?;
                Ok(Sink::Descriptor(number))
            }
            (Some("socket"), _) if value.contains(':') => Ok(Sink::Socket(value.into())),
            (Some("socket"), _) => Ok(Sink::Socket(format!("{value}:{PORT}"))),
            _ => Ok(Sink::File {
                flag: format!("--{flag}"),
                parts: parts(value)?,
            }),
        }
    }

    /// Whether each process has a file of its own.
    pub fn is_per_process(&self) -> bool {
        matches!(self, Sink::File { parts, .. } if parts.len() > 1)
    }

    /// Finds out whether the report on a process can be written. A file stays as it is until then.
    pub fn reserve(&self, pid: &str, guard: &mut Guard) -> Result<Reserved, Failure> {
        match self {
            Sink::Stdout => {
                // Two sinks may share it, so it has a guard of its own. It is a copy, since
                // unbury's own stdout is closed once the program has started.
                let copy = Guard::default().reserve(STDOUT.as_ref(), "--log-fd", Access::Usual)?;
                Ok(Reserved::File(copy))
            }
            Sink::Stderr => Ok(Reserved::Stream(Box::new(io::stderr()))),
            Sink::Descriptor(number) => {
                let path = format!("/dev/fd/{number}");
                let file = File::options().append(true).open(path).map_err(|error| {
                    let what =
                        format!("write to descriptor {number}, which must be an open file or pipe");
                    cannot(&what, &error)
                })?;
                Ok(Reserved::Stream(Box::new(file)))
            }
            Sink::Socket(address) => {
                let socket = TcpStream::connect(address)
                    .map_err(|error| cannot(&format!("reach a listener at {address}"), &error))?;
                Ok(Reserved::Stream(Box::new(socket)))
            }
            Sink::File { flag, parts } => {
                let path = PathBuf::from(parts.join(pid));
                Ok(Reserved::File(guard.reserve(&path, flag, Access::Usual)?))
            }
        }
    }

    /// The one sink of all processes. A name with a process's id is only tried, and gives none.
    pub fn reserve_shared(&self, guard: &mut Guard) -> Result<Option<Reserved>, Failure> {
        let reserved = self.reserve("PID", guard)?;
        if self.is_per_process() {
            return Ok(None);
        }
        Ok(Some(reserved))
    }
}
