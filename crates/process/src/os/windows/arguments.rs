//! Command lines. On Windows a program gets one string, and splits it as it likes.

use std::iter::repeat_n;

const QUOTE: u16 = b'"' as u16;
const BACKSLASH: u16 = b'\\' as u16;

const SPACE: u16 = b' ' as u16;
const TAB: u16 = b'\t' as u16;

/// One word of a command line.
pub struct Word {
    /// Where it starts in the line.
    start: usize,
    /// Without its quotes and escapes.
    pub text: Vec<u16>,
}

/// The program's name and its arguments, as the C runtime reads them.
pub fn split(line: &[u16]) -> Vec<Word> {
    let mut words = Vec::new();
    let mut position = 0;
    while let Some(blanks) = line[position..].iter().position(|unit| !is_blank(*unit)) {
        let start = position + blanks;
        let (text, len) = read_word(&line[start..], words.is_empty());
        words.push(Word { start, text });
        position = start + len;
    }
    words
}

/// The word at the start of `line`, and how many units it takes there. A program's name has no
/// escapes: in it a backslash is only a backslash.
fn read_word(line: &[u16], is_program: bool) -> (Vec<u16>, usize) {
    let mut text = Vec::new();
    let mut is_quoted = false;
    let mut position = 0;
    while let Some(&unit) = line.get(position) {
        if is_blank(unit) && !is_quoted {
            break;
        }
        let rest = &line[position..];
        if unit == BACKSLASH {
            let run = rest.iter().take_while(|unit| **unit == BACKSLASH).count();
            position += run;
            if is_program || rest.get(run) != Some(&QUOTE) {
                text.extend(&rest[..run]);
                continue;
            }
            // Before a quote, two backslashes stand for one, and an odd one escapes the quote.
            text.extend(&rest[..run / 2]);
            if run % 2 == 1 {
                text.push(QUOTE);
                position += 1;
            }
        } else if is_quoted && !is_program && rest.starts_with(&[QUOTE, QUOTE]) {
            text.push(QUOTE);
            position += 2;
        } else if unit == QUOTE {
            is_quoted = !is_quoted;
            position += 1;
        } else {
            text.push(unit);
            position += 1;
        }
    }
    (text, position)
}

/// A line that [`split`] turns into these words. The first is a file's name, and so has no quote.
pub fn join(words: &[Vec<u16>]) -> Vec<u16> {
    let Some((program, arguments)) = words.split_first() else {
        return Vec::new();
    };
    let mut line = if needs_quotes(program) {
        [&[QUOTE], &program[..], &[QUOTE]].concat()
    } else {
        program.clone()
    };
    for argument in arguments {
        line.push(SPACE);
        if needs_quotes(argument) {
            line.extend(quoted(argument));
        } else {
            line.extend(argument);
        }
    }
    line
}

/// `argument` in quotes, with the escapes that the C runtime takes out again.
pub fn quoted(argument: &[u16]) -> Vec<u16> {
    let mut text = vec![QUOTE];
    // A run of backslashes is doubled if a quote follows, be it the argument's or the closing one.
    let mut run = 0;
    for &unit in argument {
        if unit == QUOTE {
            text.extend(repeat_n(BACKSLASH, run + 1));
        }
        text.push(unit);
        run = if unit == BACKSLASH { run + 1 } else { 0 };
    }
    text.extend(repeat_n(BACKSLASH, run));
    text.push(QUOTE);
    text
}

pub fn needs_quotes(word: &[u16]) -> bool {
    word.is_empty() || word.iter().any(|unit| is_blank(*unit) || *unit == QUOTE)
}

/// Whether these are the last words of `line`.
pub fn ends_with(line: &[u16], words: &[Vec<u16>]) -> bool {
    let all: Vec<_> = split(line).into_iter().map(|word| word.text).collect();
    all.ends_with(words)
}

/// The end of `line` that has its last `count` words, exactly as they were typed.
pub fn tail(line: &[u16], count: usize) -> &[u16] {
    let words = split(line);
    match words.get(words.len().saturating_sub(count)) {
        Some(first) => &line[first.start..],
        None => &[],
    }
}

fn is_blank(unit: u16) -> bool {
    unit == SPACE || unit == TAB
}

#[cfg(test)]
mod tests {
    use super::*;

    fn units(text: &str) -> Vec<u16> {
        text.encode_utf16().collect()
    }

    #[test]
    fn a_line_splits_as_the_c_runtime_splits_it() {
        let line = units(r#""C:\a b\" "a b" a\\\b d"e f"g a\\\"b a\\\\"b c" "" "x""y" é"#);
        let words: Vec<_> = split(&line)
            .iter()
            .map(|word| String::from_utf16_lossy(&word.text))
            .collect();
        assert_eq!(
            words,
            [
                r"C:\a b\", "a b", r"a\\\b", "de fg", r#"a\"b"#, r"a\\b c", "", "x\"y", "é"
            ]
        );
    }

    #[test]
    fn the_tail_is_as_it_was_typed() {
        let line = units(r#"unbury run -o "a b" -- cmd  /c "echo a"b  c "#);
        assert_eq!(tail(&line, 4), units(r#"cmd  /c "echo a"b  c "#));
    }

    #[test]
    fn a_line_ends_with_its_last_words_only() {
        let line = units(r#"host run "a b" c"#);
        assert!(ends_with(&line, &["a b", "c"].map(units)));
        assert!(!ends_with(&line, &["a", "c"].map(units)));
        assert!(!ends_with(
            &line,
            &["x", "host", "run", "a b", "c"].map(units)
        ));
    }

    /// Every word of up to `len` units, of the kinds that the rules tell apart.
    fn all_words(len: usize) -> Vec<Vec<u16>> {
        let mut words = vec![Vec::new()];
        if len > 0 {
            for rest in all_words(len - 1) {
                for first in [b'a'.into(), SPACE, TAB, QUOTE, BACKSLASH] {
                    words.push([&[first], &rest[..]].concat());
                }
            }
        }
        words
    }

    #[test]
    fn joined_words_split_into_the_same() {
        let neighbours = all_words(2);
        for program in ["a", r"C:\a b\", r"C:\a\b"].map(units) {
            for first in all_words(4) {
                for second in &neighbours {
                    let words = [program.clone(), first.clone(), second.clone()];
                    let again = split(&join(&words)).into_iter().map(|word| word.text);
                    assert_eq!(Vec::from_iter(again), words);
                }
            }
        }
    }
}
