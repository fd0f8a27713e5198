//! What a source or the search for symbols could not see.

/// Something that unbury could not see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlindSpot {
    /// A stable name for scripts.
    pub code: String,
    /// The cause and the fix.
    pub message: String,
    /// Whether it is too large for "no leaks" to mean anything.
    pub severe: bool,
}

impl BlindSpot {
    /// A blind spot that rules out the verdict "clean".
    pub fn severe(code: &str, message: impl Into<String>) -> Self {
        BlindSpot {
            code: code.into(),
            message: message.into(),
            severe: true,
        }
    }

    /// A blind spot that is only worth a note.
    pub fn minor(code: &str, message: impl Into<String>) -> Self {
        BlindSpot {
            severe: false,
            ..Self::severe(code, message)
        }
    }
}
