//! Command lines. On Windows a program gets one string, and splits it as it likes.

const QUOTE: u16 = b'"' as u16;
const BACKSLASH: u16 = b'\\' as u16;

fn is_blank(unit: u16) -> bool {
    unit == b' '.into() || unit == b'\t'.into()
}

/// Each argument as the C runtime reads it, and where it starts in the line.
pub fn split(line: &[u16]) -> Vec<(usize, Vec<u16>)> {
    let (mut words, mut at) = (Vec::new(), 0);
    while let Some(skipped) = line[at..].iter().position(|unit| !is_blank(*unit)) {
        at += skipped;
        // In the program's name a backslash is only a backslash.
        let (start, is_program, mut word, mut quoted) = (at, words.is_empty(), Vec::new(), false);
        while let Some(&unit) = line.get(at).filter(|unit| quoted || !is_blank(**unit)) {
            let run = line[at..]
                .iter()
                .take_while(|unit| **unit == BACKSLASH)
                .count();
            at += match unit {
                BACKSLASH if !is_program && line.get(at + run) == Some(&QUOTE) => {
                    word.extend(
                        std::iter::repeat_n(BACKSLASH, run / 2)
                            .chain((run % 2 == 1).then_some(QUOTE)),
                    );
                    run + run % 2
                }
                QUOTE if quoted && !is_program && line.get(at + 1) == Some(&QUOTE) => {
                    word.push(QUOTE);
                    2
                }
                QUOTE => {
                    quoted = !quoted;
                    1
                }
                _ => {
                    word.extend(&line[at..at + run.max(1)]);
                    run.max(1)
                }
            };
        }
        words.push((start, word));
    }
    words
}

/// The end of `line` that has its last `count` arguments, exactly as they were typed.
pub fn tail(line: &[u16], count: usize) -> &[u16] {
    let words = split(line);
    words
        .get(words.len().saturating_sub(count))
        .map_or(&[], |(start, _)| &line[*start..])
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
            .map(|(_, word)| String::from_utf16_lossy(word))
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
}
