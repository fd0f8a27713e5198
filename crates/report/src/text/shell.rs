//! The words of a command that the user may copy.

/// A path that no command takes for a flag.
pub fn not_a_flag(path: &str) -> String {
    if path.starts_with('-') {
        format!("./{path}")
    } else {
        path.into()
    }
}

/// A word as this system's shell reads it back.
pub fn quoted(word: &str) -> String {
    if cfg!(windows) {
        for_windows(word)
    } else {
        for_posix(word)
    }
}

fn for_posix(word: &str) -> String {
    // The page spells out a zero, like any control character.
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.quote(word).expect("only a zero is refused").into()
}

/// Libraries quote for one of cmd, PowerShell and `CreateProcess`. Double quotes around a path,
/// which cannot hold any, suit them all.
fn for_windows(word: &str) -> String {
    let is_plain =
        |character: char| character.is_alphanumeric() || r"/\._-+,:@".contains(character);
    if word.chars().all(is_plain) {
        word.into()
    } else {
        format!("\"{word}\"")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_quoted_only_if_its_shell_needs_that() {
        assert_eq!(
            ["out/a-1.unbury", "my app", "$(x)", "it's"].map(for_posix),
            ["out/a-1.unbury", "'my app'", "'$(x)'", "\"it's\""]
        );
        assert_eq!(
            [r"C:\a\b.log", r"C:\a b"].map(for_windows),
            [r"C:\a\b.log", r#""C:\a b""#]
        );
    }
}
