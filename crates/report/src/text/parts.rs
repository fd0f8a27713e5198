//! Pieces of the text report, so that the page and the exports say the same.

use super::page::Page;
use super::{gate, headline, one_finding, stack};
use crate::report::Report;
use crate::wording::title;
use analysis::Finding;
use std::io;

/// What `write` puts on a page without colours.
fn written(write: impl FnOnce(&mut Page<&mut Vec<u8>>) -> io::Result<()>) -> io::Result<String> {
    let mut bytes = Vec::new();
    write(&mut Page::new(&mut bytes, false))?;
    Ok(String::from_utf8_lossy(&bytes).trim_end().into())
}

pub fn headline(report: Report) -> io::Result<String> {
    written(|page| headline::write(page, report))
}

/// What does not count, and why.
pub fn excused(report: Report) -> io::Result<String> {
    let text = written(|page| gate::excused(page, report))?;
    Ok(text.trim_start().into())
}

/// A finding with its whole stack, to paste into a bug report.
pub fn finding(report: Report, finding: &Finding) -> io::Result<String> {
    let with_all_frames = Report {
        all: true,
        ..report
    };
    written(|page| {
        page.paragraph("", &format!("{}  [{}]", title(report, finding), finding.id))?;
        stack::blamed(page, with_all_frames, &finding.trace)?;
        one_finding::evidence(page, report, finding)
    })
}
