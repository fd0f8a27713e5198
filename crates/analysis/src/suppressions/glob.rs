//! The wildcards of suppressions. Neither tool has an escape, and both go by bytes.

use wildcard::{Wildcard, WildcardBuilder};

/// A pattern for a whole name, in which `*` is any run of bytes.
#[derive(Clone, Debug)]
pub struct Glob {
    text: String,
    wildcard: Wildcard<'static>,
}

impl Glob {
    /// In valgrind's, `?` is any one byte.
    pub fn valgrind(text: &str) -> Self {
        Glob::build(text, WildcardBuilder::from_owned(text.into()))
    }

    /// In LeakSanitizer's, `?` is itself.
    pub fn sanitizer(text: &str) -> Self {
        Glob::build(
            text,
            WildcardBuilder::from_owned(text.into()).without_one_metasymbol(),
        )
    }

    fn build(text: &str, builder: WildcardBuilder<'static>) -> Self {
        let wildcard = builder.without_escape().build();
        Glob {
            text: text.into(),
            wildcard: wildcard.expect("only an escape can be malformed"),
        }
    }

    /// The pattern as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, name: &str) -> bool {
        self.wildcard.is_match(name.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_go_back_as_far_as_they_must() {
        for (pattern, text) in [
            ("*", ""),
            ("a*b*c", "abbcbc"),
            ("_Z?4*", "_ZN4list"),
            ("*.so*", "a.s.so.1"),
        ] {
            assert!(Glob::valgrind(pattern).matches(text), "{pattern}");
        }
        for (pattern, text) in [("", "a"), ("a*b", "abc"), ("a?", "a"), ("b*", "ab")] {
            assert!(!Glob::valgrind(pattern).matches(text), "{pattern}");
        }
        assert!(!Glob::sanitizer("a?c").matches("abc"));
    }

    #[test]
    fn a_backslash_is_itself_and_a_question_mark_is_one_byte() {
        assert!(Glob::valgrind(r"C:\app\*\").matches(r"C:\app\lib\"));
        assert!(Glob::sanitizer(r"\*a?").matches(r"\\a?"));
        assert!(Glob::valgrind("gr??e").matches("gröe") && !Glob::valgrind("gr?e").matches("gröe"));
    }
}
