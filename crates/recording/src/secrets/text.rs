//! Secrets inside one piece of text: in URLs, connection strings, headers and JSON.

use super::{escaped, names, tokens};
use std::ops::Range;

const QUOTES: [char; 2] = ['"', '\''];
/// What comes before the secret in an `Authorization` header.
const SCHEMES: &str = "apikey basic bearer bot negotiate ntlm oauth token";
/// Names that are a secret's even in `name:value`, where most are a script's or a test filter's.
const BEFORE_BARE_COLON: [&str; 3] = ["pass", "passwd", "password"];
/// A user name in any URL that is this long, and has no password, is a token.
const SHORTEST_TOKEN: usize = 16;

/// What the text is.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// An argument, a script or a process's title.
    Command,
    /// A message of unbury's, where a colon and a space follow many a program's name.
    Sentence,
}

fn is_space_or_quote(character: char) -> bool {
    character.is_whitespace() || QUOTES.contains(&character)
}

/// Where a stretch of a piece is in the whole, in which that piece begins at `offset`.
pub fn shifted(range: Range<usize>, offset: usize) -> Range<usize> {
    range.start + offset..range.end + offset
}

/// The password in what follows a URL's `://`. On the web, a user name without one is usually a
/// token.
fn url_password(rest: &str, is_web: bool) -> Option<Range<usize>> {
    let url = rest.split(char::is_whitespace).next()?;
    let authority = url.split(['/', '?', '#']).next()?;
    if let Some(at) = authority.rfind('@') {
        return match authority[..at].find(':') {
            Some(colon) => Some(colon + 1..at),
            None => (is_web || at >= SHORTEST_TOKEN).then_some(0..at),
        };
    }
    // People do not escape their passwords, so one may have a slash. What is no port is taken for
    // that.
    let (user, after) = authority.split_once(':')?;
    let port = after.split([';', ',', '"', '\'']).next()?;
    let is_host =
        user.starts_with('[') || !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let at = url.rfind('@')?;
    (!is_host).then_some(user.len() + 1..at)
}

fn url_passwords(text: &str) -> Vec<Range<usize>> {
    const MARK: &str = "://";
    let mut secrets = Vec::new();
    let mut start = 0;
    for piece in text.split(MARK) {
        if start > 0 {
            let is_web = ["http://", "https://"]
                .iter()
                .any(|scheme| text[..start].ends_with(scheme));
            secrets.extend(url_password(piece, is_web).map(|password| shifted(password, start)));
        }
        start += piece.len() + MARK.len();
    }
    secrets
}

/// The password of `user:password@host` without a scheme, or of Oracle's `user/password@host`.
fn login_password(word: &str) -> Option<Range<usize>> {
    let at = word.rfind('@')?;
    let login = &word[..at];
    // A test's path and an image's digest have the same marks.
    if word.contains("://") || login.contains("::") || word[at..].starts_with("@sha256:") {
        return None;
    }
    let separator = if login.contains("jdbc:oracle:") {
        login.find('/')?
    } else {
        login.find(':')?
    };
    let is_drive = login[separator..].starts_with(":\\");
    let is_path = login[..separator].contains('/') || login[separator..].starts_with(":/");
    (!is_drive && !is_path).then_some(separator + 1..at)
}

fn login_passwords(text: &str) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    let mut start = 0;
    for word in text.split_inclusive(is_space_or_quote) {
        secrets.extend(login_password(word).map(|password| shifted(password, start)));
        start += word.len();
    }
    secrets
}

/// The length of `text` up to the `closing` mark that no backslash escapes.
fn length_until(text: &str, closing: &str) -> usize {
    let is_escaped = |at: usize| {
        text[..at]
            .bytes()
            .rev()
            .take_while(|byte| *byte == b'\\')
            .count()
            % 2
            == 1
    };
    text.match_indices(closing)
        .map(|(at, _)| at)
        .find(|at| !is_escaped(*at))
        .unwrap_or(text.len())
}

/// The inside of the value that `text` begins with, if that is in quotes or brackets.
fn enclosed_value(text: &str) -> Option<Range<usize>> {
    // JSON within a shell's double quotes has a backslash before its own.
    let pairs = [
        ("\\\"", "\\\""),
        ("\"", "\""),
        ("'", "'"),
        ("{", "}"),
        ("[", "]"),
    ];
    let (opening, closing) = pairs
        .into_iter()
        .find(|(opening, _)| text.starts_with(opening))?;
    Some(opening.len()..opening.len() + length_until(&text[opening.len()..], closing))
}

