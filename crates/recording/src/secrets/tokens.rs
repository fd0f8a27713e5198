//! Secrets that are known by their shape, wherever they stand.

use super::names::is_name_character;
use std::ops::Range;

/// How the tokens of well-known services begin. `eyJ` is any JSON web token.
const PREFIXES: &str = "
    AGE-SECRET-KEY- AIza AKIA ASIA ATATT SG. dapi dckr_pat_ doo_v1_ dop_v1_ eyJ gho_ ghp_ ghr_
    ghs_ ghu_ github_pat_ gldt- glpat- glptt- glrt- glsa_ gsk_ hf_ hvb. hvs. npm_ pypi- rk_live_
    rk_test_ shpat_ sk- sk_live_ sk_test_ whsec_ xapp- xoxa- xoxb- xoxp- xoxr- xoxs- ya29.";
/// What follows the prefix in the shortest of them, an AWS key.
const SHORTEST_BODY: usize = 16;
/// Addresses whose path is the secret.
const WEBHOOKS: [&str; 4] = [
    "hooks.slack.com/services/",
    "discord.com/api/webhooks/",
    "api.telegram.org/bot",
    "office.com/webhookb2/",
];
const PRIVATE_KEY: &str = "PRIVATE KEY-----";

fn is_token(run: &str) -> bool {
    // Names such as `npm_config_registry_url` are words in lower case, and tokens are random.
    let is_body = |body: &str| {
        let is_words =
            body.contains(['_', '-', '.']) && !body.contains(|one: char| one.is_ascii_digit());
        body.len() >= SHORTEST_BODY && !(is_words && body == body.to_ascii_lowercase())
    };
    run.len() > SHORTEST_BODY
        && PREFIXES
            .split_ascii_whitespace()
            .filter_map(|prefix| run.strip_prefix(prefix))
            .any(is_body)
}

/// The tokens, private keys and webhooks in `text`.
pub fn secrets_in(text: &str) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    let mut start = 0;
    for piece in text.split_inclusive(|character| !is_name_character(character)) {
        let run = piece.trim_end_matches(|character| !is_name_character(character));
        if is_token(run) {
            secrets.push(start..start + run.len());
        }
        start += piece.len();
    }
    for webhook in WEBHOOKS {
        let mut done = 0;
        while let Some(at) = text[done..].find(webhook) {
            let path = done + at + webhook.len();
            done = text[path..]
                .find([' ', '"', '\''])
                .map_or(text.len(), |length| path + length);
            secrets.push(path..done);
        }
    }
    if let Some(at) = text.find(PRIVATE_KEY) {
        let key = at + PRIVATE_KEY.len();
        secrets.push(
            key..text
                .rfind("-----END")
                .filter(|end| *end >= key)
                .unwrap_or(text.len()),
        );
    }
    secrets
}
