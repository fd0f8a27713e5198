//! `unbury serve`.
//!
//! The engine's fleet asks the recorders now and then. `pages` answers from its latest results
//! alone, so a request never reaches a process.

mod pages;

use crate::flags::{self, values};
use crate::status::Failure;
use crate::{http, progress, terminal};
use engine::follow::{Fleet, FleetOptions};
use engine::{Judge, host, targets};
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// How long the first scrape may wait for the first figures, and how often it looks for them.
const FIRST_LOOK: Duration = Duration::from_secs(3);
const FIRST_LOOK_STEP: Duration = Duration::from_millis(20);

const AFTER_HELP: &str = "\
It attaches to nothing and pauses nothing. \
Begin tracking with `run`, `attach`, `snapshot` or `enable`.

Examples:
  unbury serve
  unbury serve mariadbd --listen 0.0.0.0:9723";

/// Give the findings of tracked processes as Prometheus metrics, and their heaps as a pprof profile
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Arguments {
    /// Process ids, or programs' names, each for all tracked processes of that name [default: every
    /// tracked process]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,

    /// Where to listen; a port alone is on 127.0.0.1, and port 0 is a free one
    #[arg(
        long,
        visible_alias = "port",
        value_name = "[ADDRESS:]PORT",
        default_value = "127.0.0.1:9723",
        value_parser = values::address
    )]
    listen: SocketAddr,

    /// The time between looks at each process
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "10s",
        value_parser = values::serving_interval
    )]
    interval: Duration,

    /// Serve at most this many processes
    #[arg(long, value_name = "N", default_value_t = 50)]
    max_processes: usize,

    #[command(flatten)]
    judging: flags::Judging,
}

/// An id must be tracked now. A name may belong to a service that starts later.
fn check(target: &str) -> Result<(), Failure> {
    if !targets::matching_tracked(target).is_empty() {
        return Ok(());
    }
    if targets::is_id(target) {
        let pid = targets::require(target)?.pid;
        return Err(Failure::new(format!(
            "process {pid} is not being recorded; \
             begin with `unbury snapshot {pid}` or `unbury attach {pid}`"
        )));
    }
    terminal::say(format!(
        "no tracked process is called {target} yet; \
         begin with `unbury snapshot {target}` or `unbury attach {target}`"
    ));
    Ok(())
}

fn bind(address: SocketAddr) -> Result<http::Server, Failure> {
    http::Server::bind(address).map_err(|error| {
        Failure::new(format!(
            "cannot listen on {address}: {}; choose another address or port with --listen",
            engine::cause(&error)
        ))
    })
}

pub fn execute(arguments: Arguments) -> Result<ExitCode, Failure> {
    let progress = progress::shown();
    let mut options = FleetOptions {
        targets: arguments.targets,
        interval: arguments.interval,
        max_processes: arguments.max_processes,
        judge: arguments.judging.options(),
    };
    // Each process gets a judge later. A bad file should stop the command now.
    Judge::new(&options.judge, &progress)?;
    options.targets.sort();
    options.targets.dedup();
    for target in &options.targets {
        check(target)?;
    }
    let server = bind(arguments.listen)?;
    let address = server.address();
    let is_local = address.ip().is_loopback();

    host::catch_interrupts();
    let fleet = Fleet::start(options, &progress)?;
    let start = Instant::now();
    while !fleet.is_ready() && start.elapsed() < FIRST_LOOK {
        std::thread::sleep(FIRST_LOOK_STEP);
    }
    server.start(move |request| pages::answer(&fleet, is_local, request))?;

    let audience = if is_local {
        ""
    } else {
        "to anyone who can reach it, "
    };
    terminal::say(format!(
        "serving metrics at this address, and a profile at /debug/pprof/heap, \
         {audience}until Ctrl-C"
    ));
    terminal::print(&format!("http://{address}/metrics\n"))?;
    while !host::interrupted() {
        std::thread::sleep(terminal::INTERRUPT_STEP);
    }
    Ok(ExitCode::SUCCESS)
}
