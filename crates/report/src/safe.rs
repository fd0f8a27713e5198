//! Keeps text from controlling a terminal, breaking a document or overrunning a line.

/// `text` with every control character, and every mark that reorders text, spelled out.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\t' => safe.push_str("    "),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}' => {
                safe.extend(character.escape_unicode())
            }
            _ if character.is_control() => safe.extend(character.escape_default()),
            _ => safe.push(character),
        }
    }
    safe
}

/// The same for XML, which cannot hold the last two characters of the basic plane either.
pub fn in_xml(text: &str) -> String {
    printable(text)
        .replace('\u{fffe}', "\\u{fffe}")
        .replace('\u{ffff}', "\\u{ffff}")
}

/// `text` in at most `width` characters.
pub fn shortened(text: &str, width: usize) -> String {
    match text.chars().nth(width) {
        None => text.into(),
        Some(_) => text.chars().take(width - 1).chain(['…']).collect(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_and_line_breaks_are_spelled_out() {
        assert_eq!(
            super::printable("é\x1b[2J\n\u{9b}\u{202e}"),
            "é\\u{1b}[2J\\n\\u{9b}\\u{202e}"
        );
    }
}
