//! What Windows starts in place of a program that is enabled. It is not a command for users.
//!
//! Whoever started the program waits for this process, so it prints nothing, ends as the program
//! does, and runs the program even if it cannot track it.

use super::record;
use crate::status::Failure;
use capture::Session;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

/// Start an enabled program
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sampling: crate::watching::Sampling,

    image: OsString,

    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// The system passes on the command line alone, where a path may have spaces and no quotes.
fn program(image: &OsStr, command: &[OsString]) -> OsString {
    let stem = |path: &OsStr| Path::new(path).file_stem().map(OsStr::to_ascii_lowercase);
    let mut starts = (1..=command.len()).map(|count| command[..count].join(OsStr::new(" ")));
    starts
        .find(|start| stem(start) == stem(image))
        .unwrap_or_else(|| image.into())
}

pub fn execute(
    Arguments {
        sampling,
        image,
        command,
    }: Arguments,
) -> Result<ExitCode, Failure> {
    let program = program(&image, &command);
    let end = match Session::start_as(
        &program,
        &command,
        capture::Options {
            rate: sampling.rate(),
            ..record::options()
        },
    ) {
        // There is nobody to tell of the file, or that it could not be written.
        Ok(session) => record::keep_if_notable(session, &image).0,
        Err(_) => capture::run_untracked(&program, &command).map_err(super::run::launch_failure)?,
    };
    capture::end_like(&end)
}
