//! Processes in namespaces of their own, watched from outside.

use crate::c_libraries::*;
use crate::support::*;

const NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

/// The command that makes the folder `root` into a container.
pub const BUBBLEWRAP: &str =
    "bwrap --unshare-all --die-with-parent --bind root / --proc /proc --dev /dev";

/// Makes a container that has a program and its source, where this machine has others at the same
/// paths. Returns the command that runs it there, through an absolute link.
fn image(sandbox: &Sandbox, library: &Library, name: &str, options: &str) -> String {
    let file = source(name);
    let keep = source("keep.h");
    sandbox.shell(&format!(
        "{}
         mkdir -p root$PWD/app root/proc root/dev app; ln -s $PWD/app root/app; cp '{}' .; cp '{}' app/main.c
         {} -w -O2 -g -pthread $PWD/app/main.c -o app/program -Wl,--build-id
         objcopy --only-keep-debug app/program app/program.debug
         objcopy --strip-all --add-gnu-debuglink=app/program.debug app/program
         mv app volume; mkdir app; cp /bin/true app/program; seq 100 > app/main.c; touch -d 2001-01-01 app/main.c
         chmod -R a+rX .",
        library.install,
        keep.display(),
        file.display(),
        library.compiler,
    ));
    format!("{BUBBLEWRAP} {options} --bind volume $PWD/app /app/program")
}

/// Starts a server, and returns its id on this machine too.
fn start(sandbox: &Sandbox, command: &str) -> (Background, String) {
    let server = Background::server(
        sandbox
            .command("sh")
            .args(["-c", &format!("exec {command}")]),
    );
    let pid = sandbox.shell(&format!(
        "p={}; while q=$(pgrep -o -P $p); do p=$q; done; echo $p",
        server.pid()
    ));
    (server, pid.trim().into())
}

