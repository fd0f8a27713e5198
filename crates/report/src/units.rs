//! Numbers as a person reads them.
//!
//! The crates for sizes and durations give a fixed number of decimals or every unit, where a report
//! wants two or three digits in one unit.

use recording::{Amount, Counter};

/// A number with its thousands separated.
pub fn number(value: u64) -> String {
    let digits = value.to_string();
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    groups.join(",")
}

/// A number and a noun that agrees with it.
pub fn count(value: u64, noun: &str) -> String {
    let plural = if value == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", number(value))
}

/// Such as "40 B in 10 blocks".
pub(crate) fn blocks(amount: Amount) -> String {
    format!(
        "{} in {}",
        size(amount.bytes),
        count(amount.blocks, "block")
    )
}

/// A size or a number, whichever the counter holds.
pub(crate) fn counter_value(counter: Counter, value: u64) -> String {
    if counter.is_size() {
        size(value)
    } else {
        number(value)
    }
}

pub(crate) fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// A value with one decimal while it rounds to less than ten.
fn with_unit(value: f64, unit: &str) -> String {
    let decimals = usize::from(value < 9.95);
    format!("{value:.decimals$} {unit}")
}

/// A size, to two or three digits.
pub fn size(bytes: u64) -> String {
    if bytes < 1024 {
        return format!("{} B", number(bytes));
    }
    let mut value = bytes as f64;
    for unit in ["KiB", "MiB", "GiB", "TiB", "PiB"] {
        value /= 1024.0;
        // What would round to 1024 takes the next unit.
        if value < 1023.5 {
            return with_unit(value, unit);
        }
    }
    with_unit(value / 1024.0, "EiB")
}

/// A length of time, to two or three digits.
pub fn duration(seconds: f64) -> String {
    // A unit is used once there are two of it.
    match seconds {
        ..120.0 => with_unit(seconds, "s"),
        ..7200.0 => with_unit(seconds / 60.0, "min"),
        ..172_800.0 => with_unit(seconds / 3600.0, "h"),
        _ => with_unit(seconds / 86_400.0, "days"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_counts_read_well() {
        let sizes = [0, 40, 1023, 1024, 76_800, 1_048_575, 5_900_000, u64::MAX].map(size);
        assert_eq!(
            sizes,
            [
                "0 B", "40 B", "1,023 B", "1.0 KiB", "75 KiB", "1.0 MiB", "5.6 MiB", "16 EiB"
            ]
        );
        assert_eq!(
            [2.94, 40.2, 600.0, 9000.0].map(duration),
            ["2.9 s", "40 s", "10 min", "2.5 h"]
        );
        assert_eq!(
            [count(1, "block"), count(48_112, "block")],
            ["1 block", "48,112 blocks"]
        );
    }
}
