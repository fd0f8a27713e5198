//! `unbury enable` and `unbury disable`.

use crate::status::Failure;
use crate::{flags, terminal};
use engine::enabling;
use std::process::ExitCode;

/// Track every later start of a program (on Linux, of a systemd service)
#[derive(clap::Args)]
#[command(
    after_help = "It takes root, or an administrator's prompt.\n\nExample:\n  unbury enable mariadb"
)]
pub struct Enable {
    /// A program's file name, or on Linux a service's name
    image: String,

    #[command(flatten)]
    sampling: flags::Sampling,
}

/// Undo `unbury enable`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unbury disable mariadb")]
pub struct Disable {
    /// A program's file name, or on Linux a service's name
    image: String,
}

pub fn enable(Enable { image, sampling }: Enable) -> Result<ExitCode, Failure> {
    let image = enabling::image_name(&image)?;
    let next = enabling::enable(&image, sampling.rate())?;
    terminal::say(format!(
        "later starts of {image} are tracked. {next}, and ask `unbury report PID` at any time."
    ));
    Ok(ExitCode::SUCCESS)
}

pub fn disable(Disable { image }: Disable) -> Result<ExitCode, Failure> {
    let image = enabling::image_name(&image)?;
    if !enabling::disable(&image)? {
        return Err(Failure::new(format!(
            "{image} is not enabled; `unbury list` shows what is"
        )));
    }
    terminal::say(format!(
        "later starts of {image} are not tracked. \
         One that is running stays so until `unbury detach`."
    ));
    Ok(ExitCode::SUCCESS)
}
