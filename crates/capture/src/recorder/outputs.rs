//! Notices that a process ends by writing its result, which tells a job from a server.

use recording::Update;

/// So many readings are kept. Past that, every other one is forgotten.
const READINGS: usize = 256;
/// A socket that is there at this many readings is no passing look-up of a name.
const SERVING: u32 = 3;
/// The result is what is written in the last of this many parts of the time.
const PARTS: u64 = 8;
/// It is one in this many of all that was written. A job may have written it to a temporary file
/// before.
const SHARE: u64 = 3;

#[derive(Clone, Copy)]
struct Reading {
    /// In nanoseconds.
    time: u64,
    /// All that the process had written by then.
    written: u64,
}

#[derive(Default)]
pub struct Outputs {
    readings: Vec<Reading>,
    /// At how many readings the process had a socket.
    with_a_socket: u32,
}

impl Outputs {
    /// Takes a reading at `time`.
    pub fn poll(&mut self, pid: u32, time: u64) {
        // A server may save its data as it ends, which is no result.
        if self.with_a_socket >= SERVING {
            self.readings.clear();
            return;
        }
        self.with_a_socket += u32::from(process::has_a_socket(pid));
        if self.readings.len() == READINGS {
            self.readings = self.readings.iter().copied().step_by(2).collect();
        }
        if let Some(written) = process::bytes_written(pid) {
            self.readings.push(Reading { time, written });
        }
    }

    /// The result of a process that is about to end, if it has one.
    pub fn at_exit(&self, pid: u32, time: u64) -> Option<Update> {
        if self.readings.is_empty() {
            return None;
        }
        // A program that mostly waits serves somebody, and what it writes at last is a database
        // that it closes.
        if process::busy_time(pid)? < time / 2 {
            return None;
        }
        let bytes = self.result(time, process::bytes_written(pid)?)?;
        Some(Update::Output(bytes))
    }

    /// What was written at the end, if that is much of `all`. A log is written all along.
    fn result(&self, time: u64, all: u64) -> Option<u64> {
        let last_part = time - time / PARTS;
        let mut readings = self.readings.iter();
        let before = readings.rfind(|reading| reading.time <= last_part)?;
        let late = all.saturating_sub(before.written);
        let while_watched = all.saturating_sub(self.readings.first()?.written);
        (late > 0 && late >= while_watched / SHARE).then_some(late)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_written_at_the_end_and_a_log_all_along() {
        let outputs = |each: u64| Outputs {
            readings: Vec::from_iter((0..20).map(|time| Reading {
                time,
                written: each * time,
            })),
            with_a_socket: 0,
        };
        assert_eq!(outputs(0).result(20, 5000), Some(5000));
        assert_eq!(outputs(250).result(20, 5000), None);
        assert_eq!(outputs(0).result(20, 0), None);
    }
}
