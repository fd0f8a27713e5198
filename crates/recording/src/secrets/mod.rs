//! Takes passwords and tokens out of command lines, and keeps what tells one process from another.
//!
//! Each is masked as it enters a recording, so no file, report, export or page can have it.
//!
//! A secret is known by what stands before it, or by its shape. `words` looks at a command's
//! arguments, `text` inside one of them, and `names` and `tokens` hold what they look for. Each
//! finds stretches of the text, so all else stays exactly as it was. When in doubt, they mask.

mod escaped;
mod names;
#[cfg(test)]
mod tests;
mod text;
mod tokens;
mod words;

use std::ops::Range;

/// What stands in a secret's place, whatever its length.
pub const MASK: &str = "***";

/// Replaces these stretches of `text`, which may overlap.
fn mask(text: &str, mut secrets: Vec<Range<usize>>) -> String {
    secrets.retain(|secret| !secret.is_empty());
    secrets.sort_by_key(|secret| secret.start);
    let mut masked = String::new();
    let mut done = 0;
    for secret in secrets {
        if secret.start >= done {
            masked += &text[done..secret.start];
            masked += MASK;
        }
        done = done.max(secret.end);
    }
    masked + &text[done..]
}

/// A program and its arguments, with [`MASK`] in place of each secret.
///
/// ```
/// let command = ["server", "--port", "8080", "--password", "hunter2"].map(String::from);
/// let masked = unbury_recording::secrets::mask_command(&command);
/// assert_eq!(masked, ["server", "--port", "8080", "--password", "***"]);
/// ```
pub fn mask_command(command: &[String]) -> Vec<String> {
    let words = Vec::from_iter(command.iter().map(String::as_str));
    let secrets = words::secrets_of(&words, 0);
    words
        .iter()
        .zip(secrets)
        .map(|(word, secrets)| mask(word, secrets))
        .collect()
}

/// The same for a sentence, which may quote a command or a URL.
pub fn mask_sentence(sentence: &str) -> String {
    let mut secrets = text::secrets_in(sentence, text::Kind::Sentence);
    secrets.extend(words::secrets_between_spaces(sentence));
    mask(sentence, secrets)
}
