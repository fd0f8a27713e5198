//! Numbers as a person reads them.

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
    format!(
        "{} {noun}{}",
        number(value),
        if value == 1 { "" } else { "s" }
    )
}

/// A size, to two or three digits.
pub fn size(bytes: u64) -> String {
    if bytes < 1024 {
        return format!("{} B", number(bytes));
    }
    let scaled = (1..)
        .zip(["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"])
        .map(|(power, unit)| (bytes as f64 / 1024f64.powi(power), unit));
    let (value, unit) = scaled
        .into_iter()
        .find(|(value, _)| *value < 1023.5)
        .unwrap_or_default();
    format!("{value:.*} {unit}", usize::from(value < 9.95))
}

/// A length of time, to two or three digits.
pub fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        ..120.0 => (seconds, "s"),
        ..7200.0 => (seconds / 60.0, "min"),
        ..172_800.0 => (seconds / 3600.0, "h"),
        _ => (seconds / 86_400.0, "days"),
    };
    format!("{value:.*} {unit}", usize::from(value < 9.95))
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
