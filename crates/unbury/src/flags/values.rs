//! The values that only flags take. The engine reads times, sizes and rates.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use engine::values::{self, BadValue};
use engine::{Counter, Format, Rate};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

const LEAST_MEMORY: u64 = 4 << 20;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_SERVING_INTERVAL: Duration = Duration::from_secs(24 * 3600);

/// Why a flag does not take a value. It displays as what to write instead.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Unreadable(#[from] BadValue),
    #[error("write a size from 1 to 512MiB, auto, or exact")]
    SamplingRate,
    #[error("unbury needs at least 4MiB")]
    TooLittleMemory,
    #[error("give 10 or 16")]
    Base,
    #[error(
        "give one of {}, then = and its name in the log",
        Counter::ALL.map(Counter::name).join(", ")
    )]
    Counter,
    #[error("the shortest is 100ms")]
    WatchingInterval,
    #[error("give a time from 100ms to 24h")]
    ServingInterval,
    #[error(
        "write a port such as 9723, or for other machines too, an address such as 0.0.0.0:9723"
    )]
    Address,
}

/// The bytes between samples.
pub fn rate(text: &str) -> Result<Rate, Refusal> {
    match text {
        "auto" => Ok(Rate::Adaptive),
        "exact" => Ok(Rate::Exact),
        _ => match values::size(text)? {
            size @ 1..=Rate::LONGEST => Ok(Rate::Every(size)),
            _ => Err(Refusal::SamplingRate),
        },
    }
}

pub fn memory_cap(text: &str) -> Result<u64, Refusal> {
    let size = values::size(text)?;
    if size < LEAST_MEMORY {
        return Err(Refusal::TooLittleMemory);
    }
    Ok(size)
}

pub fn base(text: &str) -> Result<u32, Refusal> {
    match text.to_lowercase().as_str() {
        "10" | "dec" | "decimal" => Ok(10),
        "16" | "hex" | "hexadecimal" => Ok(16),
        _ => Err(Refusal::Base),
    }
}

/// `COUNTER=NAME`.
pub fn counter(text: &str) -> Result<(Counter, String), Refusal> {
    let (kind, column) = text.split_once('=').ok_or(Refusal::Counter)?;
    let kind = kind.replace('-', "_");
    let counter = Counter::ALL.into_iter().find(|one| one.name() == kind);
    // The whole path of a column will do too.
    let name = column.rsplit('\\').next().filter(|name| !name.is_empty());
    match (counter, name) {
        (Some(counter), Some(name)) => Ok((counter, name.into())),
        _ => Err(Refusal::Counter),
    }
}

pub fn format() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::ALL.map(Format::name)).map(|name| {
        let format = Format::ALL.into_iter().find(|one| one.name() == name);
        format.expect("the parser takes only these names")
    })
}

pub fn watching_interval(text: &str) -> Result<Duration, Refusal> {
    let interval = values::duration(text)?;
    if interval < SHORTEST_INTERVAL {
        return Err(Refusal::WatchingInterval);
    }
    Ok(interval)
}

pub fn serving_interval(text: &str) -> Result<Duration, Refusal> {
    let interval = values::duration(text)?;
    if !(SHORTEST_INTERVAL..=LONGEST_SERVING_INTERVAL).contains(&interval) {
        return Err(Refusal::ServingInterval);
    }
    Ok(interval)
}

/// `[ADDRESS:]PORT`. Of a name's addresses, one in IPv4 is preferred.
pub fn address(text: &str) -> Result<SocketAddr, Refusal> {
    if let Ok(port) = text.parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let addresses = text.to_socket_addrs().map_err(|_| Refusal::Address)?;
    let preferred = addresses.min_by_key(SocketAddr::is_ipv6);
    preferred.ok_or(Refusal::Address)
}
