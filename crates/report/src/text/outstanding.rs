//! The stacks that hold most, for a report that cannot say whether they leak.

use super::IN_FULL;
use super::page::{PLAIN, Page};
use super::table::{self, Row};
use crate::report::Report;
use crate::units::blocks;
use crate::wording::who;
use analysis::Verdict;
use std::io::{self, Write};

pub fn write(page: &mut Page<impl Write>, report: Report) -> io::Result<()> {
    if report.analysis.verdict != Verdict::Inconclusive {
        return Ok(());
    }
    let holders = report
        .processes()
        .filter(|(_, summary)| !summary.outstanding.is_empty());
    for (process, summary) in holders.take(IN_FULL) {
        let mut heading = String::from("Not freed");
        if report.has_several_processes() {
            heading += &format!(" by {}", who(process));
        }
        let held = blocks(summary.totals.live());
        heading += &format!(", and maybe in use: {held}. The most came from:");
        page.blank();
        page.say(PLAIN, &heading)?;

        let mut rows = Vec::new();
        for ((amount, trace), site) in summary.outstanding.iter().zip(&summary.largest) {
            let mut words = blocks(*amount);
            if let Some(id) = process.backtrace_ids.get(site) {
                words += &format!(", {id}");
            }
            rows.push(Row::of_trace(&words, trace));
        }
        table::write(page, &rows)?;
    }
    Ok(())
}
