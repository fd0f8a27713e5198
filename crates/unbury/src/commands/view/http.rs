//! A server for one user's browser: on loopback, behind a secret path, and only under its own name.

use crate::http::{self, Request, Response};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Server {
    listener: TcpListener,
    port: u16,
    token: String,
    /// Leads to the token once. Other users can read the command line that starts a browser.
    ticket: String,
}

fn secret() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Takes as long wherever the first difference is.
fn is_secret(given: &str, secret: &str) -> bool {
    given.len() == secret.len()
        && given
            .bytes()
            .zip(secret.bytes())
            .fold(0, |sum, (a, b)| sum | (a ^ b))
            == 0
}

impl Server {
    pub fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let (port, token, ticket) = (listener.local_addr()?.port(), secret()?, secret()?);
        Ok(Server {
            listener,
            port,
            token,
            ticket,
        })
    }

    /// The page's address, and one that leads there once.
    pub fn addresses(&self) -> [String; 2] {
        [&self.token, &self.ticket]
            .map(|secret| format!("http://127.0.0.1:{}/{secret}/", self.port))
    }

    /// Passes the method and the path behind the token of each admitted request to `answer`, for ever.
    pub fn serve(self, answer: impl Fn(&str, &str) -> Response + Send + Sync + 'static) {
        let Server {
            listener,
            token,
            ticket,
            ..
        } = self;
        let is_ticket_used = AtomicBool::new(false);
        http::serve(listener, move |Request { method, path, host }| {
            // Any port will do, because a tunnel may change it. Another name is a site that resolves to here.
            if !matches!(host, Some("127.0.0.1" | "localhost")) {
                return Response::error(
                    "403 Forbidden",
                    "This server answers only as 127.0.0.1 or localhost.",
                );
            }
            match path.strip_prefix('/').and_then(|path| path.split_once('/')) {
                Some((given, path)) if is_secret(given, &token) => answer(method, path),
                Some((given, ""))
                    if is_secret(given, &ticket) && !is_ticket_used.swap(true, Relaxed) =>
                {
                    Response::redirect(&format!("/{token}/"))
                }
                _ => Response::error(
                    "403 Forbidden",
                    "Open the whole address that `unbury view` printed.",
                ),
            }
        })
    }
}
