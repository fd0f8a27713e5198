//! As much of an HTTP server as `view` and `serve` need: one small request for each connection.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

const LONGEST_REQUEST: usize = 32 << 10;
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_CONNECTIONS: usize = 64;
const HEADERS: &str = "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nX-Frame-Options: DENY\r\n\
    Cross-Origin-Resource-Policy: same-origin\r\nReferrer-Policy: no-referrer\r\nConnection: close\r\n";

pub struct Request<'a> {
    pub method: &'a str,
    /// With the query.
    pub path: &'a str,
    /// The name that the client knows the server by, without the port.
    pub host: Option<&'a str>,
}

pub struct Response {
    status: &'static str,
    headers: String,
    body: Vec<u8>,
}

impl Response {
    pub fn ok(kind: &str, body: Vec<u8>) -> Self {
        Response {
            status: "200 OK",
            headers: format!("Content-Type: {kind}\r\n"),
            body,
        }
    }

    pub fn error(status: &'static str, why: &str) -> Self {
        Response {
            status,
            ..Self::ok("text/plain; charset=utf-8", why.into())
        }
    }

    pub fn redirect(path: &str) -> Self {
        Response {
            status: "303 See Other",
            headers: format!("Location: {path}\r\n"),
            body: Vec::new(),
        }
    }
}

/// Passes each request to `answer`, for ever.
pub fn serve(listener: TcpListener, answer: impl Fn(Request) -> Response + Send + Sync + 'static) {
    let answer = Arc::new(answer);
    for stream in listener.incoming().flatten() {
        if Arc::strong_count(&answer) <= MOST_CONNECTIONS {
            let answer = answer.clone();
            // Without a thread, the connection is closed and the server goes on.
            let _ = crate::threads::spawn(move || converse(stream, &*answer));
        }
    }
}

fn host<'a>(request: &httparse::Request<'_, 'a>) -> Option<&'a str> {
    let header = request
        .headers
        .iter()
        .find(|header| header.name.eq_ignore_ascii_case("host"))?;
    let value = std::str::from_utf8(header.value).ok()?;
    match value.strip_prefix('[') {
        Some(address) => address.split(']').next(),
        None => value.split(':').next(),
    }
}

fn converse(mut stream: TcpStream, answer: &impl Fn(Request) -> Response) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let (mut bytes, mut filled, start) = (vec![0; LONGEST_REQUEST], 0, Instant::now());
    let (
        Response {
            status,
            headers,
            body,
        },
        wants_body,
    ) = loop {
        let read = stream.read(&mut bytes[filled..])?;
        filled += read;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..filled]) {
            Ok(httparse::Status::Complete(_)) => {
                let [method, path] = [request.method, request.path].map(Option::unwrap_or_default);
                break (
                    answer(Request {
                        method,
                        path,
                        host: host(&request),
                    }),
                    method != "HEAD",
                );
            }
            // A client that sends a byte now and then must not keep its connection for days.
            Ok(httparse::Status::Partial) if read > 0 && start.elapsed() < PATIENCE => {}
            _ => {
                break (
                    Response::error(
                        "400 Bad Request",
                        "This is not an HTTP request of a usual size.",
                    ),
                    true,
                );
            }
        }
    };
    let head = format!(
        "HTTP/1.1 {status}\r\n{headers}{HEADERS}Content-Length: {}\r\n\r\n",
        body.len()
    );
    stream.write_all(head.as_bytes())?;
    stream.write_all(if wants_body { &body } else { &[] })
}
