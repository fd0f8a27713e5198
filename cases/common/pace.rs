//! A fixed amount of work in 300 rounds, spread over at least 3 seconds.
//! CASE_SCALE=N multiplies the rounds and CASE_UNPACED=1 drops the waits.
use std::time::{Duration, Instant};

fn knob(name: &str, otherwise: f64) -> f64 {
    std::env::var(name).map_or(otherwise, |value| value.parse().unwrap())
}

/// Calls `one_round` with 1, 2 and so on.
pub fn rounds(mut one_round: impl FnMut(u32)) {
    let directory = std::env::args().nth(1).expect("a directory");
    let paced = knob("CASE_UNPACED", 0.0) == 0.0;
    let start = Instant::now();
    for round in 1..=(300.0 * knob("CASE_SCALE", 1.0)) as u32 {
        one_round(round);
        if paced {
            std::thread::sleep((Duration::from_millis(10) * round).saturating_sub(start.elapsed()));
        }
    }
    std::fs::write(format!("{directory}/done"), "").unwrap();
}
