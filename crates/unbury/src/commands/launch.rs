//! What Windows starts in place of a program that is enabled. It is not a command for users.
//!
//! Whoever started the program waits for this process, so it prints nothing and ends as the program
//! does.

use crate::status::Failure;
use crate::{flags, progress};
use engine::{background, host};
use std::ffi::OsString;
use std::process::ExitCode;

/// Start an enabled program
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sampling: flags::Sampling,

    image: OsString,

    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let Arguments { image, command, .. } = &arguments;
    let rate = arguments.sampling.rate();
    let end = background::launch(image, command, rate, &progress::shown());
    host::end_like(&end.map_err(Failure::of_launch)?)
}
