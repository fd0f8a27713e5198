//! The time of a row, as perfmon writes it and as spreadsheets rewrite it.
//!
//! jiff parses only a layout that it is told, and a spreadsheet writes that of its user's locale:
//! any order, any separators, words between the numbers, or minutes and seconds alone. So this
//! finds the fields, and leaves the calendar to jiff.

use jiff::civil::{Date, date};

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const BEFORE_NOON: [&str; 4] = ["am", "a.m.", "上午", "午前"];
const AFTER_NOON: [&str; 4] = ["pm", "p.m.", "下午", "午後"];
/// A spreadsheet's day numbers from 1970 to 2119. Any other number is no date.
const DAY_NUMBERS: std::ops::Range<f64> = 25_569.0..80_000.0;
/// No time is longer, in bytes.
const LONGEST: usize = 64;

/// A moment in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stamp {
    /// Since 1970, if the month comes first and if the day does. At least one is possible.
    Dated {
        month_first: Option<i64>,
        day_first: Option<i64>,
    },
    /// Within a day or an hour, which is all that a spreadsheet kept.
    Within { period: i64, time: i64 },
}

impl Stamp {
    pub fn parse(cell: &[u8]) -> Option<Stamp> {
        if cell.len() > LONGEST {
            return None;
        }
        let cell = str::from_utf8(cell).ok()?.to_lowercase();
        let Some(colon) = cell.find(':') else {
            return Stamp::of_day_number(&cell);
        };
        let day = cell[..colon].trim_end_matches(is_digit);
        let is_in_clock = |character| is_digit(character) || ":.,".contains(character);
        let clock = cell[day.len()..]
            .split(|character| !is_in_clock(character))
            .next()?;
        let clock = clock.replace(',', ".");
        let fields: Vec<f64> = clock.split(':').map(clock_field).collect::<Option<_>>()?;

        let has_day = day.contains(is_digit);
        let time = match fields[..] {
            // Excel shows a time that has a fraction as `51:58.6`.
            [minute, second] if !has_day && clock.contains('.') => {
                let time = milliseconds(0.0, minute, second);
                return Some(Stamp::Within { period: HOUR, time });
            }
            [hour, minute] => milliseconds(hour_of_day(hour, &cell), minute, 0.0),
            [hour, minute, second] => milliseconds(hour_of_day(hour, &cell), minute, second),
            _ => return None,
        };
        if !has_day {
            return Some(Stamp::Within { period: DAY, time });
        }
        Some(Stamp::of_date(day)?.plus(time))
    }

    fn certain(time: i64) -> Stamp {
        Stamp::Dated {
            month_first: Some(time),
            day_first: Some(time),
        }
    }

    fn of_day_number(cell: &str) -> Option<Stamp> {
        let day: f64 = cell.replace(',', ".").parse().ok()?;
        let time = ((day - DAY_NUMBERS.start) * DAY as f64).round() as i64;
        DAY_NUMBERS.contains(&day).then_some(Stamp::certain(time))
    }

    fn of_date(text: &str) -> Option<Stamp> {
        let named_month = (1..).zip(MONTHS).find(|(_, name)| text.contains(name));
        let numbers: Vec<i64> = text
            .split(|character| !is_digit(character))
            .filter(|digits| !digits.is_empty())
            .map(|digits| digits.parse().ok())
            .collect::<Option<_>>()?;
        match (named_month, &numbers[..]) {
            (Some((month, _)), &[year @ 100..=9999, day] | &[day, year]) => {
                midnight(year, month, day).map(Stamp::certain)
            }
            (None, &[year @ 100..=9999, month, day]) => {
                midnight(year, month, day).map(Stamp::certain)
            }
            (None, &[first, second, year]) => {
                let month_first = midnight(year, first, second);
                let day_first = midnight(year, second, first);
                let is_possible = month_first.is_some() || day_first.is_some();
                is_possible.then_some(Stamp::Dated {
                    month_first,
                    day_first,
                })
            }
            _ => None,
        }
    }

    /// The time since 1970, with the month first as perfmon has it, if that is possible.
    pub fn since_1970(self) -> Option<i64> {
        match self {
            Stamp::Dated {
                month_first,
                day_first,
            } => month_first.or(day_first),
            Stamp::Within { .. } => None,
        }
    }

    /// The same moment in another zone.
    pub fn plus_minutes(self, minutes: i64) -> Stamp {
        self.plus(minutes * MINUTE)
    }

    fn plus(self, shift: i64) -> Stamp {
        match self {
            Stamp::Dated {
                month_first,
                day_first,
            } => Stamp::Dated {
                month_first: month_first.map(|time| time + shift),
                day_first: day_first.map(|time| time + shift),
            },
            Stamp::Within { .. } => self,
        }
    }

    /// The time since an earlier row. Where day and month could be swapped, the shorter is right.
    pub fn since(self, earlier: Stamp) -> Option<i64> {
        match (earlier, self) {
            (
                Stamp::Dated {
                    month_first: from_month_first,
                    day_first: from_day_first,
                },
                Stamp::Dated {
                    month_first,
                    day_first,
                },
            ) => {
                let readings = [
                    (from_month_first, month_first),
                    (from_day_first, day_first),
                    // A spreadsheet may have swapped them only where it could.
                    (from_month_first, day_first),
                    (from_day_first, month_first),
                ];
                let steps = readings
                    .into_iter()
                    .filter_map(|(from, to)| Some(to? - from?));
                steps.min_by_key(|step| step.abs())
            }
            (
                Stamp::Within { period, time: from },
                Stamp::Within {
                    period: same,
                    time: to,
                },
            ) if period == same => {
                // A small step back is a clock that was set. A larger one has wrapped around.
                let furthest_back = period / 24;
                Some((to - from + furthest_back).rem_euclid(period) - furthest_back)
            }
            _ => None,
        }
    }
}

fn is_digit(character: char) -> bool {
    character.is_ascii_digit()
}

/// An hour, a minute or a second. The last may be a leap second, or be rounded up to 60.
fn clock_field(text: &str) -> Option<f64> {
    text.parse().ok().filter(|field| *field < 61.0)
}

/// The hour out of 24, if the `cell` says which half of the day it is in.
fn hour_of_day(hour: f64, cell: &str) -> f64 {
    let has_any = |words: [&str; 4]| words.iter().any(|word| cell.contains(word));
    if has_any(AFTER_NOON) {
        hour % 12.0 + 12.0
    } else if has_any(BEFORE_NOON) {
        hour % 12.0
    } else {
        hour
    }
}

fn milliseconds(hour: f64, minute: f64, second: f64) -> i64 {
    (((hour * 60.0 + minute) * 60.0 + second) * 1e3).round() as i64
}

/// Midnight of a day, in milliseconds since 1970.
fn midnight(year: i64, month: i64, day: i64) -> Option<i64> {
    let year = if year < 100 { year + 2000 } else { year };
    let day = Date::new(
        year.try_into().ok()?,
        month.try_into().ok()?,
        day.try_into().ok()?,
    );
    Some(day.ok()?.duration_since(date(1970, 1, 1)).as_secs() * SECOND)
}
