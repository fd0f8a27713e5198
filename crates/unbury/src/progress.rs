//! Shows the user what the engine says while it works.

use crate::status;
use crate::terminal::{self, Spinner};
use engine::{Activity, Event, Progress};
use std::sync::{Mutex, PoisonError};

/// The one line on the terminal that says what is being waited for.
static SPINNER: Mutex<Option<Spinner>> = Mutex::new(None);

/// Progress that goes to stderr.
pub fn shown() -> Progress {
    Progress::new(|event| match event {
        Event::Began(activity) => wait_for(Some(activity)),
        Event::Ended => wait_for(None),
        Event::Writing(path) => status::note_recording(&path),
        Event::Notice(notice) => terminal::say(notice),
        _ => {}
    })
}

fn wait_for(activity: Option<Activity>) {
    let mut spinner = SPINNER.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(earlier) = spinner.take() {
        earlier.stop();
    }
    *spinner = activity.and_then(Spinner::start);
}
