//! The hunt that `docs/hunt.md` walks through, on the distribution's MariaDB.

use crate::support::*;
use std::time::Duration;

#[test]
fn prepared_statements_that_pile_up_come_first() {
    require("/usr/sbin/mariadbd");
    require("sysbench");
    let sandbox = Sandbox::new();
    let options = "--no-defaults --user=$(id -un) --datadir=$PWD/data";
    sandbox.shell(&format!(
        "mariadb-install-db {options} --auth-root-authentication-method=normal"
    ));
    let start = format!(
        "exec /usr/sbin/mariadbd {options} --skip-networking --socket=$PWD/socket --log-error=$PWD/log"
    );
    let server = Background::start(sandbox.command("sh").args(["-c", &start]));
    let client = "mariadb --no-defaults --socket=$PWD/socket --user=root -e";
    eventually("the server", || {
        sandbox
            .command("sh")
            .args(["-c", &format!("{client} 'CREATE DATABASE sbtest'")])
            .output()
            .ok()
            .filter(|output| output.status.success())
    });
    let script = source("servers/prepared.lua");
    let sysbench = format!(
        "sysbench '{}' --mysql-socket=$PWD/socket --mysql-user=root --tables=2 --table-size=5000 --rand-type=uniform",
        script.display()
    );
    sandbox.shell(&format!("{sysbench} prepare"));
    // Deadlocks between the two connections are the load's own, and any other error ends it.
    let mut load = Background::start(sandbox.command("sh").args([
        "-c",
        &format!("exec {sysbench} --threads=2 --rate=60 --time=0 run"),
    ]));

    for (name, pause) in [("before", 3), ("after", 8)] {
        std::thread::sleep(Duration::from_secs(pause));
        sandbox.ok(&["snapshot", &server.pid(), "-o", name]);
    }
    let live = sandbox.json(&["report", &server.pid()]).unwrap();
    sandbox.ok(&["detach", &server.pid()]);
    for report in [&sandbox.json(&["diff", "before", "after"]).unwrap(), &live] {
        assert!(
            findings(report).len() == 1
                && report["findings"][0]["stack"]
                    .to_string()
                    .contains("mysql_sql_stmt_prepare"),
            "{report:#}"
        );
    }
    assert!(live["findings"][0]["held_by"][0].is_object());
    std::thread::sleep(Duration::from_secs(1));
    assert!(
        load.0.try_wait().unwrap().is_none(),
        "a query failed: {}",
        text(&load.finish().stdout)
    );
    drop(load);
    sandbox.shell(&format!("{client} SHUTDOWN"));
    assert!(server.finish().status.success());
}
