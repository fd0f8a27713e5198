//! The HTTP server of `view` and `serve`: one small request for each connection.

use crate::threads;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue, LOCATION};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio::task::{JoinError, spawn_blocking};
use tokio_io_timeout::TimeoutStream;

pub use hyper::StatusCode;

/// A browser's request is a few KiB, even with the cookies of other programs on localhost.
const LONGEST_REQUEST: usize = 32 << 10;
const MOST_HEADERS: usize = 64;
/// For the whole of a request, so that a client that sends a byte now and then cannot keep its
/// connection for days, and for each step of an answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// More are closed at once. Each may hold a thread and a whole answer.
const MOST_CONNECTIONS: usize = 64;
/// When descriptors have run out, accepting fails at once until one is closed.
const REST_AFTER_ERROR: Duration = Duration::from_millis(50);

/// They keep an answer out of caches and of other sites' pages, and a secret path out of referrers.
const HEADERS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
];

pub struct Request<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub query: Option<&'a str>,
    /// The name that the client knows the server by, without the port.
    pub host: Option<&'a str>,
}

pub struct Response(hyper::Response<Full<Bytes>>);

impl Response {
    fn new(status: StatusCode, body: Vec<u8>) -> Self {
        let mut response = hyper::Response::new(Full::from(body));
        *response.status_mut() = status;
        for (name, value) in HEADERS {
            let value = HeaderValue::from_static(value);
            response.headers_mut().insert(name, value);
        }
        Response(response)
    }

    fn with_type(mut self, content_type: &'static str) -> Self {
        let value = HeaderValue::from_static(content_type);
        self.0.headers_mut().insert(CONTENT_TYPE, value);
        self
    }

    pub fn ok(content_type: &'static str, body: Vec<u8>) -> Self {
        Self::new(StatusCode::OK, body).with_type(content_type)
    }

    pub fn text(status: StatusCode, text: &str) -> Self {
        Self::new(status, text.into()).with_type("text/plain; charset=utf-8")
    }

    pub fn failed(error: io::Error) -> Self {
        Self::text(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string())
    }

    pub fn redirect(path: &str) -> Self {
        let mut response = Self::new(StatusCode::SEE_OTHER, Vec::new());
        let path = HeaderValue::from_str(path).expect("the server's own paths are plain text");
        response.0.headers_mut().insert(LOCATION, path);
        response
    }
}

/// What answers requests. It may take long, since each call has a thread.
type Answer = dyn Fn(Request) -> Response + Send + Sync;

/// A port on which connections wait until it is served.
pub struct Server {
    listener: TcpListener,
    runtime: Runtime,
    address: SocketAddr,
}

impl Server {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(address))?;
        Ok(Server {
            address: listener.local_addr()?,
            listener,
            runtime,
        })
    }

    /// Where it listens, with the port that was chosen for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Passes each request to `answer`, on other threads, until the process ends.
    pub fn start(
        self,
        answer: impl Fn(Request) -> Response + Send + Sync + 'static,
    ) -> engine::Result<()> {
        let accepting = accept(self.listener, Arc::new(answer));
        threads::spawn(move || self.runtime.block_on(accepting))?;
        Ok(())
    }
}

async fn accept(listener: TcpListener, answer: Arc<Answer>) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(REST_AFTER_ERROR).await;
            continue;
        };
        let Ok(place) = places.clone().try_acquire_owned() else {
            continue;
        };
        let answer = answer.clone();
        tokio::spawn(async move {
            let _place = place;
            // A client that is slow, rude or gone loses only its own connection.
            let _ = converse(stream, answer).await;
        });
    }
}

async fn converse(stream: TcpStream, answer: Arc<Answer>) -> hyper::Result<()> {
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(PATIENCE));
    let service = service_fn(|request| respond(request, answer.clone()));
    http1::Builder::new()
        .keep_alive(false)
        // A client such as `nc` closes its side once it has asked.
        .half_close(true)
        .max_buf_size(LONGEST_REQUEST)
        .max_headers(MOST_HEADERS)
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .title_case_headers(true)
        // No answer may be cached, so none needs a date.
        .auto_date_header(false)
        .serve_connection(TokioIo::new(Box::pin(stream)), service)
        .await
}

