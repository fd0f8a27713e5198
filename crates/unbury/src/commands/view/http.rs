//! A server for one user's browser: on loopback, behind a secret path, and only under its own name.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const LONGEST_REQUEST: usize = 32 << 10;
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_CONNECTIONS: usize = 64;
const HEADERS: &str = "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nX-Frame-Options: DENY\r\n\
    Cross-Origin-Resource-Policy: same-origin\r\nReferrer-Policy: no-referrer\r\nConnection: close\r\n";

pub struct Response {
    status: &'static str,
    headers: String,
    body: Vec<u8>,
}

impl Response {
    pub fn ok(kind: &str, body: Vec<u8>) -> Self {
        Response { status: "200 OK", headers: format!("Content-Type: {kind}\r\n"), body }
    }

    pub fn error(status: &'static str, why: &str) -> Self {
        Response { status, ..Self::ok("text/plain; charset=utf-8", why.into()) }
    }
}

pub struct Server {
    listener: TcpListener,
    port: u16,
    token: String,
    /// Leads to the token once. Other users can read the command line that starts a browser.
    ticket: String,
    is_ticket_used: AtomicBool,
}

fn secret() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Takes as long wherever the first difference is.
fn is_secret(given: &str, secret: &str) -> bool {
    given.len() == secret.len() && given.bytes().zip(secret.bytes()).fold(0, |sum, (a, b)| sum | (a ^ b)) == 0
}

impl Server {
    pub fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let (port, token, ticket) = (listener.local_addr()?.port(), secret()?, secret()?);
        Ok(Server { listener, port, token, ticket, is_ticket_used: AtomicBool::new(false) })
    }

    /// The page's address, and one that leads there once.
    pub fn addresses(&self) -> [String; 2] {
        [&self.token, &self.ticket].map(|secret| format!("http://127.0.0.1:{}/{secret}/", self.port))
    }

    /// Passes the method and the path behind the token of each admitted request to `answer`, for ever.
    pub fn serve(self, answer: impl Fn(&str, &str) -> Response + Send + Sync + 'static) {
        let shared = Arc::new((self, answer));
        for stream in shared.0.listener.incoming().flatten() {
            if Arc::strong_count(&shared) <= MOST_CONNECTIONS {
                let shared = shared.clone();
                std::thread::spawn(move || shared.0.converse(stream, &shared.1));
            }
        }
    }

    fn converse(&self, mut stream: TcpStream, answer: &impl Fn(&str, &str) -> Response) -> io::Result<()> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let (mut bytes, mut filled) = (vec![0; LONGEST_REQUEST], 0);
        let Response { status, headers, body } = loop {
            let read = stream.read(&mut bytes[filled..])?;
            filled += read;
            let mut headers = [httparse::EMPTY_HEADER; 64];
            let mut request = httparse::Request::new(&mut headers);
            match request.parse(&bytes[..filled]) {
                Ok(httparse::Status::Complete(_)) => break self.admit(&request, answer),
                Ok(httparse::Status::Partial) if read > 0 => {}
                _ => {
                    break Response::error("400 Bad Request", "This is not an HTTP request of a usual size.");
                }
            }
        };
        let head = format!("HTTP/1.1 {status}\r\n{headers}{HEADERS}Content-Length: {}\r\n\r\n", body.len());
        stream.write_all(head.as_bytes())?;
        stream.write_all(&body)
    }

    fn admit(&self, request: &httparse::Request, answer: &impl Fn(&str, &str) -> Response) -> Response {
        let host = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("host"));
        // Any port will do, because a tunnel may change it. Another name is a site that resolves to here.
        let name = host.and_then(|host| host.value.split(|byte| *byte == b':').next());
        if !matches!(name, Some(b"127.0.0.1" | b"localhost")) {
            return Response::error("403 Forbidden", "This server answers only as 127.0.0.1 or localhost.");
        }
        match request.path.and_then(|path| path.strip_prefix('/')?.split_once('/')) {
            Some((token, path)) if is_secret(token, &self.token) => {
                answer(request.method.unwrap_or_default(), path)
            }
            Some((ticket, ""))
                if is_secret(ticket, &self.ticket) && !self.is_ticket_used.swap(true, Relaxed) =>
            {
                Response {
                    status: "303 See Other",
                    headers: format!("Location: /{}/\r\n", self.token),
                    body: Vec::new(),
                }
            }
            _ => Response::error("403 Forbidden", "Open the whole address that `unbury view` printed."),
        }
    }
}
