//! `enable` and `disable`, against a real systemd.

use crate::support::*;

/// An instance of a sandboxed template, under another user, which a shell starts with `exec`.
const SCRIPT: &str = r#"
install program /usr/local/lib/server
cat >/etc/systemd/system/shop@.service <<UNIT
[Service]
ExecStart=/bin/sh -c 'sleep 0.3; exec /usr/local/lib/server service'
User=nobody
PrivateTmp=yes
ProtectSystem=strict
NoNewPrivileges=yes
SystemCallFilter=@system-service
StandardOutput=null
UNIT
state() { find /etc/systemd /usr/local/lib | sort; }
state >before
setpriv --reuid=65534 ./unbury enable shop@ 2>refusal || true
./unbury enable absent 2>unknown || true
./unbury enable shop@
./unbury gflags -i shop@ >setting
systemctl start shop@one
pid=$(systemctl show --value -p MainPID shop@one)
until ./unbury report "$pid" -o running.json && grep -q '"verdict": "leaks"' running.json; do sleep 0.5; done
./unbury report "$pid" --all -o running.json
./unbury list >list
readlink "/proc/$(systemctl show --value -p MainPID shop@one)/exe" >main
./unbury disable shop@.service
state >after
kill -KILL "$pid"
until ./unbury report "/var/lib/unbury/server.$pid.unbury" -o killed.json; do sleep 0.2; done
systemctl restart shop@one
./unbury list >later
./unbury enable --sample=64 shop@
systemctl restart shop@one
pid=$(systemctl show --value -p MainPID shop@one)
until ./unbury report "$pid" -o sampled.json && grep -q '"verdict": "leaks"' sampled.json; do sleep 0.5; done
"#;

#[test]
#[ignore = "slow: boots systemd in namespaces, as root"]
fn a_sandboxed_service_is_tracked_from_its_start() {
    let sandbox = Sandbox::new();
    require("systemctl");
    std::fs::write(sandbox.path("script"), SCRIPT).unwrap();
    let boot = source("servers/in_systemd.sh");
    sandbox.build("servers/piles.c", "").shell(&format!(
        "cp {UNBURY} .; chmod 755 .; bash {} script || {{ cat log >&2; false; }}",
        boot.display()
    ));
    let read = |name: &str| std::fs::read_to_string(sandbox.path(name)).unwrap();
    assert!(
        read("refusal").contains("sudo") && read("unknown").contains("no service absent.service")
    );
    assert!(
        read("setting").contains("00001000")
            && read("list").contains("every start: shop@.service")
            && !read("list").contains("gone")
    );
    assert_eq!(
        (read("main").trim(), read("before")),
        ("/usr/local/lib/server", read("after"))
    );
    assert_eq!(read("later"), "No process is tracked.\n");

    let (running, killed) = (
        parse(read("running.json").as_bytes()),
        parse(read("killed.json").as_bytes()),
    );
    assert_eq!(
        [findings(&running)[0].0, findings(&killed)[0].0],
        ["remember"; 2]
    );
    assert_eq!(running["findings"][0]["held_by"][0]["description"], "pile");
    assert!(
        running["stacks"]
            .as_array()
            .unwrap()
            .iter()
            .any(|stack| stack["live_bytes"] == 77_777)
    );
    assert!(!running["blind_spots"].to_string().contains("attached_late"));
    let sampled = parse(read("sampled.json").as_bytes());
    assert_eq!(
        (
            findings(&sampled)[0].0,
            &sampled["processes"][0]["sampling"]["interval"]
        ),
        ("remember", &64.into())
    );
}

#[test]
fn what_is_no_service_is_refused() {
    let sandbox = Sandbox::new();
    assert!(
        sandbox
            .error(&["enable", "../server"])
            .contains("not the name of a systemd service")
    );
    assert!(
        sandbox
            .error(&["disable", "unbury-no-such-unit"])
            .contains("not enabled")
    );
    assert!(sandbox.error(&["gflags", "+ust"]).contains("gflags -i"));
}