async fn respond(
    request: hyper::Request<Incoming>,
    answer: Arc<Answer>,
) -> Result<hyper::Response<Full<Bytes>>, JoinError> {
    // No request has a body that matters, so none is read.
    let (head, _) = request.into_parts();
    spawn_blocking(move || {
        let host = head.headers.get(HOST).map(HeaderValue::as_bytes);
        let Ok(authority) = host.map(Authority::try_from).transpose() else {
            return Response::text(StatusCode::FORBIDDEN, "The Host header names no host.\n").0;
        };
        let request = Request {
            method: head.method.as_str(),
            path: head.uri.path(),
            query: head.uri.query(),
            // An IPv6 address is in brackets.
            host: authority
                .as_ref()
                .map(|it| it.host().trim_matches(['[', ']'])),
        };
        answer(request).0
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{Read, Write};
    use std::net::{Ipv4Addr, TcpStream};

    /// A server that answers with the host that it was asked for.
    fn echoing_server() -> SocketAddr {
        let server = Server::bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let address = server.address();
        let echo = |request: Request| Response::text(StatusCode::OK, request.host.unwrap_or("-"));
        server.start(echo).unwrap();
        address
    }

    /// All that comes until the server closes the connection or resets it.
    fn answer_on(mut stream: TcpStream) -> String {
        let mut answer = Vec::new();
        let _ = stream.read_to_end(&mut answer);
        String::from_utf8(answer).unwrap()
    }

    fn ask(address: SocketAddr, request: &str) -> String {
        let mut stream = TcpStream::connect(address).unwrap();
        // The server may refuse before it has read all.
        let _ = stream.write_all(request.as_bytes());
        answer_on(stream)
    }

    #[test]
    fn an_answer_has_the_protective_headers_and_the_host_has_no_port() {
        let address = echoing_server();
        let answer = ask(address, "GET / HTTP/1.1\r\nHost: [::1]:80\r\n\r\n");
        assert!(answer.ends_with("\r\n\r\n::1"), "{answer}");
        for header in ["X-Frame-Options: DENY", "Connection: close"] {
            assert!(answer.contains(header), "{answer}");
        }
        let head = ask(address, "HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n");
        assert!(head.contains("Content-Length: 9\r\n"), "{head}");
        assert!(head.ends_with("\r\n\r\n"), "{head}");
    }

    #[test]
    fn what_is_not_a_usual_request_is_refused() {
        let address = echoing_server();
        let many_headers = "A: b\r\n".repeat(MOST_HEADERS + 1);
        let long_header = format!("A: {}", "b".repeat(LONGEST_REQUEST));
        let too_long = &format!("GET / HTTP/1.1\r\n{long_header}")[..LONGEST_REQUEST];
        for (request, status) in [
            ("nonsense\r\n\r\n", "400"),
            ("GET / HTTP/1.1\r\nHost: a b\r\n\r\n", "403"),
            (&format!("GET / HTTP/1.1\r\n{many_headers}\r\n"), "431"),
            (too_long, "431"),
        ] {
            let answer = ask(address, request);
            assert_eq!(answer.split(' ').nth(1), Some(status), "{answer}");
        }
    }

    #[test]
    fn clients_that_never_finish_fill_the_server_only_for_a_while() {
        let address = echoing_server();
        let mut slow = Vec::new();
        for _ in 0..MOST_CONNECTIONS {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.write_all(b"GET / HT").unwrap();
            slow.push(stream);
        }
        let request = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
        assert_eq!(ask(address, request), "");
        for stream in slow {
            assert_eq!(answer_on(stream), "");
        }
        assert!(ask(address, request).ends_with("localhost"));
    }
}
