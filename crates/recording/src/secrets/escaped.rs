//! Secrets behind percent escapes, as in a URL that is a parameter of another.

use std::ops::Range;

/// What ends a parameter's value. Inside the value, these are escaped.
const ENDS: [char; 7] = ['=', '&', ' ', '\t', '\n', '"', '\''];

/// The character of the escape that `text` begins with. Only ASCII ones can mark a secret.
fn escape_at(text: &str) -> Option<char> {
    let digits = text.strip_prefix('%')?.get(..2)?;
    let byte = u8::from_str_radix(digits, 16).ok()?;
    byte.is_ascii_graphic().then_some(char::from(byte))
}

/// `value` without its escapes, and where in `value` each byte of that begins, and its end.
fn unescape(value: &str) -> (String, Vec<usize>) {
    let mut plain = String::new();
    let mut places = Vec::new();
    let mut at = 0;
    while let Some(next) = value[at..].chars().next() {
        let escaped = escape_at(&value[at..]);
        plain.push(escaped.unwrap_or(next));
        places.resize(plain.len(), at);
        at += if escaped.is_some() {
            "%00".len()
        } else {
            next.len_utf8()
        };
    }
    places.push(at);
    (plain, places)
}

/// What `find` finds in each value of `text` that has escapes, once they are undone.
pub fn secrets_in(text: &str, find: impl Fn(&str) -> Vec<Range<usize>>) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    let mut start = 0;
    for value in text.split(ENDS) {
        if value.contains('%') {
            let (plain, places) = unescape(value);
            if plain != value {
                let found = find(&plain).into_iter();
                secrets.extend(
                    found.map(|secret| start + places[secret.start]..start + places[secret.end]),
                );
            }
        }
        start += value.len() + 1;
    }
    secrets
}
