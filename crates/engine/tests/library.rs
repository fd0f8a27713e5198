//! Drives the library as a program would.

#![cfg(target_os = "linux")]

mod common;

use std::path::Path;
use std::sync::{Arc, Mutex};
use unbury_engine::{
    End, Error, Event, Format, Judge, JudgeOptions, Kind, LaunchError, OpenOptions, Progress,
    RecordOptions, Recorded, ReportOptions, Session, Verdict, targets,
};

fn run_leaky(folder: &Path, progress: &Progress) -> Recorded {
    let command = [folder.join("leaky")];
    unbury_engine::run(&command, &RecordOptions::default(), progress).unwrap()
}

/// A progress that writes down what it is told.
fn listener() -> (Progress, Arc<Mutex<Vec<String>>>) {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let shared = heard.clone();
    let progress = Progress::new(move |event| {
        let line = match event {
            Event::Began(activity) => activity.to_string(),
            Event::Notice(notice) => notice.to_string(),
            other => format!("{other:?}"),
        };
        shared.lock().unwrap().push(line);
    });
    (progress, heard)
}

#[test]
fn it_finds_a_leak_and_tells_of_its_progress() {
    let folder = common::folder_with_leaky();
    let (progress, heard) = listener();
    let recorded = run_leaky(folder.path(), &progress);
    assert_eq!(recorded.end(), Some(&End::Exited(0)));
    let judged = Judge::default().with_progress(&progress).judge(recorded);

    assert_eq!(judged.verdict(), Verdict::Leaks);
    let [finding] = judged.findings() else {
        panic!("{:?}", judged.findings());
    };
    assert_eq!(finding.kind, Kind::Lost);
    assert_eq!(finding.amount.bytes, 40);
    assert_eq!(finding.amount.blocks, 10);
    let place = finding.trace.blame().unwrap();
    assert_eq!(place.label(), "AllocSmallAmount");
    assert_eq!(place.file_name(), Some("ten_steps.c"));
    assert_eq!(
        *heard.lock().unwrap(),
        ["scanning memory", "Ended", "reading symbols", "Ended"]
    );
}

#[test]
fn errors_have_types_and_messages() {
    let options = RecordOptions::default();
    let missing = unbury_engine::run(&["/no/such/program"], &options, &Progress::none());
    let error = missing.err().unwrap();
    assert!(matches!(error, Error::Launch(LaunchError::NotFound(_))));
    assert!(error.to_string().contains("/no/such/program"), "{error}");

    let nothing = unbury_engine::run(&[""; 0], &options, &Progress::none());
    assert!(matches!(nothing, Err(Error::NoCommand)));

    let source = unbury_engine::open(&["Cargo.toml"], &OpenOptions::default());
    assert!(matches!(source, Err(Error::UnknownFormat { name }) if name == "Cargo.toml"));
}

#[test]
fn a_saved_report_is_a_baseline_and_a_saved_recording_opens() {
    let folder = common::folder_with_leaky();
    let baseline = folder.path().join("known.json");
    let recording = folder.path().join("first.unbury");
    let mut judged = Judge::default().judge(run_leaky(folder.path(), &Progress::none()));
    judged.save(&baseline).unwrap();
    judged.save(&recording).unwrap();
    let over_the_program = judged.save(folder.path().join("leaky"));
    assert!(matches!(over_the_program, Err(Error::WouldReplace { .. })));

    let mut options = JudgeOptions::default();
    options.gate.baseline.push(baseline);
    let gated = Judge::new(&options, &Progress::none()).unwrap();
    let reopened = unbury_engine::open(&[recording], &OpenOptions::default()).unwrap();
    let again = gated.judge(reopened);
    assert_eq!(again.verdict(), Verdict::Clean);
    let excused = &again.analysis().gate.excused;
    assert_eq!(excused[0].finding.id, judged.findings()[0].id);
}

#[test]
fn a_judge_that_redacts_shows_and_saves_no_folder() {
    let folder = common::folder_with_leaky();
    let private = folder.path().file_name().unwrap().to_str().unwrap();
    let options = JudgeOptions {
        redact: true,
        ..JudgeOptions::default()
    };
    let judge = Judge::new(&options, &Progress::none()).unwrap();
    let mut judged = judge.judge(run_leaky(folder.path(), &Progress::none()));
    let mut json = Vec::new();
    let written = Format::Json.write(judged.report(), &ReportOptions::default(), &mut json);
    written.unwrap();
    let saved = judged.save(folder.path().join("shared"));
    let reopened = unbury_engine::open(&[saved.unwrap()], &OpenOptions::default()).unwrap();

    let recording = format!("{:?}", reopened.recording());
    for text in [String::from_utf8(json).unwrap(), recording] {
        assert!(text.contains("AllocSmallAmount"), "{text}");
        assert!(!text.contains(private), "{text}");
    }
}

#[test]
fn an_attached_process_gives_a_snapshot_and_is_let_go() {
    let server = common::Server::start();
    let pid = server.pid();
    let (attached, has_attached) = std::sync::mpsc::channel();
    let recorder = std::thread::spawn(move || {
        let progress = Progress::none();
        let session = Session::attach(pid, &RecordOptions::default(), &progress).unwrap();
        attached.send(()).unwrap();
        session.record(&mut Recorded::default(), &progress)
    });
    has_attached.recv().unwrap();
    let snapshot = unbury_engine::snapshot(pid, false).unwrap();
    assert_eq!(snapshot.recording().processes[0].identity.pid, pid);

    let process = targets::require(&pid.to_string()).unwrap();
    let (progress, heard) = listener();
    assert_eq!(unbury_engine::detach(&process, &progress).unwrap(), None);
    assert_eq!(recorder.join().unwrap(), End::Running);
    let notice = format!("process {pid} is no longer tracked");
    assert_eq!(*heard.lock().unwrap(), ["detaching", "Ended", &notice]);
    let again = unbury_engine::detach(&process, &progress);
    assert!(matches!(again, Err(Error::NotTracked { .. })));
}
