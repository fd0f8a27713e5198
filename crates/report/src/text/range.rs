//! The lifetimes in a range of time.

use super::page::{DIM, PLAIN, Page, STRONG};
use super::{blocks, trace};
use crate::Report;
use analysis::lifetimes::{Lifetimes, Slice};

use std::cmp::Reverse;
use std::io::{self, Write};

/// This many stacks are named.
const LISTED: usize = 5;

fn between((from, to): (u64, u64)) -> String {
    format!("{:.3} s to {:.3} s", from as f64 / 1e9, to as f64 / 1e9)
}

pub fn write(page: &mut Page<impl Write>, report: Report, slice: &Slice) -> io::Result<()> {
    page.blank();
    let rounding = match slice.used == slice.asked {
        true => String::new(),
        false => format!(
            ", the whole ticks around {}; --trace records exact times",
            between(slice.asked)
        ),
    };
    page.line(&[
        (STRONG, &format!("Lifetimes from {}", between(slice.used))),
        (PLAIN, &rounding),
    ])?;
    for (name, meaning, amount) in report.lifetimes(slice).kinds() {
        page.line(&[
            (PLAIN, &format!("    {name}  {:<28}  ", blocks(amount))),
            (DIM, meaning),
        ])?;
    }
    let sites = report.processes().flat_map(|(process, summary)| {
        process
            .sites
            .iter()
            .zip(&slice.sites[summary.process])
            .filter(|(_, kinds)| !kinds.aifo.is_zero())
    });
    let mut sites = Vec::from_iter(sites);
    sites.sort_by_key(|(_, kinds)| Reverse(kinds.aifo.bytes));
    if !sites.is_empty() {
        page.line(&[(PLAIN, "The most AIFO came from:")])?;
    }
    let row = |(site, kinds): &(&recording::Site, &Lifetimes)| {
        let callers = trace::callers(report.recording, site.stack);
        (format!("{}  ", blocks(kinds.aifo)), callers, String::new())
    };
    trace::columns(page, &Vec::from_iter(sites.iter().take(LISTED).map(row)))
}

/// One stack's lifetimes.
pub fn line(page: &mut Page<impl Write>, kinds: Lifetimes) -> io::Result<()> {
    let kinds = kinds
        .kinds()
        .into_iter()
        .filter(|(.., amount)| !amount.is_zero());
    let words = Vec::from_iter(kinds.map(|(name, _, amount)| format!("{name} {}", blocks(amount))))
        .join("; ");
    page.line(&[
        (DIM, "In the range: "),
        (PLAIN, if words.is_empty() { "nothing" } else { &words }),
    ])
}
