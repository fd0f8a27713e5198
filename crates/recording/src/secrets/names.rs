//! Which names of flags, variables, headers and fields stand for a secret.

/// A name with one of these as any of its parts, or at the end of one, as `PGPASSWORD` has.
const ANYWHERE: &str = "password passwd passphrase secret apikey";
/// A name whose last part is one of these, or ends in one.
const ENDINGS: &str = "token pwd accesskey secretkey privatekey authkey credential credentials";
/// A name whose last part is one of these. They are too short or too common to look for elsewhere.
const LAST_PARTS: &str = "
    auth authorization bearer cookie creds jwt key keypass masterauth otp pass passcode passin
    passout passwords pat pin psk pw requirepass secrets sessionid sig signature sshpass storepass";
/// A last part that says what is known about a secret, as in `--password-file`, and does not hold
/// it.
const DESCRIPTIONS: &str = "
    algorithm arn command count dir encryption env expiry fd field file filename filter format id
    len length mode name path policy prompt ref size stdin store test tests timeout ttl type url";
/// A last part that adds nothing, as in `--token-value`.
const FILLERS: &str = "b64 base64 data hex str string value";
/// A first part that makes a switch of a flag, as in `--no-password`.
const SWITCHES: &str = "allow ask disable enable hide no prompt require show skip use with without";
/// Keys that are no secret.
const OPEN_KEYS: &str =
    "cache foreign group hot idempotency partition primary public routing shard sort";
/// Values that turn something on or off.
const SETTINGS: &str = "auto false no none null off on true yes";

/// Whether `word` is among the words of `list`.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace()
        .any(|listed| word.eq_ignore_ascii_case(listed))
}

fn ends_in_any(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace()
        .any(|listed| word.ends_with(listed))
}

/// `db.apiKey2` as `db`, `api` and `key`.
fn parts(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    for character in name.chars() {
        if follows_lowercase && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        follows_lowercase = character.is_ascii_lowercase();
        spaced.push(if character.is_ascii_alphanumeric() {
            character.to_ascii_lowercase()
        } else {
            ' '
        });
    }
    let parts = spaced.split(' ').filter(|part| !is_among(part, FILLERS));
    let parts =
        parts.map(|part| part.trim_end_matches(|character: char| character.is_ascii_digit()));
    parts
        .filter(|part| !part.is_empty())
        .map(String::from)
        .collect()
}

/// Whether a character can be part of a name.
pub fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.".contains(character)
}

/// Whether the value of something with this name is a secret.
pub fn is_secret(name: &str) -> bool {
    let parts = parts(name);
    let Some((last, earlier)) = parts.split_last() else {
        return false;
    };
    let is_open_key = last == "key" && earlier.last().is_some_and(|kind| is_among(kind, OPEN_KEYS));
    if is_open_key || is_among(last, DESCRIPTIONS) {
        return false;
    }
    // A variable is often qualified at its end, as `API_TOKEN_PROD` is. A flag such as
    // `--token-rate` is not.
    let is_variable = !name.contains(|character: char| character.is_ascii_lowercase());
    is_among(last, LAST_PARTS)
        || ends_in_any(last, ENDINGS)
        || parts.iter().any(|part| ends_in_any(part, ANYWHERE))
        || is_variable && parts.iter().any(|part| part == "token")
}

/// Whether a flag takes no value, so that the next argument is not its secret.
pub fn is_switch(flag: &str) -> bool {
    let parts = parts(flag);
    parts.len() > 1 && is_among(&parts[0], SWITCHES)
}

/// Whether a value is no secret although its name suggests one.
pub fn is_harmless(name: &str, value: &str) -> bool {
    // In a connection string `PWD` is a password, and in an environment it is the current folder.
    let is_current_folder = ["PWD", "OLDPWD"].contains(&name) && value.starts_with('/');
    let is_key_file =
        ends_in_any(value, ".pem .key .crt .p12 .json") && !value.contains([':', '=', ' ']);
    let is_password = parts(name).iter().any(|part| part.contains("pass"));
    is_among(value, SETTINGS) || is_current_folder || is_key_file && !is_password
}
