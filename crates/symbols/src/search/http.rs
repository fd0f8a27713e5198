//! Downloads. A server that is silent, slow or absent is given up on once and for all.

use super::cache::{Draft, Slot};
use super::{Check, Trouble};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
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
/// All but the characters that mean the same anywhere in a URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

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
    dead: Mutex<HashMap<String, Trouble>>,
    /// What each server has answered to [`Client::is_two_tier`].
    two_tier: Mutex<HashMap<String, bool>>,
    pub downloads: Downloads,
}

/// A server's address without the password that it may have, since reports are passed around.
fn public(server: &str) -> String {
    let (scheme, rest) = server.split_once("://").unwrap_or(("http", server));
    let authority = rest.split('/').next().unwrap_or_default();
    let host_start = authority.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", rest[host_start..].trim_end_matches('/'))
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

fn url(server: &str, parts: &[&str]) -> String {
    let mut url = server.trim_end_matches('/').to_owned();
    for part in parts {
        url.push('/');
        url.extend(utf8_percent_encode(part, ESCAPED));
    }
    url
}

impl Client {
    pub fn new(timeout: Duration) -> Self {
        Client {
            timeout,
            agent: OnceLock::new(),
            dead: Mutex::default(),
            two_tier: Mutex::default(),
            downloads: Downloads::default(),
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

    fn give_up(&self, address: &str, error: ureq::Error) -> Trouble {
        let server = public(address);
        let trouble = match error {
            ureq::Error::Timeout(_) => Trouble::SlowServer { server },
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => Trouble::BadAddress { server },
            ureq::Error::Io(error) => Trouble::FailedServer {
                server,
                cause: error.to_string(),
            },
            error => Trouble::FailedServer {
                server,
                cause: error.to_string(),
            },
        };
        lock(&self.dead).insert(address.into(), trouble.clone());
        trouble
    }

    /// `None` if the server has no such file.
    fn open(&self, server: &str, parts: &[&str]) -> Result<Option<ureq::Body>, Trouble> {
        if let Some(trouble) = lock(&self.dead).get(server) {
            return Err(trouble.clone());
        }
        let mut request = self.agent().get(url(server, parts));
        // To a proxy, this machine's own address would mean the proxy's.
        let host = request.uri_ref().and_then(|uri| uri.host());
        if host.is_some_and(is_loopback) {
            request = request.config().proxy(None).build();
        }
        let response = request
            .call()
            .map_err(|error| self.give_up(server, error))?;
        match response.status().as_u16() {
            200 => Ok(Some(response.into_body())),
            404 | 410 => Ok(None),
            _ => Err(Trouble::Refused {
                server: public(server),
                status: response.status(),
            }),
        }
    }

    /// Whether the server's store has a level of two-letter folders.
    pub fn is_two_tier(&self, server: &str) -> bool {
        let known = lock(&self.two_tier).get(server).copied();
        let answer =
            known.unwrap_or_else(|| matches!(self.open(server, &["index2.txt"]), Ok(Some(_))));
        *lock(&self.two_tier).entry(server.into()).or_insert(answer)
    }

    /// Fetches a file into the first of `slots` that can be written. `parts` make its path on the
    /// server, and `name` is for the user.
    pub fn fetch(
        &self,
        server: &str,
        parts: &[&str],
        name: &str,
        slots: &[Slot],
        check: Check,
    ) -> Result<Option<PathBuf>, Trouble> {
        self.show_progress(name, 0, None);
        let fetched = match self.open(server, parts) {
            Ok(Some(body)) => self.save(server, body, name, slots, check).map(Some),
            Ok(None) => Ok(None),
            Err(trouble) => Err(trouble),
        };
        *lock(&self.downloads.0) = None;
        fetched
    }

    fn show_progress(&self, name: &str, received: u64, total: Option<u64>) {
        *lock(&self.downloads.0) = Some(Download {
            name: name.into(),
            received,
            total,
        });
    }

    fn save(
        &self,
        server: &str,
        body: ureq::Body,
        name: &str,
        slots: &[Slot],
        check: Check,
    ) -> Result<PathBuf, Trouble> {
        let mut draft = Draft::begin(slots)?;
        let file = format!("{name} from {}", public(server));
        match self.receive(body, name, &mut draft.file) {
            Ok(()) => draft.finish(&file, check),
            Err(error @ ureq::Error::Timeout(_)) => Err(self.give_up(server, error)),
            Err(error) => Err(Trouble::BrokenDownload {
                file,
                cause: error.into_io().to_string(),
            }),
        }
    }

    /// Copies a body, and stops if it only trickles.
    fn receive(
        &self,
        body: ureq::Body,
        name: &str,
        file: &mut impl Write,
    ) -> Result<(), ureq::Error> {
        let total = body.content_length();
        let mut reader = body.into_with_config().limit(LARGEST_FILE).reader();
        let mut buffer = vec![0; 64 << 10];
        let mut received = 0;
        let mut next_milestone = LEAST_PROGRESS;
        let mut last_milestone_time = Instant::now();
        loop {
            let len = match reader.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
                read => read?,
            };
            file.write_all(&buffer[..len])?;
            received += len as u64;
            self.show_progress(name, received, total);
            if received >= next_milestone {
                next_milestone = received + LEAST_PROGRESS;
                last_milestone_time = Instant::now();
            } else if last_milestone_time.elapsed() > self.timeout {
                return Err(ureq::Error::Timeout(ureq::Timeout::RecvBody));
            }
        }
    }
}
