//! What can go wrong in a search. Each displays as a clause of the note on missing symbols.

use std::io::ErrorKind;
use std::path::PathBuf;

/// What is wrong with a file that has the right name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("is from another build")]
    OtherBuild,
    #[error("is damaged, or is not such a file")]
    Damaged,
}

/// A `file` is a path, or a name and its server. A `server` has no password in it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trouble {
    #[error("{file} {flaw}")]
    Flawed { file: String, flaw: Flaw },
    #[error("{file} cannot be unpacked")]
    BadCabinet { file: String },
    #[error("{} cannot be copied ({cause})", file.display())]
    Uncopyable { file: PathBuf, cause: ErrorKind },
    #[error("the cache {} cannot be written ({cause})", cache.display())]
    UnwritableCache { cache: PathBuf, cause: ErrorKind },
    #[error("there is no cache folder, because no home folder is set")]
    NoCache,
    #[error("the server {server} is too slow (UNBURY_SYMBOL_TIMEOUT allows more seconds)")]
    SlowServer { server: String },
    #[error("the server {server} is not a valid address")]
    BadAddress { server: String },
    #[error("the server {server} failed ({cause})")]
    FailedServer { server: String, cause: String },
    #[error("the server {server} answered {status}")]
    Refused {
        server: String,
        status: ureq::http::StatusCode,
    },
    #[error("the download of {file} broke off ({cause})")]
    BrokenDownload { file: String, cause: String },
}
