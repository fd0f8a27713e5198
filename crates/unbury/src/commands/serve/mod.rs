//! `unbury serve`.
//!
//! `fleet` finds the tracked processes, and a `follower` thread for each asks its recorder now and
//! then. `pages` answers from the latest results alone, so a request never reaches a process.

mod fleet;
mod follower;
mod pages;

use crate::reporting::Analyser;
use crate::status::Failure;
use crate::{http, output, target, threads, values};
use fleet::Fleet;
use follower::Settings;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_secs(24 * 3600);
/// How long the first scrape may wait for the first figures.
const FIRST_LOOK: Duration = Duration::from_secs(3);

/// Give the findings of tracked processes as Prometheus metrics, and their heaps as a pprof profile
#[derive(clap::Args)]
#[command(
    after_help = "It attaches to nothing and pauses nothing. Begin tracking with `run`, `attach`, `snapshot` or `enable`.\n\nExamples:\n  unbury serve\n  unbury serve mariadbd --listen 0.0.0.0:9723"
)]
pub struct Arguments {
    /// Process ids, or programs' names, each for all tracked processes of that name [default: every tracked process]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,

    /// Where to listen; a port alone is on 127.0.0.1, and port 0 is a free one
    #[arg(long, visible_alias = "port", value_name = "[ADDRESS:]PORT", default_value = "127.0.0.1:9723", value_parser = address)]
    listen: SocketAddr,

    /// The time between looks at each process
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = interval)]
    interval: Duration,

    /// Serve at most this many processes
    #[arg(long, value_name = "N", default_value_t = 50)]
    max_processes: usize,

    /// Also look for symbols in this folder, or along a symbol path such as srv*CACHE*URL (may repeat)
    #[arg(long, value_name = "PATH")]
    symbols: Vec<PathBuf>,

    /// Leave out arguments, names of users, hosts and data files, folders and source text
    #[arg(long)]
    redact: bool,

    #[command(flatten)]
    gate: crate::gate::Options,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let on_loopback = text
        .parse()
        .ok()
        .map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|| text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6))
        .ok_or_else(|| {
            "write a port such as 9723, or for other machines too, an address such as 0.0.0.0:9723"
                .into()
        })
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = values::duration(text)?;
    let is_sound = (SHORTEST_INTERVAL..=LONGEST_INTERVAL).contains(&interval);
    is_sound
        .then_some(interval)
        .ok_or_else(|| "give a time from 100ms to 24h".into())
}

/// An id must be tracked now. A name may belong to a service that starts later.
fn check(target: &str) -> Result<(), Failure> {
    match target.parse::<u32>() {
        _ if !fleet::tracked(target).is_empty() => {}
        Ok(_) => {
            return Err(Failure::new(format!(
                "process {0} is not being recorded; begin with `unbury snapshot {0}` or `unbury attach {0}`",
                target::require(target)?.pid
            )));
        }
        Err(_) => output::say(&format!(
            "no tracked process is called {target} yet; begin with `unbury snapshot {target}` or `unbury attach {target}`"
        )),
    }
    Ok(())
}

pub fn execute(
    Arguments {
        mut targets,
        listen,
        interval,
        max_processes,
        symbols,
        redact,
        gate,
    }: Arguments,
) -> Result<ExitCode, Failure> {
    Analyser::gated(&symbols, redact, &gate)?;
    targets.sort();
    targets.dedup();
    targets.iter().try_for_each(|target| check(target))?;
    let bound =
        TcpListener::bind(listen).and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) = bound.map_err(|error| {
        Failure::new(format!(
            "cannot listen on {listen}: {}; choose another address or port with --listen",
            capture::cause(&error)
        ))
    })?;
    capture::catch_interrupts();
    let fleet = Arc::new(Fleet::default());
    let (settings, found) = (
        Arc::new(Settings::new(interval, symbols, redact, gate)),
        fleet.clone(),
    );
    // A recorder that is stopped can hold up the search too, which must not keep Ctrl-C from working.
    threads::spawn(move || {
        loop {
            found.search(&targets, max_processes, &settings);
            std::thread::sleep(interval);
        }
    })?;
    let start = Instant::now();
    while !fleet.is_ready() && start.elapsed() < FIRST_LOOK {
        std::thread::sleep(Duration::from_millis(20));
    }
    let is_local = address.ip().is_loopback();
    threads::spawn(move || {
        http::serve(listener, move |request| {
            pages::answer(&fleet, is_local, request)
        })
    })?;
    output::say(match is_local {
        true => "serving metrics at this address, and a profile at /debug/pprof/heap, until Ctrl-C",
        false => {
            "serving metrics at this address, and a profile at /debug/pprof/heap, to anyone who can reach it, until Ctrl-C"
        }
    });
    output::to_stdout(|out| writeln!(out, "http://{address}/metrics"))?;
    while !capture::interrupted() {
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(ExitCode::SUCCESS)
}
