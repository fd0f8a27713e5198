//! What the agent or the recorder missed, by the ledger's own account.

use super::Recorder;
use crate::blind;
use recording::{BlindSpot, Entry, Writer};
use std::sync::atomic::Ordering::Relaxed;

impl Recorder {
    /// What was missed so far.
    pub(super) fn blind_spots(&self) -> Vec<BlindSpot> {
        let header = self.header();
        if self.journals.damaged || self.stacks.damaged || !header.is_intact() {
            // The program may have overwritten the counts of all other trouble too.
            return vec![blind::damaged_ledger()];
        }
        let counts = &header.counts;
        let mut spots = Vec::new();
        let dropped = counts.dropped.load(Relaxed);
        if dropped > 0 {
            let is_capped = header.max_memory.load(Relaxed) != 0;
            spots.push(blind::dropped(dropped, is_capped));
        }
        let stackless = counts.stackless.load(Relaxed);
        if stackless > 0 {
            spots.push(blind::stackless(stackless));
        }
        if counts.out_of_descriptors.load(Relaxed) > 0 {
            spots.push(blind::out_of_descriptors());
        }
        let unhooked = header.layout.unhooked.load(Relaxed);
        if let Some(library) = self.stacks.libraries.name_at(unhooked) {
            spots.push(blind::unhooked_library(&library));
        }
        if counts.unlisted_frees.load(Relaxed) > 0 {
            spots.push(blind::unlisted_frees());
        }
        if self.mappings.has_gap {
            spots.push(blind::mapping_gap());
        }
        spots
    }

    /// Adds what was missed so far to the recording.
    pub fn note_blind_spots(&self, writer: &mut Writer) {
        for spot in self.blind_spots() {
            writer.push(Entry::BlindSpot(spot));
        }
    }
}
