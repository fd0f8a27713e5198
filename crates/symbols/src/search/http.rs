//! Downloads. A server that is silent, slow or absent is given up on once and for all.

use super::Check;
use super::cache::{Draft, Slot};
use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use ureq::tls::{RootCerts, TlsConfig};

/// A server must send this much within each timeout.
const LEAST_PROGRESS: u64 = 100 << 10;
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(30 * 60);
const LARGEST_FILE: u64 = 16 << 30;

/// A file that is being fetched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Download {
    /// The file, or the module that it describes.
    pub name: String,
    /// The bytes so far.
    pub received: u64,
    /// Its size, if the server has said.
    pub total: Option<u64>,
}

/// A view of a resolver's downloads, for another thread.
#[derive(Clone, Default)]
pub struct Downloads(Arc<Mutex<Option<Download>>>);

impl Downloads {
    /// The one that is under way.
    pub fn current(&self) -> Option<Download> {
        lock(&self.0).clone()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Client {
    timeout: Duration,
    agent: OnceLock<ureq::Agent>,
    /// The servers that were given up on, and why.
    dead: Mutex<HashMap<String, String>>,
    two_tier: Mutex<HashMap<String, bool>>,
    pub downloads: Downloads,
}

/// A server's address without the password that it may have, since reports are passed around.
fn public(server: &str) -> String {
    let (scheme, rest) = server.split_once("://").unwrap_or(("http", server));
    let host = rest
        .split('/')
        .next()
        .and_then(|authority| authority.rfind('@'))
        .map_or(0, |at| at + 1);
    format!("{scheme}://{}", rest[host..].trim_end_matches('/'))
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn url(server: &str, parts: &[&str]) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let path: String = parts
        .iter()
        .flat_map(|part| ["/".into()].into_iter().chain(part.bytes().map(escape)))
        .collect();
    format!("{}{path}", server.trim_end_matches('/'))
}

impl Client {
    pub fn new(timeout: Duration) -> Self {
        let (agent, dead, two_tier, downloads) = Default::default();
        Client {
            timeout,
            agent,
            dead,
            two_tier,
            downloads,
        }
    }

    fn agent(&self) -> &ureq::Agent {
        self.agent.get_or_init(|| {
            #[allow(
                deprecated,
                reason = "the other provider is slow to build and needs more tools"
            )]
            let ciphers = rustls::crypto::ring::default_provider();
            let tls = TlsConfig::builder()
                .root_certs(RootCerts::PlatformVerifier)
                .unversioned_rustls_crypto_provider(Arc::new(ciphers));
            let timeout = Some(self.timeout);
            ureq::Agent::config_builder()
                .tls_config(tls.build())
                .user_agent(concat!("unbury/", env!("CARGO_PKG_VERSION")))
                .http_status_as_error(false)
                // A kept connection that the server has closed meanwhile would look like its death.
                .max_idle_connections(0)
                .timeout_resolve(timeout)
                .timeout_connect(timeout)
                .timeout_send_request(timeout)
                .timeout_recv_response(timeout)
                .timeout_per_read(timeout)
                .timeout_recv_body(Some(LONGEST_DOWNLOAD))
                .build()
                .into()
        })
    }

    fn give_up(&self, server: &str, error: ureq::Error) -> String {
        let why = match error {
            ureq::Error::Timeout(_) => {
                "is too slow (UNBURY_SYMBOL_TIMEOUT allows more seconds)".into()
            }
            ureq::Error::Io(error) => format!("failed ({error})"),
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => "is not a valid address".into(),
            error => format!("failed ({error})"),
        };
        let trouble = format!("the server {} {why}", public(server));
        lock(&self.dead).insert(server.into(), trouble.clone());
        trouble
    }

    /// `None` if the server has no such file.
    fn open(&self, server: &str, parts: &[&str]) -> Result<Option<ureq::Body>, String> {
        if let Some(trouble) = lock(&self.dead).get(server) {
            return Err(trouble.clone());
        }
        let mut request = self.agent().get(url(server, parts));
        // To a proxy, this machine's own address would mean the proxy's.
        if request
            .uri_ref()
            .and_then(|uri| uri.host())
            .is_some_and(is_loopback)
        {
            request = request.config().proxy(None).build();
        }
        let response = request
            .call()
            .map_err(|error| self.give_up(server, error))?;
        match response.status().as_u16() {
            200 => Ok(Some(response.into_body())),
            404 | 410 => Ok(None),
            _ => Err(format!(
                "the server {} answered {}",
                public(server),
                response.status()
            )),
        }
    }

    /// Whether the server's store has a level of two-letter folders.
    pub fn is_two_tier(&self, server: &str) -> bool {
        let known = lock(&self.two_tier).get(server).copied();
        let answer =
            known.unwrap_or_else(|| matches!(self.open(server, &["index2.txt"]), Ok(Some(_))));
        *lock(&self.two_tier).entry(server.into()).or_insert(answer)
    }

    /// Fetches a file into the first of `slots` that can be written. `name` is for the user.
    pub fn fetch(
        &self,
        (server, parts): (&str, &[&str]),
        name: &str,
        slots: &[Slot],
        check: Check,
    ) -> Result<Option<PathBuf>, String> {
        let show = |received, total| {
            *lock(&self.downloads.0) = Some(Download {
                name: name.into(),
                received,
                total,
            });
        };
        show(0, None);
        let fetched = self.open(server, parts).and_then(|body| {
            let Some(body) = body else { return Ok(None) };
            let (mut draft, total) = (Draft::begin(slots)?, body.content_length());
            let origin = format!("{name} from {}", public(server));
            match self.receive(body, &mut draft.file, |received| show(received, total)) {
                Ok(()) => draft.finish(&origin, check).map(Some),
                Err(error @ ureq::Error::Timeout(_)) => Err(self.give_up(server, error)),
                Err(error) => Err(format!(
                    "the download of {origin} broke off ({})",
                    error.into_io()
                )),
            }
        });
        *lock(&self.downloads.0) = None;
        fetched
    }

    fn receive(
        &self,
        body: ureq::Body,
        file: &mut impl Write,
        show: impl Fn(u64),
    ) -> Result<(), ureq::Error> {
        let (mut reader, mut buffer) = (
            body.into_with_config().limit(LARGEST_FILE).reader(),
            vec![0; 1 << 16],
        );
        let (mut received, mut milestone) = (0, (0, Instant::now()));
        loop {
            let len = match reader.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
                read => read?,
            };
            file.write_all(&buffer[..len])?;
            received += len as u64;
            show(received);
            if received - milestone.0 >= LEAST_PROGRESS {
                milestone = (received, Instant::now());
            } else if milestone.1.elapsed() > self.timeout {
                return Err(ureq::Error::Timeout(ureq::Timeout::RecvBody));
            }
        }
    }
}
