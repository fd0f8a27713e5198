//! A background recorder that is killed takes nothing with it, and the next one goes on.

use crate::support::*;
use recording::{Recording, Resource, Totals};

const ON_REQUEST: &str = "servers/on_request.c";
const NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

fn kill_recorder(sandbox: &Sandbox, pid: &str) {
    let recorder = sandbox.recorder_of(pid);
    kill("KILL", &recorder);
    await_end(&recorder);
}

fn open(sandbox: &Sandbox, name: &str) -> Recording {
    recording::file::read(std::fs::File::open(sandbox.path(name)).unwrap()).unwrap()
}

/// The allocations and frees of each site of the process, and of each site of its mappings.
fn counts(process: &recording::Process) -> [Vec<(u64, u64)>; 2] {
    let count = |totals: Totals| (totals.allocated.blocks, totals.freed.blocks);
    let mappings = process
        .resources
        .get(&Resource::Mapping)
        .map(recording::Profile::totals);
    [process.heap.totals(), mappings.unwrap_or_default()]
        .map(|sites| sites.into_iter().map(count).collect())
}

#[test]
fn every_count_is_exact_across_two_kills() {
    let sandbox = Sandbox::new();
    let mut server = Background::server(&mut sandbox.build(ON_REQUEST, "").command("./program"));
    let pid = server.pid();
    let file = format!("program.{pid}.unbury");
    let said = text(&sandbox.unbury(&["snapshot", &pid, "-o", "first"]).stderr);
    assert!(
        said.contains(&format!("it is recorded to {file}")),
        "{said}"
    );
    for _ in 0..2 {
        server.ask(&["keep 1000", "map 10"]);
        sandbox.ok(&["snapshot", &pid, "-o", "before"]);
        server.ask(&["keep 200", "drop 100", "map 2", "unmap 1"]);
        kill_recorder(&sandbox, &pid);
        server.ask(&["keep 30", "drop 500", "map 3", "unmap 5"]);
        let said = text(&sandbox.unbury(&["snapshot", &pid, "-o", "after"]).stderr);
        assert!(
            said.contains(&format!("was killed; another goes on in {file}")),
            "{said}"
        );
        sandbox.ok(&["diff", "before", "after"]);
    }
    server.ask(&["drop 7", "unmap 4", "lose 3"]);
    let report = sandbox.json(&["report", &pid]).unwrap();
    assert!(
        findings(&report).contains(&("lose_block", 333, 3)),
        "{report:#}"
    );
    assert_eq!(blind_codes(&report), ["recorder_replaced", "attached_late"]);
    let said = text(&sandbox.unbury(&["detach", &pid]).stderr);
    assert!(
        said.contains(&format!("the recording is in {file}")),
        "{said}"
    );
    let recording = open(&sandbox, &file);
    assert_eq!(
        counts(&recording.processes[0]),
        [vec![(2460, 1207), (3, 0)], vec![(30, 16)]]
    );
    assert_eq!(
        sandbox.shell("ls"),
        format!("after\nbefore\nfirst\nprogram\n{file}\n")
    );
    server.close();
}

#[test]
fn each_kill_under_load_misses_at_most_the_call_that_was_under_way() {
    const KILLS: u64 = 10;
    let sandbox = Sandbox::new();
    let mut server = Background::server(&mut sandbox.build(ON_REQUEST, "").command("./program"));
    let pid = server.pid();
    sandbox.ok(&["snapshot", &pid, "-o", "snapshot"]);
    let mut rounds: u64 = 0;
    std::thread::scope(|scope| {
        let killer = scope.spawn(|| {
            for _ in 0..KILLS {
                kill_recorder(&sandbox, &pid);
                sandbox.ok(&["snapshot", &pid, "--scan", "-o", "snapshot"]);
            }
        });
        while !killer.is_finished() {
            server.ask(&["keep 10", "drop 9"]);
            rounds += 1;
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    });
    server.close();
    let file = format!("program.{pid}.unbury");
    eventually("the end", || open(&sandbox, &file).processes[0].end.clone());
    let [heap, _] = counts(&open(&sandbox, &file).processes[0]);
    let [(allocated, freed)] = heap[..] else {
        panic!("not one site: {heap:?}")
    };
    let missed = allocated.abs_diff(rounds * 10) + freed.abs_diff(rounds * 9);
    assert!(missed <= KILLS, "{heap:?} after {rounds} rounds");
}

#[test]
fn a_child_is_taken_over_with_its_parent_and_scanned_at_its_exit() {
    let sandbox = Sandbox::new();
    let mut server = Background::server(&mut sandbox.build(ON_REQUEST, "").command("./program"));
    let pid = server.pid();
    let file = format!("program.{pid}.unbury");
    sandbox.ok(&["snapshot", &pid, "-o", "snapshot"]);
    server.ask(&["worker 1", "keep 100"]);
    eventually("the child", || {
        open(&sandbox, &file)
            .processes
            .get(1)?
            .heap
            .sites
            .first()
            .copied()
    });
    kill_recorder(&sandbox, &pid);
    server.ask(&["drop 40", "lose 3"]);
    sandbox.ok(&["report", &pid]);
    server.ask(&["return 1"]);
    sandbox.ok(&["detach", &pid]);
    assert_eq!(
        counts(&open(&sandbox, &file).processes[1])[0],
        [(100, 40), (3, 0)]
    );
    assert_eq!(
        findings(&sandbox.json(&["report", &file]).unwrap()),
        [("lose_block", 333, 3)]
    );
    server.close();
}

#[test]
#[ignore = "needs root and attaches without root"]
fn it_takes_no_privilege() {
    let sandbox = Sandbox::new();
    sandbox
        .build(ON_REQUEST, "")
        .shell(&format!("chmod 777 .; cp '{UNBURY}' unbury"));
    let mut server = Background::server(
        sandbox
            .command("sh")
            .args(["-c", &format!("exec {NOBODY} ./program")]),
    );
    let pid = server.pid();
    sandbox.shell(&format!("{NOBODY} ./unbury snapshot {pid} -o before"));
    server.ask(&["keep 10"]);
    kill_recorder(&sandbox, &pid);
    server.ask(&["drop 4"]);
    sandbox.shell(&format!(
        "{NOBODY} ./unbury snapshot {pid} -o after; {NOBODY} ./unbury detach {pid}"
    ));
    assert_eq!(counts(&open(&sandbox, "after").processes[0])[0], [(10, 4)]);
    server.close();
}

#[test]
fn a_file_that_is_no_longer_the_recording_is_left_alone() {
    let sandbox = Sandbox::new();
    let mut server = Background::server(&mut sandbox.build(ON_REQUEST, "").command("./program"));
    let pid = server.pid();
    sandbox.ok(&["snapshot", &pid, "-o", "snapshot"]);
    kill_recorder(&sandbox, &pid);
    let file = sandbox.path(&format!("program.{pid}.unbury"));
    std::fs::write(&file, "notes").unwrap();
    let said = text(&sandbox.unbury(&["snapshot", &pid, "-o", "snapshot"]).stderr);
    assert!(said.contains("is now tracked"), "{said}");
    server.ask(&["keep 10"]);
    sandbox.ok(&["detach", &pid]);
    assert_eq!(std::fs::read_to_string(file).unwrap(), "notes");
    assert_eq!(
        counts(&open(&sandbox, &format!("program.{pid}-2.unbury")).processes[0])[0],
        [(10, 0)]
    );
    server.close();
}
