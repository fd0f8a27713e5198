//! Secrets among a command's words, and among those of a script that is one of them.

use super::names;
use super::text::{self, shifted};
use std::ops::Range;

/// How many scripts within scripts are split into words, as in `sh -c "ssh host 'su -c …'"`.
const DEEPEST: usize = 4;

/// Programs, and their short flags that are followed by a secret.
const SHORT_FLAGS: [(&str, &str); 8] = [
    (
        "sshpass mongo mongosh mongodump mongorestore cqlsh smbmap",
        "-p",
    ),
    // As in `docker login` and `az login`.
    ("login", "-p"),
    (
        "redis-cli redis-benchmark valkey-cli valkey-benchmark",
        "-a",
    ),
    (
        "sqlcmd bcp osql isql ipmitool mosquitto_pub mosquitto_sub unzip zip",
        "-P",
    ),
    (
        "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd",
        "-w",
    ),
    ("curl", "-b"),
    ("openssl", "-k"),
    ("snmpget snmpwalk", "-c"),
];
/// Flags that take `user:password`, or Samba's `user%password`.
const LOGIN_FLAGS: [&str; 6] = [
    "-u",
    "-U",
    "--user",
    "--proxy-user",
    "--login",
    "--username",
];
/// Words other than flags that are followed by a secret: in a header, in SQL, and in some tools'
/// settings.
const INTRODUCTIONS: [&str; 7] = [
    "Bearer",
    "bearer",
    "PASSWORD",
    "AUTH",
    "requirepass",
    "masterauth",
    "aws_secret_access_key",
];
/// How the long options of compilers, `find`, Go, Java and others go on after `-p`.
const OPTIONS_WITH_P: &str = "
    ackage arallel aram ass atch ath attern edantic eer erf erm hase id ie ipe ix_fmt kg latform
    lugin olicy ool ort prof refix reset retty rint ro rune thread ub";
/// Shorter rests are bundles of flags, as in `mkdir -pv`.
const SHORTEST_ATTACHED: usize = 4;

/// A port, or a mapping of ports such as `127.0.0.1:8080:80/tcp`.
fn is_port(value: &str) -> bool {
    let numbers = value.trim_end_matches("/tcp").trim_end_matches("/udp");
    numbers
        .split([':', ',', '.', '-'])
        .all(|number| number.is_empty() || number.parse::<u16>().is_ok())
}

fn file_stem(program: &str) -> &str {
    program
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or_default()
        .trim_end_matches(".exe")
}

fn is_flag(word: &str) -> bool {
    // `-v` is a flag, and `-x7Tq` more likely a password that begins with a dash.
    word.starts_with("--")
        || word.starts_with('-') && word[1..].bytes().all(|byte| byte.is_ascii_lowercase())
}

/// What the earlier words of a command say about the next.
#[derive(Default)]
struct Context<'a> {
    previous: &'a str,
    before_previous: &'a str,
    /// The short flag with which the program takes a secret, until that has come.
    short_flag: Option<&'static str>,
    /// Whether the program is MySQL's, whose `-p` is never a port, and never takes the next word.
    is_mysql: bool,
    /// Whether a user was named, after which `-p` is that user's password.
    has_user: bool,
}

impl<'a> Context<'a> {
    fn advance(&mut self, word: &'a str) {
        let program = file_stem(word);
        if self.short_flag == Some(self.previous) {
            self.short_flag = None;
        }
        // The `ssh` that `sshpass` starts has a `-p` of its own, so the first program counts.
        let known = SHORT_FLAGS
            .iter()
            .find(|(programs, _)| names::is_among(program, programs));
        self.short_flag = self.short_flag.or(known.map(|(_, flag)| *flag));
        self.is_mysql |= program.starts_with("mysql") || program.starts_with("mariadb");
        self.has_user |= LOGIN_FLAGS.contains(&word);
        self.before_previous = self.previous;
        self.previous = word;
    }

    /// Whether the word before says that all of `word` is a secret.
    fn announces(&self, word: &str) -> bool {
        let flag = self.previous;
        if self.short_flag == Some(flag) {
            return true;
        }
        let is_long_flag =
            flag.starts_with(['-', '/']) && flag[1..].chars().all(names::is_name_character);
        let is_named = is_long_flag && names::is_secret(flag) && !names::is_switch(flag);
        let is_users_password = flag == "-p" && self.has_user && !self.is_mysql && !is_port(word);
        let is_sql = self.before_previous.eq_ignore_ascii_case("identified")
            && flag.eq_ignore_ascii_case("by");
        let is_announced = is_named || is_users_password || is_sql || INTRODUCTIONS.contains(&flag);
        is_announced && !is_flag(word) && !names::is_harmless(flag, word)
    }

