//! Records a process that `view` has attached to. The file is written as it goes, so that however the
//! command or the process ends, the recording is kept.

use crate::commands::record;
use crate::output::{self, Output};
use crate::progress::Progress;
use crate::reporting::Analyser;
use crate::status::Failure;
use crate::threads;
use capture::{Running, Session};
use recording::{Recording, Writer};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

/// The page asks it for the recording as it would ask any other unbury.
pub struct Recorder {
    pid: u32,
    thread: JoinHandle<Option<Outcome>>,
}

/// What there is once the process has ended or was let go.
pub struct Outcome {
    pub recording: Recording,
    pub is_saved: bool,
}

/// Completes the file, and says where it is or why not.
fn save(mut writer: Writer, mut analyser: Analyser) -> Outcome {
    let progress = Progress::silent();
    let analysis = analyser.analyse(&mut writer, &progress);
    let troubles = analysis
        .blind_spots
        .iter()
        .filter(|spot| spot.code() == "still_hooked");
    troubles.for_each(|spot| output::say(&report::wording::note(writer.recording(), spot)));
    analyser.keep_names(&mut writer, &analysis, &progress);
    let saved = writer
        .finish()
        .map_err(|error| output::incomplete(error).print());
    saved
        .iter()
        .flatten()
        .for_each(|path| output::announce(path));
    Outcome {
        recording: writer.into_recording(),
        is_saved: saved.is_ok(),
    }
}

fn record_to_its_end(
    pid: u32,
    file: Output,
    analyser: Analyser,
    attached: Sender<Result<(), String>>,
) -> Option<Outcome> {
    let session = Session::attach(pid, record::options())
        .map_err(|why| attached.send(Err(why)))
        .ok()?;
    let mut writer = file.record(analyser.redacts());
    if let Some(path) = writer.path() {
        output::say(&format!("recording process {pid} to {}", path.display()));
    }
    let _ = attached.send(Ok(()));
    session.record(&mut writer, None, &Progress::silent());
    Some(save(writer, analyser))
}

impl Recorder {
    /// Attaches to the process. The `analyser` names what is saved.
    pub fn start(process: &Running, analyser: Analyser) -> Result<Self, Failure> {
        let pid = process.pid;
        let file = Output::here_or_temporary(&record::usual_name(process))?;
        let (attached, answer) = channel();
        let thread = threads::spawn(move || record_to_its_end(pid, file, analyser, attached))?;
        let answer = answer
            .recv()
            .unwrap_or_else(|_| Err("unbury itself failed; please report that as a bug".into()));
        answer.map_err(Failure::new)?;
        Ok(Recorder { pid, thread })
    }

    /// Whether the process has ended or was let go, and the file is complete.
    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// Lets the process go, if it still runs, and waits for the file.
    pub fn stop(self) -> Option<Outcome> {
        // After Ctrl-C, the session lets go by itself.
        if !self.has_ended() && !capture::interrupted() {
            let _ = capture::detach(self.pid);
        }
        self.thread.join().ok().flatten()
    }
}
