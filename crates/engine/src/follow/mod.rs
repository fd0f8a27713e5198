//! Keeps verdicts fresh while their processes run, for a server to show.
//!
//! A [`Fleet`] asks the recorders of many processes by itself, now and then. A [`Subject`] is one
//! process or recording, and is judged again when its caller says so. An [`Attachment`] records a
//! process that no other unbury is recording, so that there is a recorder to ask.

mod attachment;
mod fleet;
mod follower;
mod subject;

pub use attachment::{Attachment, Outcome};
pub use fleet::{Fleet, FleetOptions, Moment};
pub use follower::Look;
pub use subject::Subject;

use recording::Recording;

/// When the tracking that a recording is from began. It tells two trackings of a process apart.
fn began(recording: &Recording) -> Option<u64> {
    Some(recording.processes.first()?.identity.began)
}
