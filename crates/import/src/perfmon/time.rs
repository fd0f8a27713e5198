//! The time of a row, as perfmon writes it and as spreadsheets rewrite it.

use jiff::civil::{Date, date};

const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
/// 1970 among a spreadsheet's day numbers.
const EPOCH_DAY: f64 = 25_569.0;

/// A moment in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stamp {
    /// Since 1970, if the month comes first and if the day does. At least one is possible.
    Dated([Option<i64>; 2]),
    /// Within a day or an hour of this length, which is all that a spreadsheet kept.
    Within(i64, i64),
}

/// Midnight of a day, in milliseconds since 1970.
pub fn midnight(year: i64, month: i64, day: i64) -> Option<i64> {
    let year = if year < 100 { year + 2000 } else { year };
    let day = Date::new(
        year.try_into().ok()?,
        month.try_into().ok()?,
        day.try_into().ok()?,
    )
    .ok()?;
    Some(day.duration_since(date(1970, 1, 1)).as_secs() * SECOND)
}

fn dates(text: &str) -> Option<[Option<i64>; 2]> {
    let named = MONTHS
        .iter()
        .position(|month| text.contains(month))
        .map(|index| index as i64 + 1);
    let numbers = text
        .split(|c: char| !c.is_ascii_digit())
        .filter(|digits| !digits.is_empty());
    let numbers: Vec<i64> = numbers
        .map(|digits| digits.parse().ok())
        .collect::<Option<_>>()?;
    let dates = match (named, &numbers[..]) {
        (Some(month), &[year @ 100..=9999, day] | &[day, year]) => [midnight(year, month, day); 2],
        (None, &[year @ 100..=9999, month, day]) => [midnight(year, month, day); 2],
        (None, &[a, b, year]) => [midnight(year, a, b), midnight(year, b, a)],
        _ => return None,
    };
    dates.iter().any(Option::is_some).then_some(dates)
}

impl Stamp {
    pub fn parse(cell: &str) -> Option<Stamp> {
        let cell = cell
            .to_lowercase()
            .replace("a.m.", "am")
            .replace("p.m.", "pm");
        let Some(colon) = cell.find(':') else {
            let day = cell
                .replace(',', ".")
                .parse::<f64>()
                .ok()
                .filter(|day| (EPOCH_DAY..80_000.0).contains(day))?;
            return Some(Stamp::Dated(
                [Some(((day - EPOCH_DAY) * DAY as f64).round() as i64); 2],
            ));
        };
        let (day, clock) = cell.split_at(
            cell[..colon]
                .trim_end_matches(|c: char| c.is_ascii_digit())
                .len(),
        );
        let clock = clock
            .split(|c: char| !c.is_ascii_digit() && !":.,".contains(c))
            .next()?
            .replace(',', ".");
        let parts = clock
            .split(':')
            .map(|part| part.parse::<f64>().ok().filter(|part| *part < 61.0));
        let parts: Vec<f64> = parts.collect::<Option<_>>()?;
        let has_day = day.contains(|c: char| c.is_ascii_digit());
        let (hour, minute, second) = match parts[..] {
            [minute, second] if !has_day && clock.contains('.') => {
                return Some(Stamp::Within(
                    HOUR,
                    ((minute * 60.0 + second) * 1e3).round() as i64,
                ));
            }
            [hour, minute] => (hour, minute, 0.0),
            [hour, minute, second] => (hour, minute, second),
            _ => return None,
        };
        let has = |words: [&str; 3]| words.iter().any(|word| cell.contains(word));
        let hour = match (has(["am", "上午", "午前"]), has(["pm", "下午", "午後"])) {
            (false, false) => hour,
            (_, is_late) => hour % 12.0 + if is_late { 12.0 } else { 0.0 },
        };
        let time = (((hour * 60.0 + minute) * 60.0 + second) * 1e3).round() as i64;
        match has_day {
            true => Some(Stamp::Dated(dates(day)?.map(|date| Some(date? + time)))),
            false => Some(Stamp::Within(DAY, time)),
        }
    }

    /// The same moment this much later.
    pub fn plus(self, shift: i64) -> Stamp {
        match self {
            Stamp::Dated(readings) => Stamp::Dated(readings.map(|time| Some(time? + shift))),
            within => within,
        }
    }

    /// The time since an earlier row. Where day and month could be swapped, the shorter is right.
    pub fn since(self, earlier: Stamp) -> Option<i64> {
        match (earlier, self) {
            (Stamp::Dated(from), Stamp::Dated(to)) => {
                let steps = |to: [Option<i64>; 2]| {
                    from.into_iter()
                        .zip(to)
                        .filter_map(|(from, to)| Some(to? - from?))
                };
                // A spreadsheet may have swapped them only where it could.
                steps(to)
                    .chain(steps([to[1], to[0]]))
                    .min_by_key(|step| step.abs())
            }
            (Stamp::Within(period, from), Stamp::Within(same, to)) if period == same => {
                Some((to - from + period / 24).rem_euclid(period) - period / 24)
            }
            _ => None,
        }
    }
}
