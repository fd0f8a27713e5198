use super::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// Masks a command whose words are separated by `|`.
fn masked(command: &str) -> String {
    mask_command(&Vec::from_iter(command.split('|').map(String::from))).join("|")
}

/// Each `§` is tried with each secret, and must be all that is masked.
fn assert_masked(secrets: &[&str], commands: &[&str]) {
    let mut wrong = Vec::new();
    for (command, secret) in commands
        .iter()
        .flat_map(|command| secrets.iter().map(move |secret| (command, secret)))
    {
        let expected = command.replace('§', MASK);
        let found = masked(&command.replace('§', secret));
        if found != expected || masked(&found) != found {
            wrong.push(format!("{command} with {secret}: {found}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn an_argument_of_its_own_is_masked_whatever_it_holds() {
    let commands = [
        "app|--password=§|--port=80",
        "app|--password|§|serve",
        "app|-password|§",
        "app|--db-pass|§",
        "app|--token|§|--api-key|§|--client_secret=§",
        "app|--accessToken=§|--token-value=§",
        "java|-Dspring.datasource.password=§|-jar|a.jar",
        "env|PGPASSWORD=§|AWS_SECRET_ACCESS_KEY=§|API_TOKEN_PROD=§|MYSQL_PWD=§|STRIPE_KEY=§|psql",
        "mysql|-uroot|-p§|shop",
        "app|-p§",
        "app|-u|ann|-p|§",
        "sshpass|-p|§|ssh|-p|2222|host",
        "docker|login|-p|§",
        "redis-cli|-p|6379|-a|§",
        "redis-server|--requirepass|§",
        "curl|-u|ann:§|--user=ann:§|https://host/",
        "curl|-H|Authorization: Bearer §|-H|X-Api-Key: §|-H|Cookie: §",
    ];
    assert_masked(
        &[
            "hunter2",
            "swordfish",
            "two words",
            "a&b;c,d'e\"f/g@h",
            "pässwörd",
        ],
        &commands,
    );
}

#[test]
fn a_secret_inside_an_argument_is_masked_and_the_rest_stays() {
    let commands = [
        "app|postgres://ann:§@db:5432/shop?sslmode=require",
        "app|--url=redis://:§@cache,amqp://bob:§@queue",
        "app|https://host/v1?user=ann&access_token=§&page=2",
        "app|https://host/blob?sv=1&sig=§",
        "app|ann:§@tcp(db:3306)/shop",
        "app|jdbc:oracle:thin:scott/§@db:1521",
        "app|jdbc:sqlserver://db:1433;user=sa;password=§;encrypt=true",
        "app|Server=db;User Id=sa;Password=§;Database=shop",
        "app|Pwd=§;Server=db",
        "app|host=db password=§ dbname=shop",
        "app|--set|db.password=§",
        "app|--env=GITHUB_TOKEN=§",
        "app|--header=Authorization: Basic §",
        r#"app|{"user":"ann","password":"§","port":1}"#,
        r#"app|--config={"db": {"apiKey": "§"}}"#,
        "app.exe|/password:§|/port:80",
        "openssl|enc|-in|file|pass:§",
        "psql|-c|ALTER USER ann PASSWORD '§'",
        "sh|-c|TOKEN=§ ./app --password § --port 80; mysql -p§ shop",
        "sh|-c|./app --password '§' --token=§ && true",
        "sh|-c|curl -H 'Authorization: token §' https://ann:§@host/",
        r#"sh|-c|ssh host "app --secret '§' run""#,
        r#"sh|-c|app "{\"token\": \"§\"}" run"#,
        "app|--exec=worker --password § -v",
        "server: worker --password=§ [idle]",
        "server: ann's worker --token § [idle]",
    ];
    assert_masked(&["hunter2", "swordfish", "p4$$/w0rd!"], &commands);
    assert_masked(&["hunter2"], &["git|clone|https://§@host/repo"]);
}

#[test]
fn a_secret_is_masked_behind_percent_escapes() {
    let commands = [
        "app|https://host/?db=postgres%3A%2F%2Fann%3A§%40db%2Fshop&page=2",
        "app|https://host/login?next=%2Fv1%3Fuser%3Dann%26token%3D§%26page%3D2",
        "app|--data=%7B%22password%22%3A%22§%22%2C%22port%22%3A1%7D",
        "app|postgres://ann%40example.com:§@db/shop",
    ];
    assert_masked(&["hunter2", "p%C3%A4ss", "pässwörd"], &commands);
}

#[test]
fn a_token_is_known_by_its_shape() {
    // These are put together here, so that no scanner takes this file for a leak.
    let body = "A1b2C3d4".repeat(4);
    let tokens = [
        "ghp_", "glpat-", "xoxb-", "sk-", "sk_live_", "AKIA", "AIza", "eyJ",
    ]
    .map(|prefix| format!("{prefix}{body}"));
    let commands = [
        "app|§",
        "app|--with=§,other",
        "git|clone|https://§@host/repo",
        "app|https://hooks.slack.com/services/§",
    ];
    assert_masked(&tokens.each_ref().map(String::as_str), &commands);
    assert_masked(
        &["\nMIIB\nAAAA\n"],
        &["app|-----BEGIN PRIVATE KEY-----§-----END PRIVATE KEY-----"],
    );
}

#[test]
fn what_tells_processes_and_tests_apart_stays() {
    for command in [
        "tests|auth::password::rejects_empty|--exact|--nocapture",
        "tests|--gtest_filter=Auth.Token:Password.*:Secret.Key",
        "pytest|tests/test_token.py::test_login[ann@example.com]|-k|\
         password and not token|-p|no:cacheprovider",
        "cargo|test|-p|secret-store|password|expired",
        "app|token|refresh|--port|8080|-p|8080|-p8080|-port=80|-u|ann|-p|80:80",
        "app|--password-file|/run/secrets/db|--token-ttl=60|--max-tokens|9|\
         --tokenizer=bpe|--sort-key|name",
        "app|--no-password|serve|--password|--verbose|--auth=none|--key|server.pem|\
         --author=ann|--bypass|cache",
        "gcc|-pthread|-pedantic|-pipe|-pie|-print-search-dirs|a.c",
        "docker|run|-u|1000:1000|image:1@sha256:0a1b|npm|run|token:refresh",
        "git|clone|git@host:ann/repo|ssh://git@host:22/repo|https://host:8443/@ann?page=2|\
         http://[::1]:80/a@b",
        "env|PWD=/home/ann|npm_config_registry_mirror=x|PATH=/bin:/opt/node@18/bin|mysql|-p|shop",
        r"C:\Users\ann@work\app.exe|/port:80",
        "app|https://host/?next=https%3A%2F%2Fother%3A8443%2Fa%3Fpage%3D2|date|+%H:%M|100%",
        "postgres: ann shop 10.0.0.7(5432) idle",
        "sh|-c|PASSWORD= ./app; mkdir -pv a",
    ] {
        assert_eq!(masked(command), command);
    }
}

#[test]
fn a_sentence_loses_its_secrets_and_keeps_its_words() {
    let sentence =
        "Symbols are missing for token: https://ann:§@host/a failed, in app --password §";
    assert_eq!(
        mask_sentence(&sentence.replace('§', "hunter2")),
        sentence.replace('§', MASK)
    );
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_text_is_cut_between_characters(
        command in r#"(password|-p|-u|://|Bearer|é|%|%3A|%3D|%40|[-=:@/|'"\\ ;&{\[a]){0,16}"#
    ) {
        let words = command.split('|').count();
        prop_assert_eq!(masked(&command).split('|').count(), words);
        mask_sentence(&command);
    }
}
