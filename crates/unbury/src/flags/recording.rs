//! The flags of `run` and `attach`.

use super::{Reporting, values};
use engine::{Pool, Rate, RecordOptions};
use std::path::PathBuf;
use std::time::Duration;

#[derive(clap::Args)]
#[group(skip)]
pub struct Recording {
    /// Where the recording goes; a name such as leaks.html gets that report instead [default:
    /// PROGRAM.PID.unbury]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Also write the JSON report there, into that folder, or with - to stdout
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,

    #[command(flatten)]
    pub reporting: Reporting,

    /// If the verdict is clean, print nothing, and keep no recording unless -o names one
    #[arg(short, long)]
    pub quiet: bool,

    #[command(flatten)]
    pub sampling: Sampling,

    /// Also keep every single event, for exact ranges (slower, and larger)
    #[arg(long, conflicts_with = "sample")]
    trace: bool,

    /// Never pause the running program to find what holds its growth
    #[arg(long)]
    no_scan: bool,

    /// Do not record the program's children
    #[arg(long)]
    no_follow: bool,

    /// Go on this long with children that outlive the program [default: daemons to their end,
    /// others 2s]
    #[arg(
        long,
        value_name = "DURATION",
        value_parser = engine::values::duration,
        conflicts_with = "no_follow"
    )]
    linger: Option<Duration>,

    /// Track the blocks of the program's own pool, by its functions; RESET frees a whole pool
    #[arg(long, value_name = "ALLOC,FREE[,RESET]", value_parser = engine::parse_pool)]
    allocator: Option<Pool>,

    /// The most memory that unbury may take in each process; past it, new blocks are not tracked
    #[arg(long, value_name = "SIZE", value_parser = values::memory_cap)]
    max_memory: Option<u64>,

    /// Compare every stack with the system unwinder's (slow; for testing unbury)
    #[arg(long, hide_short_help = true)]
    check_stacks: bool,
}

impl Recording {
    pub fn options(&self) -> RecordOptions {
        RecordOptions {
            rate: self.sampling.rate(),
            trace: self.trace,
            scan_live: !self.no_scan,
            follow: !self.no_follow,
            linger: self.linger,
            duration: None,
            pool: self.allocator.clone(),
            max_memory: self.max_memory,
            check_stacks: self.check_stacks,
            stands_in: true,
        }
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Sampling {
    /// Track about one allocation per SIZE bytes, at almost no cost [default SIZE: follows the
    /// load]
    #[arg(
        long,
        value_name = "SIZE",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "auto",
        value_parser = values::rate
    )]
    sample: Option<Rate>,
}

impl Sampling {
    pub fn is_given(&self) -> bool {
        self.sample.is_some()
    }

    pub fn rate(&self) -> Rate {
        self.sample.unwrap_or_default()
    }
}