    /// Where the secret begins in a word such as `-pSECRET`.
    fn attached_secret(&self, word: &str) -> Option<usize> {
        if let Some(flag) = self.short_flag.filter(|flag| word.starts_with(flag)) {
            return Some(flag.len());
        }
        let rest = word.strip_prefix("-p")?;
        let is_lowercase_name = |name: &str| {
            name.bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'-' | b'_' | b'.'))
        };
        let is_option = match rest.split_once(['=', ':']) {
            Some((name, _)) => is_lowercase_name(name),
            None => {
                is_lowercase_name(rest)
                    && OPTIONS_WITH_P
                        .split_ascii_whitespace()
                        .any(|start| rest.starts_with(start))
                    && !rest.starts_with("assword")
            }
        };
        let is_other =
            rest.len() < SHORTEST_ATTACHED || is_port(rest) || is_option || rest == "assword";
        (self.is_mysql || !is_other).then_some("-p".len())
    }

    /// Where the password begins in `-u user:password` and its other spellings.
    fn login_password(&self, word: &str) -> Option<usize> {
        let attached = |flag: &&str| {
            word.strip_prefix(*flag)
                .filter(|rest| flag.len() == 2 || rest.starts_with('='))
        };
        let login = if LOGIN_FLAGS.contains(&self.previous) {
            word
        } else {
            LOGIN_FLAGS.iter().find_map(attached)?
        };
        let (user, password) = login.split_once([':', '%'])?;
        // Containers take a user's and a group's ids in the same way, and some programs take a URL.
        let is_other = is_port(login.trim_start_matches('='))
            || password.starts_with("//")
            || user.contains(' ');
        (!is_other).then_some(word.len() - password.len())
    }

    /// Where the value begins in `--password=VALUE` or `PASSWORD=VALUE`. In an argument of its own,
    /// the value goes on to the end, whatever spaces and marks it has.
    fn assigned_secret(&self, word: &str) -> Option<usize> {
        let (name, value) = word.split_once('=')?;
        let is_plain_name = name
            .trim_start_matches('/')
            .chars()
            .all(names::is_name_character);
        // As in `sh -c 'TOKEN=x ./server'` and `Password=x;Server=db`, of which `text` masks only
        // the secret.
        let is_script =
            self.previous.starts_with('-') && self.previous.ends_with('c') && value.contains(' ');
        let has_more_fields = !name.starts_with('-')
            && value
                .split([';', ' '])
                .skip(1)
                .any(|field| field.contains('='));
        let is_secret = is_plain_name && names::is_secret(name) && !names::is_harmless(name, value);
        (is_secret && !is_script && !has_more_fields).then_some(name.len() + 1)
    }

    /// Where a secret begins that takes the rest of `word`.
    fn secret_start(&self, word: &str) -> Option<usize> {
        if self.announces(word) {
            return Some(0);
        }
        self.assigned_secret(word)
            .or_else(|| self.login_password(word))
            .or_else(|| self.attached_secret(word))
    }
}

/// Where a shell would find the words of `script`. Their quotes are part of them.
fn split(script: &str) -> Vec<Range<usize>> {
    let mut words = Vec::new();
    let mut start = 0;
    let mut quote = None;
    let mut is_escaped = false;
    for (at, character) in script.char_indices() {
        match (character, quote) {
            _ if is_escaped => is_escaped = false,
            ('\\', None | Some('"')) => is_escaped = true,
            (_, Some(opening)) => quote = quote.filter(|_| character != opening),
            // An apostrophe in a title opens nothing.
            ('"' | '\'', None) => {
                quote = Some(character).filter(|_| script[at + 1..].contains(character))
            }
            (' ' | '\t' | '\n' | ';', None) => {
                words.push(start..at);
                start = at + 1;
            }
            _ => {}
        }
    }
    words.push(start..script.len());
    words.retain(|word| !word.is_empty());
    words
}

/// A word of `script` without the quotes around it.
fn unquoted(script: &str, word: Range<usize>) -> Range<usize> {
    let is_enclosed = |quote: char| {
        script[word.clone()]
            .strip_prefix(quote)
            .is_some_and(|rest| rest.ends_with(quote))
    };
    if is_enclosed('"') || is_enclosed('\'') {
        word.start + 1..word.end - 1
    } else {
        word
    }
}

/// The secrets of a script or a process's title, which is `depth` scripts deep.
fn secrets_in_script(script: &str, depth: usize) -> Vec<Range<usize>> {
    let places = Vec::from_iter(split(script).into_iter().map(|word| unquoted(script, word)));
    let words = Vec::from_iter(places.iter().map(|place| &script[place.clone()]));
    let mut secrets = Vec::new();
    for (place, own) in places.iter().zip(secrets_of(&words, depth)) {
        secrets.extend(own.into_iter().map(|secret| shifted(secret, place.start)));
    }
    secrets
}

/// The secrets among the words of a sentence.
pub fn secrets_between_spaces(sentence: &str) -> Vec<Range<usize>> {
    secrets_in_script(sentence, DEEPEST)
}

/// The secrets in each word of a command, which is `depth` scripts deep.
pub fn secrets_of(words: &[&str], depth: usize) -> Vec<Vec<Range<usize>>> {
    let mut context = Context::default();
    let mut all = Vec::new();
    for word in words {
        let mut secrets = text::secrets_in(word, text::Kind::Command);
        secrets.extend(context.secret_start(word).map(|start| start..word.len()));
        if depth < DEEPEST && word.contains([' ', '\t', '\n']) {
            secrets.extend(secrets_in_script(word, depth + 1));
        }
        // A flag's value may be a script too, as in `--command='mysql --password x'`.
        if let Some((flag, value)) = word
            .split_once('=')
            .filter(|_| depth < DEEPEST && word.starts_with('-'))
            && value.contains(' ')
        {
            let offset = flag.len() + 1;
            let inner = secrets_in_script(value, depth + 1);
            secrets.extend(inner.into_iter().map(|secret| shifted(secret, offset)));
        }
        all.push(secrets);
        context.advance(word);
    }
    all
}
