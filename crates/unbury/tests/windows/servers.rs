//! Symbols from a server on loopback.

use crate::support::*;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

/// Serves one file at one path, and returns the server's address.
fn serve(path: String, file: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let request: Vec<_> = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let is_wanted = request
                .first()
                .is_some_and(|line| line.starts_with(&format!("GET {path} ")));
            let (status, body) = if is_wanted {
                ("200 OK", &file[..])
            } else {
                ("404 Not Found", &[][..])
            };
            let head = format!(
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            );
            let _ = client.write_all(&[head.as_bytes(), body].concat());
        }
    });
    address
}

/// The folder in which a store keeps the program's PDB.
fn identity(image: &[u8]) -> String {
    let record = &image[image.windows(4).position(|bytes| bytes == b"RSDS").unwrap() + 4..];
    let guid = [3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15]
        .map(|index| format!("{:02X}", record[index]));
    format!("{}{:X}", guid.concat(), record[16])
}

#[test]
fn a_pdb_arrives_from_the_server_and_then_from_the_cache() {
    let sandbox = sandbox();
    let read = |name| std::fs::read(sandbox.path(name)).unwrap();
    sandbox.build("../examples/ten_ints.cpp");
    let place = format!("program.pdb/{}/program.pdb", identity(&read("program.exe")));
    let server = serve(format!("/symbols/{place}"), read("program.pdb"));
    std::fs::remove_file(sandbox.path("program.pdb")).unwrap();
    for store in [format!("{server}/symbols"), format!("{server}/empty")] {
        let mut unbury = sandbox.runner();
        unbury
            .env("_NT_SYMBOL_PATH", format!(" SRV*cache*{store};"))
            .env("NO_PROXY", "127.0.0.1");
        let ran = sandbox.finish(complete(unbury.arg("program")));
        assert_eq!(
            ran.findings(),
            [("AllocSmallAmount(int)", 40, 10)],
            "{}",
            ran.stderr()
        );
        assert!(sandbox.path("cache").join(&place).is_file());
    }
}
