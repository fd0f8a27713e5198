//! An HTTP server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

/// Sends a status and perhaps more headers, and then `body` as the start of `len` bytes.
pub fn reply(mut stream: &TcpStream, status: &str, len: usize, body: &[u8]) {
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {len}\r\nConnection: close\r\n\r\n");
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
}

impl Server {
    /// `answer` gets each request's path.
    pub fn new(answer: impl Fn(&str, &TcpStream) + Send + 'static) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Server {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                if let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) {
                    requests.lock().unwrap().push(path.into());
                    answer(path, &stream);
                }
            }
        });
        server
    }

    #[cfg(unix)]
    pub fn of_folder(folder: std::path::PathBuf) -> Server {
        Server::new(
            move |path, stream| match std::fs::read(folder.join(&path[1..])) {
                Ok(body) => reply(stream, "200 OK", body.len(), &body),
                Err(_) => reply(stream, "404 Not Found", 0, b""),
            },
        )
    }

    /// The paths that were asked for since the last call.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}
