//! Notices that a process works through a file, which tells a job from a server.

use recording::Update;
use std::collections::BTreeMap;

/// Reading for less than this many nanoseconds is start-up.
const SHORTEST: u64 = 1_000_000_000;
/// A reading is noted again when it is longer by one in this many, so a long one takes few entries.
const RENEWAL: u64 = 16;

/// One descriptor's way through its file. Times are in nanoseconds.
struct Reading {
    position: u64,
    began: u64,
    /// The length that was last noted.
    noted: u64,
}

#[derive(Default)]
pub struct Inputs {
    by_descriptor: BTreeMap<u32, Reading>,
}

impl Inputs {
    /// What is new at `time`.
    pub fn poll(&mut self, pid: u32, time: u64) -> Vec<Update> {
        self.advance(process::read_positions(pid), time)
    }

    /// `positions` has each descriptor that is open for reading, with its place in its file.
    fn advance(&mut self, positions: Vec<(u32, u64)>, time: u64) -> Vec<Update> {
        let mut before = std::mem::take(&mut self.by_descriptor);
        let mut updates = Vec::new();
        for (descriptor, position) in positions {
            // A step back is another file, or a database that seeks.
            let mut reading = match before.remove(&descriptor) {
                Some(reading) if reading.position <= position => reading,
                _ => Reading {
                    position,
                    began: time,
                    noted: 0,
                },
            };
            let has_advanced = position > reading.position;
            let length = time - reading.began;
            let worth_noting = SHORTEST.max(reading.noted + reading.noted / RENEWAL);
            if has_advanced && length >= worth_noting {
                updates.push(Update::Input(reading.began, time));
                reading.noted = length;
            }
            reading.position = position;
            self.by_descriptor.insert(descriptor, reading);
        }
        updates
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_update(position: fn(u64) -> u64) -> Option<Update> {
        let mut inputs = Inputs::default();
        (0..=30)
            .flat_map(|tenth| inputs.advance(vec![(3, position(tenth))], tenth * SHORTEST / 10))
            .last()
    }

    #[test]
    fn only_a_file_that_is_read_onwards_is_an_input() {
        assert_eq!(
            last_update(|tenth| 4096 * tenth.min(15)),
            Some(Update::Input(0, 1_500_000_000))
        );
        assert_eq!(last_update(|_| 4096), None);
        assert_eq!(last_update(|tenth| 4096 * (tenth % 7)), None);
    }
}
