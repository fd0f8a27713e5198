//! Exports and `serve`. The Linux suite gives them to their real readers.

use crate::support::*;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

#[test]
fn a_service_is_served_and_exported() {
    let sandbox = sandbox();
    let (service, pid) = sandbox.build("windows/service.c").serve(&["program.exe"]);
    sandbox.ok(&["snapshot", &pid, "-o", "first"]);
    let arguments = ["serve", &pid, "--listen", "0", "--interval", "500ms"];
    let (mut server, mut line) = (
        Background::start(sandbox.command(UNBURY).args(arguments)),
        String::new(),
    );
    BufReader::new(server.0.stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    let series = format!("unbury_finding_bytes{{program=\"program.exe\",pid=\"{pid}\"");
    eventually("the leak's series", || {
        let mut stream = TcpStream::connect(line.split('/').nth(2).unwrap()).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        let metrics = std::io::read_to_string(stream).unwrap();
        metrics
            .lines()
            .any(|line| line.starts_with(&series) && line.contains("\"take_order\""))
            .then_some(())
    });
    drop(server);

    sandbox.ok(&["snapshot", &pid, "-o", "second"]);
    sandbox.ok(&["detach", &pid]);
    service.close();
    for format in ["sarif", "junit", "folded", "csv", "parquet"] {
        assert!(
            sandbox
                .ok(&["diff", "first", "second", "--format", format])
                .contains("take_order"),
            "{format}"
        );
    }
}
