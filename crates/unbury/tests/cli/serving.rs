//! `unbury serve`, read by Prometheus and pprof. Each test serves only its own processes.

use crate::consumers::*;
use crate::support::*;
use serde_json::Value;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::time::{Duration, Instant};

const MANY: &str = "exports/many_leaks.c";

/// The status and the body. HTTP/1.0 keeps Prometheus from answering in chunks.
fn get(address: &str, path: &str, host: &str) -> Option<(u32, String)> {
    let (mut stream, mut answer) = (TcpStream::connect(address).ok()?, Vec::new());
    stream
        .write_all(format!("GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes())
        .ok()?;
    stream.read_to_end(&mut answer).ok()?;
    let answer = text(&answer);
    Some((
        answer.get(9..12)?.parse().ok()?,
        answer.split_once("\r\n\r\n")?.1.into(),
    ))
}

struct Server {
    process: Background,
    address: String,
}

impl Server {
    fn start(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        let mut command = sandbox.command(UNBURY);
        command
            .args(["serve", "--listen", "0", "--interval", "200ms"])
            .args(arguments);
        let (mut process, mut line) = (Background::start(&mut command), String::new());
        BufReader::new(process.0.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        let address = line
            .trim()
            .trim_start_matches("http://")
            .trim_end_matches("/metrics")
            .to_owned();
        assert!(
            address.starts_with("127.0.0.1:"),
            "{line}{}",
            text(&process.finish().stderr)
        );
        Server { process, address }
    }

    fn scrape(&self) -> String {
        get(&self.address, "/metrics", &self.address).unwrap().1
    }

    /// The first scrape that passes `check`.
    fn until(&self, what: &str, check: impl Fn(&str) -> bool) -> String {
        eventually(what, || {
            Some(self.scrape()).filter(|metrics| check(metrics))
        })
    }
}

/// The values of a metric's series that have `label` among their labels.
fn values(metrics: &str, name: &str, label: &str) -> Vec<f64> {
    let series = metrics
        .lines()
        .filter(|line| line.split(['{', ' ']).next() == Some(name) && line.contains(label));
    series
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect()
}

/// Starts a program under `unbury run`, and returns that and the program's id.
fn tracked(sandbox: &Sandbox, command: &[&str]) -> (Background, String) {
    let unbury = Background::server(sandbox.command(UNBURY).arg("run").args(command));
    let pid = sandbox.program_of(&unbury);
    (unbury, pid)
}

#[test]
fn prometheus_scrapes_a_leak_and_the_rule_sees_it() {
    let prometheus = consumer("prometheus");
    let promtool = consumer("promtool");
    let sandbox = Sandbox::new();
    sandbox
        .build("servers/piles.c", "")
        .build("exports/odd_names.c", "-o odd");
    std::fs::rename(sandbox.path("odd"), sandbox.path(ODD_NAME)).unwrap();
    let (leaky, pid) = tracked(&sandbox, &["./program", "memory"]);
    let (odd, odd_pid) = tracked(&sandbox, &[&format!("./{ODD_NAME}")]);
    sandbox.ok(&["report", &odd_pid]);
    let server = Server::start(&sandbox, &[&pid, &odd_pid]);

    let metrics = server.until("both leaks", |metrics| {
        values(metrics, "unbury_finding_bytes", "").len() == 2
    });
    std::fs::write(sandbox.path("metrics"), &metrics).unwrap();
    sandbox.shell(&format!("'{}' check metrics < metrics", promtool.display()));
    let manual = std::fs::read_to_string(repository("docs/exports.md")).unwrap();
    let mut names = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    assert_eq!(
        names.find(|name| !manual.contains(&format!("`{name}`"))),
        None
    );

    let configuration = format!(
        "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\nrule_files: ['{}']\n\
         scrape_configs: [{{job_name: unbury, static_configs: [{{targets: ['{}']}}]}}]\n",
        repository("packaging/prometheus/unbury.rules.yml").display(),
        server.address
    );
    std::fs::write(sandbox.path("prometheus.yml"), configuration).unwrap();
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let mut command = sandbox.command(prometheus);
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address",
        &address,
    ]);
    let _prometheus = Background(command.stderr(Stdio::null()).spawn().unwrap());
    let first = |query: &str| {
        eventually(query, || {
            let body = get(&address, &format!("/api/v1/query?query={query}"), &address)?.1;
            serde_json::from_str::<Value>(&body).ok()?["data"]["result"]
                .get(0)
                .cloned()
        })
    };
    let alert = &first("ALERTS{alertname=%22MemoryLeak%22}")["metric"];
    let report = sandbox.json(&["report", &pid, "--no-scan"]).unwrap();
    assert!(
        alert["function"] == "remember"
            && alert["pid"] == *pid
            && alert["id"] == report["findings"][0]["id"]
    );
    assert_eq!(
        first("unbury_time_to_limit_seconds%3E0")["metric"]["pid"],
        *pid
    );
    let lost = first("unbury_finding_bytes{function=%22lose%22}");
    assert_eq!(
        lost["metric"]["program"],
        "=1+1;\"<a>&{0}[b](c)\\u{1b}\\n\u{fffe}"
    );
    assert_eq!(lost["value"][1], "333");
    [leaky, odd].into_iter().for_each(Background::close);
}

#[test]
fn the_rules_fire_in_their_test() {
    let promtool = consumer("promtool");
    let test = repository("packaging/prometheus/unbury.rules.test.yml");
    assert!(
        Sandbox::new()
            .consume(&promtool, &["test", "rules", test.to_str().unwrap()])
            .contains("SUCCESS")
    );
}

#[test]
fn serving_never_wakes_the_process_and_caps_its_findings() {
    let sandbox = Sandbox::new();
    let (program, pid) = tracked(sandbox.build(MANY, ""), &["./program"]);
    let switches = || {
        sandbox.shell(&format!(
            "grep -e ctxt_switches -e State /proc/{pid}/status"
        ))
    };
    let before = eventually("its wait", || {
        Some(switches()).filter(|status| status.contains("sleeping"))
    });
    let server = Server::start(&sandbox, &[&pid]);
    server.until("a verdict", |metrics| {
        values(metrics, "unbury_verdict", "clean") == [1.0]
    });
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(
        get(&server.address, "/debug/pprof/heap", "localhost")
            .unwrap()
            .0,
        200
    );
    assert_eq!(switches(), before);

    let report = sandbox.json(&["report", &pid]).unwrap();
    assert_ne!(switches(), before, "a scan would have shown");
    let metrics = server.until("the scan's findings", |metrics| {
        values(metrics, "unbury_findings", "lost") == [12.0]
    });
    let value = |name| values(&metrics, name, "");
    assert_eq!(
        (
            value("unbury_finding_bytes").len(),
            value("unbury_finding_bytes").iter().sum()
        ),
        (10, 7500.0)
    );
    assert_eq!(
        [
            "unbury_omitted_findings",
            "unbury_omitted_findings_bytes",
            "unbury_leaked_bytes"
        ]
        .map(value),
        [[2.0], [300.0], [7800.0]]
    );
    let live = report["processes"][0]["live_bytes"].as_u64().unwrap();
    assert_eq!(
        (
            value("unbury_live_bytes"),
            value("unbury_time_to_limit_seconds")
        ),
        (vec![live as f64], vec![])
    );
    require("go");
    let address = format!("http://{}/debug/pprof/heap?pid={pid}", server.address);
    let (total, top) = sandbox.pprof(&[], &address);
    assert!(total == live && top.contains("load_settings"), "{top}");
    assert_eq!(
        sandbox.pprof(&["-sample_index=leaked_space"], &address).0,
        7800
    );
    program.close();
    server.until("its end", |metrics| {
        values(metrics, "unbury_processes", "") == [0.0] && !metrics.contains("pid=")
    });
    sandbox.shell(&format!("kill -INT {}", server.process.pid()));
    assert_eq!(server.process.finish().status.code(), Some(0));
}

#[test]
fn a_name_follows_later_processes_up_to_the_cap() {
    let (sandbox, name) = (Sandbox::new(), format!("worker-{}", std::process::id()));
    sandbox.build(MANY, &format!("-o {name}"));
    let server = Server::start(&sandbox, &[&name, "--max-processes", "2"]);
    let counts = |metrics: &str| {
        [
            "unbury_target_processes",
            "unbury_process_up",
            "unbury_omitted_processes",
        ]
        .map(|name| values(metrics, name, "").iter().sum::<f64>())
    };
    assert_eq!(counts(&server.scrape()), [0.0; 3]);
    let _untracked = Background::server(&mut sandbox.command(sandbox.path(&name)));
    let mut workers = Vec::from([(); 3].map(|()| tracked(&sandbox, &[&format!("./{name}")]).0));
    server.until("three workers", |metrics| {
        counts(metrics) == [3.0, 2.0, 1.0]
    });
    workers.remove(0).close();
    server.until("the third to move up", |metrics| {
        counts(metrics) == [2.0, 2.0, 0.0]
    });
    workers.into_iter().for_each(Background::close);
}

#[test]
fn a_stopped_or_dead_recorder_shows_and_holds_up_nothing() {
    let sandbox = Sandbox::new();
    sandbox.build(MANY, "").build(MANY, "-static -o static");
    let [(mut stuck, stuck_pid), (blind, blind_pid)] =
        ["./program", "./static"].map(|name| tracked(&sandbox, &[name]));
    let server = Server::start(&sandbox, &[&stuck_pid, &blind_pid]);
    let metrics = server.until("both", |metrics| {
        values(metrics, "unbury_process_up", "") == [1.0; 2]
    });
    assert_eq!(
        values(
            &metrics,
            "unbury_verdict",
            &format!("{blind_pid}\",verdict=\"inconclusive")
        ),
        [1.0]
    );
    assert_eq!(
        values(&metrics, "unbury_blind_spot", "severe=\"true"),
        [1.0]
    );
    assert!(values(&metrics, "unbury_live_bytes", "static").is_empty());

    sandbox.shell(&format!("kill -STOP {}", stuck.pid()));
    let age = |metrics: &str, name| {
        values(
            metrics,
            "unbury_process_age_seconds",
            &format!("\"{name}\""),
        )[0]
    };
    server.until("stale figures beside fresh ones", |metrics| {
        age(metrics, "program") > age(metrics, "static") + 2.0
    });
    let start = Instant::now();
    assert!(
        server.scrape().contains("unbury_live_bytes") && start.elapsed() < Duration::from_secs(2)
    );
    stuck.0.kill().unwrap();
    let metrics = server.until("its death", |metrics| {
        values(metrics, "unbury_process_up", "\"program\"") == [0.0]
    });
    assert!(values(&metrics, "unbury_verdict", "\"program\"").is_empty());
    blind.close();
}

/// In namespaces of its own, where nobody else's processes can be seen.
#[test]
#[ignore = "needs CAP_SYS_ADMIN"]
fn without_a_target_every_tracked_process_is_served() {
    let (sandbox, unshare) = (
        Sandbox::new(),
        "unshare --pid --net --fork --kill-child --mount-proc",
    );
    require("ip");
    require("curl");
    let script = format!(
        "ip link set lo up
         sleep 60 | ./program > /dev/null &
         for name in one two; do cp program $name; sleep 60 | '{UNBURY}' run ./$name > /dev/null & done
         '{UNBURY}' serve --interval 200ms > /dev/null &
         for try in $(seq 300); do
           curl -s --noproxy '*' http://127.0.0.1:9723/metrics > metrics || true
           [ $(grep -c '^unbury_process_up.* 1$' metrics) -lt 2 ] || break
           sleep 0.1
         done
         cat metrics"
    );
    std::fs::write(sandbox.build(MANY, "").path("script"), script).unwrap();
    let metrics = sandbox.shell(&format!("{unshare} sh -e script"));
    let up = |name| values(&metrics, "unbury_process_up", &format!("=\"{name}\""));
    assert_eq!(
        ["one", "two", "program"].map(up),
        [vec![1.0], vec![1.0], vec![]],
        "{metrics}"
    );
}

#[test]
fn bad_arguments_and_requests_are_refused() {
    let sandbox = Sandbox::new();
    let untracked = Background::server(&mut sandbox.build(MANY, "").command("./program"));
    assert!(
        sandbox
            .error(&["serve", &untracked.pid()])
            .contains("unbury snapshot")
    );
    let (program, pid) = tracked(&sandbox, &["./program"]);
    let server = Server::start(&sandbox, &[&pid]);
    assert!(
        sandbox
            .error(&["serve", &pid, "--listen", &server.address])
            .contains("--listen")
    );
    for (flag, why) in [
        ("--listen=99999", "write a port"),
        ("--interval=0", "100ms"),
    ] {
        let output = sandbox.unbury(&["serve", &pid, flag]);
        assert!(output.status.code() == Some(2) && text(&output.stderr).contains(why));
    }
    let requests = [
        ("/", "[::1]:1"),
        ("/metrics", "site.example"),
        ("/program", "localhost"),
        ("/debug/pprof/heap?pid=0", "localhost"),
    ];
    assert_eq!(
        requests.map(|(path, host)| get(&server.address, path, host).unwrap().0),
        [200, 403, 404, 404]
    );
    program.close();
}

#[test]
fn each_worker_has_its_own_share_of_a_common_leak() {
    let sandbox = Sandbox::new();
    sandbox.build("servers/piles.c", "");
    let (family, shell) = tracked(
        &sandbox,
        &[
            "sh",
            "-c",
            "exec 3<&0; ./program memory <&3 & ./program memory <&3 & wait",
        ],
    );
    let workers = eventually("both workers", || {
        let pids = sandbox.shell(&format!("cat /proc/{shell}/task/*/children"));
        let pids = Vec::from_iter(pids.split_whitespace().map(String::from));
        let judged = |pid: &String| sandbox.json(&["report", pid, "--no-scan"]);
        let is_merged = |report: Value| report["findings"][0]["other_pids"][0].is_u64();
        Some(pids).filter(|pids| {
            pids.len() == 2 && pids.iter().all(|pid| judged(pid).is_some_and(is_merged))
        })
    });
    let server = Server::start(&sandbox, &[&workers[0], &workers[1]]);
    let metrics = server.until("both leaks", |metrics| {
        values(metrics, "unbury_finding_bytes", "").len() == 2
    });
    for label in workers.iter().map(|pid| format!("pid=\"{pid}\"")) {
        assert!(
            values(&metrics, "unbury_finding_bytes", &label)
                <= values(&metrics, "unbury_live_bytes", &label),
            "{metrics}"
        );
    }
    family.finish();
}
