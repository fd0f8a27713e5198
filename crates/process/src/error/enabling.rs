//! Why later starts of a program could not be set to be tracked, or set back.

use crate::agents::MissingAgent;
use std::io;
use std::path::PathBuf;

/// Why a service or a program was not enabled or disabled. A `verb` says which of the two.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the message of each variant describes it")]
pub enum EnablingError {
    // On Linux.
    #[error(
        "{given} is not the name of a systemd service; \
         give one such as mariadb, or use `unbury run`"
    )]
    NotAServiceName { given: String },
    #[error("this system has no systemd; start the program with `unbury run` instead")]
    NoSystemd,
    #[error("systemctl failed: {complaint}")]
    Systemctl { complaint: String },
    #[error("systemd has no service {unit}; `systemctl list-unit-files --type=service` lists them")]
    NoSuchService { unit: String },
    #[error("to {verb} {unit} takes root; run this with sudo")]
    NeedsRoot { verb: &'static str, unit: String },
    #[error("{} is not unbury's; rename it first", .path.display())]
    ForeignDropIn { path: PathBuf },
    #[error("cannot enable {unit}: {why}")]
    MissingAgent { unit: String, why: MissingAgent },
    #[error("cannot {verb} {unit} in {} and {}: {}", .folders[0], .folders[1], .source.kind())]
    Files {
        verb: &'static str,
        unit: String,
        folders: [&'static str; 2],
        source: io::Error,
    },

    // On Windows.
    #[error("{given} is not a program's name; give one such as server.exe")]
    NotAProgramName { given: String },
    #[error("unbury cannot track its own starts")]
    UnburyItself,
    #[error("to {verb} {image} takes elevation; run this from an administrator's prompt")]
    NeedsElevation { verb: &'static str, image: String },
    #[error(
        "{image} already starts under {debugger}; \
         remove the Debugger value of {key} first, or use `unbury attach`"
    )]
    HasDebugger {
        image: String,
        debugger: String,
        key: String,
    },
    #[error("cannot {verb} {image}: {}", super::cause(.source))]
    Registry {
        verb: &'static str,
        image: String,
        source: io::Error,
    },
}
