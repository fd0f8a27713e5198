//! What `unbury doctor` reports.

use std::fmt::Display;

/// Something that unbury needs, and whether it has it.
pub struct Check {
    /// What it is about, in a word.
    pub subject: &'static str,
    /// Its line in the report: what works, or else the cause and the fix.
    pub result: Result<String, String>,
}

impl Check {
    /// One that found `what` to work.
    pub fn passed(subject: &'static str, what: impl Display) -> Self {
        Check {
            subject,
            result: Ok(what.to_string()),
        }
    }

    /// One that found something lacking. `why` has the cause and the fix.
    pub fn failed(subject: &'static str, why: impl Display) -> Self {
        Check {
            subject,
            result: Err(why.to_string()),
        }
    }
}
