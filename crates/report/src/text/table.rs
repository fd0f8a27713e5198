//! Indented lines of a lead-in, a name and a location, in columns.

use super::page::{DIM, LOCATION, PLAIN, Page, widest};
use crate::wording::places;
use analysis::{Finding, Place, Trace};
use std::io::{self, Write};

#[derive(Default)]
pub struct Row {
    pub lead: String,
    pub name: String,
    pub location: Option<String>,
}

impl Row {
    pub fn of_place(lead: &str, place: &Place) -> Row {
        Row {
            lead: lead.into(),
            name: places::name(place),
            location: places::location(place),
        }
    }

    /// Some words in the column of the names.
    pub fn remark(text: impl Into<String>) -> Row {
        Row {
            name: text.into(),
            ..Row::default()
        }
    }

    pub fn unknown_stack() -> Row {
        Row::remark("an unknown stack")
    }

    /// Some words about a stack, and the frame to open.
    pub fn of_trace(words: &str, trace: &Trace) -> Row {
        let lead = format!("{words}  ");
        match trace.blame() {
            Some(place) => Row::of_place(&lead, place),
            None => Row {
                lead,
                ..Row::unknown_stack()
            },
        }
    }

    /// The same for a finding, which has no stack if it is a counter's.
    pub fn of_finding(words: String, finding: &Finding) -> Row {
        match finding.counter {
            Some(_) => Row {
                lead: words,
                ..Row::default()
            },
            None => Row::of_trace(&words, &finding.trace),
        }
    }
}

pub fn write(page: &mut Page<impl Write>, rows: &[Row]) -> io::Result<()> {
    let lead_width = widest(rows.iter().map(|row| &row.lead));
    // A remark has nothing after it, so it may run past the column.
    let located = rows.iter().filter(|row| row.location.is_some());
    let name_width = widest(located.map(|row| &row.name));
    for Row {
        lead,
        name,
        location,
    } in rows
    {
        let name = match location {
            Some(_) => format!("{name:name_width$}  "),
            None => name.clone(),
        };
        page.line(&[
            (PLAIN, "    "),
            (DIM, &format!("{lead:lead_width$}")),
            (PLAIN, &name),
            (LOCATION, location.as_deref().unwrap_or_default()),
        ])?;
    }
    Ok(())
}
