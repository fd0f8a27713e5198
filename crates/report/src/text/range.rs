//! The lifetimes in a range of time.

use super::page::{DIM, PLAIN, Page, STRONG};
use super::table::{self, Row};
use crate::report::Report;
use crate::units::{blocks, seconds};
use crate::wording::places;
use analysis::lifetimes::{Lifetimes, Slice};
use std::cmp::Reverse;
use std::io::{self, Write};

/// This many stacks are named.
const LISTED: usize = 5;

pub fn write(page: &mut Page<impl Write>, report: Report, slice: &Slice) -> io::Result<()> {
    let heading = format!("Lifetimes from {}", between(slice.used));
    let rounding = (slice.used != slice.asked).then(|| {
        let asked = between(slice.asked);
        format!(", the whole ticks around {asked}; --trace records exact times")
    });
    page.blank();
    page.line(&[(STRONG, &heading), (PLAIN, &rounding.unwrap_or_default())])?;
    for (name, meaning, amount) in report.lifetimes(slice).kinds() {
        let figures = format!("    {name}  {:<28}  ", blocks(amount));
        page.line(&[(PLAIN, &figures), (DIM, meaning)])?;
    }
    let rows = largest_survivors(report, slice);
    if !rows.is_empty() {
        page.say(PLAIN, "The most AIFO came from:")?;
    }
    table::write(page, &rows)
}

fn between((from, to): (u64, u64)) -> String {
    format!("{:.3} s to {:.3} s", seconds(from), seconds(to))
}

/// The stacks with most that was allocated inside the range, and not freed there.
fn largest_survivors(report: Report, slice: &Slice) -> Vec<Row> {
    let mut survivors = Vec::new();
    for (process, summary) in report.processes() {
        for (site, lifetimes) in process.heap.sites.iter().zip(&slice.sites[summary.process]) {
            if !lifetimes.aifo.is_zero() {
                survivors.push((site.stack, lifetimes.aifo));
            }
        }
    }
    survivors.sort_by_key(|(_, amount)| Reverse(amount.bytes));
    let rows = survivors
        .into_iter()
        .take(LISTED)
        .map(|(stack, amount)| Row {
            lead: format!("{}  ", blocks(amount)),
            name: places::callers(report.recording, stack),
            location: None,
        });
    rows.collect()
}

/// One stack's lifetimes.
pub fn line(page: &mut Page<impl Write>, lifetimes: Lifetimes) -> io::Result<()> {
    let mut parts = Vec::new();
    for (name, _, amount) in lifetimes.kinds() {
        if !amount.is_zero() {
            parts.push(format!("{name} {}", blocks(amount)));
        }
    }
    let words = if parts.is_empty() {
        "nothing".into()
    } else {
        parts.join("; ")
    };
    page.line(&[(DIM, "In the range: "), (PLAIN, &words)])
}
