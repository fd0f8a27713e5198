//! Recorders that outlive the command that asked for them.
//!
//! `unbury snapshot` leaves a process tracked, so some other process must go on recording it. A
//! [`Recorder`] starts that process, whose whole work is [`record`]. It writes its file as it goes.
//! If it is killed, the next command that asks for the process starts another, which goes on in
//! that file. A program that is [enabled](crate::enabling) is recorded by [`record_service`] or by
//! [`launch`].
//!
//! Those three take over the calling process: its signals, its streams and its terminal.

mod recording;
mod starting;

pub use self::recording::{launch, record, record_service};
pub use capture::file_of;
pub use starting::{Recorder, Snapshot};
