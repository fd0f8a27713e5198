//! Runs a program and says where it leaks: `cargo run --example find_leak -- ./program`.

use unbury_engine::{Error, Judge, Progress, RecordOptions};

fn main() -> Result<(), Error> {
    let command: Vec<_> = std::env::args_os().skip(1).collect();
    let recorded = unbury_engine::run(&command, &RecordOptions::default(), &Progress::none())?;
    let judged = Judge::default().judge(recorded);
    for finding in judged.findings() {
        let Some(place) = finding.trace.blame() else {
            continue;
        };
        let bytes = finding.amount.bytes;
        let file = place.file_name().unwrap_or("?");
        let line = place.line.unwrap_or(0);
        println!("{bytes} bytes leak in {} at {file}:{line}", place.label());
    }
    println!("verdict: {:?}", judged.verdict());
    Ok(())
}
