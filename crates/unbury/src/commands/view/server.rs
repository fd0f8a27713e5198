//! A server for one user's browser: on loopback, behind a secret path, and only under its own name.

use crate::http::{self, Request, Response, StatusCode};
use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use subtle::ConstantTimeEq;

pub struct Server {
    http: http::Server,
    secrets: Secrets,
}

struct Secrets {
    /// The first part of every path.
    token: String,
    /// Leads to the token once. Other users can read the command line that starts a browser.
    ticket: String,
    is_ticket_used: AtomicBool,
}

fn new_secret() -> io::Result<String> {
    let mut bytes = [0; size_of::<u128>()];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Takes as long wherever the first difference is.
fn is_secret(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

impl Secrets {
    fn admit(&self, request: Request, answer: impl Fn(&str, &str) -> Response) -> Response {
        // Any port will do, because a tunnel may change it. Another name is a site that resolves
        // to here.
        if !matches!(request.host, Some("127.0.0.1" | "localhost")) {
            let why = "This server answers only as 127.0.0.1 or localhost.";
            return Response::text(StatusCode::FORBIDDEN, why);
        }
        if let Some(path) = request.path.strip_prefix('/')
            && let Some((given, page)) = path.split_once('/')
        {
            if is_secret(given, &self.token) {
                return answer(request.method, page);
            }
            let is_ticket = page.is_empty() && is_secret(given, &self.ticket);
            if is_ticket && !self.is_ticket_used.swap(true, Relaxed) {
                return Response::redirect(&format!("/{}/", self.token));
            }
        }
        let why = "Open the whole address that `unbury view` printed.";
        Response::text(StatusCode::FORBIDDEN, why)
    }
}

impl Server {
    pub fn bind(port: u16) -> io::Result<Self> {
        Ok(Server {
            http: http::Server::bind((Ipv4Addr::LOCALHOST, port).into())?,
            secrets: Secrets {
                token: new_secret()?,
                ticket: new_secret()?,
                is_ticket_used: AtomicBool::new(false),
            },
        })
    }

    /// The page's address.
    pub fn address(&self) -> String {
        format!("http://{}/{}/", self.http.address(), self.secrets.token)
    }

    /// An address that leads there once.
    pub fn ticket(&self) -> String {
        format!("http://{}/{}/", self.http.address(), self.secrets.ticket)
    }

    /// Passes the method and the path behind the token of each admitted request to `answer`, until
    /// the process ends.
    pub fn start(
        self,
        answer: impl Fn(&str, &str) -> Response + Send + Sync + 'static,
    ) -> engine::Result<()> {
        let Server { http, secrets } = self;
        http.start(move |request| secrets.admit(request, &answer))
    }
}
