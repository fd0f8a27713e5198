//! What `unbury doctor` reports.

/// Something that unbury needs, and whether it has it.
pub struct Check {
    /// What it is about, in a word.
    pub subject: &'static str,
    /// What works, or else the cause and the fix.
    pub result: Result<String, String>,
}

impl Check {
    /// A check with this result.
    pub fn new(subject: &'static str, result: Result<impl Into<String>, String>) -> Self {
        Check {
            subject,
            result: result.map(Into::into),
        }
    }
}
