//! Where the log or the XML goes.

use crate::output;
use crate::status::Failure;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::Path;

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

/// Splits a name at each `%p`, and fills in `%q{VARIABLE}`, `%n` and `%%`.
fn parts(mut template: &str) -> Result<Vec<String>, String> {
    let (mut parts, mut part) = (Vec::new(), String::new());
    while let Some((before, after)) = template.split_once('%') {
        part += before;
        let (code, rest) = after.split_at_checked(1).unwrap_or_default();
        template = rest;
        match (code, rest.strip_prefix('{').and_then(|rest| rest.split_once('}'))) {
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
            (Some("fd"), _) => {
                value.parse().map(Sink::Descriptor).map_err(|_| "give a descriptor's number".into())
            }
            (Some("socket"), _) if value.contains(':') => Ok(Sink::Socket(value.into())),
            (Some("socket"), _) => Ok(Sink::Socket(format!("{value}:{PORT}"))),
            _ => Ok(Sink::File(format!("--{flag}"), parts(value)?)),
        }
    }

    /// Whether each process has a file of its own.
    pub fn is_per_process(&self) -> bool {
        matches!(self, Sink::File(_, parts) if parts.len() > 1)
    }

    /// Opens the one stream that all processes share, or checks that each can have its own.
    pub fn reserve(&self) -> Result<Option<Box<dyn Write>>, Failure> {
        match self {
            Sink::File(flag, parts) if self.is_per_process() => {
                let name = parts.join("PID");
                output::check(Path::new(&name))
                    .map(|()| None)
                    .map_err(|error| output::unwritable(name.as_ref(), flag, &error))
            }
            _ => self.open(0).map(Some),
        }
    }

    pub fn open(&self, pid: u32) -> Result<Box<dyn Write>, Failure> {
        let failure = |what: String, error: io::Error| {
            Failure::new(format!("cannot {what}: {}", capture::cause(&error)))
        };
        Ok(match self {
            Sink::Stdout => Box::new(io::stdout()),
            Sink::Stderr => Box::new(io::stderr()),
            Sink::Descriptor(number) => Box::new(
                (OpenOptions::new().append(true).open(format!("/dev/fd/{number}"))).map_err(|error| {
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
                let name = parts.join(&pid.to_string());
                Box::new(
                    File::create(&name).map_err(|error| output::unwritable(name.as_ref(), flag, &error))?,
                )
            }
        })
    }
}
