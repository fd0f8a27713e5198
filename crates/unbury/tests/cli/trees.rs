//! Real servers that fork. Each serves as it does alone, and a leak in its workers is one finding.

use crate::support::*;

fn serve(script: &str, variables: &str, preload: &str) -> Ran {
    let sandbox = Sandbox::new();
    sandbox
        .build("trees/leaky.c", "-shared -fPIC -o leaky.so")
        .shell("chmod 755 .");
    let script = source("trees").join(script);
    let ran = sandbox.alone_and_watched(&format!(
        "{variables} '{}' $watch env {preload}",
        script.display()
    ));
    ran.assert_healthy();
    ran
}

const LEAKY: &str = "LD_PRELOAD=$PWD/leaky.so";

/// How many processes share the planted leak, and how many other findings are in more than one.
fn spread(ran: &Ran) -> (usize, usize) {
    let (planted, others): (Vec<_>, Vec<_>) = ran.json["findings"]
        .as_array()
        .unwrap()
        .iter()
        .partition(|one| one["blame"]["function"] == PLANTED.0);
    let sharers = |one: &serde_json::Value| one["other_pids"].as_array().map_or(0, Vec::len) + 1;
    assert_eq!(planted.len(), 1, "{}", ran.stderr());
    (
        sharers(planted[0]),
        others.into_iter().filter(|one| sharers(one) > 1).count(),
    )
}

#[test]
fn nginx_in_the_foreground_and_as_a_daemon() {
    require("/usr/sbin/nginx");
    require("curl");
    for daemon in ["DAEMON=off", "DAEMON=on"] {
        let ran = serve("nginx.sh", daemon, LEAKY);
        // The master loses its copy of the environment once. A worker drops its connections' array as it ends.
        let (workers, others) = spread(&ran);
        assert!(
            workers > 0 && others <= 1 && ran.json["processes"].as_array().unwrap().len() >= 9,
            "{}",
            ran.stderr()
        );
    }
}

#[test]
fn postgresql_with_many_connections() {
    require("pgbench");
    let ran = serve("postgres.sh", "", LEAKY);
    let (backends, others) = spread(&ran);
    assert!(backends >= 100 && others == 0, "{}", ran.stderr());
}

#[test]
fn redis_while_it_saves_in_the_background() {
    require("redis-server");
    let ran = serve("redis.sh", "", "");
    assert!(
        ran.json["verdict"] == "clean" && ran.stderr().contains("the 2 processes"),
        "{}",
        ran.stderr()
    );
}