/// A name that is followed by `=` or `:`.
struct Field<'a> {
    /// All that precedes the name.
    before: &'a str,
    name: &'a str,
    is_quoted: bool,
    separator: char,
}

impl<'a> Field<'a> {
    /// The one that `text` ends with.
    fn ending(text: &'a str, separator: char) -> Self {
        let text = text.trim_end_matches(' ');
        let unquoted = text.trim_end_matches(['"', '\'', '\\', ']']);
        let before = unquoted.trim_end_matches(names::is_name_character);
        Field {
            before,
            name: &unquoted[before.len()..],
            is_quoted: unquoted.len() < text.len(),
            separator,
        }
    }

    fn is_header(&self) -> bool {
        let name = self.name.to_ascii_lowercase();
        let is_known = ["authorization", "cookie", "api-key", "-token"]
            .iter()
            .any(|end| name.ends_with(end));
        self.separator == ':' && !self.is_quoted && (is_known || name.starts_with("x-"))
    }

    /// Whether `rest` is its value. Colons also join the parts of tests' names, filters and
    /// scripts.
    fn is_assigned(&self, rest: &str, kind: Kind) -> bool {
        if self.separator == '=' {
            return !rest.starts_with('=');
        }
        let is_windows_flag =
            self.name.starts_with('-') || self.before == "/" || self.before.ends_with(" /");
        let is_pair = rest.starts_with(' ') && kind == Kind::Command
            || BEFORE_BARE_COLON.contains(&self.name);
        let is_path =
            rest.starts_with(':') || rest.starts_with("//") || self.before.ends_with("::");
        !is_path && (self.is_quoted || self.is_header() || is_windows_flag || is_pair)
    }

    /// Whether a character ends a value that has no quotes.
    fn is_ended_by(&self, character: char) -> bool {
        let is_in_query = self.before.ends_with(['?', '&']);
        let is_in_connection_string = self.before.ends_with(';');
        let is_whole_header = self.is_header() && self.before.is_empty();
        let is_quoted_header = self.is_header() && self.before.ends_with(QUOTES);
        match character {
            '\n' => true,
            '"' | '\'' => !is_whole_header && self.before.contains(character),
            _ if is_whole_header || is_quoted_header => false,
            ',' | '}' => self.is_quoted,
            '&' => is_in_query,
            ';' => true,
            _ => character.is_whitespace() && !is_in_connection_string,
        }
    }

    /// Where its value is in `rest`, which follows the separator.
    fn value_in(&self, rest: &str) -> Range<usize> {
        // In a script, `PASSWORD= ./server` sets it to nothing.
        let is_empty = self.separator == '=' && rest.starts_with(' ') && !self.is_quoted;
        let mut value = rest.trim_start_matches(' ');
        if is_empty && !value.starts_with(QUOTES) {
            return 0..0;
        }
        if let Some((scheme, credentials)) = value.split_once(' ')
            && names::is_among(scheme, SCHEMES)
        {
            value = credentials;
        }
        let plain = || {
            0..value
                .find(|character| self.is_ended_by(character))
                .unwrap_or(value.len())
        };
        shifted(
            enclosed_value(value).unwrap_or_else(plain),
            rest.len() - value.len(),
        )
    }
}

/// The values of `name=value`, `Name: value` and `"name": "value"`, where the name is a secret's.
fn field_values(text: &str, kind: Kind) -> Vec<Range<usize>> {
    let mut secrets: Vec<Range<usize>> = Vec::new();
    for (at, separator) in text
        .char_indices()
        .filter(|(_, character)| matches!(character, '=' | ':'))
    {
        if secrets.last().is_some_and(|secret| at < secret.end) {
            continue;
        }
        let field = Field::ending(&text[..at], separator);
        let rest = &text[at + 1..];
        if names::is_secret(field.name) && field.is_assigned(rest, kind) {
            let value = field.value_in(rest);
            if !names::is_harmless(field.name, &rest[value.clone()]) {
                secrets.push(shifted(value, at + 1));
            }
        }
    }
    secrets
}

fn plain_secrets_in(text: &str, kind: Kind) -> Vec<Range<usize>> {
    [
        url_passwords(text),
        login_passwords(text),
        field_values(text, kind),
        tokens::secrets_in(text),
    ]
    .concat()
}

/// The secrets that can be told without splitting `text` into a command's words.
pub fn secrets_in(text: &str, kind: Kind) -> Vec<Range<usize>> {
    let escaped = escaped::secrets_in(text, |plain| plain_secrets_in(plain, kind));
    [plain_secrets_in(text, kind), escaped].concat()
}