#[test]
#[ignore = "needs glibc 2.17 and user namespaces"]
fn an_attach_from_the_host_reads_the_containers_own_files_also_after_its_end() {
    for library in libraries() {
        let sandbox = Sandbox::new();
        let command = image(&sandbox, &library, ORDERS, "--as-pid-1");
        let (server, pid) = start(&sandbox, &command);
        let doctor = sandbox.ok(&["doctor", &pid]);
        assert!(
            doctor.contains("it can be attached to") && doctor.contains("ok  symbols"),
            "{doctor}"
        );
        let unbury = sandbox.attach(&pid);
        await_orders(&sandbox, &pid);
        server.close();
        let mut ran = sandbox.finish(unbury.finish());
        assert_reopens(&sandbox, &ran);
        assert_eq!(
            ran.json["findings"].as_array_mut().unwrap().remove(0)["blame"]["function"],
            "take_order"
        );
        assert_ten_ints(&ran.json, "lose_int", ORDERS, "/* lost */");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_container_that_is_killed_still_has_its_lines() {
    let library = musl();
    let sandbox = Sandbox::new();
    let command = image(&sandbox, &library, ORDERS, "");
    let (_server, pid) = start(&sandbox, &command);
    // This recorder reads no symbol before the end.
    sandbox.ok(&["snapshot", &pid, "-o", "first"]);
    await_orders(&sandbox, &pid);
    sandbox.shell(&format!("kill -KILL {pid}"));
    let has_line = |report: &serde_json::Value| report.to_string().contains("piles up");
    eventually("the recording", || {
        sandbox
            .json(&["report", &format!("program.{pid}.unbury")])
            .filter(has_line)
    });
}

#[test]
#[ignore = "needs glibc 2.17 and user namespaces and user namespaces without root"]
fn every_command_works_on_a_rootless_container_for_its_user() {
    let library = old_glibc();
    let sandbox = Sandbox::new();
    let command = image(&sandbox, &library, ORDERS, "--uid 0");
    let user = if sandbox.is_root() { NOBODY } else { "env" };
    sandbox.shell(&format!("cp '{UNBURY}' .; chmod 777 ."));
    let (server, pid) = start(&sandbox, &format!("{user} {command} healthy"));
    let unbury = |arguments: &str| sandbox.shell(&format!("{user} ./unbury {arguments}"));
    let is_listed = || unbury("list").split_whitespace().any(|word| word == pid);
    unbury(&format!("snapshot {pid} -o before"));
    assert!(is_listed() && unbury(&format!("doctor {pid}")).contains("it is tracked now"));
    let report = eventually("a clean verdict", || {
        let report = parse(unbury(&format!("report {pid} --all --format=json")).as_bytes());
        (report["verdict"] == "clean" && live_blocks(&report, "render_page") >= 2000.0)
            .then_some(report)
    });
    assert!(
        report["totals"]["definitely_lost"]["blocks"] == 0,
        "{report:#}"
    );
    unbury(&format!("snapshot {pid} --scan -o after"));
    unbury(&format!("detach {pid}"));
    assert!(
        !is_listed() && unbury(&format!("watch {pid} --interval 100ms --for 500ms")).contains(&pid)
    );
    server.close();
    assert!(
        live_blocks(
            &parse(unbury("report after --all --format=json").as_bytes()),
            "render_page"
        ) >= 2000.0
    );
}

#[test]
#[ignore = "needs glibc 2.17 and user namespaces"]
fn run_follows_into_a_container() {
    for library in libraries() {
        let sandbox = Sandbox::new();
        let command = image(&sandbox, &library, TEN_INTS, "");
        let ran = sandbox.alone_and_watched(&format!("$watch {command}"));
        assert_ten_ints(&ran.json, "AllocSmallAmount", TEN_INTS, "/* lost */");
        assert_reopens(&sandbox, &ran);
        let tidy = sandbox.alone_and_watched(&format!("$watch {command} tidy"));
        assert!(
            tidy.json["findings"]
                .as_array()
                .unwrap()
                .iter()
                .all(|one| one["process"] != "program"),
            "{}",
            tidy.stderr()
        );
    }
    let sandbox = Sandbox::new();
    sandbox.build("family/workers.c", "");
    let ran = sandbox.alone_and_watched(
        "$watch unshare --map-user=1 -pf --mount-proc sh -c './program 3; true'",
    );
    assert_eq!(
        ran.findings(),
        [("planted_leak", 999, 9), ("parents_leak", 5000, 1)],
        "{}",
        ran.stderr()
    );
}

#[test]
#[ignore = "needs user namespaces"]
fn a_root_without_proc_is_refused_with_the_fix() {
    let library = musl();
    let sandbox = Sandbox::new();
    let command = image(&sandbox, &library, ORDERS, "");
    let command = format!("{} healthy", command.replace("--proc /proc", ""));
    let (server, pid) = start(&sandbox, &command);
    assert!(sandbox.error(&["attach", &pid]).contains("mount -t proc"));
    assert!(sandbox.ok(&["doctor", &pid]).contains("NO  attach"));
    server.close();
    let ran = sandbox.alone_and_watched(&format!("$watch {command} </dev/null"));
    assert!(
        ran.blind_spot("exec_not_followed")
            .contains("without /proc")
    );
}

#[test]
#[ignore = "needs user namespaces and a memory cgroup and CAP_SYS_ADMIN"]
fn the_containers_limit_is_the_limit() {
    let library = musl();
    let sandbox = Sandbox::new();
    let command = image(&sandbox, &library, ORDERS, "");
    let group = Group::with_limit(300 << 20);
    let join = group.prefix();
    let (server, pid) = start(&sandbox, &format!("{join} {command}"));
    assert!(
        sandbox
            .ok(&["doctor", &pid])
            .contains("of the cgroup's 300 MiB")
    );
    let unbury = sandbox.attach(&pid);
    await_orders(&sandbox, &pid);
    assert!(sandbox.ok(&["report", &pid]).contains("300 MiB"));
    server.close();
    drop(unbury);
    // As from a sidecar, where only the process's own mounts show its group.
    let mounted = command.replace(
        "/app/program",
        &format!("--ro-bind {} /cgroup /app/program", group.0.display()),
    );
    let (server, pid) = start(&sandbox, &format!("{join} {mounted}"));
    let beside =
        format!("unshare -Cm sh -c 'umount -l /sys/fs/cgroup; \"$0\" doctor {pid}' '{UNBURY}'");
    assert!(sandbox.shell(&beside).contains("of the cgroup's 300 MiB"));
    server.close();
}
